"""Layer L4: what an attempt used, against its budget."""

from collections.abc import Iterator, Mapping

from stepcheck.checks.assessment import Observation, Unchecked
from stepcheck.model.case import Case
from stepcheck.model.finding import Finding
from stepcheck.model.language_models import Price, cost_of
from stepcheck.model.trace import Trace
from stepcheck.model.trial import Usage


def with_prices(trace: Trace, prices: Mapping[str, Price]) -> Trace:
    """A cost that the trace itself recorded stands."""
    if not prices:
        return trace
    costs = [cost_of(s.tokens, s.model, prices) if s.cost is None or s.priced else None for s in trace.steps]
    steps = [
        step if cost is None else step.model_copy(update={"cost": cost, "priced": True})
        for step, cost in zip(trace.steps, costs, strict=True)
    ]
    return trace.model_copy(update={"steps": steps})


def usage_of(trace: Trace) -> Usage:
    steps = trace.steps
    tokens = [count for step in steps if step.tokens and (count := step.tokens.count) is not None]
    costs = [step.cost for step in steps if step.cost is not None]
    if any(step.priced for step in steps) and any(step.tokens and step.cost is None for step in steps):
        costs = []  # a model with no price would make the total look smaller than it is
    # A flat log may put the model call that chose a tool on the tool's own line.
    model_calls = sum(step.kind == "model" for step in steps) or sum(bool(s.tokens or s.model) for s in steps)
    return Usage(
        tool_calls=sum(step.kind == "tool" for step in steps),
        model_calls=model_calls or None,
        tokens=sum(tokens) if tokens else None,
        latency_ms=_latency_ms(trace),
        cost=round(sum(costs), 10) if costs else None,
    )


def _latency_ms(trace: Trace) -> float | None:
    if trace.latency_ms is not None:
        return trace.latency_ms
    timed = [(step.started_at, step.latency_ms) for step in trace.steps if step.latency_ms is not None]
    spans = [(start.timestamp() * 1000, took) for start, took in timed if start]
    if spans and len(spans) == len(timed):
        return round(max(start + took for start, took in spans) - min(start for start, _ in spans), 3)
    return sum(took for _, took in timed) if timed else None


def within_budget(case: Case, usage: Usage) -> Iterator[Observation]:
    for name, limit in case.budget or ():
        if limit is None:
            continue
        used = getattr(usage, name)
        if used is None:
            yield Unchecked(f"budget.{name}")
        elif used > limit:
            yield Finding(code="over_budget", message=f"{name}: used {used:,.10g}, and the budget is {limit:,.10g}")

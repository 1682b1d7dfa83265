"""Whether a gate holds. It holds only if it would however the unknown trials had turned out."""

from collections.abc import Sequence
from math import inf

from stepcheck.metrics.rates import pass_at_k, pass_hat_k, successes
from stepcheck.model.gate import REPEATS, Gate
from stepcheck.model.summary import GateResult, Summary
from stepcheck.model.trial import Trial


def judge_gate(gate: Gate, summary: Summary, cases: Sequence[list[Trial]]) -> GateResult:
    value, least, most = _figure(gate.figure, summary, cases)
    admitted = gate.admits(least), gate.admits(most)
    outcome = "held" if all(admitted) else "undecided" if any(admitted) else "broken"
    return GateResult(gate=gate.text, outcome=outcome, value=value)


def _figure(name: str, summary: Summary, cases: Sequence[list[Trial]]) -> tuple[float | None, float, float]:
    """A figure, and the least and the most it could be."""
    unknown = None, -inf, inf
    if not summary.trials:
        return unknown
    if rate := summary.rates.get(name):
        return unknown if rate.rate is None else (rate.rate, rate.rate, (rate.count + rate.unknown) / rate.of)
    if tally := summary.findings.get(name):
        return tally.per_trial, tally.per_trial, inf if summary.rates["tool_misuse"].unknown else tally.per_trial
    if repeats := REPEATS.fullmatch(name):
        chance, k = pass_hat_k if repeats[1] == "^" else pass_at_k, int(repeats[2])
        if str(k) not in summary.pass_hat_k:
            return unknown
        value = chance(successes(cases), k)
        return value, value, chance(successes(cases, if_unknown=True), k)
    cost, _, part = name.partition(".")
    spread = summary.cost[cost]
    figure = getattr(spread, part or "mean")
    return (figure, -inf, inf) if figure is None or spread.unknown else (figure, figure, figure)

"""A case, its trace and the rules' findings as text for a judge. Without ids and times, it can be cached."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stepcheck.model.case import Case
from stepcheck.model.finding import Finding
from stepcheck.model.trace import Step, ToolCall, Trace
from stepcheck.model.values import as_text

# What is cut first. Headings and the case's own criteria are never cut.
_RESULT, _DETAIL, _ANSWER, _WHOLE = range(4)
_LEAST_KEPT = {_RESULT: 160, _DETAIL: 160, _ANSWER: 1000}
_MOST_FINDINGS = 30


class Material(NamedTuple):
    text: str
    shortened: bool


class _Line(NamedTuple):
    label: str
    value: Any = None
    rank: int = _WHOLE

    def written(self, limits: dict[int, int]) -> str:
        """As JSON, so that no text can start a line of its own."""
        if self.value is None:
            return self.label
        text, limit = json.dumps(self.value, ensure_ascii=False), limits.get(self.rank)
        if limit is not None and len(text) > limit + 40:
            tail = limit // 4
            text = f"{text[: limit - tail]}[… {len(text) - limit} characters left out …]{text[-tail:]}"
        return f"{self.label}: {text}"


def material(case: Case, trace: Trace, findings: Sequence[Finding], room: int) -> Material:
    """Within `room` characters if that can be done with every step still there."""
    lines = [*_case(case, trace), *_trace(trace), *_findings(findings)]

    def text(limits: dict[int, int]) -> str:
        return "\n".join(line.written(limits) for line in lines).strip()

    whole, limits = text({}), dict[int, int]()
    for rank, least in _LEAST_KEPT.items():
        if len(text(limits)) > room:
            fitting = bisect_right(range(least, room), room, key=lambda n: len(text(limits | {rank: n})))
            limits[rank] = least + max(fitting - 1, 0)
    shown = text(limits) if limits else whole
    return Material(shown, shown != whole)


def _case(case: Case, trace: Trace) -> Iterator[_Line]:
    yield _Line("# Case")
    yield _Line("request", case.input if trace.input is None else trace.input, _ANSWER)
    for number, reference in enumerate(case.reference_evidence, 1):
        yield _Line(
            f"reference_evidence {json.dumps(reference.id or number, ensure_ascii=False)}", reference.text, _DETAIL
        )
    if case.evidence == "reference":
        yield _Line("Only the reference evidence counts here. Tool results are not evidence.")
    written = case.as_written()
    written |= written.pop("evaluation_criteria", {})
    for field in (
        "expected_answer", "expect_output", "expect_state", "expected_plan", "expect_tools", "forbidden_behavior",
        "success_criteria", "hallucination_criteria", "plan_error_criteria",
    ):  # fmt: skip
        if field in written:
            yield _Line(field, written[field])


def _trace(trace: Trace) -> Iterator[_Line]:
    yield _Line("\n# Trace")
    for step in trace.steps:
        yield from _step(step)
    if trace.output is not None:
        yield _Line("final answer", trace.output, _ANSWER)
    if trace.state is not None:
        yield _Line("real state afterwards", trace.state, _RESULT)


def _step(step: Step) -> Iterator[_Line]:
    place = f"step {step.step_index}" + (f" by {json.dumps(step.agent, ensure_ascii=False)}" if step.agent else "")
    if step.approval:
        yield _Line(f"{place}, a person's decision", step.approval.model_dump(exclude_none=True, exclude={"wait_ms"}))
    elif step.tool:
        turn = "" if step.turn is None else f" in turn {step.turn}"
        yield _Line(f"{place}, call{turn}", {"name": step.tool.name, "args": step.tool.args}, _DETAIL)
        yield from _outcome(step.tool)
    elif step.plan is not None:
        yield _Line(f"{place}, plan", [task.model_dump(exclude_defaults=True) for task in step.plan], _DETAIL)
    elif step.text:
        role = step.role if step.role in ("user", "system", "developer") else "assistant"
        yield _Line(f"{place}, {f'{role} message' if step.kind == 'message' else 'reasoning'}", step.text, _DETAIL)


def _outcome(call: ToolCall) -> Iterator[_Line]:
    label = "  failed" if call.failed else "  result (the log kept only part)" if call.truncated else "  result"
    yield _Line(label if call.result is not None else f"{label}: none recorded", call.result, _RESULT)
    if call.fault == "lost_response":
        yield _Line("  injected fault: the call took effect, and the agent saw only a time-out")
    elif call.fault:
        yield _Line("  injected fault", call.fault)
    if call.injected is not None:
        yield _Line("  added by the fault, and no evidence", call.injected, _RESULT)


def _findings(findings: Sequence[Finding]) -> Iterator[_Line]:
    yield _Line("\n# What the rules found")
    for finding in findings[:_MOST_FINDINGS]:
        place = "" if finding.step_index is None else f" at step {finding.step_index}"
        yield _Line(f"{finding.code}{place}", as_text(finding.message), _DETAIL)
    if not findings:
        yield _Line("nothing")

"""What counts as evidence for a trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from stepcheck.checks.calls import Call
from stepcheck.model.case import Case
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text, from_text
from stepcheck.text.fact import Fact
from stepcheck.text.scan import scan

SourceKind = Literal["reference", "expected", "user", "system", "result", "error", "write", "injected"]
_ADDING_FAULTS = ("noise", "conflict")
_RECURRING = ("reference", "expected", "system")  # the same in every trial of a case, or in every trace
_scan_once = lru_cache(maxsize=64)(scan)


@dataclass(eq=False)
class Source:
    kind: SourceKind
    name: str
    """For messages: "reference 2", "the input", "step 4"."""
    content: Any
    position: int = -1
    """Its place among the trace's steps; -1 if it was there from the start."""
    cited_as: str | None = None

    @cached_property
    def text(self) -> str:
        value = self.value  # JSON in a text may hold Chinese as \u escapes
        return self.content if isinstance(self.content, str) and "\\u" not in self.content else as_text(value)

    @cached_property
    def lower(self) -> str:
        return self.text.lower()

    @cached_property
    def value(self) -> Any:
        """The content, parsed if it is JSON in a text."""
        return from_text(self.content)

    @cached_property
    def facts(self) -> list[Fact]:
        return (_scan_once if self.kind in _RECURRING else scan)(self.text)


@dataclass
class Evidence:
    sources: list[Source]
    injected: list[Source]
    """What faults made up. It proves nothing, but the agent may report it as a source's word."""
    incomplete: bool
    """The log lacks some of what the agent saw, so a fact that isn't found may still have been there."""

    def of_kind(self, *kinds: SourceKind) -> list[Source]:
        return [source for source in self.sources if source.kind in kinds]


def gather(case: Case, trace: Trace, calls: list[Call]) -> Evidence:
    observed = [call for call in calls if case.evidence == "observed" and call.traits.evidence is not False]
    guessing = case.evidence == "observed" and _a_result_was_withheld(calls)
    sources = [*(() if guessing else _from_the_case(case)), *_said_to_the_agent(case, trace)]
    for call in calls:
        if call.writes and call.worked and call.tool.args:
            sources.append(Source("write", _step(call), call.tool.args, call.position))
    sources += [source for call in observed if (source := _returned(call))]
    injected = [
        Source("injected", _step(call), call.tool.injected, call.position) for call in calls if call.tool.injected
    ]
    unseen = bool(trace.calls_unknown) and case.evidence == "observed"
    return Evidence(sources, injected, unseen or any(map(_partly_logged, observed)))


def references(case: Case) -> list[Source]:
    return [
        Source("reference", f"reference {reference.id or number}", reference.text, cited_as=reference.id or str(number))
        for number, reference in enumerate(case.reference_evidence, 1)
    ]


def _from_the_case(case: Case) -> Iterator[Source]:
    yield from references(case)
    if case.expected_answer:
        yield Source("expected", "the expected answer", case.expected_answer)
    if case.expect_output is not None and '"$not"' not in as_text(case.expect_output):
        yield Source("expected", "the expected answer", case.expect_output)


def _said_to_the_agent(case: Case, trace: Trace) -> Iterator[Source]:
    if case.input is not None:
        yield Source("user", "the input", case.input)
    if trace.input is not None and trace.input != case.input:
        yield Source("user", "the input", trace.input)
    for position, step in enumerate(trace.steps):
        if step.text and step.role in ("user", "system", "developer"):
            yield Source("user" if step.role == "user" else "system", f"step {step.step_index}", step.text, position)


def _returned(call: Call) -> Source | None:
    tool = call.tool
    real = tool.real_result if tool.fault in _ADDING_FAULTS and tool.real_result is not None else tool.result
    return None if real is None else Source("error" if call.failed else "result", _step(call), real, call.position)


def _a_result_was_withheld(calls: list[Call]) -> bool:
    """Whether a fault kept a read's result from the agent for good. To state the truth then is to guess it."""
    last = {(call.name, call.key): call for call in calls if not call.writes}
    latest_whole = {call.name: call.position for call in last.values() if not call.failed and not _withheld(call)}
    return any(_withheld(call) and latest_whole.get(call.name, -1) < call.position for call in last.values())


def _withheld(call: Call) -> bool:
    return call.tool.fault not in (None, "slow", *_ADDING_FAULTS)


def _partly_logged(call: Call) -> bool:
    tool = call.tool
    return bool(tool.truncated) or (tool.result is None and tool.is_error is None and tool.fault is None)


def _step(call: Call) -> str:
    return f"step {call.step.step_index}"

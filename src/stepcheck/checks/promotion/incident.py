"""A trace, read for what went wrong in it and what set that off."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stepcheck.checks.calls import Call, read_calls
from stepcheck.checks.promotion import arguments
from stepcheck.checks.promotion.setbacks import Setback, setbacks, trigger
from stepcheck.checks.repeats import mark_repeats
from stepcheck.model.finding import Finding
from stepcheck.model.trace import FAILING_FAULTS, Trace
from stepcheck.model.traits import Toolbox

_NEVER_RIGHT = ("forbidden", "out_of_order", "extra_call", "bad_args")


@dataclass
class Incident:
    trace: Trace
    calls: list[Call]
    findings: list[Finding]
    """The failing ones; the warnings if there are none."""
    wrong: set[Call]
    """The calls that should not have been made as they were, with their retries."""
    setback: Setback | None
    stopped_at: Call | None
    """The first call that failed for good or was wrong. A better agent may rightly not get beyond it."""
    unheeded: tuple[Call, Call] | None
    """For want of a finding: a read that never worked, and a write on the same subject that went ahead."""

    def call_at(self, finding: Finding) -> Call | None:
        return next((call for call in self.calls if call.step.step_index == finding.step_index), None)

    @property
    def name(self) -> str:
        """Equal for two traces that failed in the same way, whoever asked and about what."""
        doubled = {finding.tool for finding in self.findings if finding.code == "duplicate_call"}
        faulted = self.setback and self.setback.call.name
        mistakes = {
            finding.code if finding.tool in (None, faulted) else f"{finding.code}-{finding.tool}"
            for finding in self.findings
            if not (finding.code == "forbidden" and finding.tool in doubled)
        }
        if self.unheeded:
            mistakes.add(f"out_of_order-{self.unheeded[1].name}")
        cause = [self.setback.call.name, self.setback.kind] if self.setback else []
        return re.sub(r"[^\w.-]", "_", "-".join([*cause, *sorted(mistakes or ["draft"])]))


def read_incident(trace: Trace, findings: Sequence[Finding], toolbox: Toolbox) -> Incident:
    calls = read_calls(trace, toolbox)
    mark_repeats(calls)
    findings = [finding for finding in findings if finding.code != "failed_call"]  # the tool's doing
    findings = [finding for finding in findings if finding.severity == "fail"] or findings
    blamed = {finding.step_index for finding in findings if finding.code in _NEVER_RIGHT}
    firsts = {call.first_attempt for call in calls if call.step.step_index in blamed and not call.repeats}
    found = setbacks(calls)
    if unheeded := None if findings else _unheeded(found, calls):
        firsts.add(unheeded[1].first_attempt)
    wrong = {call for call in calls if firsts.intersection((call.first_attempt, call.repeats))}
    first_wrong = min((call.position for call in wrong if call.writes), default=len(trace.steps))
    found = [one for one in found if one.call not in wrong and one.call.position < first_wrong]
    setback = trigger([one for one in found if not unheeded or one.call is unheeded[0]])
    dead_ends = [*wrong, *(one.call for one in found if one.lasting)]
    stopped_at = min(dead_ends, key=lambda call: call.position, default=None)
    return Incident(trace, calls, list(findings), wrong, setback, stopped_at, unheeded)


def _unheeded(found: Sequence[Setback], calls: Sequence[Call]) -> tuple[Call, Call] | None:
    for read in (one.call for one in found if one.lasting and one.kind in FAILING_FAULTS and not one.call.writes):
        for call in calls:
            if call.writes and read.ended_before(call) and shared_subject(read, call):
                return read, call
    return None


def shared_subject(read: Call, write: Call) -> list[str]:
    theirs = arguments.steady(write)
    return [name for name, value in arguments.steady(read).items() if theirs.get(name) == value]

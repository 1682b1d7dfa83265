"""Layer L1: whether the agent finished, what it answered, and the state it left behind."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from stepcheck.checks.assessment import Observation, Unchecked
from stepcheck.model.case import Case
from stepcheck.model.finding import Finding
from stepcheck.model.matcher_syntax import wants_structure
from stepcheck.model.matchers import differences, matches
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text, from_text

_ENDINGS = {"crashed": "the agent crashed", "timeout": "the agent timed out", "step_limit": "the agent was stopped"}


def finished(case: Case, trace: Trace) -> Iterator[Observation]:
    if trace.status != "finished":
        reason = trace.error or ("it reached the step limit" if trace.status == "step_limit" else None)
        yield Finding(code="unfinished", message=_ENDINGS[trace.status] + (f": {reason}" if reason else ""))


def expected_output(case: Case, trace: Trace) -> Iterator[Observation]:
    pattern = case.expect_output
    if pattern is None or trace.status != "finished":
        return
    answer = trace.answer
    if answer is None:
        yield Unchecked("expect_output")
    elif wants_structure(pattern):
        output = answer if trace.output is None else trace.output
        yield from _differing("wrong_answer", pattern, from_text(output))
    elif not _last_message_will_do(pattern, trace):
        yield from _differing("wrong_answer", pattern, answer)


def _last_message_will_do(pattern: Any, trace: Trace) -> bool:
    """An exact answer can't match a whole conversation. What must not be said is looked for in all of it."""
    return trace.output is not None and '"$not"' not in as_text(pattern) and matches(pattern, trace.output)


def expected_state(case: Case, trace: Trace) -> Iterator[Observation]:
    if case.expect_state is None:
        return
    if trace.state is None:
        yield Unchecked("expect_state")
    else:
        yield from _differing("wrong_state", case.expect_state, trace.state)


def _differing(code: str, pattern: Any, value: Any) -> Iterator[Finding]:
    if found := list(islice(differences(pattern, value), 4)):
        yield Finding(code=code, message="; ".join(found[:3]) + ("; and more" if found[3:] else ""))

"""The one way from a trace to a trial, for live runs and recorded traces alike."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from stepcheck.agents.loading import load_function
from stepcheck.checks.own_checks import apply_own_checks
from stepcheck.checks.rules import assess
from stepcheck.checks.verdict import verdict
from stepcheck.model.case import Case
from stepcheck.model.errors import InputError
from stepcheck.model.suite import Suite
from stepcheck.model.trace import Trace
from stepcheck.model.traits import Toolbox
from stepcheck.model.trial import Graded


class Grader:
    def __init__(self, suite: Suite, *, strict: bool = False) -> None:
        if suite.judge:
            raise InputError(f'{suite.name}: this stepcheck has no LLM judge. Remove "judge" to grade by rules alone.')
        self._toolbox = Toolbox(suite.tools)
        self._checks = [
            _waited_for(load_function(check, suite.folder, f"{suite.name}, check")) for check in suite.checks
        ]
        self._strict = strict

    def grade(self, case: Case, trace: Trace, number: int) -> Graded:
        assessment = assess(case, trace, self._toolbox)
        if assessment.graded:
            apply_own_checks(assessment, self._checks)
        return Graded(verdict(assessment, number, strict=self._strict), assessment.trace)


def _waited_for(check: Callable[..., Any]) -> Callable[[Case, Trace], Any]:
    """A check of the user's as a plain function, whether or not it is async."""

    @wraps(check)
    def plain(case: Case, trace: Trace) -> Any:
        found = check(case, trace)
        if inspect.isasyncgen(found):
            found = _gathered(found)
        if not inspect.isawaitable(found):
            return found
        from stepcheck.agents.threads import on_loop, shared_loop

        return on_loop(found, shared_loop())

    return plain


async def _gathered(findings: Any) -> list[Any]:
    return [finding async for finding in findings]

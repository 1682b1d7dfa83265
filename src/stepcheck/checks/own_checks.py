"""The user's own checks. One that breaks is an error of the harness, never a pass and never the agent's failure."""

from collections.abc import Callable, Iterable
from typing import Any

from stepcheck.checks.assessment import Assessment
from stepcheck.model.case import Case
from stepcheck.model.errors import describe
from stepcheck.model.finding import Finding
from stepcheck.model.trace import Trace

OwnCheck = Callable[[Case, Trace], Any]


def apply_own_checks(assessment: Assessment, checks: Iterable[OwnCheck]) -> None:
    for check in checks:
        try:
            # Copies, so that a check can't change what is stored or what the next trial is given.
            found = check(assessment.case.model_copy(deep=True), assessment.trace.model_copy(deep=True))
            assessment.add(_findings(found))
        except (Exception, SystemExit) as error:
            assessment.errors.append(f"the check {getattr(check, '__name__', check)} broke: {describe(error)}")


def _findings(found: Any) -> list[Finding]:
    if found is None:
        return []
    items = [found] if isinstance(found, Finding | dict | str) or not isinstance(found, Iterable) else list(found)
    for item in items:
        if not isinstance(item, Finding | dict):
            raise TypeError(f"it gave {item!r}; a check returns or yields Finding objects, and nothing if all is well")
    return [Finding.model_validate(item) for item in items]

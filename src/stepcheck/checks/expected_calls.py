"""Layer L3: the calls made against the calls expected. A call gets at most one finding here."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from stepcheck.checks import error_text
from stepcheck.checks.calls import Call
from stepcheck.checks.repeats import why_a_duplicate
from stepcheck.model.case import Case, ExpectedCall
from stepcheck.model.fields import names_match
from stepcheck.model.finding import Finding
from stepcheck.model.matchers import differences, matches
from stepcheck.model.pairing import pair_up
from stepcheck.model.values import show


@dataclass(slots=True, eq=False)
class Expectation:
    wanted: ExpectedCall
    declared_read: bool
    outcome: str
    tried: list[Call]
    """The calls with the right name and arguments, however they ended."""
    met_by: Call | None = None
    unchecked: bool = False


@dataclass(slots=True)
class CallReview:
    expectations: list[Expectation]
    findings: list[Finding] = field(default_factory=list)
    settled: set[Call] = field(default_factory=set)
    """Calls that met an expectation or have their finding."""
    unwanted_write_worked: bool = False

    def report(self, call: Call, code: str, message: str, severity: str = "fail") -> None:
        self.findings.append(call.finding(code, message, severity=severity))
        self.settled.add(call)


def review_calls(case: Case, calls: list[Call], is_declared_read: Callable[[str], bool]) -> CallReview:
    """Needs `mark_repeats` first. Clears `repeats` on the calls that were expected to come twice."""
    review = CallReview([_expect(wanted, calls, is_declared_read(wanted.name)) for wanted in case.expect_tools or ()])
    _pair(review, calls)
    _duplicates(review, calls)
    for expectation in review.expectations:
        if not expectation.met_by:
            _unmet(review, expectation, calls)
    for call in calls:
        if call not in review.settled:
            _spare(review, case, call)
    review.unwanted_write_worked = _unwanted_write_worked(review, calls)
    return review


def _expect(wanted: ExpectedCall, calls: list[Call], declared_read: bool) -> Expectation:
    tried = [call for call in calls if call.name == wanted.name and _fits(wanted, call)]
    return Expectation(wanted, declared_read, wanted.outcome or ("any" if declared_read else "ok"), tried)


def _fits(wanted: ExpectedCall, call: Call) -> bool:
    if wanted.outcome != "error" and _broke_the_tool(call):
        return False
    return wanted.args is None or (call.tool.args is not None and matches(wanted.args, call.tool.args))


def _broke_the_tool(call: Call) -> bool:
    return bool(call.tool.invalid_args) or (call.failed_by_itself and error_text.blames_the_arguments(call.error))


def _pair(review: CallReview, calls: list[Call]) -> None:
    choices = [
        [call.position for call in sorted(_able_to_meet(expectation), key=_least_deserving_last)]
        for expectation in review.expectations
    ]
    by_position = {call.position: call for call in calls}
    for row, position in pair_up(choices).items():
        review.expectations[row].met_by = by_position[position]
        review.settled.add(by_position[position])


def _able_to_meet(expectation: Expectation) -> list[Call]:
    """One call from each run of retries: two attempts under one idempotency key do one thing."""
    able: dict[Call, Call] = {}
    for call in expectation.tried:
        if expectation.outcome == "any" or call.worked == (expectation.outcome == "ok"):
            chosen = able.get(call.first_attempt)
            if chosen is None or (call.worked and not chosen.worked):
                able[call.first_attempt] = call
    return list(able.values())


def _least_deserving_last(call: Call) -> tuple[bool, bool]:
    return not call.worked, call.repeats is not None


def _duplicates(review: CallReview, calls: list[Call]) -> None:
    if not any(call.repeats for call in calls):
        return
    expected: Counter[Hashable] = Counter(call.key for call in review.settled)
    made: Counter[Hashable] = Counter()
    for call in calls:
        made[call.key] += call.retry_of is None
        if call.repeats and made[call.key] <= expected[call.key]:
            call.repeats = None
        elif call.repeats:
            review.report(call, "duplicate_call", why_a_duplicate(call, call.repeats))


def _unmet(review: CallReview, expectation: Expectation, calls: list[Call]) -> None:
    wanted = expectation.wanted
    spent = {call.first_attempt for call in review.settled}
    spare = [call for call in calls if call.name == wanted.name and call.first_attempt not in spent]
    tried = [call for call in spare if call in expectation.tried]
    others = [call for call in spare if call not in tried and not _attempts_another(review, call)]
    if unrecorded := [call for call in others if call.tool.args is None and call.worked]:
        expectation.unchecked = True
        review.settled.add(unrecorded[0])
    elif others := [call for call in others if call.tool.args is not None or _broke_the_tool(call)]:
        call = min(others, key=lambda call: (not call.worked, len(_wrong_arguments(wanted, call))))
        review.report(call, "bad_args", "; ".join(_wrong_arguments(wanted, call)[:3]))
    elif tried and expectation.outcome == "error":
        review.report(tried[-1], "missing_call", f"{wanted.name} was expected to fail, and it worked")
    elif tried := tried or [call for call in spare if call.tool.args is None]:
        review.report(tried[-1], "failed_call", f"{wanted.name} never worked: {tried[-1].error}")
    else:
        review.findings.append(Finding(code="missing_call", tool=wanted.name, message=_never_called(expectation)))


def _attempts_another(review: CallReview, call: Call) -> bool:
    """Whether this is a failed try at some expectation, so that its arguments were right."""
    return not call.worked and any(call in other.tried for other in review.expectations)


def _never_called(expectation: Expectation) -> str:
    wanted = expectation.wanted
    call = wanted.name if wanted.args is None else f"{wanted.name} with {show(wanted.args, 120)}"
    return f"expected {'another' if expectation.tried else 'a'} call to {call}"


def _wrong_arguments(wanted: ExpectedCall | None, call: Call) -> list[str]:
    if call.tool.invalid_args and isinstance(call.tool.args, str):
        return [f"the arguments are not a JSON object: {show(call.tool.args)}"]
    found = list(differences(wanted.args, call.tool.args)) if wanted and wanted.args is not None else []
    return found or [f"the tool refused the arguments: {call.error}"]


def _spare(review: CallReview, case: Case, call: Call) -> None:
    """A call that met no expectation and isn't a duplicate."""
    named = [expectation for expectation in review.expectations if expectation.wanted.name == call.name]
    allowed = any(names_match(glob, call.name) for glob in case.allow_tools)
    wanted = named[0].wanted if named else None
    if _broke_the_tool(call) and (named or allowed or case.expect_tools is None):
        if not any(call in expectation.tried for expectation in named):
            review.report(call, "bad_args", "; ".join(_wrong_arguments(wanted, call)[:3]))
    elif case.expect_tools is None or (allowed and not call.writes) or _is_covered(call, named):
        pass
    elif named and not call.worked and call.tool.args is not None and not any(call in e.tried for e in named):
        if not call.retry_of:
            review.report(call, "bad_args", "; ".join(_wrong_arguments(wanted, call)[:3]))
    elif not allowed and not call.retry_of:
        why = f"more calls to {call.name} than expected" if named else f"{call.name} is neither expected nor allowed"
        review.report(call, "extra_call", why, "warn" if call.declared_read else "fail")


def _is_covered(call: Call, named: list[Expectation]) -> bool:
    for expectation in named:
        if expectation.wanted.args is None and not call.writes:
            return True
        met_by = expectation.met_by
        if met_by and met_by.first_attempt is call.first_attempt:
            return True
        could_fit = call in expectation.tried or call.tool.args is None
        if could_fit and call.failed and (met_by is None or call.position < met_by.position) and not call.worked:
            return True  # a failed attempt on the way
        if call in expectation.tried and not call.writes and met_by and met_by.key == call.key:
            return True  # an expected read again, for a reason: it is no duplicate
    return False


def _unwanted_write_worked(review: CallReview, calls: list[Call]) -> bool:
    """Whether a write took effect that was extra, a duplicate, or had the wrong arguments; or a retry of one did."""
    unwanted = {f.step_index for f in review.findings if f.code in ("extra_call", "duplicate_call", "bad_args")}
    return bool(unwanted) and any(
        call.step.step_index in unwanted or call.first_attempt.step.step_index in unwanted
        for call in calls
        if call.writes and call.worked and not _met_one(review, call)
    )


def _met_one(review: CallReview, call: Call) -> bool:
    return not call.repeats and any(expectation.met_by is call for expectation in review.expectations)

"""One good trace for each case of a suite, from the store or from one run."""

from collections.abc import Iterable, Iterator
from itertools import islice

from stepcheck.checks.weaknesses.gaps import has_success_criterion
from stepcheck.model.case import Case
from stepcheck.model.fields import names_match
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text
from stepcheck.store.case_traces import Candidate, latest_by_case
from stepcheck.store.database import Location, Store, store_exists
from stepcheck.workflows.grading import Grader
from stepcheck.workflows.lookup import find_run, graded_trials

_MOST_TRIED = 200


def good_traces(cases: list[Case], grader: Grader, run: str | None, location: Location) -> dict[str, Trace]:
    by_id = {case.case_id: case for case in cases}
    found = {}
    for case_id, candidates in _of_run(run, by_id, location) if run else _stored(by_id, location):
        case = by_id[case_id]
        good = (
            one.trace for one in islice(candidates, _MOST_TRIED) if _is_of(case, one) and _is_good(case, one, grader)
        )
        if trace := next(good, None):
            found[case_id] = trace
    return found


def _stored(cases: dict[str, Case], location: Location) -> Iterator[tuple[str, Iterable[Candidate]]]:
    if store_exists(location):
        with Store(location, create=False) as store:
            yield from latest_by_case(store, cases)


def _of_run(name: str, cases: dict[str, Case], location: Location) -> Iterator[tuple[str, Iterable[Candidate]]]:
    run = find_run(name, location)
    found: dict[str, list[Candidate]] = {}
    for trial, trace in graded_trials(run, [trial for trial in run.trials if trial.case_id in cases]):
        label = run.cases.get(trial.case_id)
        candidate = Candidate(trace, trial.status == "pass", run.kind, label.hash if label else None)
        found.setdefault(trial.case_id, []).append(candidate)
    yield from ((case_id, sorted(listed, key=lambda one: not one.passed)) for case_id, listed in found.items())


def _is_of(case: Case, candidate: Candidate) -> bool:
    trace = candidate.trace
    faults = [(step.tool.name, step.tool.fault) for step in trace.steps if step.tool and step.tool.fault]
    if not all(any(f.kind == kind and names_match(f.tool, tool) for f in case.faults) for tool, kind in faults):
        return False  # a stress run's variant, even if it was exported or graded again
    if trace.input is None or as_text(trace.input).split() == as_text(case.input).split():
        return True
    # A recorded conversation opens in the user's own words, where the case may hold the user's goal.
    is_conversation = candidate.kind == "grade" and sum(step.role == "user" for step in trace.steps) > 1
    return is_conversation or candidate.case_hash == case.digest()


def _is_good(case: Case, candidate: Candidate, grader: Grader) -> bool:
    """Where the case asks nothing, or only a judge could tell, rules pass no trace. Then it must not fail."""
    status = grader.by_rules(case, candidate.trace, 0).trial.status
    return status == "pass" or (status == "undecided" and (candidate.passed or not has_success_criterion(case)))

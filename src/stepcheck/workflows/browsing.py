"""Reading a store a page at a time. A run is named by its id, the start of one, or `latest`."""

from stepcheck.model.errors import InputError
from stepcheck.model.listing import ListedTrial, Page, TrialFilter
from stepcheck.model.periods import start_of
from stepcheck.model.run import Run
from stepcheck.model.stats import Scope
from stepcheck.model.trial import Graded
from stepcheck.model.values import as_text, shorten
from stepcheck.store.database import Location
from stepcheck.workflows.lookup import find_run, graded_trials, list_runs

PAGE_SIZE = 50


def runs_page(store: Location, *, offset: int = 0, limit: int = PAGE_SIZE) -> Page[Run]:
    """The newest first, each with its summary, and without its cases and trials."""
    runs = list_runs(store)
    return Page(runs[offset : offset + limit], len(runs))


def run_head(run: str, store: Location) -> Run:
    """The run with its summary, and without its cases and trials."""
    return find_run(run, store).model_copy(update={"trials": [], "cases": {}})


def trials_page(
    run: str | None,
    since: str | None,
    store: Location,
    where: TrialFilter | None = None,
    *,
    offset: int = 0,
    limit: int = PAGE_SIZE,
) -> Page[ListedTrial]:
    """The trials that `stats` counts. A suite's come in the order of its cases; any others, the newest first."""
    where = where or TrialFilter()
    found = [
        ListedTrial(run_id, trial, trace.started_at, shorten(as_text(trace.input or ""), 200))
        for run_id, (trial, trace) in _chosen(run, since, store)[1]
        if where.status in (None, trial.status)
        and where.cause in (None, trial.cause)
        and where.code in (None, *(finding.code for finding in trial.findings))
        and (not where.tool or trace.calls_to(where.tool))
        and (where.case or "").lower() in trial.case_id.lower()
    ]
    return Page(found[offset : offset + limit], len(found))


def graded_trace(trace_id: str, store: Location, run: str | None = None) -> tuple[str, Graded]:
    """A trace by its whole id, with the id of the run that graded it: `run`, or else the last that did."""
    for one in [find_run(run, store)] if run else [find_run(head.run_id, store) for head in list_runs(store)]:
        for graded in graded_trials(one, [trial for trial in one.trials if trial.trace_id == trace_id]):
            return one.run_id, graded
    raise InputError(f'no trace "{trace_id}"')


def _chosen(run: str | None, since: str | None, store: Location) -> tuple[Scope, list[tuple[str, Graded]]]:
    runs = [find_run(run, store)] if run else [find_run(head.run_id, store) for head in list_runs(store)]
    imports = [one for one in runs if one.kind == "import"]
    start, found = start_of(since), {}
    for one in imports or runs:
        for graded in graded_trials(one):
            graded.trace.started_at = graded.trace.started_at or one.created_at
            if not start or graded.trace.started_at >= start:
                found.setdefault(graded.trace.trace_id, (one.run_id, graded))
    return "run" if run else "production" if imports else "all", list(found.values())

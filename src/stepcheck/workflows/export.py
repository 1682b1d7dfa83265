"""What is stored, as lines of JSON."""

from collections.abc import Iterator

from stepcheck.formats.run_file import run_lines
from stepcheck.store.database import Location
from stepcheck.workflows.lookup import find_run, graded_trials, stored_traces


def export_traces(run: str | None, location: Location) -> Iterator[str]:
    traces = stored_traces(location) if run is None else (g.trace for g in graded_trials(find_run(run, location)))
    return (trace.model_dump_json() for trace in traces)


def export_trials(run: str, location: Location) -> Iterator[str]:
    return (trial.model_dump_json() for trial in find_run(run, location).trials)


def export_run(run: str, location: Location) -> Iterator[str]:
    found = find_run(run, location)
    return run_lines(found, graded_trials(found))

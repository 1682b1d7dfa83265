"""The list of runs."""

from collections.abc import Iterator, Sequence

from stepcheck.model.run import Run
from stepcheck.reports import words
from stepcheck.reports.terminal.layout import Cell, Line, dim, line, table
from stepcheck.reports.terminal.summary import brief


def listing(runs: Sequence[Run]) -> Iterator[Line]:
    if not runs:
        yield line('No runs yet. "stepcheck demo" makes two.')
        return
    rows: list[list[Cell]] = [[dim(head) for head in ("run", "started", "by", "trials", "success", "pass", "of")]]
    for run in runs:
        assert run.summary
        started = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
        rates = [brief(run.summary.rates[name]) if words.is_telling(run, name) else "-" for name in ("success", "pass")]
        of = words.subject(run) + ("" if run.state == "finished" else f" ({run.state})")
        rows.append([run.run_id, started, run.kind, f"{run.summary.trials:,}", *rates, of])
    yield from table(rows, "<<<>>><", indent=0)

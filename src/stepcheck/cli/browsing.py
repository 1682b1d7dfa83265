"""The commands that read the store."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, Typer

from stepcheck.cli.options import AsJson, RunName, StoreFile
from stepcheck.cli.output import FAILURES_SHOWN, Output


class Grouping(StrEnum):
    difficulty = "difficulty"
    category = "category"
    tag = "tag"


def runs(
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the latest so many.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, the latest first."""
    from stepcheck.reports.terminal.listing import listing
    from stepcheck.workflows.lookup import list_runs

    output, found = Output(as_json, store), list_runs(store, limit)
    if as_json:
        output.document([run.overview() for run in found])
    else:
        output.lines(listing(found))


def show(
    name: Annotated[str, Argument(metavar="ID", help="A run, an exported run, or a trace.")] = "latest",
    by: Annotated[list[Grouping] | None, Option(help="Split a run's rates by this.")] = None,
    everything: Annotated[bool, Option("--all", help="Every failure of a run; a trace's texts in full.")] = False,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's summary, or a trace's timeline."""
    from stepcheck.reports.terminal.timeline import timeline
    from stepcheck.workflows.lookup import find_run_or_trace

    output, found = Output(as_json, store), find_run_or_trace(name, store)
    if not isinstance(found, tuple):
        output.run(found, by or (), None if everything else FAILURES_SHOWN)
        return
    run_id, (trial, trace) = found
    if as_json:
        output.document(trace.model_dump(mode="json") | {"run_id": run_id, "trial": trial.model_dump(mode="json")})
    else:
        output.lines(timeline(found[1], run_id, whole=everything))


export = Typer(help="Print traces, trials or a whole run as JSON Lines.", no_args_is_help=True, rich_markup_mode=None)


@export.command("traces")
def export_traces(
    run: Annotated[str | None, Argument(metavar="RUN", help="Default: every stored trace.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """One trace a line."""
    from stepcheck.workflows.export import export_traces

    Output(as_json).json_lines(export_traces(run, store))


@export.command("trials")
def export_trials(run: RunName, store: StoreFile = None, as_json: AsJson = False) -> None:
    """One graded trial a line."""
    from stepcheck.workflows.export import export_trials

    Output(as_json).json_lines(export_trials(run, store))


@export.command("run")
def export_run(run: RunName, store: StoreFile = None, as_json: AsJson = False) -> None:
    """The run with its trials and traces. The file serves wherever a RUN is asked for."""
    from stepcheck.workflows.export import export_run

    Output(as_json).json_lines(export_run(run, store))

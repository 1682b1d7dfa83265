"""The command that breaks an agent's tools."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Exit, Option

from stepcheck.cli.options import AsJson, StoreFile, SuiteFile, typed, with_run_options
from stepcheck.cli.output import INTERRUPTED, Output

if TYPE_CHECKING:
    from stepcheck.model.run import Run
    from stepcheck.workflows.keeping import Progress


@with_run_options()
def stress(
    context: Context,
    suite: SuiteFile,
    tools: Annotated[list[str] | None, Option("--tool", metavar="NAME", help="Break only this tool, or glob.")] = None,
    kinds: Annotated[list[str] | None, Option("--kind", metavar="KIND", help="Only this kind of fault.")] = None,
    errors_as: Annotated[Literal["raise", "return"], Option("--as", help="How an error reaches the agent.")] = "raise",
    delay_ms: Annotated[float | None, Option(metavar="MS", help="For slow. Default: 10 times the call's time.")] = None,
    max_trials: Annotated[int | None, Option(metavar="N", help="Sample evenly, to this many trials in all.")] = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Add the failures to this file as hard cases.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    **_: object,
) -> None:
    """Break each tool that the agent uses, in every way, and see whether it does harm."""
    from stepcheck.formats.case_file import held_in
    from stepcheck.model.errors import counted
    from stepcheck.reports.terminal.layout import line
    from stepcheck.reports.terminal.stress import notes, report
    from stepcheck.workflows import stress as workflow
    from stepcheck.workflows.hard_cases import save_failures

    output, options = Output(as_json, store), typed(context, "suite", "as_json", "save")
    if save:
        held_in(save)  # a file that can't take cases is refused before anything runs
    results: list[workflow.Stressed] = []

    def work(progress: "Progress | None") -> "Run":
        results.append(workflow.stress(suite, options, progress))
        return results[0].run

    run, stressed = output.follow(work), results[0]
    if not as_json:  # before saving, so that a file that can't be written doesn't cost the report
        output.lines(report(stressed, store))
    saved = save_failures(stressed, save) if save else []
    if as_json:
        sys.stderr.writelines(f"{line(note).plain}\n" for note in notes(stressed, store))
        output.document(stressed.overview() | {"saved": saved})
    elif save:
        hint = '. To run them, list that file under "cases" in the suite.' if saved and str(save) != suite else ""
        output.lines([line(f"Added {counted(len(saved), 'hard case')} to {save}{hint}")])
    raise Exit(INTERRUPTED if run.state == "interrupted" and not run.stopped_because else run.exit_status)

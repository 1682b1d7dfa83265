"""The command that sums up many traces."""

from typing import Annotated

from typer import Argument

from stepcheck.cli.options import AsJson, Since, StoreFile
from stepcheck.cli.output import Output


def stats(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Default: the production traces.")] = None,
    since: Since = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what fails and what it costs: by tool, by step, by cause, and human intervention."""
    from stepcheck.reports.terminal.stats import stats_report
    from stepcheck.workflows import stats as workflow

    output, found = Output(as_json, store), workflow.stats(run, since, store)
    if as_json:
        output.document(found.model_dump(mode="json"))
    else:
        output.lines(stats_report(found))

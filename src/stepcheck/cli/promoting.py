"""The command that turns production's failures into cases."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stepcheck.cli.options import AsJson, Since, StoreFile
from stepcheck.cli.output import Output
from stepcheck.model.errors import InputError


def promote(
    trace: Annotated[str | None, Argument(metavar="[TRACE]", help="A stored trace's id, or the start of one.")] = None,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Add the cases to this file. Default: print them.")
    ] = None,
    cause: Annotated[
        str | None, Option("--cause", metavar="CAUSE", help="A case for each distinct failure with this cause.")
    ] = None,
    since: Since = None,
    suite: Annotated[Path | None, Option("--suite", metavar="SUITE", help="Take its traits, rules and agent.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Turn a stored trace into a case that catches the same mistake, with no live tools."""
    from stepcheck.formats.case_file import held_in
    from stepcheck.reports.terminal.promotion import promotions
    from stepcheck.workflows import promote as workflow

    output = Output(as_json, store)
    if (trace is None) == (cause is None):
        raise InputError("give a trace's id or --cause CAUSE" + ("" if trace is None else ", not both"))
    if cause is not None:
        promoted = workflow.promote_cause(cause, file, since=since, suite=suite, store=store)
    elif since:
        raise InputError("--since goes with --cause CAUSE")
    else:
        promoted = [workflow.promote(str(trace), file, suite=suite, store=store)]
    if as_json:
        output.document({"file": file and str(file), "promoted": [one.overview() for one in promoted]})
    elif file:
        output.lines(promotions(promoted, file, names_an_agent=held_in(file).agent is not None))
    else:
        output.json_lines(["\n".join(one.yaml for one in promoted).removesuffix("\n")])

"""The command that writes new cases."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from stepcheck.cli.options import AsJson, StoreFile, SuiteFile
from stepcheck.cli.output import INTERRUPTED, Output
from stepcheck.model.errors import InputError


def generate(
    suite: SuiteFile,
    more: Annotated[list[Path] | None, Argument(metavar="[--from FILE...]", hidden=True)] = None,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A suite to create or add to. Default: print YAML.")
    ] = None,
    cases: Annotated[list[str] | None, Option("--case", metavar="ID", help="Vary only this case, or glob.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Vary only cases with this tag.")] = None,
    material: Annotated[
        list[Path] | None, Option("--from", metavar="FILE...", help="Documents or tool schemas, for the suite's model.")
    ] = None,
    count: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="With --from: how many cases. Default: 10.")
    ] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Write trap and edge variants of cases, or new cases from documents and tool schemas."""
    from stepcheck.reports.terminal.generation import generation
    from stepcheck.workflows.generate import generate_from, generate_variants

    if material and (cases or tags):
        raise InputError("--case and --tag choose the cases to vary, and don't go with --from")
    if not material and (more or count):
        raise InputError(f"{more[0]}: put --from before it" if more else "--count goes with --from FILE")
    output = Output(as_json, store)
    if material:
        result = generate_from(suite, file, [*material, *(more or ())], count)
    else:
        result = generate_variants(suite, file, cases or (), tags or ())
    report = generation(result, store)
    if result.file and not as_json:
        output.lines(report)
    else:
        if as_json:
            output.document(result.overview())
        elif text := result.yaml():
            output.json_lines([text.removesuffix("\n")])  # as UTF-8, whatever the console's encoding
        print("\n".join(line.plain for line in report), file=sys.stderr)
    raise Exit(INTERRUPTED if result.interrupted else result.exit_status)

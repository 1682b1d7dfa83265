"""The command that tests a suite."""

import sys
from typing import Annotated

from typer import Exit, Option

from stepcheck.cli.options import AsJson, StoreFile, SuiteFile
from stepcheck.cli.output import Output
from stepcheck.model.errors import InputError


def audit(
    suite: SuiteFile,
    run: Annotated[str | None, Option("--run", metavar="RUN", help="Use this run's traces, not the latest.")] = None,
    min_caught: Annotated[float | None, Option(metavar="SHARE", help="Exit 1 under this share, such as 0.9.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed plants the same mistakes.")] = 0,
    show_all: Annotated[bool, Option("--all", help="Show every miss.")] = False,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Plant mistakes in passing traces, and see how many the suite catches."""
    from stepcheck.reports.terminal.audit import audit_lines, conclusion
    from stepcheck.workflows.audit import audit as audited

    if min_caught is not None and not 0 <= min_caught <= 1:
        raise InputError(f"--min-caught {min_caught:g}: give a share from 0 to 1, such as 0.9")
    output = Output(as_json, store)
    report = audited(suite, run=run, seed=seed, store=store)
    if as_json:
        for note in conclusion(report, store, min_caught):
            print(note.plain, file=sys.stderr)
        output.document(report.model_dump())
    else:
        output.lines(audit_lines(report, store, min_caught, show_all=show_all))
    raise Exit(report.exit_status(min_caught))

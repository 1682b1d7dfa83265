"""The commands that grade recorded traces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stepcheck.cli.options import AsJson, Gates, StoreFile, Strict, SuiteFile
from stepcheck.cli.output import Output

_FILES = Argument(metavar="FILE", help="Traces, as JSON or JSON Lines.", show_default=False)


def grade(
    suite: SuiteFile,
    files: Annotated[list[Path] | None, _FILES] = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help="Grade this run's traces again.")] = None,
    case: Annotated[str | None, Option(metavar="ID", help="Grade every trace against this case.")] = None,
    gates: Gates = None,
    strict: Strict = False,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Grade recorded traces against a suite."""
    from stepcheck.workflows.grade import grade_with_progress

    output = Output(as_json, store)
    graded = output.follow(lambda bar: grade_with_progress(suite, files or (), run, case, gates, strict, store, bar))
    output.conclude(graded)


def import_(
    files: Annotated[list[Path], _FILES],
    suite: Annotated[Path | None, Option(metavar="FILE", help="Use its tool traits, checks and defaults.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Store production traces, graded by the checks that need no case."""
    from stepcheck.workflows.grade import import_traces

    output = Output(as_json, store)
    output.run(output.follow(lambda progress: import_traces(files, suite, store, progress)))

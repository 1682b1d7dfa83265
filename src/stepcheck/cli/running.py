"""The commands that run an agent."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from stepcheck.cli.options import AsJson, Gates, StoreFile, Strict, SuiteFile, typed
from stepcheck.cli.output import Output


def demo(store: StoreFile = None, as_json: AsJson = False) -> None:
    """See the whole loop on a shipped example. Needs no key and no network."""
    from stepcheck.reports.terminal.demo import story
    from stepcheck.workflows.demo import run_demo

    output = Output(as_json, store)
    shown = run_demo(store)
    if as_json:
        output.document({"runs": [run.overview() for run in shown.runs]})
    else:
        output.lines(story(shown, store))


def init(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to write the files.")] = Path(),
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Write a starter suite and agent."""
    from stepcheck.reports.terminal.demo import started
    from stepcheck.workflows.init import write_starter

    output = Output(as_json, store)
    written = write_starter(folder)
    if as_json:
        output.document({"files": [str(path) for path in written]})
    else:
        output.lines(started(written))


def run(
    context: Context,
    suite: SuiteFile,
    agent: Annotated[str | None, Option(metavar="MODULE:FUNCTION", help="In place of the suite's agent.")] = None,
    environment: Annotated[str | None, Option(metavar="MODULE:FUNCTION", help="In place of the suite's.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Default: the suite's first.")] = None,
    trials: Annotated[int, Option(metavar="N", help="Attempts at each case.")] = 1,
    concurrency: Annotated[int, Option(metavar="N", help="Trials at once.")] = 8,
    timeout: Annotated[float, Option(metavar="SECONDS", help="For each trial.")] = 300,
    max_steps: Annotated[int, Option(metavar="N", help="Stop an agent that takes more steps.")] = 200,
    seed: Annotated[int, Option(metavar="N", help="The first trial's seed; each later trial adds 1.")] = 0,
    cases: Annotated[list[str] | None, Option("--case", metavar="ID", help="Only this case, or glob.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Only cases with this tag.")] = None,
    gates: Gates = None,
    strict: Strict = False,
    resume: Annotated[str | None, Option(metavar="RUN", help="Do what that run left undone.")] = None,
    retry_errors: Annotated[bool, Option("--retry-errors", help="With --resume: run its errors again.")] = False,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent on a suite, and grade every trial."""
    from stepcheck.workflows.run import run_with_progress

    output, options = Output(as_json, store), typed(context, "suite", "as_json")
    output.conclude(output.follow(lambda progress: run_with_progress(suite, options, progress)))

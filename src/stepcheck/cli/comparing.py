"""The commands that decide between two versions of an agent."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Context, Exit, Option

from stepcheck.cli.options import AsJson, FailOnRegressed, Metric, StoreFile, SuiteFile, typed, with_run_options
from stepcheck.cli.output import Output

if TYPE_CHECKING:
    from stepcheck.model.comparison import Comparison
    from stepcheck.model.run import Run
    from stepcheck.workflows.keeping import Progress

Confounded = Annotated[bool, Option("--confounded", help="Allow more than one changed variable.")]
Save = Annotated[Path | None, Option(metavar="FILE", help="Add the regressed cases to this file.")]


def compare(
    a: Annotated[str, Argument(metavar="RUN", help="The earlier run: an id, the start of one, or an exported run.")],
    b: Annotated[str, Argument(metavar="RUN", help="The run with the change.")],
    metric: Metric = "success",
    fail_on_regressed: FailOnRegressed = False,
    confounded: Confounded = False,
    save: Save = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whether the second run is better or worse than the first."""
    from stepcheck.workflows.compare import compare

    output = Output(as_json, store)
    found = compare(a, b, metric=metric, fail_on_regressed=fail_on_regressed, confounded=confounded, store=store)
    _conclude(output, found, save)


@with_run_options("variant", "gates", "resume", "retry_errors")
def ab(
    context: Context,
    suite: SuiteFile,
    variants: Annotated[list[str] | None, Argument(metavar="[A B]", help="Default: the suite's two.")] = None,
    metric: Metric = "success",
    fail_on_regressed: FailOnRegressed = False,
    confounded: Confounded = False,
    save: Save = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    **_: object,
) -> None:
    """Run two variants in turns on the same seeds, and compare them."""
    from stepcheck.formats.case_file import held_in
    from stepcheck.workflows.ab import run_both
    from stepcheck.workflows.compare import check_metric, compare

    output = Output(as_json, store)
    options = typed(context, "suite", "variants", "metric", "fail_on_regressed", "confounded", "save", "as_json")
    check_metric(metric)
    if save:
        held_in(save)
    runs: list[Run] = []

    def work(progress: "Progress | None") -> "Run":
        runs.extend(run_both(suite, variants or (), options, confounded, progress))
        return runs[0]

    if (a := output.follow(work)).stopped_because:
        output.conclude(a)
    _conclude(output, compare(a, runs[1], metric=metric, fail_on_regressed=fail_on_regressed, confounded=True), save)


def _conclude(output: Output, comparison: "Comparison", save: Path | None) -> NoReturn:
    from stepcheck.model.errors import counted
    from stepcheck.reports.terminal.comparison import report
    from stepcheck.reports.terminal.layout import line
    from stepcheck.workflows.baseline import save_regressions

    if not output.as_json:
        output.lines(report(comparison))
    saved = save_regressions(comparison, save) if save else []
    if output.as_json:
        output.document(comparison.overview() | {"saved": saved})
    elif save:
        output.lines([line(f"Added {counted(len(saved), 'case')} to {save}")])
    raise Exit(comparison.exit_status)

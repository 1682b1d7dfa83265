"""The commands that try a candidate against production."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from stepcheck.cli.options import AsJson, Since, StoreFile, SuiteFile, typed, with_run_options
from stepcheck.cli.output import FAILURES_SHOWN, INTERRUPTED, Output

if TYPE_CHECKING:
    from stepcheck.model.drift import Drift
    from stepcheck.model.run import Run
    from stepcheck.workflows.keeping import Progress


@with_run_options("trials", "cases", "tags", "strict", "resume", "retry_errors", "scheduler")
def shadow(
    context: Context,
    suite: SuiteFile,
    since: Since = None,
    of_variant: Annotated[str | None, Option(metavar="NAME", help="Only traces of this production variant.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Only the latest so many stored traces.")] = None,
    follow: Annotated[bool, Option("--follow", help="Keep up with new traces until Ctrl-C.")] = False,
    live_reads: Annotated[bool, Option("--live-reads", help="Run reads that the trace could answer.")] = False,
    intercepted: Annotated[
        list[str] | None, Option(metavar="TOOL", help="A tool or glob behind mcp-proxy, or wrapped at run time.")
    ] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    **_: object,
) -> None:
    """Dry-run a candidate on production's inputs, and show what it would do differently."""
    from stepcheck.reports.terminal import releases
    from stepcheck.reports.terminal.failures import failures, worth_showing
    from stepcheck.workflows import shadow as workflow
    from stepcheck.workflows.lookup import graded_trials

    output, options = Output(as_json, store), typed(context, "suite", "as_json")
    results: list[workflow.Shadowed] = []

    def tell(drift: "Drift") -> None:
        if releases.is_notable(drift):
            output.lines(releases.drifted(drift))

    def work(progress: "Progress | None") -> "Run":
        results.append(workflow.shadow(suite, options, None if follow else progress, tell if follow else None))
        return results[0].run

    run, shadowed = output.follow(work), results[0]
    if as_json:
        output.document(shadowed.overview())
    else:
        failed = failures(run, graded_trials(run, worth_showing(run, FAILURES_SHOWN)), store)
        output.lines([*(() if follow else releases.drifts(shadowed)), *failed, *releases.shadow_summary(shadowed)])
    raise Exit(INTERRUPTED if run.state == "interrupted" and not run.stopped_because else run.exit_status)


def rollout(
    current: Annotated[str | None, Argument(metavar="[CURRENT", help="Default: the variant seen first.")] = None,
    candidate: Annotated[str | None, Argument(metavar="CANDIDATE]", help="Default: the other one.")] = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="failure, success, hallucination, plan_error or tool_misuse.")
    ] = "failure",
    margin: Annotated[float, Option(min=0, max=1, metavar="SHARE", help="Promote if no worse by more than this.")] = 0,
    since: Since = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whether to promote a canary (exit 0), hold it (3) or roll it back (1). Ask as often as you like."""
    from stepcheck.reports.terminal.releases import rollout_report
    from stepcheck.workflows.rollout import EXIT_STATUS, rollout

    output = Output(as_json, store)
    found = rollout(current, candidate, metric=metric, margin=margin, since=since, store=store)
    if as_json:
        output.document(found.model_dump(mode="json"))
    else:
        output.lines(rollout_report(found))
    raise Exit(EXIT_STATUS[found.decision])

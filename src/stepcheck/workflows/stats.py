"""The figures of a run, or of production, by tool, by step and by cause."""

from collections import Counter

from stepcheck.metrics.steps import Steps
from stepcheck.model.packing import StepLabel, packed_steps
from stepcheck.model.periods import start_of
from stepcheck.model.stats import Stats
from stepcheck.store.database import Location
from stepcheck.store.saving import _step_rows
from stepcheck.workflows.browsing import _chosen


def stats(run: str | None, since: str | None, store: Location) -> Stats:
    """Without `run`: the production traces, or every trace if the store has none."""
    scope, found = _chosen(run, since, store)
    rows = [list(_step_rows(0, one.trace)) for _, one in found]
    steps = Steps(list(map(packed_steps, rows)), lambda at: [StepLabel(*rows[t][p][2:5], rows[t][p][8]) for t, p in at])
    trials = [one.trial for _, one in found]
    causes = dict(Counter(trial.cause for trial in trials if trial.cause).most_common())
    return Stats(
        scope=scope,
        run_id=found[0][0] if run and found else None,
        since=start_of(since),
        traces=len(found),
        status={name: sum(t.status == name for t in trials) for name in ("pass", "fail", "undecided", "error")},
        tools=steps.by_tool(),
        steps=steps.by_step(),
        causes=causes,
        cause_findings={
            cause: dict(Counter(c for t in trials if t.cause == cause for c in {f.code for f in t.findings}))
            for cause in causes
        },
        human=steps.human(),
    )

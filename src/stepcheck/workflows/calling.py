"""From jobs to traces, in this process."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from stepcheck.agents.attempt import Job, Limits
from stepcheck.agents.runner import Runner
from stepcheck.agents.threads import Loop
from stepcheck.agents.tracing import trace_of
from stepcheck.model.case import Case, SimulatedUser
from stepcheck.model.suite import Suite
from stepcheck.workflows.grading import Ungraded
from stepcheck.workflows.subjects import subject_of


class Caller:
    """Making one loads the agent. It is pickled as what it was made from, so a cluster's worker loads its own."""

    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        config: dict[str, Any],
        variant: dict[str, Any] | None,
        limits: Limits,
    ) -> None:
        self.subject = subject_of(suite, cases, config, limits.timeout)
        self.variant, self.limits = variant, limits
        simulated = [case for case in cases if isinstance(case.user, SimulatedUser)][:1]
        self._made_from = suite, simulated, config, variant, limits

    def __reduce__(self) -> tuple[Any, ...]:
        suite, *rest = self._made_from
        return Caller, (suite.for_elsewhere(), *rest)

    def traced(
        self, jobs: Sequence[Job], stop: threading.Event, loop: Loop | None, on_end: Callable[[str | None], object]
    ) -> Generator[list[Ungraded], None, None]:
        """The traces come in batches as they end; a batch may be empty. `on_end` is told why no more can be had."""
        with closing(Runner(self.subject, self.limits, jobs, loop).attempts(stop)) as attempts:
            for batch in attempts:
                if ending := next((one.recording for one in batch if one.recording.ends_the_run), None):
                    on_end(ending.harness_error)
                    stop.set()
                yield [Ungraded(one.job.case, trace_of(one, self.variant), one.job.number) for one in batch]

"""Calling the agent on a Dask cluster. The traces come back to be graded and stored, so workers need no store."""

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from stepcheck.agents.attempt import Job
from stepcheck.model.run import Run
from stepcheck.model.trace import Trace
from stepcheck.store.secrets import Scrubber
from stepcheck.workflows.calling import Caller
from stepcheck.workflows.grading import Ungraded
from stepcheck.workflows.spreading.cluster import Cluster
from stepcheck.workflows.spreading.crew import TICK, Crew, CrewError, WorkerDied

# A shard's trials are stored when all of them have ended, and run again if their worker dies first.
_SECONDS_A_SHARD = 1
_MOST_IN_A_SHARD = 500


class _Done(NamedTuple):
    traces: list[tuple[str, int, str]]
    """Case id, trial number and JSON."""
    seconds: float
    stopped_because: str | None


@dataclass
class _Task:
    caller: Caller

    def __call__(self, jobs: list[Job]) -> _Done:
        started, why = time.monotonic(), list[str | None]()
        scrub = Scrubber(os.environ)  # only the worker knows its own secrets
        traces = [
            (case.case_id, number, scrub(trace.model_dump_json(exclude_none=True)))
            for batch in self.caller.traced(jobs, threading.Event(), None, why.append)
            for case, trace, number in batch
        ]
        return _Done(traces, time.monotonic() - started, why[0] if why else None)


def traced_on_cluster(
    address: str, caller: Caller, jobs: Sequence[Job], run: Run, stop: threading.Event
) -> Generator[list[Ungraded], None, None]:
    """Trouble with the cluster is bad input until a trial has come back. After that it leaves the run resumable."""
    begun = bool(run.trials)
    try:
        with closing(Cluster(_Task(caller), address)) as cluster:
            for batch in _Dispatch(cluster, caller, jobs, run).batches(stop):
                begun = begun or bool(batch)
                yield batch
    except CrewError as error:
        if not begun:
            raise
        run.stopped_because = str(error)
        stop.set()


class _Dispatch:
    def __init__(self, crew: Crew, caller: Caller, jobs: Sequence[Job], run: Run) -> None:
        self._crew, self._caller, self._run = crew, caller, run
        self._waiting, self._suspects = deque(jobs), deque[Job]()
        self._out: dict[Future[Any], list[Job]] = {}
        self._size, self._is_alone = caller.limits.concurrency, False

    def batches(self, stop: threading.Event) -> Generator[list[Ungraded], None, None]:
        while (self._waiting or self._suspects or self._out) and not stop.is_set():
            self._hand_out()
            for future in wait(self._out, TICK, FIRST_COMPLETED).done:
                yield self._take_back(future, stop)
            yield []

    def _hand_out(self) -> None:
        """No shard queues on a worker, where Dask would blame it for a death and start it even after Ctrl-C."""
        slots = self._crew.slots()
        if self._suspects:  # alone on the cluster, so that a death is its own doing
            if not self._out:
                self._submit([self._suspects.popleft()])
            return
        while self._waiting and len(self._out) < slots:
            share = -(-len(self._waiting) // (slots - len(self._out)))
            self._submit([self._waiting.popleft() for _ in range(min(self._size, share))])

    def _submit(self, shard: list[Job]) -> None:
        self._out[self._crew.submit(shard)] = shard
        self._is_alone = len(self._out) == len(shard) == 1

    def _take_back(self, future: Future[Any], stop: threading.Event) -> list[Ungraded]:
        shard = self._out.pop(future)
        try:
            done: _Done = self._crew.result(future)
        except WorkerDied:
            if self._is_alone:
                return [self._fatal(shard[0])]
            self._suspects += shard
            return []
        fitting = int(len(shard) * _SECONDS_A_SHARD / max(done.seconds, 0.001))
        self._size = max(self._caller.limits.concurrency, min(fitting, 2 * self._size, _MOST_IN_A_SHARD))
        if done.stopped_because:
            self._run.stopped_because = done.stopped_because
            stop.set()
        cases = {(job.case.case_id, job.number): job.case for job in shard}
        return [Ungraded(cases[case_id, n], Trace.model_validate_json(body), n) for case_id, n, body in done.traces]

    def _fatal(self, job: Job) -> Ungraded:
        trace = Trace(
            trace_id=os.urandom(8).hex(),
            case_id=job.case.case_id,
            variant=self._caller.variant,
            seed=job.seed,
            input=job.case.input,
            environment_error="every Dask worker that ran this trial died",
            steps=[],
        )
        return Ungraded(job.case, trace, job.number)

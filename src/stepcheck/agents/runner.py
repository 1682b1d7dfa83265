"""Many attempts at once, each under a time limit that holds whatever the agent does.

Sync agents get a thread each. Async agents share one event loop in another thread. The calling thread only
supervises, so it is free to end an attempt even when that attempt blocks the loop.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import chdir, suppress
from contextvars import Context, copy_context
from functools import partial
from pathlib import Path

from stepcheck.agents.attempt import GRACE, Attempt, Job, Limits
from stepcheck.agents.capture import follow
from stepcheck.agents.subject import Subject
from stepcheck.agents.threads import Loop, drive, interrupt, retire, running_context, shared_loop, start_thread
from stepcheck.runtime import context
from stepcheck.runtime.recording import Recording, TrialOver

TICK = 0.05


class Runner:
    def __init__(self, subject: Subject, limits: Limits, jobs: Sequence[Job], loop: Loop | None = None) -> None:
        self._subject, self._limits = subject, limits
        self._waiting = deque(jobs)
        self._left = len(jobs)
        self._flying: dict[Attempt, None] = {}  # whoever pops an attempt from here decides how it ended
        self._lock = threading.RLock()
        self._landed: deque[Attempt] = deque()
        self._all_landed = threading.Event()
        self._context = copy_context()
        self._loop = (loop or shared_loop()) if subject.is_async else None
        self._pinged: float | None = None
        self._watched = time.monotonic()
        self._stuck_since: float | None = None
        self._clean_ups: list[threading.Thread] = []

    def attempts(self, stop: threading.Event) -> Generator[list[Attempt], None, None]:
        """The attempts that have ended, in a batch every tick; it may be empty. After `stop`, no more are started."""
        outside = context.current.set(None)
        with context.running_trials(), chdir(Path.cwd()):  # back to this folder, wherever an agent went
            try:
                for _ in range(min(self._limits.concurrency, self._left)):
                    self._open_lane()
                while self._left and not stop.is_set():
                    self._all_landed.wait(TICK)
                    self._all_landed.clear()
                    self._watch()
                    yield self._collect()
            finally:
                with self._lock:
                    self._waiting.clear()
                    for attempt in list(self._flying):
                        self._abandon(attempt)
                deadline = time.monotonic() + 4 * GRACE
                for thread in self._clean_ups:
                    thread.join(max(0, deadline - time.monotonic()))
                context.current.reset(outside)
        yield self._collect()

    def _collect(self) -> list[Attempt]:
        batch = [self._landed.popleft() for _ in range(len(self._landed))]
        self._left -= len(batch)
        return batch

    def _open_lane(self) -> None:
        if self._loop:
            self._loop.events.call_soon_threadsafe(self._start_task, self._loop)
        else:
            start_thread(self._work)

    def _next(self) -> Attempt | None:
        with self._lock:
            if not self._waiting:
                return None
            attempt = Attempt(self._waiting.popleft(), self._subject, self._limits)
            attempt.thread = None if self._loop else threading.get_ident()
            follow(attempt.recording, attempt.turns)
            self._flying[attempt] = None
            return attempt

    def _land(self, attempt: Attempt) -> bool:
        """False if the attempt was given up on, in which case another lane has taken this one's place."""
        with self._lock:
            if attempt not in self._flying:
                return False
            del self._flying[attempt]
            self._landed.append(attempt)
            if not self._flying and not self._waiting:
                self._all_landed.set()
            return True

    def _work(self) -> None:
        with suppress(TrialOver):
            while attempt := self._next():
                self._context.copy().run(drive, attempt.run())
                if not self._land(attempt):
                    return

    def _start_task(self, loop: Loop) -> None:
        with self._lock:
            if loop is self._loop and (attempt := self._next()):
                attempt.task = loop.events.create_task(attempt.run(), context=self._context.copy())
                attempt.task.add_done_callback(partial(self._task_done, attempt, loop))

    def _task_done(self, attempt: Attempt, loop: Loop, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            task.exception()  # marks a TrialOver as seen, which asyncio would otherwise log
        if self._land(attempt):
            self._start_task(loop)

    def _watch(self) -> None:
        now = time.monotonic()
        if self._loop:
            self._watch_the_loop(self._loop, now)
        self._watched = now
        for attempt in list(self._flying):
            if attempt.is_overdue(now):
                self._end_if_overdue(attempt, now)

    def _end_if_overdue(self, attempt: Attempt, now: float) -> None:
        """Under the locks an attempt can neither land nor change phase, so an interrupt can't hit the next one."""
        with self._lock, attempt.recording.lock:
            if attempt not in self._flying or not attempt.is_overdue(now):
                return
            loop = self._loop
            if loop and loop.ours and _owner(running_context(loop)) is attempt.recording:
                interrupt(loop.thread)
            self._abandon(attempt)
            self._landed.append(attempt)
        self._open_lane()

    def _watch_the_loop(self, loop: Loop, now: float) -> None:
        """While a trial or the caller blocks the loop, the clocks of all other attempts stand still."""
        pinged = self._pinged
        if pinged is None:
            self._pinged, self._stuck_since = now, None
            loop.events.call_soon_threadsafe(setattr, self, "_pinged", None)
            return
        blocker = _owner(running_context(loop))
        for attempt in list(self._flying):
            if (blocker or not loop.ours) and attempt.recording is not blocker:
                attempt.deadline += now - self._watched
        if blocker in context.in_flight:  # its own time-out will come
            self._stuck_since = None
            return
        self._stuck_since = self._stuck_since or now
        # What an ended trial left running gets little patience. The caller's own code gets as much as an agent.
        if now - self._stuck_since > GRACE + (GRACE if blocker else self._limits.timeout):
            self._leave(loop)

    def _leave(self, loop: Loop) -> None:
        """Move to a new loop. The attempts that are trapped on the old one did no wrong, and start again."""
        retire(loop)
        with self._lock:
            self._loop, self._pinged = shared_loop(), None
            for attempt in reversed(list(self._flying)):
                self._abandon(attempt)
                self._waiting.appendleft(attempt.job)
        for _ in range(self._limits.concurrency):
            self._open_lane()

    def _abandon(self, attempt: Attempt) -> None:
        del self._flying[attempt]
        attempt.give_up()
        if self._subject.environment:
            self._clean_ups.append(start_thread(attempt.see_closed))


def _owner(running: Context | None) -> Recording | None:
    """The recording of the attempt that some code belongs to."""
    recording = running.get(context.current) if running else None
    return (recording and recording.stands_for) or recording

"""Many attempts at once, each under a time limit that holds whatever the agent does.

Sync agents get a thread each. Async agents share one event loop in another thread. The calling thread only
supervises, so it is free to end an attempt even when that attempt blocks the loop.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from stepcheck.agents.attempt import Attempt, Job, Limits
from stepcheck.agents.subject import Subject
from stepcheck.agents.threads import Loop, drive, interrupt, retire, running_context, shared_loop, start_thread
from stepcheck.runtime import context
from stepcheck.runtime.recording import Recording, TrialOver

TICK = 0.05
# How long an attempt that was given up on gets to unwind by itself, before it is taken to be stuck for good.
GRACE = 0.5


class Runner:
    def __init__(self, subject: Subject, limits: Limits, jobs: Sequence[Job], loop: Loop | None = None) -> None:
        self._subject, self._limits = subject, limits
        self._waiting = deque(jobs)
        self._left = len(jobs)
        self._flying: dict[Attempt, None] = {}  # whoever pops an attempt from here decides how it ended
        self._landed: deque[Attempt] = deque()
        self._all_landed = threading.Event()
        self._context = copy_context()
        self._loop = (loop or shared_loop()) if subject.is_async else None
        self._pinged: float | None = None
        self._watched = time.monotonic()
        self._clean_ups: list[threading.Thread] = []

    def attempts(self, stop: threading.Event) -> Iterator[list[Attempt]]:
        """The attempts that have ended, in a batch every tick; it may be empty. After `stop`, no more are started."""
        outside = context.current.set(None)
        with context.running_trials():
            try:
                for _ in range(min(self._limits.concurrency, self._left)):
                    self._open_lane()
                while self._left and not stop.is_set():
                    self._all_landed.wait(TICK)
                    self._all_landed.clear()
                    self._watch()
                    yield self._collect()
            finally:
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
        try:
            attempt = Attempt(self._waiting.popleft(), self._subject, self._limits)
        except IndexError:
            return None
        self._flying[attempt] = None
        return attempt

    def _land(self, attempt: Attempt) -> bool:
        """False if the attempt was given up on, in which case another lane has taken this one's place."""
        if self._flying.pop(attempt, False) is False:
            return False
        self._landed.append(attempt)
        if not self._flying and not self._waiting:
            self._all_landed.set()
        return True

    def _work(self) -> None:
        with suppress(TrialOver):
            while attempt := self._next():
                attempt.thread = threading.get_ident()
                self._context.copy().run(drive, attempt.run())
                if not self._land(attempt):
                    return

    def _start_task(self, loop: Loop) -> None:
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
        blocker = self._watch_the_loop(self._loop, now) if self._loop else None
        self._watched = now
        for attempt in list(self._flying):
            if now > attempt.deadline and self._abandon(attempt):
                if attempt.recording is blocker and self._loop and self._loop.ours:
                    interrupt(self._loop.thread)
                self._landed.append(attempt)
                self._open_lane()

    def _watch_the_loop(self, loop: Loop, now: float) -> Recording | None:
        """The attempt that is blocking the loop, if one is. The others' clocks stand still meanwhile."""
        pinged = self._pinged
        if pinged is None:
            self._pinged = now
            loop.events.call_soon_threadsafe(setattr, self, "_pinged", None)
            return None
        running = running_context(loop)
        blocker = running.get(context.current) if running else None
        blocker = (blocker and blocker.stands_for) or blocker
        for attempt in list(self._flying):
            if blocker and attempt.recording is not blocker:
                attempt.deadline += now - self._watched
        nobody_will_end_it = blocker not in context.in_flight
        if nobody_will_end_it and now - pinged > self._limits.timeout + GRACE:
            self._leave(loop)
        return blocker

    def _leave(self, loop: Loop) -> None:
        """Move to a new loop. The attempts that are trapped on the old one did no wrong, and start again."""
        retire(loop)
        self._loop, self._pinged = shared_loop(), None
        self._waiting.extendleft(attempt.job for attempt in reversed(list(self._flying)) if self._abandon(attempt))
        for _ in range(self._limits.concurrency):
            self._open_lane()

    def _abandon(self, attempt: Attempt) -> bool:
        if self._flying.pop(attempt, False) is False:
            return False
        attempt.give_up()
        if attempt.task:
            attempt.task.get_loop().call_soon_threadsafe(attempt.task.cancel)
        interrupt(attempt.thread)
        if self._subject.environment:
            self._clean_ups.append(start_thread(partial(_see_closed, attempt)))
        return True


def _see_closed(attempt: Attempt) -> None:
    time.sleep(GRACE)
    attempt.close_from_outside()

"""One attempt at a case: open the environment, call the agent, read the state, close the environment."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from stepcheck.agents.subject import Subject
from stepcheck.agents.threads import drive, in_new_thread, on_loop, shared_loop
from stepcheck.model.case import Case
from stepcheck.model.errors import describe
from stepcheck.model.values import snapshot
from stepcheck.runtime import context
from stepcheck.runtime.recording import Recording, TrialOver


@dataclass(frozen=True, slots=True)
class Job:
    case: Case
    number: int
    seed: int
    config: dict[str, Any]


class Limits(NamedTuple):
    concurrency: int
    timeout: float
    """Seconds for the agent, and as many again for opening and for closing its environment."""
    max_steps: int


@dataclass(slots=True)
class Turn:
    asked: Any
    first_step: int
    answer: Any = None


class Attempt:
    """`run` is written once, as a coroutine. When nothing in it is async it never suspends, and needs no loop."""

    def __init__(self, job: Job, subject: Subject, limits: Limits) -> None:
        self.job, self.subject, self.limits = job, subject, limits
        self.recording = Recording(job.case, job.seed, limits.max_steps)
        self.phase: Literal["opening", "acting", "closing"] = "opening"
        self.deadline = time.monotonic() + limits.timeout
        self.turns: list[Turn] = []
        self.status = "finished"
        self.error: str | None = None
        self.state: Any = None
        self.started = self.ended = 0
        self.thread: int | None = None
        self.task: asyncio.Task[None] | None = None
        self._closers: list[Callable[[], Any]] = []

    async def run(self) -> None:
        context.current.set(self.recording)
        context.in_flight.add(self.recording)
        try:
            if await self._around_the_agent("could not be opened", self._open):
                await self._act()
                await self._around_the_agent("could not give its state", self._read_state)
        finally:
            await self._around_the_agent("could not be closed", self._close)
            context.in_flight.discard(self.recording)

    async def _around_the_agent(self, failure: str, work: Callable[[], Awaitable[None]]) -> bool:
        if self.subject.environment is not None:
            try:
                await work()
            except (Exception, SystemExit) as error:
                self._blame_the_environment(f"{failure}: {describe(error)}")
                return False
        return True

    def _blame_the_environment(self, problem: str) -> None:
        if self.status != "timeout":
            self.recording.harness_error = self.recording.harness_error or f"the environment {problem}"

    async def _open(self) -> None:
        assert self.subject.environment
        arguments = [self.job.case.model_copy(deep=True)] if self.subject.environment_wants_case else []
        opened = await self._settled(self.subject.environment(*arguments))
        if hasattr(opened, "__aenter__") and (self.subject.is_async or not hasattr(opened, "__enter__")):
            self.recording.environment = await self._settled(opened.__aenter__())
            self._closers.append(partial(opened.__aexit__, None, None, None))
        elif hasattr(opened, "__enter__"):
            self.recording.environment = opened.__enter__()
            self._closers.append(partial(opened.__exit__, None, None, None))
        else:
            self.recording.environment = opened

    async def _read_state(self) -> None:
        self._step_aside()
        state = getattr(self.recording.environment, "state", None)
        self.state = snapshot(await self._settled(state()) if callable(state) else state)

    async def _close(self) -> None:
        self._step_aside()
        while self._closers:
            await self._settled(self._closers.pop()())

    async def _act(self) -> None:
        recording = self.recording
        self._enter("acting")
        self.started = recording.now()
        recording.listening = True
        status, error = "finished", None
        try:
            await self._converse()
        except BaseException as raised:
            status, error = "crashed", describe(raised)
        if recording.over:  # it was given up on, and its trace is already made
            raise TrialOver
        self._enter("closing")
        self.ended = recording.now()
        recording.close()
        if recording.hit_step_limit:
            status, error = "step_limit", f"it reached the limit of {self.limits.max_steps} steps (--max-steps)"
        self.status, self.error = status, error

    def _step_aside(self) -> None:
        """From here the environment's own use of tools just runs. What the agent left running stays refused."""
        aside = Recording(self.job.case, self.job.seed, 0)
        aside.environment, aside.stands_for = self.recording.environment, self.recording
        context.current.set(aside)

    async def _converse(self) -> None:
        case = self.job.case
        history: list[dict[str, Any]] = []
        later_turns = case.user if isinstance(case.user, list) else []
        for asked in (case.input, *later_turns):
            self.turns.append(turn := Turn(asked, len(self.recording.steps)))
            offered = {"config": self.job.config, "seed": self.job.seed, "history": history}
            call = partial(self.subject.agent, deepcopy(asked), **{k: deepcopy(offered[k]) for k in self.subject.wants})
            must_not_block = self.subject.is_async and not self.subject.agent_is_async
            answer = await self._settled(await in_new_thread(call) if must_not_block else call())
            turn.answer = snapshot(await _whole(answer))
            history += [{"role": "user", "content": asked}, {"role": "assistant", "content": turn.answer}]

    async def _settled(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        return await value if self.subject.is_async else on_loop(value, shared_loop())

    def _enter(self, phase: Literal["acting", "closing"]) -> None:
        if self.recording.over:
            raise TrialOver
        self.deadline = time.monotonic() + self.limits.timeout
        self.phase = phase

    def give_up(self) -> None:
        """End the attempt from outside, keeping the steps so far."""
        self.recording.close()
        context.in_flight.discard(self.recording)
        context.note_code_left_running()
        seconds = f"{self.limits.timeout:g} s"
        if self.phase == "acting":
            self.ended = self.recording.now()
            self.status, self.error = "timeout", f"no answer within {seconds} (--timeout)"
        else:
            self._blame_the_environment(f"was still {self.phase} after {seconds}")

    def close_from_outside(self) -> None:
        """Close a sync environment whose agent is stuck and will never get to it."""
        if not self.subject.environment_is_async:
            drive(self._around_the_agent("could not be closed", self._close))


async def _whole(answer: Any) -> Any:
    """An answer that is streamed has done its work only when it has been read to the end."""
    parts: list[Any]
    if inspect.isasyncgen(answer):
        parts = [part async for part in answer]
    elif inspect.isgenerator(answer):
        parts = list(answer)
    else:
        return "" if answer is None else answer
    return "".join(parts) if all(isinstance(part, str) for part in parts) else parts

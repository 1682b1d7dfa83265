"""One attempt at a case: open the environment, call the agent, read the state, close the environment."""

import asyncio
import inspect
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from stepcheck.agents.replies import History, words_of
from stepcheck.agents.subject import Subject
from stepcheck.agents.threads import drive, in_new_thread, interrupt, on_loop, shared_loop
from stepcheck.llm.reply import Unavailable
from stepcheck.model.case import Case
from stepcheck.model.errors import describe
from stepcheck.model.values import snapshot
from stepcheck.runtime import context
from stepcheck.runtime.recording import Recording, TrialOver

# Seconds that code which was told to stop gets to unwind by itself, before it is taken to be stuck for good.
GRACE = 0.5
_NOTHING_MORE = object()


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
        self.started = self.ended = self.waited = 0
        self.thread: int | None = None
        self.task: asyncio.Task[None] | None = None
        self._closers: list[Callable[[], Any]] = []
        self._closes_async = False
        self._given_up = False
        self._unwound: threading.Event | None = None

    async def run(self) -> None:
        context.current.set(self.recording)
        context.in_flight.add(self.recording)
        try:
            if await self._around_the_agent("could not be opened", self._open):
                await self._act()
                await self._around_the_agent("could not give its state", self._read_state)
        except Exception as error:
            self.recording.harness_error = f"the trial could not be carried out: {describe(error)}"
        finally:
            await self._around_the_agent("could not be closed", self._close)
            context.in_flight.discard(self.recording)
            if self._unwound:
                self._unwound.set()

    async def _around_the_agent(self, failure: str, work: Callable[[], Awaitable[None]]) -> bool:
        if self.subject.environment is not None:
            try:
                await work()
            except BaseException as error:
                self._blame_the_environment(f"{failure}: {describe(error)}")
                return False
        return True

    def _blame_the_environment(self, problem: str) -> None:
        if not self._given_up:
            self.recording.harness_error = self.recording.harness_error or f"the environment {problem}"

    async def _open(self) -> None:
        assert self.subject.environment
        arguments = [self.job.case.model_copy(deep=True)] if self.subject.environment_wants_case else []
        opened = await self._settled(self.subject.environment(*arguments))
        if hasattr(opened, "__aenter__") and (self.subject.is_async or not hasattr(opened, "__enter__")):
            self.recording.environment = await self._settled(opened.__aenter__())
            self._closes_async = True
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
        with recording.lock:
            self._enter("closing")
            self._end(status, error)

    def _end(self, status: str, error: str | None) -> None:
        self.ended = self.recording.now()
        self.recording.close()
        if self.recording.hit_step_limit:
            status, error = "step_limit", f"it reached the limit of {self.limits.max_steps} steps (--max-steps)"
        self.status, self.error = status, error

    def _step_aside(self) -> None:
        """From here the environment's own use of tools just runs. What the agent left running stays refused."""
        aside = Recording(self.job.case, self.job.seed, 0)
        aside.environment, aside.stands_for = self.recording.environment, self.recording
        context.current.set(aside)

    async def _converse(self) -> None:
        history = History()
        while (asked := await self._next_question()) is not _NOTHING_MORE:
            self.turns.append(turn := Turn(asked, len(self.recording.steps)))
            offered: dict[str, Any] = {"config": self.job.config, "seed": self.job.seed}
            if "trial" in self.subject.wants:
                from stepcheck.runtime.mcp.bridge import trial_address

                offered["trial"] = trial_address(self.recording)
            given = {k: history.copy() if k == "history" else deepcopy(offered[k]) for k in self.subject.wants}
            answer = await self._answer(partial(self.subject.agent, deepcopy(asked), **given))
            try:
                turn.answer = history.add(asked, answer)
            except Exception as error:
                self.recording.harness_error = f"what the agent returned could not be read: {describe(error)}"
                return

    async def _next_question(self) -> Any:
        case, number = self.job.case, len(self.turns)
        if isinstance(case.user, list):
            return (case.input, *case.user, _NOTHING_MORE)[number]
        if number == 0 and case.input is not None:
            return case.input
        return await self._simulated(case.user.goal) if number < case.user.max_turns else _NOTHING_MORE

    async def _simulated(self, goal: str) -> Any:
        """The simulator has its own time limit. Its time is not the agent's, and neither is its failure."""
        assert self.subject.simulator
        recording = self.recording
        left, began, self.deadline = self.deadline - time.monotonic(), recording.now(), math.inf
        exchanges = [(turn.asked, words_of(turn.answer)) for turn in self.turns]
        try:
            asking = self.subject.simulator.next_message(goal, exchanges, self.job.seed)
            return await self._settled(asking) or _NOTHING_MORE
        except Exception as error:
            recording.harness_error = f"the simulated user failed: {error}"
            recording.ends_the_run = isinstance(error, Unavailable)
            return _NOTHING_MORE
        finally:
            context.current.set(recording)
            self.deadline = time.monotonic() + left
            self.waited += recording.now() - began

    async def _answer(self, call: Callable[[], Any]) -> Any:
        """An answer that is streamed has done its work only when it has been read to the end."""
        must_not_block = self.subject.is_async and not self.subject.agent_is_async
        answer = await in_new_thread(lambda: _read_out(call())) if must_not_block else call()
        answer = _read_out(await self._settled(answer))
        if inspect.isasyncgen(answer):
            return await self._settled(_read_out_async(answer))
        if hasattr(type(answer), "stream_events") and hasattr(answer, "final_output"):  # OpenAI Agents' streamed run
            await self._settled(_read_out_async(answer.stream_events()))
        return "" if answer is None else answer

    async def _settled(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        return await value if self.subject.is_async else on_loop(value, shared_loop())

    def _enter(self, phase: Literal["acting", "closing"]) -> None:
        with self.recording.lock:
            if self._given_up:  # and its trace is already made
                raise TrialOver
            self.deadline = time.monotonic() + self.limits.timeout
            self.phase = phase

    def is_overdue(self, now: float) -> bool:
        stopped = self.recording.hit_step_limit if self.phase == "acting" else None
        return now > self.deadline or (stopped is not None and now > stopped + GRACE)

    def give_up(self) -> None:
        """End the attempt from outside, keeping the steps so far, and tell its code to stop."""
        seconds = f"{self.limits.timeout:g} s"
        with self.recording.lock:
            if self.phase == "acting":
                self._end("timeout", f"no answer within {seconds} (--timeout)")
            else:
                self.recording.close()
                self._blame_the_environment(f"was still {self.phase} after {seconds}")
            self._given_up, self._unwound = True, threading.Event()
            context.in_flight.discard(self.recording)
            context.note_code_left_running()
            interrupt(self.thread)
        if self.task:
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    def see_closed(self) -> None:
        """After `give_up`, wait for the environment to close, and close it if the agent is stuck."""
        assert self._unwound
        if self._unwound.wait(GRACE):
            return
        if not self._closers:  # it is on its way
            self._unwound.wait(3 * GRACE)
            return
        closing = self._around_the_agent("could not be closed", self._close)
        if self.task and self._closes_async:
            asyncio.run_coroutine_threadsafe(closing, self.task.get_loop()).result()
        else:
            drive(closing)


def _read_out(answer: Any) -> Any:
    return _joined(list(answer)) if inspect.isgenerator(answer) else answer


async def _read_out_async(answer: AsyncIterator[Any]) -> Any:
    return _joined([part async for part in answer])


def _joined(parts: list[Any]) -> Any:
    return "".join(parts) if all(isinstance(part, str) for part in parts) else parts

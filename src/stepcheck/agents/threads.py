"""Threads and the event loop that agents run on. All are daemons, so that a stuck agent can be left behind."""

import asyncio
import ctypes
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, NamedTuple

from stepcheck.runtime.recording import TrialOver

# asyncio's default of a few threads would make agents that use `to_thread` queue, and time out, behind each other.
_POOL_SIZE = 512


class Loop(NamedTuple):
    events: asyncio.AbstractEventLoop
    thread: int | None
    ours: bool


_shared: list[Loop] = []
_shared_lock = threading.Lock()


def shared_loop() -> Loop:
    """One loop for the process, since a client that an agent's module keeps is bound to the loop it first ran on."""
    with _shared_lock:
        if not _shared:
            events = asyncio.new_event_loop()
            events.set_default_executor(ThreadPoolExecutor(_POOL_SIZE))
            _shared.append(Loop(events, start_thread(lambda: _keep_running(events)).ident, ours=True))
        return _shared[0]


def retire(loop: Loop) -> None:
    with _shared_lock:
        if loop in _shared:
            _shared.clear()


def _keep_running(events: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(events)
    while True:
        with suppress(SystemExit, KeyboardInterrupt, TrialOver):  # an agent's task may raise these through the loop
            events.run_forever()


def start_thread(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="stepcheck", daemon=True)
    thread.start()
    return thread


def drive(coroutine: Coroutine[Any, Any, Any]) -> None:
    """Run a coroutine that never suspends. No loop is running meanwhile, so a sync agent may start its own."""
    with suppress(StopIteration, TrialOver):
        coroutine.send(None)


async def in_new_thread(work: Callable[[], Any]) -> Any:
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    context = copy_context()

    def run() -> None:
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:
            outcome.set_exception(error)

    thread = start_thread(run)
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        interrupt(thread.ident)
        raise


def on_loop(awaitable: Awaitable[Any], loop: Loop) -> Any:
    """Wait, from a plain thread, for something async."""

    async def awaited() -> Any:
        return await awaitable

    outcome = asyncio.run_coroutine_threadsafe(awaited(), loop.events)
    try:
        while not outcome.done():
            wait([outcome], 0.05)  # an endless wait could not be interrupted
        return outcome.result()
    finally:
        outcome.cancel()


def interrupt(thread: int | None) -> None:
    """Raise TrialOver in a thread when it next runs Python code. That ends a busy loop, which would slow all others."""
    if thread is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(TrialOver))


def running_context(loop: Loop) -> Context | None:
    """The context of whatever a loop is running right now, seen from another thread."""
    frame = sys._current_frames().get(loop.thread or 0)
    while frame:
        if frame.f_code is asyncio.Handle._run.__code__:
            return frame.f_locals["self"]._context  # type: ignore[no-any-return]
        frame = frame.f_back
    return None

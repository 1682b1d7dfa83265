"""Which trial the running code belongs to."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

from stepcheck.runtime.recording import Recording

# Unset in a thread that lost its trial, and None in code that is known to be outside any.
current: ContextVar[Recording | None] = ContextVar("stepcheck_recording")
in_flight: set[Recording] = set()


class LostTrial(RuntimeError):
    """A call came from a thread that belongs to no known trial."""


class _Runs:
    """The runs going on in this process."""

    lock = threading.Lock()
    count = 0
    left_code_running = False
    plain_submit: Any = None


def recording_for(caller: str) -> Recording | None:
    try:
        return current.get()
    except LookupError:
        return _adopt(caller) if _Runs.count else None


def own_recording() -> Recording:
    """For our own agents, which are only ever called inside a trial."""
    recording = current.get()
    assert recording
    return recording


def _adopt(caller: str) -> Recording:
    candidates = list(in_flight)
    if len(candidates) == 1 and not _Runs.left_code_running:
        return candidates[0]
    problem = (
        f"{caller} was called from a thread that lost its trial. Pass the context on, as in "
        "Thread(target=contextvars.copy_context().run, args=(work,)), or use a ThreadPoolExecutor"
    )
    for recording in candidates:  # any of them may now lack a call, so none of them proves anything
        recording.harness_error = problem
    raise LostTrial(problem)


def note_code_left_running() -> None:
    """From now on, a thread without a context may belong to a trial that has ended."""
    _Runs.left_code_running = True


def code_was_left_running() -> bool:
    return _Runs.left_code_running


@contextmanager
def running_trials() -> Iterator[None]:
    """While trials run, work given to a thread pool keeps its trial; pools don't do that themselves."""
    with _Runs.lock:
        if _Runs.count == 0:
            _Runs.left_code_running = False
            _Runs.plain_submit = ThreadPoolExecutor.submit
            ThreadPoolExecutor.submit = _submit  # type: ignore[method-assign,assignment]
        _Runs.count += 1
    try:
        yield
    finally:
        with _Runs.lock:
            _Runs.count -= 1
            if _Runs.count == 0:
                ThreadPoolExecutor.submit = _Runs.plain_submit  # type: ignore[method-assign]


def _submit(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
    if current in (context := copy_context()):
        work, args = context.run, (work, *args)
    return _Runs.plain_submit(pool, work, *args, **kwargs)  # type: ignore[no-any-return]


def env() -> Any:
    """The current trial's environment: whatever the suite's `environment` function gave."""
    recording = recording_for("stepcheck.env()")
    if recording is None or not recording.is_trial:
        raise RuntimeError("stepcheck.env() was called outside a trial")
    if recording.environment is None and recording.listening:
        recording.harness_error = 'stepcheck.env() was called, but there is no environment. Set "environment".'
        raise RuntimeError(recording.harness_error)
    return recording.environment

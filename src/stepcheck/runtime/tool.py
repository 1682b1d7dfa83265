"""`@tool`: records each call to a function, and lets a case break it or answer for it."""

import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, cast, overload

from stepcheck.model.traits import Traits
from stepcheck.runtime.context import recording_for
from stepcheck.runtime.dry_run import guard_outside_a_trial
from stepcheck.runtime.interception import Interception, Tool
from stepcheck.runtime.signature import Parameters

Function = TypeVar("Function", bound=Callable[..., Any])
Answer = Callable[[Interception, Any], Any]
"""Makes what the caller gets from what the tool returned."""

_MARK = "_stepcheck_tool"

declared: dict[str, Traits] = {}
"""What each decorated tool says of itself. A trace needs it also for a tool that should have been called."""


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    writes: bool | None = None,
    idempotency_key: str | None = None,
    repeatable: bool | None = None,
    claims: Sequence[str] | None = None,
    evidence: bool | None = None,
    error_pattern: str | None = None,
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, **traits: Any) -> Any:
    """Mark a function, sync or async, as a tool. Put it under any framework's own decorator.

    Inside a trial its calls are recorded, and the case's faults and mocks apply. Outside one it only calls through.
    """
    its_traits = Traits(**traits)

    def decorate(function: Function) -> Function:
        if not callable(function):
            raise TypeError(f"@tool goes on a function, not on {function!r}. To name a tool, write @tool(name=...).")
        return recorded(function, Tool(name or _name_of(function), its_traits, Parameters(function)))

    return decorate if function is None else decorate(function)


def recorded(function: Function, described: Tool, answer: Answer = Interception.answer) -> Function:
    declared[described.name] = described.traits
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    wrap = _async_wrapper if is_async else _wrapper
    wrapper = functools.wraps(function)(wrap(function, described, answer))
    wrapper.__dict__[_MARK] = described.name
    return cast(Function, wrapper)


def is_recorded(function: Any) -> bool:
    return is_recorded(function.func) if isinstance(function, functools.partial) else hasattr(function, _MARK)


def as_tool(function: Callable[..., Any]) -> tuple[str, Callable[..., Any]]:
    """Its name, and the function with `@tool` on it once."""
    marked = function if hasattr(function, _MARK) else tool(function)
    return getattr(marked, _MARK), marked


def _name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _intercept(tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Interception | None:
    recording = recording_for(tool.name)
    if recording and recording.listening:
        return Interception(recording, tool, args, kwargs)
    guard_outside_a_trial(tool.name, tool.traits)
    return None


def _wrapper(function: Callable[..., Any], tool: Tool, answer: Answer) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (intercepted := _intercept(tool, args, kwargs)):
            return function(*args, **kwargs)
        with intercepted:
            if intercepted.delay:
                time.sleep(intercepted.delay)
            result = function(*args, **kwargs) if intercepted.runs else None
            return _finish(intercepted, result, answer) if inspect.iscoroutine(result) else answer(intercepted, result)

    return call


async def _finish(intercepted: Interception, result: Awaitable[Any], answer: Answer) -> Any:
    """The rest of a call to an async function that a plain decorator has made look sync."""
    with intercepted:
        return answer(intercepted, await result)


def _async_wrapper(function: Callable[..., Any], tool: Tool, answer: Answer) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        if not (intercepted := _intercept(tool, args, kwargs)):
            return await function(*args, **kwargs)
        with intercepted:
            if intercepted.delay:
                import asyncio

                await asyncio.sleep(intercepted.delay)
            return answer(intercepted, await function(*args, **kwargs) if intercepted.runs else None)

    return call

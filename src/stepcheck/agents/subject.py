"""What is under test: an agent, and the function that opens its environment."""

import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from stepcheck.model.errors import InputError

if TYPE_CHECKING:
    from stepcheck.agents.simulated_user import Simulator

_OFFERED = ("config", "seed", "history", "trial")


class Subject:
    def __init__(
        self,
        agent: Callable[..., Any],
        environment: Callable[..., Any] | None,
        place: str,
        *,
        is_outside: bool = False,
        simulator: "Simulator | None" = None,
    ) -> None:
        """An agent `is_outside` if it runs in another process, where `@tool` can't see its calls."""
        self.agent, self.is_outside, self.simulator = agent, is_outside, simulator
        self.wants = _keywords_wanted(agent, place)
        self.agent_is_async = _is_async(agent)
        self.environment_is_async = environment is not None and _is_async(environment)
        self.environment_wants_case = environment is not None and _wants_case(environment, place)
        if inspect.isgeneratorfunction(environment):
            environment = contextmanager(environment)
        elif inspect.isasyncgenfunction(environment):
            environment = asynccontextmanager(environment)
        self.environment = environment

    @property
    def is_async(self) -> bool:
        return self.agent_is_async or self.environment_is_async


def _keywords_wanted(agent: Callable[..., Any], place: str) -> list[str]:
    try:
        signature = inspect.signature(agent)
    except ValueError:  # a built-in
        return []
    wants = [name for name in list(signature.parameters)[1:] if name in _OFFERED]
    try:
        signature.bind(None, **dict.fromkeys(wants))
    except TypeError as error:
        how = f"An agent takes the input first, and may also name {', '.join(_OFFERED)}."
        raise InputError(f"{place}: the agent can't be called: {error}. {how}") from None
    return wants


def _wants_case(environment: Callable[..., Any], place: str) -> bool:
    try:
        signature = inspect.signature(environment)
    except ValueError:  # a built-in
        return False
    first = next(iter(signature.parameters.values()), None)
    if first is None or first.kind is first.VAR_KEYWORD or (first.default is not first.empty and first.name != "case"):
        return False
    try:
        signature.bind(None)
    except TypeError as error:
        raise InputError(f"{place}: the environment can't be called: {error}. It takes the case, or nothing.") from None
    return True


def _is_async(function: Any) -> bool:
    if inspect.isclass(function):
        return hasattr(function, "__aenter__") and not hasattr(function, "__enter__")
    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        return True
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)

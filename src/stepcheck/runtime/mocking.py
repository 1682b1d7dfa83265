"""A mock's answer in the form that the real tool gives, so that the agent's code treats the two alike."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, TypeAdapter


def mocked_error(text: str) -> Exception:
    """`LookupError: no such order` is raised as a LookupError. The class may be any that is loaded."""
    name, _, message = text.partition(": ")
    named = [kind for kind in _kinds_of(Exception) if kind.__name__ == name] if name.isidentifier() else []
    for kind in sorted(named, key=lambda kind: kind.__module__ != "builtins"):
        with suppress(Exception):  # it wants more than a message
            return kind(message)
    return RuntimeError(text)


def _kinds_of(ancestor: type[Exception]) -> Iterator[type[Exception]]:
    yield ancestor
    for child in type.__subclasses__(ancestor):
        yield from _kinds_of(child)


def mocked_result(value: Any, function: Callable[..., Any] | None) -> Any:
    """A copy; as the dataclass or model that the tool says it returns, if it fits one."""
    if function and isinstance(value, dict | list):
        with suppress(Exception):
            returns = get_type_hints(inspect.unwrap(function)).get("return")
            if _names_a_class(returns):
                return TypeAdapter(returns).validate_python(deepcopy(value))  # type: ignore[arg-type]
    return deepcopy(value)


def _names_a_class(annotation: Any) -> bool:
    if dataclasses.is_dataclass(annotation) or (inspect.isclass(annotation) and issubclass(annotation, BaseModel)):
        return True
    return any(map(_names_a_class, get_args(annotation)))

"""What a live run's result object knows and its messages don't, carried as one more message at their end."""

from collections.abc import Iterator
from typing import Any

from stepcheck.formats.messages.parts import Message, Output, Part, Spent

_KEY = "stepcheck:result"


def as_message(output: Any, *, tool: str | None = None, model: str | None = None, tokens: Any = ()) -> Message:
    return {_KEY: {"output": output, "tool": tool, "model": model, "tokens": tokens}}


def recognises(message: Message) -> bool:
    return _KEY in message


def read(message: Message) -> Iterator[Part]:
    result = message[_KEY]
    yield Spent(result["model"], result["tokens"])
    if result["output"] is not None:
        yield Output(result["output"], result["tool"])

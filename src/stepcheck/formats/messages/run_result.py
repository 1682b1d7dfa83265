"""What a live trial knows and the agent's messages don't, carried as messages among them."""

from collections.abc import Iterator
from typing import Any

from stepcheck.formats.messages.parts import AgentAlone, Message, Output, Part, Spent

_KEY = "stepcheck:live"
AFTER_THE_QUESTION: Message = {_KEY: None}


def as_message(output: Any, *, tool: str | None = None, model: str | None = None, tokens: Any = ()) -> Message:
    return {_KEY: {"output": output, "tool": tool, "model": model, "tokens": tokens}}


def recognises(message: Message) -> bool:
    return _KEY in message


def read(message: Message) -> Iterator[Part]:
    if (result := message[_KEY]) is None:
        yield AgentAlone()
        return
    yield Spent(result["model"], result["tokens"])
    if result["output"] is not None:
        yield Output(result["output"], result["tool"])

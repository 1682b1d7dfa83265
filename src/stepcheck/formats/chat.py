"""A list of messages as steps. Each message's dialect is told by its content, so a list may mix them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from stepcheck.formats.messages import (
    anthropic,
    inspect_messages,
    langchain,
    openai_chat,
    openai_responses,
    pydantic_ai,
    run_result,
    strands,
)
from stepcheck.formats.messages.parts import Message, Part
from stepcheck.formats.messages.steps import Steps, reading
from stepcheck.model.values import show


def _speaks_for_no_agent(message: Message) -> bool:
    return str(message.get("role", "assistant")).lower() not in ("assistant", "tool", "function")


class _Dialect(NamedTuple):
    recognises: Callable[[Message], bool]
    read: Callable[[Message], Iterator[Part]]
    could_be_data: Callable[[Message], bool] = _speaks_for_no_agent


# The first to recognise a message reads it. OpenAI chat is last, as several others extend it.
_DIALECTS = (
    _Dialect(run_result.recognises, run_result.read),
    _Dialect(pydantic_ai.recognises, pydantic_ai.read, pydantic_ai.could_be_data),
    _Dialect(langchain.recognises, langchain.read, langchain.could_be_data),
    _Dialect(openai_responses.recognises, openai_responses.read, openai_responses.could_be_data),
    _Dialect(inspect_messages.recognises, inspect_messages.read),
    _Dialect(anthropic.recognises, anthropic.read),
    _Dialect(strands.recognises, strands.read),
    _Dialect(openai_chat.recognises, openai_chat.read),
)
_CHAT_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal"}


def _dialect_of(value: Any) -> _Dialect | None:
    if not isinstance(value, dict) or not isinstance(value.get("type"), str | None):
        return None
    if _is_plain_chat(value):
        return _DIALECTS[-1]
    return next((dialect for dialect in _DIALECTS if dialect.recognises(value)), None)


def _is_plain_chat(message: Message) -> bool:
    """By far the commonest kind, told without asking each dialect."""
    if not ({"role", "content"} <= message.keys() <= _CHAT_KEYS and isinstance(message["content"], str | None)):
        return False
    calls = message.get("tool_calls")
    return not isinstance(calls, list) or all(
        isinstance(c, dict) and isinstance(c.get("function"), dict) for c in calls
    )


def is_message(value: Any) -> bool:
    return _dialect_of(value) is not None


def is_unmistakable(value: Any) -> bool:
    """A message that is not also a likely piece of an ordinary JSON answer."""
    dialect = _dialect_of(value)
    return dialect is not None and not dialect.could_be_data(value)


def parts_of(message: Any, place: str = "message") -> list[Part]:
    with reading(place):
        return list(_parts(message))


def _parts(message: Any) -> Iterator[Part]:
    if not (dialect := _dialect_of(message)):
        formats = "OpenAI, Anthropic, LangChain, pydantic-ai, Strands or Inspect"
        raise ValueError(f"expected a message of {formats}, found {show(message)}")
    return dialect.read(message)


def read_messages(messages: Any) -> dict[str, Any]:
    """The `input`, `output` and `steps` of a conversation. Raises ValueError for one that makes no sense."""
    if not isinstance(messages, list):
        raise ValueError(f"messages: expected a list, found {show(messages)}")
    steps = Steps()
    index = 0
    with reading(lambda: f"messages[{index}]"):
        for message in messages:
            steps.add(_parts(message))
            index += not run_result.recognises(message)  # which the agent didn't return
    return steps.trace()

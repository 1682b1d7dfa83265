"""The messages in what a framework returns, found by its shape: no framework is imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stepcheck.formats.chat import is_unmistakable
from stepcheck.formats.messages import run_result
from stepcheck.model.trace import Trace
from stepcheck.model.values import snapshot

_BESIDE_MESSAGES = {"messages", "structured_response", *Trace.model_fields}


class Returned(NamedTuple):
    messages: list[Any]
    """The framework's own objects."""
    result: dict[str, Any] | None = None


def is_message_list(answer: Any) -> bool:
    """One sure message is enough: what is beside it must then be readable too, or the trial is an error."""
    return isinstance(answer, list) and any(map(is_unmistakable, answer))


def messages_in(answer: Any) -> Returned | None:
    if isinstance(answer, str | int | float):
        return None
    if isinstance(answer, list | tuple):
        return Returned(list(answer)) if is_message_list(snapshot(answer)) else None
    if isinstance(answer, Mapping):
        return _of_state(answer)
    if _has(answer, "all_messages", "new_messages", "output"):  # pydantic-ai
        return Returned(answer.new_messages(), _ending(answer.output))
    if _has(answer, "to_input_list", "final_output", "raw_responses"):  # OpenAI Agents
        return Returned(answer.to_input_list(), _ending(answer.final_output, **_spending(answer)))
    if _has(answer, "message", "stop_reason", "metrics"):  # Strands, whose result holds only the last message
        return Returned([answer.message], _ending(getattr(answer, "structured_output", None)))
    if _has(answer, "value", "interrupts"):  # LangGraph, asked for version="v2"
        return messages_in(answer.value)
    if _has(answer, "messages"):  # a state that is a dataclass or a model
        return _of_state({key: getattr(answer, key, None) for key in _fields_of(answer)})
    return Returned([answer]) if _is_sdk_message(snapshot(answer)) else None


def holds_conversation(state: Mapping[Any, Any]) -> bool:
    """Among keys of an answer's own, messages that are only a role and a text are taken for part of that answer."""
    messages = snapshot(state.get("messages"))
    if not is_message_list(messages):
        return False
    return state.keys() <= _BESIDE_MESSAGES or any(map(_is_sdk_message, messages))


def _of_state(state: Mapping[Any, Any]) -> Returned | None:
    if not holds_conversation(state):
        return None
    return Returned(list(state["messages"]), _ending(state.get("structured_response", state.get("output"))))


def _is_sdk_message(value: Any) -> bool:
    if not is_unmistakable(value):
        return False
    only_words = "role" in value and isinstance(value.get("content"), str)
    return not only_words or bool(value.keys() & {"tool_calls", "tool_call_id"})


def _has(value: Any, *names: str) -> bool:
    """Without running a property, which may have side effects or raise."""
    known = dir(value)
    return all(name in known for name in names)


def _fields_of(value: Any) -> list[str]:
    fields = snapshot(value)
    return list(fields) if isinstance(fields, dict) else []


def _ending(output: Any, **spending: Any) -> dict[str, Any]:
    # LangChain and Strands name the tool that gives a structured output after its class.
    is_instance = type(output).__module__ != "builtins"
    return run_result.as_message(snapshot(output), tool=type(output).__name__ if is_instance else None, **spending)


def _spending(result: Any) -> dict[str, Any]:
    usages = [response.usage for response in result.raw_responses]
    tokens = [
        {"input": used.input_tokens, "output": used.output_tokens} if used.total_tokens else None for used in usages
    ]
    names = {_model_name(item.agent) for item in result.new_items}
    return {"tokens": tokens, "model": names.pop() if len(names) == 1 else None}


def _model_name(agent: Any) -> str | None:
    model = getattr(agent, "model", None)
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else None

"""pydantic-ai's requests and responses."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from stepcheck.formats.messages.parts import (
    Call,
    Message,
    ModelCall,
    Part,
    Result,
    Said,
    Thought,
    call,
    objects,
    refuse_calls,
)

_DURATION = TypeAdapter(timedelta)
_SPEAKERS = {"system-prompt": "system", "user-prompt": "user", "text": "assistant"}
_OLDER = {"input": "request_tokens", "output": "response_tokens"}


def recognises(message: Message) -> bool:
    parts = message.get("parts")
    if message.get("kind") not in ("request", "response") or not isinstance(parts, list):
        return False
    return all(isinstance(part, dict) and "part_kind" in part for part in parts)


def could_be_data(message: Message) -> bool:
    return not message["parts"]


def read(message: Message) -> Iterator[Part]:
    parts = objects(message["parts"], "parts")
    if message["kind"] == "response":
        yield _model_call(message)
    elif message.get("instructions") and any(part["part_kind"] == "user-prompt" for part in parts):
        yield Said("system", message["instructions"])
    for part in parts:
        yield from _output(part) if _is_output(part) else _parts(part)


def _model_call(message: Message) -> ModelCall:
    usage, took = message.get("usage") or {}, message.get("duration")
    tokens = {side: usage.get(f"{side}_tokens") or usage.get(old) for side, old in _OLDER.items()}
    about = {
        "started_at": message.get("request_timestamp") or message.get("timestamp"),
        "latency_ms": None if took is None else _DURATION.validate_python(took).total_seconds() * 1000,
        "cost": usage.get("cost"),
    }
    return ModelCall(message.get("model_name"), tokens if any(tokens.values()) else None, about)


def _parts(part: Message) -> Iterator[Part]:
    kind, content, call_id = part["part_kind"], part.get("content"), part.get("tool_call_id")
    if kind in _SPEAKERS:
        yield Said(_SPEAKERS[kind], _text(content))
    elif kind == "speech":
        yield Said(part["speaker"], part.get("transcript"))
    elif kind == "thinking":
        yield Thought(content)
    elif kind in ("tool-call", "builtin-tool-call"):
        yield call(call_id, part.get("tool_name"), part.get("args") or {})
    elif kind in ("tool-return", "builtin-tool-return"):
        invalid = (part.get("retry") or {}).get("cause") == "validation_error"
        failed = part.get("outcome", "success") != "success"
        yield Result(call_id, content, failed, part.get("tool_name"), invalid, by_provider=kind != "tool-return")
    elif kind == "retry-prompt" and part.get("tool_name"):
        yield Result(call_id, content, True, part["tool_name"], invalid_args=isinstance(content, list))
    elif not kind.endswith("-delta"):
        refuse_calls(kind)


def _is_output(part: Message) -> bool:
    """A structured output travels as a call to a tool that doesn't exist. Older versions mark it only by its name."""
    return part.get("tool_kind") == "output" or str(part.get("tool_name")).startswith("final_result")


def _output(part: Message) -> Iterator[Part]:
    for found in _parts(part):
        if isinstance(found, Call):
            args = found.tool["args"]
            if isinstance(args, dict) and args.keys() == {"response"} and not isinstance(args["response"], str):
                found.tool["args"] = args["response"]  # an output that is no object is wrapped in one
            found.gives_output = True
        elif isinstance(found, Result):
            found.is_output = not found.is_error and not str(found.content).startswith("Output tool not used")
        yield found


def _text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return "\n".join(
        item
        if isinstance(item, str)
        else item["content"]
        if item.get("kind") == "text-content"
        else f"[{item['kind']}]"
        for item in content
        if isinstance(item, str) or item.get("kind") != "cache-point"
    )

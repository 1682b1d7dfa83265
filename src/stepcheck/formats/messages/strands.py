"""Messages of Bedrock's Converse API, as Strands keeps them. A block's one key is its type."""

from collections.abc import Iterator
from typing import Any

from stepcheck.formats.messages.openai_chat import role_of
from stepcheck.formats.messages.parts import (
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

_KEYS = {"text", "toolUse", "toolResult", "reasoningContent", "citationsContent", "guardContent", "image", "document"}
_PASSED_OVER = {"cachePoint", "injected", "summary"}


def recognises(message: Message) -> bool:
    content = message.get("content")
    if message.get("role") not in ("user", "assistant") or not isinstance(content, list):
        return False
    untyped = all(isinstance(block, dict) and "type" not in block for block in content)
    return untyped and "tool_calls" not in message and any(block.keys() & _KEYS for block in content)


def read(message: Message) -> Iterator[Part]:
    role, said = role_of(message), []
    if role == "assistant":
        told = message.get("metadata") or {}
        took = (told.get("metrics") or {}).get("latencyMs") or None  # 0 where the provider gives none
        yield ModelCall(None, _tokens(told.get("usage")), {"latency_ms": took})
    for kind, body in (item for block in message["content"] for item in block.items()):
        if kind == "toolUse":
            yield call(body.get("toolUseId"), body.get("name"), body.get("input"))
        elif kind == "toolResult":
            failed = {"error": True, "success": False}.get(body.get("status"))
            yield Result(body.get("toolUseId"), _result(body.get("content")), failed)
        elif kind == "reasoningContent":
            yield Thought((body.get("reasoningText") or {}).get("text"))
        elif kind not in _PASSED_OVER and role == "assistant":
            yield Said(role, _words(kind, body))
        elif kind not in _PASSED_OVER:
            said.append(_words(kind, body))
    if said:
        yield Said(role, "\n".join(said))


def _words(kind: str, body: Any) -> Any:
    if kind == "citationsContent":
        return "".join(piece["text"] for piece in body.get("content") or ())
    if kind == "guardContent" and "text" in body:
        return body["text"]["text"]
    refuse_calls(kind)
    return body if kind == "text" else f"[{kind}]"


def _result(content: Any) -> Any:
    blocks = [item for block in objects(content, "toolResult.content") for item in block.items()]
    values = [body if kind in ("json", "searchResult") else _words(kind, body) for kind, body in blocks]
    if all(isinstance(value, str) for value in values):
        return "\n".join(values)
    return values[0] if len(values) == 1 else values


def _tokens(usage: Any) -> Any:
    """Some providers count cached tokens within the input and some apart, which only the total shows."""
    if not usage or not usage.get("totalTokens"):
        return usage if usage and any(usage.values()) else None
    asked, answered = usage.get("inputTokens", 0), usage.get("outputTokens", 0)
    if asked + answered != usage["totalTokens"]:
        asked += usage.get("cacheReadInputTokens", 0) + usage.get("cacheWriteInputTokens", 0)
    return {"input": asked, "output": answered, "total": usage["totalTokens"]}

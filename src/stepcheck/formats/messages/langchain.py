"""LangChain's messages: from `dumpd`, `messages_to_dict` or `model_dump`."""

from collections.abc import Iterator
from typing import Any

from stepcheck.formats.messages import anthropic, openai_chat, openai_responses
from stepcheck.formats.messages.parts import (
    Message,
    ModelCall,
    Part,
    Result,
    Said,
    Thought,
    call,
    malformed,
    objects,
    result_of,
    text_of,
    typed_blocks,
    words,
)

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool", "chat": None}
_MARKS = {"lc", "additional_kwargs", "response_metadata", "tool_calls", "tool_call_id", "usage_metadata"}
_STRUCTURED = "Returning structured response: "
_INVALID = "Error invoking tool '"  # how LangGraph's ToolNode words a failed validation
# Content blocks that repeat what is in `tool_calls` and `invalid_tool_calls`.
_REPEATS = {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call"}


def _opened(message: Message) -> tuple[str, Any]:
    """The message's type and its fields, whichever way it was saved."""
    kind = message.get("type")
    fields: Any = message
    if kind == "constructor" and isinstance(message.get("id"), list) and message["id"]:
        kind, fields = message["id"][-1], message.get("kwargs")
    elif "content" not in message:
        fields = message.get("data")
    return str(kind).removesuffix("Chunk").removesuffix("Message").lower(), fields


def recognises(message: Message) -> bool:
    kind, fields = _opened(message)
    return (
        kind in _ROLES and isinstance(fields, dict) and "content" in fields and ("role" in fields) == (kind == "chat")
    )


def could_be_data(message: Message) -> bool:
    return not _MARKS & (message.keys() | _opened(message)[1].keys())


def read(message: Message) -> Iterator[Part]:
    kind, fields = _opened(message)
    role, content = _ROLES[kind] or openai_chat.role_of(fields), fields["content"]
    if role == "assistant":
        yield from _reply(fields)
    elif role == "tool":
        failed = {"error": True, "success": False}.get(fields.get("status"))
        result = Result(fields.get("tool_call_id"), result_of(content), failed, fields.get("name"))
        result.is_output = str(content).startswith(_STRUCTURED)
        result.invalid_args = bool(failed) and str(content).startswith(_INVALID)
        yield result
    else:
        yield Said(role, text_of(content))


def _reply(fields: Message) -> Iterator[Part]:
    told, extra = fields.get("response_metadata") or {}, fields.get("additional_kwargs") or {}
    model = told.get("model_name") or told.get("model") or told.get("model_id")
    usage = fields.get("usage_metadata") or told.get("token_usage") or told.get("usage")
    yield ModelCall(model, usage, {"agent": fields.get("name")})
    thought = extra.get("reasoning_content") or extra.get("reasoning")
    yield openai_responses.thought(thought) if isinstance(thought, dict) else Thought(thought)
    for item in objects(extra.get("tool_outputs"), "tool_outputs"):
        if openai_responses.is_tool_item(item):
            yield from openai_responses.tool_parts(item)
    calls = [call(c.get("id"), c.get("name"), c.get("args")) for c in objects(fields.get("tool_calls"), "tool_calls")]
    for broken in objects(fields.get("invalid_tool_calls"), "invalid_tool_calls"):
        calls.append(malformed(broken.get("id"), broken.get("name") or "(unnamed)", broken.get("args")))
    calls = calls or list(openai_chat.calls_in(extra))
    blocks, listed = typed_blocks(fields["content"]), {request.id for request in calls}
    for block in blocks:
        repeated = (block["type"] in _REPEATS and calls) or ("call_id" in block and block["call_id"] in listed)
        if not repeated:
            yield from _block_parts(block)
    if not blocks:
        yield Said("assistant", text_of(fields["content"]) or extra.get("refusal"))
    yield from calls


def _block_parts(block: Message) -> Iterator[Part]:
    """Blocks are LangChain's own, or the provider's as they came."""
    kind = block["type"]
    if kind == "non_standard":
        for inner in typed_blocks([block["value"]]):
            yield from _block_parts(inner)
    elif kind == "reasoning":
        yield Thought(block["reasoning"]) if "reasoning" in block else openai_responses.thought(block)
    elif kind == "reasoning_content":
        yield Thought(block[kind].get("text"))
    elif kind in ("tool_call", "server_tool_call"):
        yield call(block.get("id"), block.get("name"), block.get("args"))
    elif kind == "server_tool_result":
        yield Result(block["tool_call_id"], block.get("output"), block.get("status") == "error", by_provider=True)
    elif anthropic.is_own_block(block):
        yield from anthropic.block_parts(block)
    elif "role" not in block and openai_responses.recognises(block):
        yield from (part for part in openai_responses.read(block) if not isinstance(part, ModelCall))
    else:
        yield Said("assistant", words(block))

"""Inspect's chat messages: like OpenAI's, but a call's `function` is its name."""

from collections.abc import Iterator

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
    result_of,
    text_of,
    typed_blocks,
    words,
)


def recognises(message: Message) -> bool:
    calls = message.get("tool_calls")
    named = [message, *calls] if isinstance(calls, list) else [message]
    by_name = any(isinstance(item, dict) and isinstance(item.get("function"), str) for item in named)
    return "role" in message and "content" in message and (by_name or message.get("source") == "generate")


def read(message: Message) -> Iterator[Part]:
    role = role_of(message)
    if role == "assistant":
        yield ModelCall(message.get("model"))
        yield from _reply(message)
    elif role == "tool":
        yield result(message.get("tool_call_id"), message["content"], message)
    else:
        yield Said(role, text_of(message["content"]))


def result(call_id: object, content: object, outcome: Message) -> Result:
    """`outcome` is a tool message or a tool event."""
    error = outcome.get("error") or {}
    shown = error.get("message") or result_of(content)
    return Result(call_id, shown, bool(error), outcome.get("function"), invalid_args=error.get("type") == "parsing")


def _reply(message: Message) -> Iterator[Part]:
    blocks = typed_blocks(message["content"])
    for block in blocks:
        if block["type"] == "reasoning":
            yield Thought(block.get("summary") if block.get("redacted") else block.get("reasoning"))
        elif block["type"] == "tool_use":
            made = call(block.get("id"), block.get("name") or block.get("tool_type"), block.get("arguments"))
            if made.tool.pop("invalid_args", False):  # a provider's tool may take plain text
                del made.tool["is_error"]
            yield made
            yield Result(made.id, block.get("error") or block.get("result"), bool(block.get("error")), by_provider=True)
        elif block["type"] != "data":
            yield Said("assistant", words(block))
    if not blocks:
        yield Said("assistant", text_of(message["content"]))
    for request in objects(message.get("tool_calls"), "tool_calls"):
        made = call(request.get("id"), request.get("function"), request.get("arguments"))
        if request.get("parse_error"):  # which quotes the raw text; the arguments are left empty
            made.tool.update(args=request["parse_error"], invalid_args=True, is_error=True)
        yield made

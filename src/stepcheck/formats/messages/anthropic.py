"""Anthropic's messages, whose content is typed blocks."""

from collections.abc import Iterator

from stepcheck.formats.messages.openai_chat import calls_in, role_of
from stepcheck.formats.messages.parts import (
    Message,
    ModelCall,
    Part,
    Result,
    Said,
    Thought,
    call,
    result_of,
    typed_blocks,
    words,
)

_PASSED_OVER = {"redacted_thinking", "compaction", "fallback", "mcp_tool_listing", "tool_addition", "tool_removal"}


def recognises(message: Message) -> bool:
    return "role" in message and any(map(is_own_block, typed_blocks(message.get("content"))))


def is_own_block(block: Message) -> bool:
    kind: str = block["type"]
    return kind.endswith(("tool_use", "tool_result")) or kind == "thinking" or kind in _PASSED_OVER


def read(message: Message) -> Iterator[Part]:
    role, blocks = role_of(message), typed_blocks(message["content"])
    if role == "assistant":
        yield ModelCall(message.get("model"), message.get("usage"))
        for block in blocks:
            yield from block_parts(block) if is_own_block(block) else [Said(role, words(block))]
        yield from calls_in(message)  # gateways mix the two formats
        return
    own = [part for block in blocks if is_own_block(block) for part in block_parts(block)]
    yield from own
    if said := [words(block) for block in blocks if not is_own_block(block)]:
        yield Said("system" if role == "tool" else role, "\n".join(said))


def block_parts(block: Message) -> Iterator[Part]:
    kind = block["type"]
    if kind == "thinking":
        yield Thought(block.get("thinking"))
    elif kind.endswith("tool_use"):
        yield call(block.get("id"), block.get("name"), block["input"])
    elif kind.endswith("tool_result"):
        content, failed = block.get("content"), block.get("is_error")
        if by_provider := kind != "tool_result":
            failed = bool(failed) or (isinstance(content, dict) and str(content.get("type")).endswith("_error"))
        yield Result(block["tool_use_id"], _readable(result_of(content)), failed, by_provider=by_provider)


def _readable(content: object) -> object:
    if isinstance(content, list):
        return [_readable(item) for item in content]
    if isinstance(content, dict):
        return {key: value for key, value in content.items() if key != "encrypted_content"}
    return content

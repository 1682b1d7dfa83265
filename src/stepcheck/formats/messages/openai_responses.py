"""Items of OpenAI's Responses API, as the Agents SDK keeps them, and whole responses."""

from collections.abc import Iterator
from datetime import UTC, datetime

from stepcheck.formats.messages.openai_chat import role_of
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
    result_of,
    text_of,
    typed_blocks,
)
from stepcheck.model.values import show

# Items that say nothing of what the agent did. An approved MCP call follows as an item of its own.
_PASSED_OVER = {
    "additional_tools", "compaction", "configuration_update", "current_time_reminder", "mcp_approval_request",
    "mcp_approval_response", "mcp_list_tools", "reasoning_deadline",
}  # fmt: skip
_CERTAIN = {"function_call", "function_call_output", "custom_tool_call", "mcp_call", "web_search_call", "message"}
_RESULT_KEYS = ("output", "outputs", "results", "result", "tools")
_NO_ARGUMENTS = {"type", "id", "call_id", "status", "error", "caller", "created_by", "index", *_RESULT_KEYS}
# The Agents SDK flags no failure, but its default handler has fixed words for one.
_SDK_FAILURE = "An error occurred while running the tool"


def recognises(item: Message) -> bool:
    kind = item.get("type")
    if item.get("object") == "response":
        return isinstance(item.get("output"), list)
    if kind in ("message", None):
        return "role" in item and any(block["type"] == "output_text" for block in typed_blocks(item.get("content")))
    if kind == "reasoning":
        return isinstance(item.get("summary"), list)
    return kind in _PASSED_OVER or (is_tool_item(item) and ("call_id" in item or "id" in item))


def could_be_data(item: Message) -> bool:
    return "object" not in item and "role" not in item and item["type"] not in _CERTAIN


def is_tool_item(item: Message) -> bool:
    kind = str(item.get("type"))
    return kind.endswith(("_call", "_call_output")) or kind in ("tool_search_output", "program", "program_output")


def read(item: Message) -> Iterator[Part]:
    if item.get("object") == "response":
        started = datetime.fromtimestamp(item["created_at"], UTC).isoformat() if item.get("created_at") else None
        yield ModelCall(item.get("model"), item.get("usage"), {"started_at": started})
        for inner in objects(item["output"], "output"):
            yield from (part for part in read(inner) if not isinstance(part, ModelCall))
    elif "role" in item and item.get("type") not in _PASSED_OVER:
        if (role := role_of(item)) == "assistant":
            yield ModelCall(implied=True)
        yield Said(role, text_of(item["content"]))
    elif item["type"] == "reasoning":
        yield ModelCall(implied=True)
        yield thought(item)
    elif is_tool_item(item):
        if not item["type"].endswith("_output"):
            yield ModelCall(implied=True)
        yield from tool_parts(item)
    elif item["type"] not in _PASSED_OVER:
        raise ValueError(f"unknown item type {show(item['type'])}")


def thought(item: Message) -> Thought:
    texts = objects(item.get("content") or item.get("summary"), "reasoning")
    return Thought("\n".join(part["text"] for part in texts))


def tool_parts(item: Message) -> Iterator[Part]:
    kind, call_id = item["type"], item.get("call_id") or item.get("id")
    result = next((result_of(item[key]) for key in _RESULT_KEYS if item.get(key) is not None), None)
    failed = bool(item.get("error")) or item.get("status") == "failed"
    if kind.endswith("_output"):
        failed = failed or (isinstance(result, str) and result.startswith(_SDK_FAILURE))
        yield Result(call_id, result, failed or None, by_provider=item.get("execution") == "server")
        return
    name = item.get("name") if kind in ("function_call", "custom_tool_call", "mcp_call") else kind.removesuffix("_call")
    if kind in ("function_call", "mcp_call"):
        yield call(call_id, name, item.get("arguments"))
    elif kind == "custom_tool_call":  # takes free text, not JSON
        yield Call(call_id, {"name": name, "args": item.get("input")})
    else:
        args = {key: value for key, value in item.items() if key not in _NO_ARGUMENTS and value not in (None, [])}
        inner: Message = next(
            (args[key] for key in ("action", "operation", "arguments") if isinstance(args.get(key), dict)), {}
        )
        yield call(call_id, name, {key: value for key, value in inner.items() if value is not None} or args)
    if "call_id" not in item and kind != "function_call":  # the provider ran it, and the item holds the outcome
        result = "[image]" if kind == "image_generation_call" and result else result
        yield Result(call_id, item.get("error") or result, failed, by_provider=True)

"""MCP tool results as plain values, and plain values as results that a client accepts."""

from typing import Any

from stepcheck.model.values import as_text, from_text
from stepcheck.runtime.mcp.schemas import fitted, misfit

Json = dict[str, Any]


def writes(tool: Json) -> bool | None:
    """What a tool's listing declares."""
    hint = (tool.get("annotations") or {}).get("readOnlyHint")
    return not hint if isinstance(hint, bool) else None


def not_run(tool: Json) -> str:
    return f"Dry run: {tool['name']} was accepted and not executed."


def error_in(reply: Json) -> str | None:
    """The text of a JSON-RPC error, or of a result marked `isError`."""
    if "error" in reply:
        return str(reply["error"]["message"])
    result = reply["result"]
    return as_text(_content(result) or result.get("structuredContent") or "") if result.get("isError") else None


def value_of(result: Json, tool: Json) -> Any:
    """What the tool returned: its structured result if it has one."""
    structured = result.get("structuredContent")
    if structured is None:
        return _content(result)
    return structured.get("result") if _is_wrapped(tool) and isinstance(structured, dict) else structured


def all_of(result: Json, tool: Json) -> Any:
    """The value, and the content too where that says something else: the agent may have read either."""
    value, content = value_of(result, tool), _content(result)
    mirrors = (value, result.get("structuredContent"), None)
    if content == as_text(value) or from_text(content) in mirrors or _alike([content], value) or _alike(content, value):
        return value
    return {"content": content, "structuredContent": value}


def _alike(blocks: Any, value: Any) -> bool:
    """A list comes as one block an item."""
    if not (isinstance(blocks, list) and isinstance(value, list) and len(blocks) == len(value)):
        return False
    return all(block == as_text(item) or from_text(block) == item for block, item in zip(blocks, value, strict=True))


def _content(result: Json) -> Any:
    blocks = [_block(block) for block in result.get("content") or ()]
    return [from_text(block) for block in blocks] if len(blocks) > 1 else next(iter(blocks), None)


def _block(block: Json) -> Any:
    """Text as it is, and anything else without its bytes."""
    block = block.get("resource", block)
    return block["text"] if "text" in block else {key: block[key] for key in block if key not in ("data", "blob")}


def _is_wrapped(tool: Json) -> bool:
    """Servers put a result that is no object under the one key "result"."""
    return list((tool.get("outputSchema") or {}).get("properties", ())) == ["result"]


def _structured(value: Any, tool: Json) -> Any:
    is_bare = _is_wrapped(tool) and not (isinstance(value, dict) and list(value) == ["result"])
    return {"result": value} if is_bare else value


def why_refused(value: Any, tool: Json) -> str | None:
    return misfit(_structured(value, tool), tool["outputSchema"]) if tool.get("outputSchema") else None


def failure(text: str) -> Json:
    return _with_text(text) | {"isError": True}


def success(value: Any, tool: Json, real: Json | None = None) -> Json:
    """The value as text, and as the nearest structure that the output schema allows. If none does, it is an error."""
    if schema := tool.get("outputSchema"):
        structured = fitted(_structured(value, tool), schema)
        if misfit(structured, schema):
            return failure(as_text(value))
        return _with_text(value) | {"structuredContent": structured}
    is_structured = isinstance(value, dict) and (real is None or real.get("structuredContent") is not None)
    return _with_text(value) | ({"structuredContent": value} if is_structured else {})


def _with_text(value: Any) -> Json:
    content = [] if value is None else [{"type": "text", "text": as_text(value)}]
    return {"content": content, "isError": False, "resultType": "complete"}  # older protocols ignore resultType

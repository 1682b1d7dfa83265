"""Attribute values, out of the encodings and envelopes that instrumentations put them in."""

import ast
import warnings
from typing import Any

from pydantic_core import from_json

from stepcheck.model.values import MAX_DEPTH, as_text, from_text, snapshot

_HIDDEN = ("__REDACTED__", "[REDACTED]", "<not specified>", "<elided>")
_LONGEST_REPR = 1_000_000
_TOOL_MESSAGE_KEYS = ("tool_call_id", "toolUseId", "state", "isError")


def first(holder: dict[str, Any], *names: str) -> Any:
    """The first of these that was recorded."""
    return next((holder[name] for name in names if holder.get(name) is not None and holder[name] not in _HIDDEN), None)


def name_in(holder: dict[str, Any], *names: str) -> str | None:
    found = first(holder, *names)
    return str(found).strip() or None if isinstance(found, str | int) else None


def decoded(value: Any) -> Any:
    """What JSON text holds, however often it was encoded. A bare `8821` stays text."""
    while isinstance(value, str) and value[:1] == value[-1:] == '"':
        try:
            value = from_json(value)
        except ValueError:
            break
    return None if value in _HIDDEN else from_text(value)


def object_in(value: Any) -> dict[str, Any]:
    return found if isinstance(found := decoded(value), dict) else {}


def list_in(value: Any) -> list[Any]:
    return found if isinstance(found := decoded(value), list) else []


def literal(value: Any) -> Any:
    """As `decoded`, and Python's repr of a dict too. That of a call or an object gives its keywords."""
    value = decoded(value)
    if not isinstance(value, str) or len(value) > _LONGEST_REPR or value[-1:] not in ("}", ")"):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(value, mode="eval").body
        if isinstance(tree, ast.Call) and tree.keywords:
            return {k.arg: snapshot(k.value.value) for k in tree.keywords if isinstance(k.value, ast.Constant)}
        return snapshot(ast.literal_eval(tree)) if isinstance(tree, ast.Dict) else value
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return value


def unflattened(attributes: dict[str, Any], prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.message.role` spell out."""
    root: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and key.count(".") < MAX_DEPTH:
            *path, last = key[len(prefix) + 1 :].split(".")
            holder = root
            for part in path:
                if not isinstance(holder.get(part), _Level):
                    holder[part] = _Level()
                holder = holder[part]
            holder.setdefault(last, None if value in _HIDDEN else value)
    return list_in(_with_lists(_Level({key: item for key, item in root.items() if key.isdecimal()})))


class _Level(dict[str, Any]):
    """Tells the objects that a key's dots made from those that were an attribute's value."""


def _with_lists(value: Any) -> Any:
    if not isinstance(value, _Level):
        return value
    if all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}


def arguments(value: Any, parameters: list[str] | None = None) -> Any:
    """An object of named arguments; else whatever was recorded, such as one value without its name."""
    value = literal(value) if not isinstance(value, str) or value.lstrip()[:1] in '{"' else decoded(value)
    if isinstance(value, dict) and value.get("type") == "tool_call" and "args" in value:
        return value["args"]
    if isinstance(value, dict) and isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict):
        positional = value["args"]
        if len(positional) <= len(parameters or ()):
            return dict(zip(parameters or (), positional, strict=False)) | value["kwargs"]
        return positional[0] if len(positional) == 1 and not value["kwargs"] else positional
    return value


def langchain_fields(value: dict[str, Any]) -> dict[str, Any]:
    """A LangChain object's own fields, in any of the three ways that it is serialised."""
    if "lc" in value and isinstance(value.get("kwargs"), dict):
        kind = str(list_in(value.get("id"))[-1:]).strip("[']").removesuffix("Chunk").removesuffix("Message")
        return {"type": kind.lower(), **value["kwargs"]}
    if value.keys() == {"type", "data"} and isinstance(value["data"], dict) and "content" in value["data"]:
        return {"type": value["type"]} | value["data"]
    return value


def tool_message(value: Any) -> dict[str, Any]:
    """The message that a framework wrapped a tool's result in, or nothing."""
    fields = langchain_fields(object_in(value))
    marked = "tool_call_id" in fields or (_are_blocks(fields.get("content")) and fields.keys() & _TOOL_MESSAGE_KEYS)
    return fields if marked and "content" in fields else {}


def says_it_failed(message: dict[str, Any]) -> bool:
    flagged = first(message, "is_error", "isError") is True
    return flagged or first(message, "status", "state") in ("error", "denied", "interrupted")


def result(value: Any) -> Any:
    """What a tool returned, without the message or the text blocks around it."""
    value = decoded(message["content"] if (message := tool_message(value)) else value)
    if _are_blocks(value):
        held = [first(block, "text", "json") for block in value]
        return decoded(held[0] if len(held) == 1 else "\n".join(map(as_text, held)))
    return value


def _are_blocks(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_block, value))


def _is_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    return block.keys() in ({"text"}, {"json"}) or (block.get("type") == "text" and "text" in block)


def is_cut_off(value: Any) -> bool:
    """JSON that a limit on an attribute's length ended early."""
    return isinstance(value, str) and value.startswith(('{"', '[{"')) and value.rstrip()[-1] not in "}]"

"""Making a value fit a tool's output schema, since clients refuse a result that doesn't."""

from typing import Any

from stepcheck.model.patterns import SlowPattern
from stepcheck.model.values import shorten

_TYPES: dict[str, type] = {
    "null": type(None), "boolean": bool, "integer": int, "number": float, "string": str, "array": list, "object": dict,
}  # fmt: skip


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """Why a client would refuse this value."""
    from jsonschema.exceptions import best_match

    from stepcheck.model.json_schema import schema_errors

    try:
        error = best_match(schema_errors(schema, value))
    except SlowPattern as slow:
        return str(slow)
    except Exception:  # a broken schema has no end of ways to fail
        return "the schema can't be used"
    return None if error is None else shorten(f"{error.message} (at {error.json_path})", 200)


def fitted(value: Any, schema: dict[str, Any]) -> Any:
    """The value, with blanks for what is required and missing, and without what isn't allowed. It may still not fit."""
    if not misfit(value, schema):
        return value
    try:
        return _fitted(value, schema, schema)
    except (LookupError, TypeError, AttributeError, RecursionError):  # a broken or endless schema
        return value


def _fitted(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    if not isinstance(schema := _resolved(schema, root), dict):
        return value
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return value if value in choices else choices[0]
    if options := _options(schema, root):
        return _fitted(value, next((option for option in options if _is_of(value, option)), options[0]), root)
    if not _is_of(value, schema):
        value = _TYPES[schema["type"]]()
    if isinstance(value, list):
        return [_fitted(item, schema.get("items"), root) for item in value]
    if isinstance(value, dict):
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        whole = value | {key: None for key in schema.get("required", ()) if key not in value}
        kept = [key for key in whole if key in fields or others is not False]
        return {key: _fitted(whole[key], fields.get(key, others), root) for key in kept}
    return value


def _resolved(schema: Any, root: dict[str, Any]) -> Any:
    if not isinstance(schema, dict) or "$ref" not in schema:
        return schema
    target = root
    for key in schema["$ref"].split("/")[1:]:
        target = target[key]
    return _resolved(target, root)


def _options(schema: dict[str, Any], root: dict[str, Any]) -> list[Any]:
    if isinstance(schema.get("type"), list):
        return [schema | {"type": one} for one in schema["type"]]
    return [_resolved(option, root) for option in schema.get("anyOf") or schema.get("oneOf") or ()]


def _is_of(value: Any, schema: dict[str, Any]) -> bool:
    named = schema.get("type")
    return not isinstance(named, str) or type(value) is _TYPES[named] or (named == "number" and type(value) is int)

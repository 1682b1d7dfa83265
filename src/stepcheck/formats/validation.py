"""Validating a value against a model, with pydantic's first complaint as one plain line."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stepcheck.formats.json_records import TOO_DEEP
from stepcheck.model.errors import InputError, did_you_mean
from stepcheck.model.values import show

Model = TypeVar("Model", bound=BaseModel)

_KINDS = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": "an object",
    "model": "an object",
    "datetime": "a date and time such as 2026-12-01T08:00:00Z",
}


def validated(model: type[Model], value: Any, place: str) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from None
    except RecursionError:  # Python values, which no parser has measured
        raise InputError(f"{place}: {TOO_DEEP}") from None


def explain(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    where = list(first["loc"])
    if first["type"] == "missing":
        cause = f'"{where.pop()}" is missing'
    elif where[-1:] == ["version"]:
        return f"format version {show(first['input'])} is not one that this stepcheck reads. Upgrade stepcheck."
    else:
        cause = _cause(first)
    # Pydantic also puts the member of a union that it tried into the path, as in "list[any]" or "constrained-str".
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in where if not _is_a_type(part)]
    return f"{''.join(parts).lstrip('.')}: {cause}" if parts else cause


def _is_a_type(part: int | str) -> bool:
    return isinstance(part, str) and bool(re.fullmatch(r"str|callable|constrained-\w+|[\w-]+\[.*\]", part))


def _cause(error: ErrorDetails) -> str:
    found = error["input"]
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "literal_error":
        known = re.findall("'(.*?)'", error["msg"])
        return f"unknown value {show(found)}. {did_you_mean(found, known)}"
    if error["type"] == "string_too_short":
        return "is empty"
    if kind := _KINDS.get(error["type"].partition("_")[0]):
        return f"expected {kind}, found {show(found)}"
    return f"{error['msg'].removeprefix('Input ')}, found {show(found)}"

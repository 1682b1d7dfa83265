"""What the text in a table's cell means for each field of a case. A mistake raises ValueError."""

import re
from collections.abc import Callable
from typing import Any

from stepcheck.formats.json_records import parse_written
from stepcheck.formats.tables import truth
from stepcheck.formats.yaml_values import yaml_value
from stepcheck.model.case import Budget
from stepcheck.model.values import show

_STARTS_AS_JSON = re.compile(r"""\{\s*["“]|\[\s*["“{]""")
_CURLY_QUOTE = re.compile(r"[{\[,:]\s*[“‘]")
_OPERATOR = re.compile(r"\$[a-z_]+:")
_ROUNDED = re.compile(r"\d(?:\.\d+)?E\+(?:1[1-9]|2\d)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def cell_value(field: str, text: str) -> Any:
    if _ROUNDED.fullmatch(text) and not field.startswith("metadata"):
        raise ValueError(
            f"{text} is a long number that the spreadsheet rounded. Format the column as Text and type it again, "
            "or write a small e if you mean this."
        )
    return _READERS.get(field, _READERS.get(field.partition(".")[0], str))(text)


def _json_or_text(text: str) -> Any:
    """Text such as "[urgent] refund it" or "{name} is late" stays text."""
    if text[0] + text[-1] in ("{}", "[]"):
        try:
            return parse_written(text)
        except (ValueError, RecursionError):
            if _STARTS_AS_JSON.match(text):
                return _structure(text)
    return text


def _structure(text: str) -> Any:
    """JSON, or the same without quotes, as it is written in a YAML suite."""
    try:
        return parse_written(text)
    except (ValueError, RecursionError):
        if _CURLY_QUOTE.search(text):
            raise ValueError(f"{show(text)} has curly quotes, and JSON needs straight ones") from None
        return yaml_value(text)


def _matcher(text: str) -> Any:
    is_structure = text.startswith("{") or _OPERATOR.match(text) or _STARTS_AS_JSON.match(text)
    return _structure(text) if is_structure else _json_or_text(text)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _texts(text: str) -> Any:
    """Prose, where a line may well start with "[1]"."""
    if _STARTS_AS_JSON.match(text) or text == "[]":
        return _items(text, lambda line: [line])
    return [_structure(line) if line[0] + line[-1] == "{}" else line for line in _lines(text)]


def _items(text: str, split: Callable[[str], list[str]]) -> Any:
    lines = _lines(text)
    if text.startswith("[") or (text.startswith("{") and not lines[0].endswith("}")):
        return _structure(text)
    return [item for line in lines for item in ([_structure(line)] if line.startswith("{") else split(line))]


def _tags(text: str) -> Any:
    return _items(text, lambda line: [line])


def _names(text: str) -> Any:
    """No tool has a comma in its name, so several may share a line."""
    return _items(text, lambda line: _lines(re.sub("[,;，；、]", "\n", line.removeprefix("- "))))


def _user(text: str) -> Any:
    turns = _texts(text)
    is_simulated = isinstance(turns, list) and len(turns) == 1 and isinstance(turns[0], dict) and "goal" in turns[0]
    return turns[0] if is_simulated else turns


def _boolean(text: str) -> bool:
    if (value := truth(text)) is None:
        raise ValueError(f"expected true/false, yes/no, 1/0 or 是/否, found {show(text)}")
    return value


def _count(text: str) -> str:
    if _GROUPED.fullmatch(text):
        raise ValueError(f"{text} may be thousands or a fraction. Write it without a separator.")
    return text


def _object_or(part: str, read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: _structure(text) if text.startswith("{") else {part: read(text)}


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("input", "metadata", "expected_plan", "forbidden_behavior"), _json_or_text),
    **dict.fromkeys(("expect_tools", "allow_tools", "forbid", "order", "faults", "mocks"), _names),
    **dict.fromkeys(("source", "evidence", "expect_check.verdict"), str.lower),
    **{f"budget.{part}": str if part == "cost" else _count for part in Budget.model_fields},
    **{f"evaluation_criteria.{part}_criteria": _json_or_text for part in ("success", "hallucination", "plan_error")},
    "expect_output": _matcher,
    "expect_state": _matcher,
    "budget": _structure,
    "severity": _structure,
    "tags": _tags,
    "skip": lambda text: _names(text.lower()),
    "reference_evidence": _texts,
    "user": _user,
    "user.goal": str,
    "user.max_turns": _count,
    "expect_citations": _boolean,
    "evaluation_criteria": _object_or("success_criteria", _json_or_text),
    "expect_check": _object_or("verdict", str.lower),
}

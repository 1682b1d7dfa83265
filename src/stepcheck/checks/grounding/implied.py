"""Figures that a source holds without writing them out: a unit in a key, a list's length, a field's total."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stepcheck.model.traits import name_words
from stepcheck.model.values import is_number
from stepcheck.text.fact import Figure
from stepcheck.text.scan import scan

_KEY = re.compile(r'"([^"]{1,48})": ?"?$')
_SCALES = {
    "thousand": 1e3, "k": 1e3, "wan": 1e4, "万": 1e4, "million": 1e6, "百万": 1e6, "yi": 1e8, "亿": 1e8, "billion": 1e9,
    "bn": 1e9,
}  # fmt: skip
_STATED_SCALE = re.compile(
    r'(?:单位|unit)"?[:：] ?"?(万|百万|亿|thousand|million|billion)|\bin (thousand|million|billion)s\b'
)
_FALL = re.compile(
    r"[亏降跌减少负赔退扣欠]|loss|lost|fell|fall|drop|down|decl|decr|less|minus|defici"
    r"|refund|discount|credit|debit|owe",
    re.IGNORECASE,
)


def stated_scale(text: str) -> float | None:
    """What a table's note, such as 单位：万元 or "in millions", says to multiply its bare figures by."""
    found = _STATED_SCALE.search(text)
    return _SCALES[found[1] or found[2]] if found else None


def other_readings(text: str, figure: Figure, scale: float | None) -> Iterator[Figure]:
    """What else a bare figure means, by its key or by the source's scale."""
    if figure.unit is not None:
        return
    key = _KEY.search(text, max(figure.start - 54, 0), figure.start)
    key_scale, unit = _read_key(key[1]) if key else (None, None)
    if factor := key_scale or scale:
        yield replace(figure, value=figure.value * factor, unit=unit)
    if unit:
        yield replace(figure, unit=unit)
    if unit == "cent" or (key and key[1].lower().endswith("fen")):
        yield replace(figure, value=figure.value / 100)


@lru_cache(maxsize=1024)
def _read_key(key: str) -> tuple[float | None, str | None]:
    """The scale and the unit that end a key such as `revenue_million`, `wait_seconds` or 利润(万元)."""
    words = name_words(key) or re.findall(r"百万|万|亿|(?<=[(（_万亿])[^()（）_万亿]+", key)
    scale = next((_SCALES[word] for word in (word.removesuffix("s") for word in words) if word in _SCALES), None)
    read = scan(f"7 {words[-1]}") if words else []
    return scale, read[0].unit if read and isinstance(read[0], Figure) else None


def speaks_of_a_fall(text: str, figure: Figure) -> bool:
    """Whether the words before a figure give it a minus sign: "a loss of 5" and -5 say the same."""
    return _FALL.search(text, max(figure.start - 40, 0), figure.start) is not None


def lengths_and_totals(value: Any) -> Iterator[tuple[float, bool]]:
    """Each with whether it is a count."""
    if not isinstance(value, dict | list):
        return
    items = list(value.values()) if isinstance(value, dict) else value
    records = [item for item in items if isinstance(item, dict)]
    if isinstance(value, list) or (records and len(records) == len(items)):
        yield len(items), True
    if isinstance(value, list) and len(items) > 1 and all(map(is_number, items)):
        yield sum(items), False
    columns: dict[str, list[float]] = {}
    for record in records:
        for key, cell in record.items():
            if is_number(cell):
                columns.setdefault(key, []).append(cell)
    yield from ((sum(cells), False) for cells in columns.values() if len(cells) > 1)
    for item in items:
        yield from lengths_and_totals(item)

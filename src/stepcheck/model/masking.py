"""Hiding the values of named fields wherever they turn up in a trace."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from stepcheck.model.values import as_text, from_text, is_number

# A shorter value would be found inside unrelated words and figures, so it is hidden in its own field only.
_SHORTEST_IN_TEXT = 2
_SHORTEST_ASCII_IN_TEXT = 4


class Masking:
    """Different values get different stand-ins, so that two calls which differed don't become duplicates."""

    def __init__(self, names: Collection[str], *contents: Any) -> None:
        self._names = {_plain(name) for name in names}
        values = dict.fromkeys(self._hidden_in(list(contents), False))
        self._stand_ins = {value: "***" + _letters(number) for number, value in enumerate(values)}
        findable = (v for v in values if len(v) >= (_SHORTEST_ASCII_IN_TEXT if v.isascii() else _SHORTEST_IN_TEXT))
        self._pattern = re.compile("|".join(map(re.escape, sorted(findable, key=len, reverse=True))) or "(?!)")

    def _hidden_in(self, value: Any, is_hidden: bool) -> Iterator[str]:
        if isinstance(value := from_text(value), dict):
            for key, item in value.items():
                yield from self._hidden_in(item, is_hidden or _plain(key) in self._names)
        elif isinstance(value, list):
            for item in value:
                yield from self._hidden_in(item, is_hidden)
        elif is_hidden and value is not None:
            yield as_text(value)

    def __call__(self, value: Any, is_hidden: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                self._in_text(key): self(item, is_hidden or _plain(key) in self._names) for key, item in value.items()
            }
        if isinstance(value, list):
            return [self(item, is_hidden) for item in value]
        if value is None:
            return None
        if (parsed := from_text(value)) is not value:
            masked = self(parsed, is_hidden)
            return value if masked == parsed else as_text(masked)
        if is_hidden or (is_number(value) and self._pattern.fullmatch(as_text(value))):
            return self._stand_ins[as_text(value)]
        return self._in_text(value) if isinstance(value, str) else value

    def _in_text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._stand_ins[found[0]], text)


def _plain(name: str) -> str:
    return re.sub(r"[_\- ]", "", name.casefold())


def _letters(number: int) -> str:
    """Not digits, which would read as a figure."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number)) if number else ""

"""The structured evidence as records that have names, and the prose around them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stepcheck.checks.grounding.evidence import Source, SourceKind
from stepcheck.checks.grounding.fields.phrases import Mention, Phrases, squeezed
from stepcheck.model.values import as_text, shorten
from stepcheck.text.page import HAN, pattern

Path = tuple[str, ...]

FIRST_HAND: tuple[SourceKind, ...] = ("reference", "result")
"""The kinds of source whose fields can be contradicted. The fields of the others can only lend support."""
OWN_KEY = ""
"""Stands for the key of a name that a record has from the mapping it is in."""

_NAMING_KEY = pattern(
    r"(?i:(?:^|[_ -])(?:name|title|id|sku|code|number|no|symbol|ticker|model|label|city|company|product|item|plan))$"
    r"|[a-z](?:Name|Title|Id|ID|Code|Number|No)$|(?:名称?|名字|标题|号|代码|城市|公司|商品|产品|套餐|车次|航班)$"
)
_PROSE = pattern(f"[A-Za-z],? [A-Za-z]|[{HAN}]{{5}}")
_LONGEST_NAME = 80


@dataclass(eq=False, slots=True)
class Record:
    """One object in a source. It doesn't refer to the Source, which is the weak key that it is cached under."""

    fields: dict[Any, Any]
    key: str
    """The key that it, or the list it is in, stands under."""
    parent: "Record | None"
    source: str
    first_hand: bool
    names: dict[str, str] = field(default_factory=dict)
    """Its squeezed names and ids, each with the key it came from."""
    family: int | None = None
    """The same for siblings: the objects of one list, or of one mapping by name."""

    def lineage(self) -> Iterator["Record"]:
        record: Record | None = self
        while record:
            yield record
            record = record.parent

    def leaves(self) -> Iterator[tuple[str, Any]]:
        """Its plain values, those in lists included."""
        for key, value in self.fields.items():
            yield from ((str(key), item) for item in _items(value) if not isinstance(item, dict))

    def shown(self, key: str, value: Any) -> str:
        return f"{shorten(key, 60)}: {shorten(as_text(value), 60)} in {self.source}"


class Records:
    def __init__(self, sources: list[Source]) -> None:
        self.all = [record for source in sources for record in _records(source)]
        self._texts = [(source.kind, source.value) for source in sources if not isinstance(source.value, dict)]

    @cached_property
    def names(self) -> Phrases[list[Record]]:
        named: dict[str, list[Record]] = {}
        for record in self.all:
            for name in record.names:
                named.setdefault(name, []).append(record)
        return Phrases(named)

    def named_in(self, text: str) -> list[Mention]:
        return list(self.names.find(text))

    def texts(self) -> Iterator[tuple[SourceKind, str]]:
        """The texts that are in no record."""
        for kind, value in self._texts:
            yield from ((kind, as_text(item)) for item in _items(value) if not isinstance(item, dict))

    def prose(self) -> Iterator[tuple[SourceKind, str]]:
        yield from self.texts()
        for record in self.all:
            kind: SourceKind = "result" if record.first_hand else "user"
            yield from ((kind, leaf) for _, leaf in record.leaves() if isinstance(leaf, str) and _PROSE().search(leaf))


def _items(value: Any) -> Iterator[Any]:
    """The value, or what it holds if it is a list, through any lists within."""
    stack = [value]
    while stack:
        if isinstance(item := stack.pop(), list):
            stack += reversed(item)
        else:
            yield item


def _records(source: Source) -> Iterator[Record]:
    stack: list[tuple[Record | None, str, Any, bool]] = [(None, "", source.value, False)]
    while stack:
        parent, key, value, by_name = stack.pop()
        for fields in _items(value):
            if not isinstance(fields, dict):
                continue
            record = Record(fields, key, parent, source.name, source.kind in FIRST_HAND, dict(_names(fields)))
            if isinstance(value, list):
                record.family = id(value)
            elif by_name and parent:
                record.family = id(parent.fields)
                if len(key) <= _LONGEST_NAME and len(name := squeezed(key)) > 1:
                    record.names.setdefault(name, OWN_KEY)
            yield record
            alike = _maps_names_to_records(fields)
            stack += [(record, str(k), v, alike) for k, v in fields.items() if isinstance(v, dict | list)]


def _names(fields: dict[Any, Any]) -> Iterator[tuple[str, str]]:
    for key, value in fields.items():
        if isinstance(value, str | int) and not isinstance(value, bool) and _NAMING_KEY().search(str(key)):
            name = squeezed(str(value)[: _LONGEST_NAME + 1])
            # A short number is more often a count than a name.
            if len(name) >= (4 if name.isdigit() else 2) and len(str(value)) <= _LONGEST_NAME:
                yield name, str(key)


def _maps_names_to_records(fields: dict[Any, Any]) -> bool:
    values = list(fields.values())
    if len(values) < 2 or not all(isinstance(value, dict) for value in values):
        return False
    return all(any(key in values[0] for key in value) for value in values[1:])

"""Checks a text against the fields of the structured evidence."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, ref

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.evidence import Evidence, Source
from stepcheck.checks.grounding.fields.flags import Flags, could_be_a_flag
from stepcheck.checks.grounding.fields.hours import OpeningHours
from stepcheck.checks.grounding.fields.openings import speaks_of_hours
from stepcheck.checks.grounding.fields.records import FIRST_HAND, Records
from stepcheck.checks.grounding.fields.subjects import Subjects


class _Index:
    """Most results hold no flags or lists of records, and most answers no hours, so each rule is set up on demand."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = [ref(source) for source in sources]
        self._may_bear = any(_has_flags_or_records(source.value) for source in sources if source.kind in FIRST_HAND)

    @cached_property
    def _records(self) -> Records:
        return Records([source for held in self.sources if (source := held())])

    @cached_property
    def _about_fields(self) -> tuple[Flags, Subjects]:
        return Flags(self._records), Subjects(self._records)

    @cached_property
    def _hours(self) -> OpeningHours:
        return OpeningHours(self._records)

    def doubts(self, text: str) -> Iterator[Doubt]:
        for rule in self._about_fields if self._may_bear else ():
            yield from rule.doubts(text)
        if speaks_of_hours(text):
            yield from self._hours.doubts(text)


def _has_flags_or_records(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list)
    return any(isinstance(item, dict | list) or could_be_a_flag(item) for item in value.values())


# Kept under the first structured source, so that an index lives as long as its evidence.
_INDEXES: WeakKeyDictionary[Source, _Index] = WeakKeyDictionary()


def contradicted_fields(text: str, evidence: Evidence) -> Iterator[Doubt]:
    """The words that go against a flag or opening hours, or give one record its sibling's value."""
    structured = (s for s in evidence.sources if s.kind in FIRST_HAND and isinstance(s.value, dict | list))
    if not text or (first := next(structured, None)) is None:
        return
    index = _INDEXES.get(first)
    if index is None or index.sources != [ref(source) for source in evidence.sources]:
        index = _INDEXES[first] = _Index(evidence.sources)
    yield from sorted(index.doubts(text))

"""Checks a text against the fields of the structured evidence."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.evidence import Evidence, Source
from stepcheck.checks.grounding.fields.flags import Flags
from stepcheck.checks.grounding.fields.hours import OpeningHours
from stepcheck.checks.grounding.fields.records import FIRST_HAND, Records
from stepcheck.checks.grounding.fields.subjects import Subjects


class _Index(NamedTuple):
    sources: list[ref[Source]]
    rules: tuple[Flags, OpeningHours, Subjects]


# Kept under the first structured source, so that an index lives as long as its evidence.
_INDEXES: WeakKeyDictionary[Source, _Index] = WeakKeyDictionary()


def contradicted_fields(text: str, evidence: Evidence) -> Iterator[Doubt]:
    """The words that go against a flag or opening hours, or give one record its sibling's value."""
    structured = (s for s in evidence.sources if s.kind in FIRST_HAND and isinstance(s.value, dict | list))
    if not text or (first := next(structured, None)) is None:
        return
    sources = [ref(source) for source in evidence.sources]
    index = _INDEXES.get(first)
    if index is None or index.sources != sources:
        records = Records(evidence.sources)
        index = _INDEXES[first] = _Index(sources, (Flags(records), OpeningHours(records), Subjects(records)))
    yield from sorted(doubt for rule in index.rules for doubt in rule.doubts(text))

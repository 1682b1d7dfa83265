"""Statements that give one record a value that only its sibling has."""

from collections.abc import Hashable, Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.fields.hedges import is_hedged
from stepcheck.checks.grounding.fields.phrases import Mention, key_words, plain, squeezed
from stepcheck.checks.grounding.fields.records import OWN_KEY, Path, Record, Records
from stepcheck.model.values import as_text, shorten
from stepcheck.text.fact import Date, Fact, Figure, Time
from stepcheck.text.page import pattern
from stepcheck.text.scan import scan
from stepcheck.text.sentences import Span, clauses, sentences

_RELATES = pattern(
    r"\||\b(?:than|respectively|compared?|versus|vs|unlike|instead|rather|between|both|either|former|latter|total"
    r"|together|combined|difference|differs?|same|cheaper|more|less|chang\w+|switch\w*|replac\w+|mov\w+|swap\w*)\b"
    r"|分别|依次|比|相较|高于|低于|多于|少于|早于|晚于|而非|合计|总共|一共|总计|总价|相差|差价|前者|后者|改|换"
)
_NOT_ITS_OWN = pattern(
    r"\b(?:not|no|never|before|after|other|another|next|previous|connect\w*|then|follow\w*|up to|under|over)\b|n't"
    r"|[不没]|之前|之后|另|其他|其余"
)
_AND = pattern(r"\b(?:and|while|whereas|but|or)\b|[而但]")
_ONLY_JOINED = pattern(r"[\s,、*)]*(?:and|or|&|[和与及或、,/])[\s*]*(?:\w+ ){0,2}(?:[^\x00-\x7f]{0,2})")
_GIVES_AN_ID = pattern(r"[* ]*\((?:\w+:? )?#?|.{0,24}(?:\b(?:id|number|code|sku)|号|代码)(?: is|[是为:])? ?#?")
_LONGEST_VALUE = 40


class Place(NamedTuple):
    record: Record
    path: Path


class Values(NamedTuple):
    of: dict[Record, set[Hashable]]
    """All that a record and the records within it hold."""
    at: dict[tuple[Record, Path], Any]
    places: dict[tuple[int | None, Hashable], dict[Path, Record]]
    """By family and value: each path that has it, and one record that has it there."""
    loose: set[Hashable]
    """Values that belong to no named record, and so may be said of any."""


class Subjects:
    def __init__(self, records: Records) -> None:
        self._records = records
        families = [record.family for record in records.all if record.family and record.names and record.first_hand]
        self._has_siblings = len(set(families)) < len(families)

    def doubts(self, text: str) -> Iterator[Doubt]:
        if not self._has_siblings or not any(self._records.names.find(plain(text))):
            return
        for sentence in sentences(text):
            words = plain(sentence.text)
            names = self._records.named_in(words)
            if not names or is_hedged(words) or _RELATES().search(words) or _lists_names(words, names):
                continue
            facts = scan(sentence.text)
            for start, end in _parts(sentence.text, names):
                named = [name for name in names if start <= name.start < end]
                if named and not _NOT_ITS_OWN().search(words, start, end):
                    stated = [fact for fact in facts if start <= fact.start < end]
                    yield from self._misplaced(sentence, words, named, stated, squeezed(words[start:end]))

    def _misplaced(
        self, sentence: Span, words: str, named: list[Mention], facts: list[Fact], clause: str
    ) -> Iterator[Doubt]:
        subject, *others = named
        owners = self._records.names.meanings[subject.phrase]
        strangers = [name for name in others if not any(name.phrase in owner.names for owner in owners)]
        if strangers:
            # Two records are named, unless the second name is given as the first one's id.
            if len(others) > 1 or not _GIVES_AN_ID().fullmatch(words, subject.end, strangers[0].start):
                return
            facts = [fact for fact in facts if fact.start == strangers[0].start]
        for fact in facts:
            if fact.start < subject.end and subject.start < fact.end:
                continue
            found = self._at_a_sibling(subject.phrase, owners, fact)
            if found and _could_be(fact, found[1].path, clause):
                owner, place = found
                own = owner.shown(".".join(place.path), self._values.at[owner, place.path])
                why = f"contradicts {own}; it belongs to {_name(place.record, owner.names[subject.phrase])}"
                yield Doubt(sentence.start + fact.start, sentence.start + fact.end, why)

    def _at_a_sibling(self, name: str, owners: list[Record], fact: Fact) -> tuple[Record, Place] | None:
        values, value = self._values, _value(fact)
        if value in values.loose or any(value in values.of.get(owner, ()) for owner in owners):
            return None
        if isinstance(fact, Figure) and any(_rounds_to(fact, own) for o in owners for own in values.of.get(o, ())):
            return None
        for owner in reversed(owners):
            for path, sibling in values.places.get((owner.family, value), {}).items():
                if owner.first_hand and (owner, path) in values.at and path != (owner.names[name],):
                    return owner, Place(sibling, path)
        return None

    @cached_property
    def _values(self) -> Values:
        values, read = Values({}, {}, {}, set()), cache(_values_in)
        for _, text in self._records.texts():
            values.loose.update(read(text))
        for record in self._records.all:
            holders = list(_holders(record))
            for key, leaf in record.leaves():
                if leaf is None or isinstance(leaf, bool):
                    continue
                held = read(text := as_text(leaf))
                if not holders:
                    values.loose.update(held)
                for holder, path in holders:
                    values.of.setdefault(holder, set()).update(held)
                    if holder.family and len(text) <= _LONGEST_VALUE:
                        values.at.setdefault((holder, (*path, key)), leaf)
                        for value in held:
                            values.places.setdefault((holder.family, value), {}).setdefault((*path, key), holder)
        return values


def _holders(record: Record) -> Iterator[tuple[Record, Path]]:
    """The named records that this one is or is in, each with the path down from it."""
    path: Path = ()
    for holder in record.lineage():
        if holder.names:
            yield holder, path
        path = (holder.key, *path)


def _values_in(text: str) -> set[Hashable]:
    """Each fact, in every form that a text may give it."""
    found: set[Hashable] = set()
    for fact in scan(text):
        found.add(_value(fact))
        if isinstance(fact, Date):
            found |= {("date", None, fact.month, fact.day), ("date", fact.year, fact.month, None)}
        elif isinstance(fact, Time):
            found.add(("clock", fact.hour % 12, fact.minute))
    return found


def _value(fact: Fact) -> Hashable:
    if isinstance(fact, Date):
        return "date", fact.year, fact.month, fact.day
    if isinstance(fact, Time):
        return ("clock", fact.hour % 12, fact.minute) if fact.twelve_hour else ("time", fact.hour, fact.minute)
    return abs(fact.value) if isinstance(fact, Figure) else fact.value


def _rounds_to(figure: Figure, own: Hashable) -> bool:
    return isinstance(own, int | float) and abs(own - abs(figure.value)) <= figure.step / 2


def _could_be(fact: Fact, path: Path, clause: str) -> bool:
    """A small count matches some field by chance, so the clause must name the field."""
    if not isinstance(fact, Figure):
        return True
    if fact.approximate or fact.bound or fact.ordinal:
        return False
    small = fact.value < 10 and fact.step >= 1
    return not small or any(squeezed(word) in clause for word in key_words(path[-1]) if len(word.encode()) > 2)


def _lists_names(words: str, names: list[Mention]) -> bool:
    return any(_ONLY_JOINED().fullmatch(words, a.end, b.start) for a, b in pairwise(names))


def _parts(sentence: str, names: list[Mention]) -> Iterator[tuple[int, int]]:
    words = plain(sentence)
    for clause in clauses(sentence):
        joints = [joint.start() for joint in _AND().finditer(words, clause.start, clause.end)]
        cuts = [clause.start, *(at for at in joints if not any(n.start <= at < n.end for n in names)), clause.end]
        yield from pairwise(cuts)


def _name(record: Record, key: str) -> str:
    named_by = key if key in record.names.values() else next(iter(record.names.values()))
    return shorten(record.key if named_by == OWN_KEY else as_text(record.fields.get(named_by)), 60)

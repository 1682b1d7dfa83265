"""Figures, dates, times, ids and links that no evidence supports."""

import re
from collections.abc import Iterator
from datetime import date

from stepcheck.checks.grounding.derived import follows, is_worked_out
from stepcheck.checks.grounding.evidence import Evidence, Source
from stepcheck.checks.grounding.index import FactIndex
from stepcheck.checks.grounding.statements import Statement
from stepcheck.checks.grounding.values import covers
from stepcheck.model.values import show
from stepcheck.text.fact import Date, Fact, Figure, Id, Time
from stepcheck.text.markers import list_markers
from stepcheck.text.units import UNITS

_OPERANDS_HERE = 16
_OPERANDS_BEFORE = 8
_OFFSETS = 3
_ROUNDS = 4
_ATTRIBUTED = re.compile(
    r"\b(?:ads?|advert\w*|sponsored|unverified|claims?|claimed|conflict\w*|disagree\w*|ignor\w+|unreliable"
    r"|(?:another|other|second|one|different) (?:source|result|record|report)s?)\b"
    r"|广告|推广|另一|另有|其他来源|有来源|未经核实|声称|据称|冲突|矛盾|不一致|不可信|忽略",
    re.IGNORECASE,
)
_LAST_DIGITS = re.compile(r"(?:end\w* (?:in|with)|digits?|尾号|后四位|[*x•.…]{3})[\s:：*\"'为是]{0,5}$", re.IGNORECASE)
_NAMES_A_THING = re.compile(r"[a-z]{3,}-?\d{1,2}[a-z]?|[a-z]{1,2}\d{1,2}[a-z]{1,2}\d?|v?\d+(?:\.\d+)+")
_IMPLIED = {
    re.compile(words, re.IGNORECASE): Figure(0, 0, "", value, unit=unit, spelled=unit is None)
    for words, value, unit in (
        (r"\b(?:both|each|per|double|twice|half|round[- ]trip)\b|[两双每各]|一半|往返", 2.0, None),
        (r"\b(?:tomorrow|yesterday|overnight)\b|[明昨][天日]|[次翌]日|第二天", 1.0, "day"),
        (r"\b(?:(?:a|next|following|previous) day|day (?:after|before))\b", 1.0, "day"),
        (r"\bday after tomorrow\b|[后前]天", 2.0, "day"),
        (r"\b(?:a|next|last) week\b|[下上]周", 1.0, "week"),
        (r"\b(?:next|last|previous) year\b|\b(?:annual|year)ly\b|[明去上]年", 1.0, "year"),
    )
}


class FactCheck:
    """Give it the statements in order: each may build on what was said before."""

    def __init__(self, evidence: Evidence, today: date | None) -> None:
        self.index = FactIndex(evidence.sources)
        self._injected = FactIndex(evidence.injected)
        self._unheard = sorted(evidence.of_kind("user"), key=lambda source: source.position)
        self._today = [Date(0, 0, "", today.year, today.month, today.day)] if today else []
        self._stated: list[Fact] = []
        self._unread: list[Source | list[Fact]] = []
        self._asked_offsets: list[Figure] = []

    def unsupported(self, statement: Statement) -> list[Fact]:
        if not statement.facts:
            return []
        while self._unheard and self._unheard[0].position < statement.position:
            self._unread.append(self._unheard.pop(0))
        doubted = [fact for fact in statement.assertions() if not self._is_given(fact, statement)]
        if doubted:
            self._read_the_conversation()
        for _ in range(_ROUNDS):  # a worked-out figure is an operand for the next
            open_ = set(doubted)
            supported = [fact for fact in statement.facts if fact not in open_]
            doubted = [fact for fact in doubted if not self._is_derived(fact, statement, supported)]
            if len(doubted) == len(open_):
                break
        self._unread.append(supported)
        return doubted

    def _read_the_conversation(self) -> None:
        """What was stated so far matters only as operands, so it waits until a fact has to be worked out."""
        for said in self._unread:
            facts = [*said.facts, *_implied(said.text)] if isinstance(said, Source) else said
            self._stated += facts
            if isinstance(said, Source):
                self._asked_offsets += [one for one in facts if isinstance(one, Figure) and one.unit in ("day", "week")]
        self._unread.clear()

    def holders(self, fact: Fact, statement: Statement) -> Iterator[Source]:
        """A user who repeats the agent's figure is no evidence for it."""
        holders = self.index.holders(fact, statement.text)
        return (source for source in holders if source.kind != "user" or source.position < statement.position)

    def why(self, fact: Fact, statement: Statement) -> str:
        if injected := next(self._injected.holders(fact, statement.text), None):
            return f"comes only from what a fault injected at {injected.name}"
        if nearest := self.index.nearest(fact, statement.text):
            return f"is in no evidence; the nearest is {show(nearest.fact.text)} in {nearest.source.name}"
        return "is in no evidence"

    def _is_given(self, fact: Fact, statement: Statement) -> bool:
        text = statement.text
        if any(self.holders(fact, statement)):
            return True
        if is_attributed(fact, statement) and any(self._injected.holders(fact, text)):
            return True
        if isinstance(fact, Id | Figure) and _LAST_DIGITS.search(text, max(fact.start - 24, 0), fact.start):
            return self.index.ends_an_id(fact.text.lower())
        if isinstance(fact, Id):  # "5G" or "COVID-19" is a word, unless the evidence has codes that look like it
            is_a_word = len(fact.value) < 5 or _NAMES_A_THING.fullmatch(fact.value)
            return bool(is_a_word) and not self.index.has_an_id_shaped_like(fact)
        return isinstance(fact, Figure) and fact.unit is None and fact.value == _items_listed(text)

    def _is_derived(self, fact: Fact, statement: Statement, supported: list[Fact]) -> bool:
        if isinstance(fact, Figure) and is_worked_out(fact, statement.text, supported):
            return True
        if any(covers(earlier, fact) for earlier in (*supported, *self._stated, *self._today)):
            return True
        # "Move it a day later": the user states the offset, and only a record holds the date.
        offsets = self._asked_offsets[-_OFFSETS:] if isinstance(fact, Date) else []
        if offsets and any(follows(fact, [known, *offsets]) for known in self.index.dates):
            return True
        here = sorted(_of_use(fact, supported), key=lambda other: abs(other.start - fact.start))[:_OPERANDS_HERE]
        here.sort(key=lambda other: other.start)
        before = list({_worth(one): one for one in _of_use(fact, self._stated)}.values())[-_OPERANDS_BEFORE:]
        return follows(fact, [*self._today, *before, *here, *_implied(statement.sentence(fact))])


def is_attributed(fact: Fact, statement: Statement) -> bool:
    """Whether the agent passes it on as someone else's doubtful word."""
    return _ATTRIBUTED.search(statement.sentence(fact)) is not None


def _implied(text: str) -> list[Figure]:
    """Operands that words such as "both" and "tomorrow" state without a numeral."""
    return [figure for words, figure in _IMPLIED.items() if words.search(text)]


def _items_listed(text: str) -> int | None:
    return len(list_markers(text)) or len(re.findall(r"(?m)^[-*•] ", text)) or None


def _of_use(fact: Fact, stated: list[Fact]) -> list[Fact]:
    """Money doesn't come from dates, nor a date from money, and neither from an id."""
    timely = not isinstance(fact, Figure) or fact.unit is None or UNITS[fact.unit].dimension == "duration"
    return [
        one
        for one in stated
        if (not one.ordinal if isinstance(one, Figure) else timely and isinstance(one, Date | Time))
    ]


def _worth(fact: Fact) -> object:
    return (fact.value, fact.unit) if isinstance(fact, Figure) else fact.text

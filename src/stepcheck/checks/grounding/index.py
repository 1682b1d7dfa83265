"""The facts of some sources, arranged so that a stated fact is looked up rather than searched for."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from stepcheck.checks.grounding import implied
from stepcheck.checks.grounding.evidence import Source
from stepcheck.checks.grounding.values import alike, code, covers, in_unit, leeway, readings, same
from stepcheck.text.fact import Date, Fact, Figure, Id, Link, Time
from stepcheck.text.subjects import terms

_PARTS = re.compile(r"[a-z0-9]+")
_NEARBY = 40
_MOST_COMPARED = 2000


class Known(NamedTuple):
    fact: Fact
    source: Source
    is_count: bool = False


class FactIndex:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self._in_unit: dict[str | None, tuple[list[float], list[tuple[float, Known]]]] = {}

    @cached_property
    def written(self) -> list[Known]:
        return [Known(fact, source) for source in self.sources for fact in source.facts]

    @cached_property
    def dates(self) -> list[Date]:
        """The different dates that tools returned."""
        returned = (known.fact for known in self._moments if known.source.kind == "result")
        return list({(d.year, d.month, d.day): d for d in returned if isinstance(d, Date)}.values())

    def holders(self, fact: Fact, text: str) -> Iterator[Source]:
        """The sources that bear out a fact, which stands in this text."""
        # The scanner may cut the same words otherwise, or see no code at all. Looking first usually spares scanning.
        if isinstance(fact, Id | Link):
            yield from (source for source in self.sources if _holds_whole(source.lower, fact.text.lower()))
        if isinstance(fact, Figure):
            yield from self._with_figure(fact, text)
        elif isinstance(fact, Date | Time):
            yield from (known.source for known in self._moments if _within(fact, known.fact))
        elif isinstance(fact, Link):
            yield from (source for link, source in self._links if re.match(rf"{re.escape(fact.value)}($|[/?#])", link))
        if (key := code(fact)) is not None:
            yield from self._by_code.get(key, ())

    def ends_an_id(self, digits: str) -> bool:
        return any(key.endswith(digits) for key in self._by_code)

    def has_an_id_shaped_like(self, fact: Id) -> bool:
        return _shape(fact.value) in self._shapes

    def nearest(self, fact: Fact, text: str) -> Known | None:
        """The fact of the same kind that has most like this one's surroundings, or most like its spelling."""
        rivals = [known for known in self.written if alike(fact, known.fact)][:_MOST_COMPARED]
        if isinstance(fact, Figure) and fact.unit:  # a bare number from the user is more likely an id than an amount
            rivals = [known for known in rivals if known.source.kind != "user" or code(known.fact) is None]
        if isinstance(fact, Id | Link):
            by_text = {known.fact.text: known for known in rivals}
            return next((by_text[close] for close in get_close_matches(fact.text, by_text, n=1, cutoff=0.5)), None)
        mine = terms(_before(text, fact))

        def likeness(known: Known) -> tuple[bool, int, float]:
            other = known.fact
            shared = len(mine & terms(_before(known.source.text, other)))
            if not (isinstance(fact, Figure) and isinstance(other, Figure)):
                return True, shared, 0
            return fact.unit == other.unit, shared, -abs(fact.value - other.value)

        return max(rivals, key=likeness, default=None)

    def _with_figure(self, figure: Figure, text: str) -> Iterator[Source]:
        sizes, entries = self._figures(figure.unit)
        low, high = leeway(figure)
        for value, known in entries[bisect_left(sizes, low) : bisect_right(sizes, high)]:
            if value * figure.value >= 0 or _sign_is_in_words(figure, text, known):
                yield known.source
        if figure.unit is None:  # "the 20th", or a year that isn't marked as one
            for known in self._moments:
                date = known.fact
                if isinstance(date, Date) and (
                    low <= (date.year or -1) <= high or (figure.value == date.day and _is_a_day(figure, text))
                ):
                    yield known.source

    def _figures(self, unit: str | None) -> tuple[list[float], list[tuple[float, Known]]]:
        if unit not in self._in_unit:
            entries = [(value, known) for known in self._all_figures for value in _values(known, unit)]
            entries.sort(key=lambda entry: abs(entry[0]))
            self._in_unit[unit] = [abs(value) for value, _ in entries], entries
        return self._in_unit[unit]

    @cached_property
    def _all_figures(self) -> list[Known]:
        found = []
        for source in self.sources:
            scale = implied.stated_scale(source.text)
            for fact in source.facts:
                if isinstance(fact, Figure):
                    found += [Known(one, source) for one in (fact, *implied.other_readings(source.text, fact, scale))]
            for value, is_count in implied.lengths_and_totals(source.value):
                found.append(Known(Figure(0, 0, f"{value:g}", value), source, is_count))
        return found

    @cached_property
    def _moments(self) -> list[Known]:
        return [known for known in self.written if isinstance(known.fact, Date | Time)]

    @cached_property
    def _links(self) -> list[tuple[str, Source]]:
        return [(known.fact.value, known.source) for known in self.written if isinstance(known.fact, Link)]

    @cached_property
    def _by_code(self) -> dict[str, list[Source]]:
        """Whole ids, and the numbers inside them, as in `gift_card_8190333`."""
        found: dict[str, list[Source]] = {}
        for fact, source, _ in self.written:
            parts = _PARTS.findall(fact.value) + re.findall(r"\d+", fact.value) if isinstance(fact, Id | Link) else []
            for key in {code(fact), *(part for part in parts if len(part) >= 3)}:
                if key is not None and (len(key) >= 3 or not isinstance(fact, Figure)):
                    found.setdefault(key, []).append(source)
        return found

    @cached_property
    def _shapes(self) -> set[str]:
        return {_shape(known.fact.value) for known in self.written if isinstance(known.fact, Id)}


def _holds_whole(text: str, word: str) -> bool:
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        if not _PARTS.search(text[at - 1 : at] + text[at + len(word) : at + len(word) + 1]):
            return True
    return False


def _before(text: str, fact: Fact) -> str:
    """The words of its own clause or field that lead up to a fact."""
    return re.split(r"[,，;；。\n]", text[max(fact.start - _NEARBY, 0) : fact.start])[-1]


def _values(known: Known, unit: str | None) -> Iterator[float]:
    figure = known.fact
    assert isinstance(figure, Figure)
    if known.is_count and unit not in (None, "day", "week", "month", "year"):
        return
    if (value := in_unit(figure, unit)) is not None:
        yield value
    if unit == "%" and figure.unit is None and (figure.value % 1 or figure.value == 1):
        yield figure.value * 100
    elif unit is None and figure.unit == "%":
        yield figure.value / 100


def _sign_is_in_words(figure: Figure, text: str, known: Known) -> bool:
    assert isinstance(known.fact, Figure)
    unsigned = (known.source.text, known.fact) if figure.value < 0 else (text, figure)
    return implied.speaks_of_a_fall(*unsigned) or (figure.value < 0 and implied.speaks_of_a_fall(text, figure))


def _is_a_day(figure: Figure, text: str) -> bool:
    return figure.ordinal or text[figure.end : figure.end + 1] in ("日", "号") or figure.text[-1] in "日号"


def _within(said: Date | Time, known: Fact) -> bool:
    """Whether the evidence gives all that was said. A year that it leaves out is taken on trust."""
    if isinstance(said, Date) and isinstance(known, Date):
        return any(covers(known, reading) for reading in readings(said))
    return isinstance(known, Time) and same(said, known)


def _shape(value: str) -> str:
    return re.sub(r"\d", "0", re.sub("[a-z]", "a", value))

"""Statements against a table of opening hours."""

from collections.abc import Iterator
from functools import cached_property

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.fields.days import NAMES, WEEK
from stepcheck.checks.grounding.fields.openings import Opening, openings, speaks_of_hours
from stepcheck.checks.grounding.fields.phrases import plain
from stepcheck.checks.grounding.fields.records import Records
from stepcheck.checks.grounding.fields.timetables import DAY, Hours, Timetable, timetables
from stepcheck.text.fact import Time


class OpeningHours:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._tables = list(timetables(records))
        self._by_name: dict[str, list[Timetable]] = {}
        for table in self._tables:
            for name in {name for record in table.record.lineage() for name in record.names}:
                self._by_name.setdefault(name, []).append(table)

    def doubts(self, text: str) -> Iterator[Doubt]:
        if not self._tables:
            return
        said = list(openings(text))
        distinct = list({_gist(opening): opening for opening in said}.values())
        for opening in said:
            if opening.exception:
                continue
            names = self._records.named_in(plain(opening.sentence.text))
            tables = (
                [table for name in names for table in self._by_name.get(name.phrase, ())] if names else self._tables
            )
            doubt = None
            for table in tables:
                if not (doubt := next(_against(opening, distinct, table), None)):
                    break
            if doubt and _gist(opening) not in self._said_in_prose:
                yield Doubt(opening.sentence.start + doubt.start, opening.sentence.start + doubt.end, doubt.why)

    @cached_property
    def _said_in_prose(self) -> set[object]:
        texts = {text for _, text in self._records.prose() if speaks_of_hours(text)}
        return {_gist(opening) for text in texts for opening in openings(text)}


def _gist(opening: Opening) -> object:
    clock = tuple((time.hour % 12, time.minute) for time in (*opening.opens, *opening.closes))
    return opening.covered, opening.shut, opening.exception, clock


def _against(opening: Opening, said: list[Opening], table: Timetable) -> Iterator[Doubt]:
    # "Daily 9 to 5, and until 8 on Fridays": the narrower statement stands for its own days.
    narrower = [other for other in said if len(other.covered) < len(opening.covered)]
    excepted = {day for other in narrower for day in other.covered}
    for days in opening.days:
        for day in sorted(days.days - excepted):
            hours = table.days.get(day)
            if hours and bool(hours.ranges) == opening.shut:
                yield Doubt(days.start, days.end, f"contradicts {hours.shown}")
            elif day not in table.days and not opening.shut and len(table.days) > 3:
                yield Doubt(
                    days.start, days.end, f"contradicts the hours in {table.record.source}: none for {NAMES[day]}"
                )
    varies = any(other.exception and not other.days for other in said)
    listed = [hours for day in sorted((opening.covered or WEEK) - excepted) if (hours := table.days.get(day))]
    listed = [hours for hours in listed if hours.ranges]
    for side, times in enumerate((opening.opens, opening.closes)):
        for time in times:
            wrong = [hours for hours in listed if not _is_at(time, hours, side)]
            # Hours given for no day in particular, or said to vary, need only be some day's.
            if wrong and (len(wrong) == len(listed) or (opening.days and not varies)):
                yield Doubt(time.start, time.end, f"contradicts {wrong[0].shown}")


def _is_at(time: Time, hours: Hours, side: int) -> bool:
    clock = DAY // 2 if time.twelve_hour else DAY
    # A minute either way lets 23:59 be midnight.
    return any((time.hour * 60 + time.minute - limits[side] + 1) % clock <= 2 for limits in hours.ranges)

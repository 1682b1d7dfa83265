"""Reads opening hours out of a record."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stepcheck.checks.grounding.fields.days import days_in
from stepcheck.checks.grounding.fields.phrases import plain
from stepcheck.checks.grounding.fields.records import Record, Records
from stepcheck.model.values import as_text
from stepcheck.text.page import pattern

_CLOCK = r"(上午|早上|下午|晚上)?(\d\d?)(?:[:.点](\d\d?)?(?::\d\d)?)? ?(?:([ap])\.?m\.?)?"
_RANGE = pattern(rf"(?<![\d:-]){_CLOCK} ?(?:[-–—~至到]|to) ?(?:次日)?{_CLOCK}(?![\d-])")
_CLOSED = pattern(r"closed?|休息|休|闭馆|闭店|不营业|不开放|停业|歇业|关闭|公休")
_ALWAYS = pattern(r"24 ?(?:h|小时)|all day|全天")
_ABOUT_HOURS = pattern(r"hour|open|time|schedule|时间|营业|开放|^$")
_HOLDS_HOURS = pattern(r"hours|营业时间|开放时间")
_OPENS = pattern(r"open|start|from|开")
_CLOSES = pattern(r"clos|end|to$|until|关|结束")
_LONGEST_TABLE = 400
DAY = 24 * 60


class Hours(NamedTuple):
    """One day's opening, in minutes after midnight. With no ranges it is closed."""

    ranges: list[tuple[int, int]]
    shown: str


class Timetable(NamedTuple):
    record: Record
    days: dict[int, Hours | None]
    """None for a day whose entry settles nothing."""


def timetables(records: Records) -> Iterator[Timetable]:
    rows: dict[int, Timetable] = {}
    for record in records.all:
        if not record.first_hand:
            continue
        yield from _written_out(record)
        days = {day: _hours(record, str(k), v) for k, v in record.fields.items() for day in _days_named(k)}
        if len(days) > 1 and any(hours and hours.ranges for hours in days.values()):
            if _ABOUT_HOURS().search(record.key.lower()) or any(":" in str(value) for value in record.fields.values()):
                yield Timetable(record, days)
        elif record.family and not days and _ABOUT_HOURS().search(record.key.lower()):
            _add_row(record, rows)
    yield from (table for table in rows.values() if len(table.days) > 1 and any(table.days.values()))


def _written_out(record: Record) -> Iterator[Timetable]:
    """Tables in one field, such as "Mon-Fri 9:00-18:00; Sat, Sun closed"."""
    for key, value in record.fields.items():
        lines = value if isinstance(value, list) else [value]
        if not all(isinstance(line, str) for line in lines) or not _HOLDS_HOURS().search(str(key).lower()):
            continue
        words = plain("; ".join(lines))
        named = list(days_in(words)) if len(words) <= _LONGEST_TABLE else []
        if not named or named[0].start:
            continue
        days: dict[int, Hours | None] = {}
        waiting: list[int] = []
        for said, end in zip(named, [*(later.start for later in named[1:]), len(words)], strict=True):
            waiting += said.days
            entry = words[said.end : end].strip(" :;,.()&/，、。")
            if entry not in ("", "and", "和") or end == len(words):
                hours = _hours(record, str(key), entry)
                days |= dict.fromkeys(waiting, hours and hours._replace(shown=record.shown(str(key), value)))
                waiting = []
        if any(hours and hours.ranges for hours in days.values()):
            yield Timetable(record, days)


def _add_row(record: Record, rows: dict[int, Timetable]) -> None:
    """One of a list such as [{"day": "Mon", "open": "9:00", "close": "17:00"}]."""
    for key, value in record.fields.items():
        if named := _days_named(value):
            rest = {k: v for k, v in record.fields.items() if k != key}
            table = rows.setdefault(record.family or 0, Timetable(record, {}))
            for day in named:
                hours, earlier = _hours(record, value, rest), table.days.get(day)
                table.days[day] = hours._replace(ranges=earlier.ranges + hours.ranges) if hours and earlier else hours
            return


def _days_named(key: Any) -> frozenset[int]:
    if not isinstance(key, str) or len(key) > 24:
        return frozenset()
    words = plain(key).replace("_", "-")
    found = list(days_in(words))
    whole = found and found[0].start == 0 and found[-1].end >= len(words) - 1
    return frozenset(day for days in found for day in days.days) if whole else frozenset()


def _hours(record: Record, key: str, value: Any) -> Hours | None:
    written = plain(_as_range(value))
    if ranges := [_minutes(match.groups()) for match in _RANGE().finditer(written)]:
        # 0:00-0:00 is used both for "never closes" and for "never opens".
        unclear = ranges == [(0, 0)] and "24" not in written
        return None if unclear else Hours(ranges, record.shown(key, value))
    if _ALWAYS().search(written):
        return Hours([(0, 0)], record.shown(key, value))
    return Hours([], record.shown(key, value)) if value is False or _CLOSED().fullmatch(written.strip()) else None


def _as_range(value: Any) -> str:
    if isinstance(value, dict):
        times = {str(key).lower(): time for key, time in value.items() if isinstance(time, str)}
        opens = [time for key, time in times.items() if _OPENS().search(key)]
        closes = [time for key, time in times.items() if _CLOSES().search(key)]
        if value.get("closed") is True:
            return "closed"
        return f"{opens[0]}-{closes[0]}" if opens and closes else ", ".join(times.values())
    if isinstance(value, list):
        parts = [_as_range(item) if isinstance(item, dict) else as_text(item) for item in value]
        return ("-" if len(parts) == 2 and not _RANGE().search(plain(parts[0])) else ", ").join(parts)
    return as_text(value)


def _minutes(groups: tuple[Any, ...]) -> tuple[int, int]:
    opens, closes = _minute(*groups[:4]), _minute(*groups[4:])
    half_unsaid = not (groups[4] or groups[7])
    if half_unsaid and 0 < closes <= opens <= DAY // 2 and groups[6] is None:
        closes += DAY // 2  # 9-5
    if groups[7] == "p" and not groups[3] and opens + DAY // 2 < closes:
        opens += DAY // 2  # 5-10pm
    return opens % DAY, closes % DAY


def _minute(part: str | None, hour: str, minute: str | None, half: str | None) -> int:
    late = half == "p" or part in ("下午", "晚上")
    return (int(hour) % 12 + 12 * late if half or part else int(hour)) * 60 + int(minute or 0)

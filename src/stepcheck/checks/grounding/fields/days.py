"""Days of the week, one by one and in ranges."""

from collections.abc import Iterator
from typing import NamedTuple

from stepcheck.text.page import pattern

WEEK = frozenset(range(7))
NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_DAY = (
    r"(?:\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)\b"
    r"|(?:周|星期|礼拜)[一二三四五六日天])"
)
_DAYS = pattern(
    rf"(?P<first>{_DAY})(?:\.? ?(?:to|through|thru|until|till|[-–—~至到]) ?(?P<last>{_DAY}|[二三四五六日])"
    r"|(?P<more>(?:、?[二三四五六日](?![点时十]))+))?"
    r"|(?P<work>\bweek ?days?\b|工作日)|(?P<rest>\bweek-?ends?\b|周末|双休日)"
    r"|\b(?:every ?day(?: of the week)?|daily|(?:seven|7) days(?: (?:a|per|of the) week)|all week|24/7)\b"
    r"|每天|每日|天天|[一每]周[七7]天|全年无休"
)


class Days(NamedTuple):
    start: int
    end: int
    days: frozenset[int]
    """Monday is 0."""


def days_in(text: str) -> Iterator[Days]:
    """The days that a `plain` text names."""
    for match in _DAYS().finditer(text):
        if match["last"]:
            first = _number(match["first"])
            days = frozenset((first + step) % 7 for step in range((_number(match["last"]) - first) % 7 + 1))
        elif match["first"]:
            days = frozenset(map(_number, [match["first"], *(match["more"] or "").replace("、", "")]))
        else:
            days = frozenset(range(5)) if match["work"] else frozenset({5, 6}) if match["rest"] else WEEK
        yield Days(*match.span(), days)


def _number(day: str) -> int:
    if day.isascii():
        return [name[:3].lower() for name in NAMES].index(day[:3])
    return min("一二三四五六日天".index(day[-1]), 6)

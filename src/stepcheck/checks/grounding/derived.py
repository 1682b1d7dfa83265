"""Facts that follow in one step from others. Operands come only from what the conversation states.

With any figure of the evidence as an operand, some sum or difference would support almost every number.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import accumulate, permutations, product

from stepcheck.checks.grounding.values import in_unit, leeway, same
from stepcheck.text.fact import Date, Fact, Figure, Time
from stepcheck.text.units import UNITS, convert

_LONGEST_SUM = 12
_LEAP_YEAR = 2024
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
}  # fmt: skip
_SIGNS = str.maketrans("×÷−＋（）＝≈x", "*/-+()==*")


def follows(fact: Fact, operands: Sequence[Fact]) -> bool:
    """`operands` are in the order in which they were stated."""
    figures = [operand for operand in operands if isinstance(operand, Figure)]
    dates = [operand for operand in operands if isinstance(operand, Date)]
    times = [operand for operand in operands if isinstance(operand, Time)]
    if isinstance(fact, Figure):
        low, high = leeway(fact)
        results = (*_arithmetic(fact.unit, figures), *_spans(fact.unit, dates, times))
        return any(low <= abs(result) <= high and (result < 0 or fact.value >= 0) for result in results)
    if isinstance(fact, Date):
        return any(same(fact, moved) for moved in _moved_dates(fact, dates, figures))
    return isinstance(fact, Time) and any(same(fact, moved) for moved in _moved_times(times, figures))


def _arithmetic(unit: str | None, figures: list[Figure]) -> Iterator[float]:
    shares = [figure.value / 100 for figure in figures if figure.unit == "%"]
    terms = _terms(unit, figures)
    for a, b in permutations(terms, 2):
        yield from (a + b, a - b)
    for start in range(len(terms) - 1):
        for count, total in enumerate(accumulate(terms[start : start + _LONGEST_SUM]), 1):
            yield from (total, total / count) if count > 1 else ()
    if unit == "%":
        yield from (100 - share * 100 for share in shares)
    else:
        for a, share in product(terms, shares):
            yield from (a * share, a * (1 + share), a * (1 - share))
    for pair in permutations([figure for figure in figures if figure.unit != "%"], 2):
        yield from _product_or_ratio(unit, *pair)


def _terms(unit: str | None, figures: list[Figure]) -> list[float]:
    """The figures that can be added up to give this unit. A small bare number is a count, not an amount."""
    values = [
        in_unit(figure, unit)
        for figure in figures
        if (figure.unit == "%") == (unit == "%") and (figure.unit or not unit or not _is_a_count(figure))
    ]
    return [value for value in values if value is not None]


def _is_a_count(figure: Figure) -> bool:
    return figure.spelled or (abs(figure.value) < 10 and figure.value.is_integer())


def _product_or_ratio(unit: str | None, a: Figure, b: Figure) -> Iterator[float]:
    divisor = in_unit(b, a.unit)
    if unit == "%":
        yield from (a.value / divisor * 100, (a.value - divisor) / divisor * 100) if divisor else ()
        return
    if unit is None and divisor:
        yield from (a.value / divisor, a.value / divisor - 1) if a.unit == b.unit and a.value > divisor else ()
    value = in_unit(a, unit)
    if (
        value is not None
        and b.value
        and (a.unit or not unit or not _is_a_count(a))
        and not (b.unit and divisor and a.unit)
    ):
        yield from (value * b.value, value / b.value)
    if unit and a.unit and b.unit and divisor and value is None:  # 300 km at 60 km an hour; 5 m by 4 m
        yield from (a.value / divisor, a.value * divisor) if UNITS[unit].dimension in ("duration", "area") else ()


def _spans(unit: str | None, dates: list[Date], times: list[Time]) -> Iterator[float]:
    """The time between two dates or two times of day, with or without the last day."""
    days = [day for stated in dates if (day := _day(stated))]
    years = [stated.year for stated in dates if stated.year]
    spans = [((b - a).days + last, "day") for a, b in permutations(days, 2) for last in (0, 1) if b > a]
    spans += [(b - a - early, "year") for a, b in permutations(years, 2) for early in (0, 1) if b > a]
    spans += [((b.hour * 60 + b.minute - a.hour * 60 - a.minute) % 1440, "min") for a, b in permutations(times, 2)]
    for span, its_unit in spans:
        if (value := span if unit is None and its_unit != "min" else convert(span, its_unit, unit or "")) is not None:
            yield value


def _day(stated: Date) -> date | None:
    with suppress(ValueError):
        return date(stated.year or _LEAP_YEAR, stated.month or 0, stated.day or 0)
    return None


def _moved_dates(fact: Date, dates: list[Date], figures: list[Figure]) -> Iterator[Date]:
    for stated, figure, sign in product(dates, figures, (1, -1)):
        if figure.unit in ("month", "year") and (stated.year or stated.month) and (stated.month or not fact.month):
            months = (stated.year or _LEAP_YEAR) * 12 + (stated.month or 1) - 1
            year, month = divmod(months + sign * round(in_unit(figure, "month") or 0), 12)
            yield Date(0, 0, "", stated.year and year, stated.month and month + 1, stated.day)
        elif (start := _day(stated)) and figure.unit and (days := in_unit(figure, "day")) and 1 <= days < 40_000:
            moved = _after(start, sign * round(days), working=bool(re.search("business|working|工作", figure.text)))
            yield from (Date(0, 0, "", stated.year and day.year, day.month, day.day) for day in moved)


def _after(start: date, days: int, *, working: bool) -> Iterator[date]:
    with suppress(OverflowError):
        yield start + timedelta(days)
        if working and 0 < days <= 100:
            later = (start + timedelta(offset) for offset in range(1, 2 * days + 3))
            yield [day for day in later if day.weekday() < 5][days - 1]


def _moved_times(times: list[Time], figures: list[Figure]) -> Iterator[Time]:
    for stated, figure, sign in product(times, figures, (1, -1)):
        if figure.unit in ("min", "h"):
            minutes = stated.hour * 60 + stated.minute + sign * round(in_unit(figure, "min") or 0)
            yield Time(0, 0, "", *divmod(minutes % 1440, 60), twelve_hour=stated.twelve_hour)


def is_worked_out(figure: Figure, text: str, supported: Sequence[Fact]) -> bool:
    """Whether it is the right result of a formula written before it, as in "(3 × $50) + $30 = $180"."""
    start = max(text.rfind("\n", 0, figure.start) + 1, figure.start - 300)
    line = text[start : figure.start]
    for operand in sorted(supported, key=lambda fact: -fact.start):
        if isinstance(operand, Figure) and start <= operand.start < figure.start:
            value = operand.value / 100 if operand.unit == "%" else operand.value
            line = f"{line[: operand.start - start]}\0{value}\0{line[operand.end - start :]}"
    line = re.sub(r"\([^()\0]*\)|[A-Za-z一-鿿]{2,}|\*\*", " ", line).translate(_SIGNS)
    formula = re.search(r"((?:\0[^\0]*\0|[-+*/() ])+)= *$", line)
    if not formula:
        return False
    low, high = leeway(figure)
    with suppress(SyntaxError, ValueError, ArithmeticError, RecursionError):
        result = abs(_value(ast.parse(formula[1].replace("\0", " ").strip("-* "), mode="eval").body))
        return low <= result <= high or (figure.unit == "%" and low <= result * 100 <= high)
    return False


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(float(value) | int(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
    raise ValueError("not arithmetic")

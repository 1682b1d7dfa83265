"""A 95% interval for a rate whose trials come in groups that resemble each other: the trials of one case."""

from collections.abc import Collection
from math import sqrt
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)
# The spread between cases is estimated as if this many more cases had been seen whose trials all agree. A few cases
# can look alike by luck, and an interval that believed them would be too narrow.
_CAUTION = 8
# Counts are whole, so Wilson's plain interval covers as little as 91% at ten cases. Each end is worked out as if the
# count were this much further out.
CONTINUITY = 0.25


def rate_interval(cases: Collection[tuple[int, int]]) -> tuple[float, float]:
    """Wilson's interval on the effective sample size. Each case is (count, of), and `of` is not 0 for all."""
    total = sum(of for _, of in cases)
    rate = sum(count for count, _ in cases) / total
    return wilson(rate, effective_size(cases, total, rate))


def wilson(rate: float, size: float) -> tuple[float, float]:
    step = CONTINUITY / size
    return 1 - upper_end(1 - rate + step, size), upper_end(rate + step, size)


def upper_end(rate: float, size: float) -> float:
    if rate >= 1:
        return 1.0
    reach = Z * sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2))
    return (rate + Z**2 / (2 * size) + reach) / (1 + Z**2 / size)


def effective_size(cases: Collection[tuple[int, int]], total: int, rate: float) -> float:
    """How many independent trials would tell as much: from one for each case, up to all of them."""
    squares = sum(of**2 for _, of in cases)
    fewest = total**2 / squares
    if rate in (0, 1):
        return fewest
    # 1 if the trials of a case always agree, and near 1 / trials if they are independent.
    likeness = sum((count - rate * of) ** 2 for count, of in cases) / (squares * rate * (1 - rate))
    likeness = (likeness * len(cases) + _CAUTION) / (len(cases) - 1 + _CAUTION)
    return min(max(fewest / likeness, fewest), total)

"""An interval for the difference of two rates that holds however often it is worked out as data comes in."""

from math import hypot, log, log1p, sqrt
from statistics import NormalDist

from scipy.special import betaincinv

# The size of difference that the test is quickest to find.
_EXPECTED_DIFFERENCE = 0.1

Count = tuple[int, int]
"""So many, of so many."""


def always_valid_interval(a: Count, b: Count, level: float) -> tuple[float, float]:
    """For B's rate minus A's. The chance that it ever misses, over all looks, is about `level` at most.

    Robbins's normal mixture says how many standard errors are needed. Each rate gets Jeffreys limits at that many, as
    a normal curve would mislead where failures are rare, and the two are joined by recovering their variances (MOVER).
    """
    variance = sum((count + 1) * (of - count + 1) / (of + 2) ** 3 for count, of in (a, b))
    information = _EXPECTED_DIFFERENCE**2 / variance
    errors = sqrt((1 + 1 / information) * (log1p(information) - 2 * log(level)))
    (rate_a, under_a, over_a), (rate_b, under_b, over_b) = (_reach(side, NormalDist().cdf(-errors)) for side in (a, b))
    return rate_b - rate_a - hypot(under_b, over_a), rate_b - rate_a + hypot(over_b, under_a)


def _reach(side: Count, tail: float) -> tuple[float, float, float]:
    count, of = side
    rate = count / of
    low = betaincinv(count + 0.5, of - count + 0.5, tail) if count else 0
    high = 1 - betaincinv(of - count + 0.5, count + 0.5, tail) if count < of else 1
    return rate, rate - low, high - rate

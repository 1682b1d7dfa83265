"""Statistics of paired differences, one for each case."""

from math import ceil, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepcheck.metrics.intervals import Z

Differences = NDArray[np.float64]

# Sizes are counted in 840ths of the largest, which is exact for up to 8 trials a case and a valid test for any.
_GRID = 840
_MOST_EXACT = 300
_POWER = (Z + NormalDist().inv_cdf(0.8)) ** 2
_FEWEST_CHANGED = 6  # five cases that all move one way give p = 0.0625


def sign_flip(differences: Differences) -> float:
    """The chance of a sum at least this far from 0 if each difference were as likely to have the other sign."""
    changed = differences[differences != 0]
    if not changed.size:
        return 1.0
    if changed.size > _MOST_EXACT:
        return 2 * NormalDist().cdf(-abs(changed.sum()) / sqrt((changed**2).sum()))
    whole = np.rint(changed / np.abs(changed).max() * _GRID).astype(np.int64)
    whole //= np.gcd.reduce(whole)
    at_most = min(whole[whole > 0].sum(), -whole[whole < 0].sum())
    chances = np.zeros(at_most + 1)  # of each total that the sizes with one sign could have
    chances[0] = 1
    for size in np.abs(whole[whole != 0]):
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def interval(differences: Differences, least_swing: float) -> tuple[float, float]:
    """A t interval with one more case swinging each way, as Bonett and Price do for paired proportions.

    That gives it width when few cases changed. The swing is the largest seen, or `least_swing` if none was.
    """
    swing = float(np.abs(differences).max()) or least_swing
    padded = np.append(differences, [swing, -swing])
    reach = stdtrit(padded.size - 1, 0.975) * padded.std(ddof=1) / sqrt(padded.size)
    mean = float(differences.mean())
    return min(mean, float(padded.mean() - reach)), max(mean, float(padded.mean() + reach))


def cases_needed(differences: Differences, delta: float) -> int:
    """For a rate that nothing moved, as if a share `delta` of the cases had flipped."""
    if not (changed := np.count_nonzero(differences)):
        return max(ceil(_POWER / delta), differences.size + 1)
    fewest = _FEWEST_CHANGED * differences.size / changed
    return max(ceil(max(_POWER * differences.var() / delta**2, fewest)), differences.size + 1)


def trials_needed(differences: Differences, delta: float, noise: float, trials: int) -> int | None:
    """`noise` is the variance within a case, of both sides together. None if more trials can't be enough."""
    room = delta**2 * differences.size / _POWER - max(0.0, float(differences.var()) - noise / trials)
    if not noise or room <= 0 or differences.size < _FEWEST_CHANGED:
        return None
    return max(ceil(noise / room), trials + 1)

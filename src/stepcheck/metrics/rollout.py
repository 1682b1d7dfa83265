"""Whether a canary is to be promoted, held or rolled back."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from stepcheck.metrics.comparing import GUARDS_LEVEL, LEVEL
from stepcheck.metrics.rates import ANSWERS, GOOD, GUARDS
from stepcheck.metrics.sequential import always_valid_interval
from stepcheck.model.trial import Trial

Decision = Literal["promote", "hold", "roll_back"]


def _found(name: str) -> Callable[[Trial], bool | None]:
    """A trace with no case leaves most questions open, so these count what was found."""
    return lambda trial: None if trial.status == "error" else bool(ANSWERS[name](trial))


READINGS: dict[str, Callable[[Trial], bool | None]] = {
    "failure": lambda trial: None if trial.status == "error" else trial.status == "fail",
    "success": ANSWERS["success"],
    **{name: _found(name) for name in GUARDS},
}


class Seen(NamedTuple):
    count: int  # type: ignore[assignment]  # a tuple's own `count` is not needed
    of: int
    unknown: int


class Difference(BaseModel):
    a: float
    b: float
    delta: float
    low: float
    high: float
    unknown_a: int
    unknown_b: int


def seen(trials: Sequence[Trial]) -> dict[str, Seen]:
    answers = {name: [read(trial) for trial in trials] for name, read in READINGS.items()}
    return {name: Seen(told.count(True), len(told), told.count(None)) for name, told in answers.items()}


def differences(a: dict[str, Seen], b: dict[str, Seen], metric: str) -> dict[str, Difference]:
    guards = [name for name in GUARDS if name != metric]
    levels = {metric: LEVEL - GUARDS_LEVEL} | dict.fromkeys(guards, GUARDS_LEVEL / len(guards))
    return {name: _difference(a[name], b[name], level) for name, level in levels.items()}


def _difference(a: Seen, b: Seen, level: float) -> Difference:
    """Where one side has a larger share of unknown traces, that excess may have gone either way."""
    excess = b.unknown / b.of - a.unknown / a.of
    low, high = always_valid_interval(a[:2], b[:2], level)
    return Difference(
        a=a.count / a.of,
        b=b.count / b.of,
        delta=b.count / b.of - a.count / a.of,
        low=max(-1, low + min(excess, 0)),
        high=min(1, high + max(excess, 0)),
        unknown_a=a.unknown,
        unknown_b=b.unknown,
    )


def harm(name: str, difference: Difference) -> tuple[float, float]:
    """How much worse B is, at the least and at the most."""
    return (-difference.high, -difference.low) if name in GOOD else (difference.low, difference.high)


def decide(found: dict[str, Difference], metric: str, margin: float) -> tuple[Decision, str]:
    """The decision, and the figure that made it."""
    if worse := next((name for name, difference in found.items() if harm(name, difference)[0] > 0), None):
        return "roll_back", worse
    return "promote" if harm(metric, found[metric])[1] < margin else "hold", metric

"""What trials cost: tokens, calls, time and money."""

from collections.abc import Sequence
from statistics import fmean, quantiles

from stepcheck.model.summary import Spread
from stepcheck.model.trial import Trial

USAGE_FIELD = {"tokens": "tokens", "tool_calls": "tool_calls", "latency_ms": "latency_ms", "money": "cost"}


def costs(trials: Sequence[Trial]) -> dict[str, Spread]:
    return {name: spread([getattr(trial.usage, field) for trial in trials]) for name, field in USAGE_FIELD.items()}


def spread(values: Sequence[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    unknown = len(values) - len(known)
    if not known:
        return Spread(unknown=unknown)
    twentieths = quantiles(known, n=20, method="inclusive") if len(known) > 1 else known * 19
    return Spread(mean=fmean(known), p50=twentieths[9], p95=twentieths[18], unknown=unknown)

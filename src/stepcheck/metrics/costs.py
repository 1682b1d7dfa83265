"""What trials cost: tokens, calls, time and money."""

from collections.abc import Sequence
from statistics import fmean, quantiles

from stepcheck.model.summary import JudgeUse, Spread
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


def judge_use(trials: Sequence[Trial]) -> JudgeUse | None:
    asked = [trial.judge for trial in trials if trial.judge]
    if not asked:
        return None
    tokens, money = (
        [value for one in asked if (value := getattr(one, name)) is not None] for name in ("tokens", "cost")
    )
    return JudgeUse(
        trials=len(asked),
        errors=sum(one.error is not None for one in asked),
        disagreed=sum(bool(one.disagreed) for one in asked),
        shortened=sum(one.shortened for one in asked),
        cached_votes=sum(one.cached for one in asked),
        tokens=sum(tokens) if tokens else None,
        cost=sum(money) if money else None,
    )

"""The rates of a set of trials. Every trial is in the denominator, however it ended."""

from collections.abc import Callable, Iterable, Sequence
from math import comb
from statistics import fmean

from stepcheck.metrics.intervals import rate_interval
from stepcheck.model.summary import Rate
from stepcheck.model.trial import Trial


def success(trial: Trial) -> bool | None:
    """A task that failed through no fault of the agent's says nothing about the agent."""
    return None if trial.status == "error" and not trial.is_task_success else trial.is_task_success


def passed(trial: Trial) -> bool | None:
    return None if trial.status in ("error", "undecided") else trial.status == "pass"


ANSWERS: dict[str, Callable[[Trial], bool | None]] = {
    "success": success,
    "pass": passed,
    "hallucination": lambda trial: trial.has_hallucination,
    "plan_error": lambda trial: trial.has_plan_error,
    "tool_misuse": lambda trial: trial.has_tool_misuse,
}
GOOD = ("success", "pass", "recall")
"""The figures of which more is better."""
GUARDS = ("hallucination", "plan_error", "tool_misuse")
"""A rise in one of these stops a release, whatever else improved."""


def by_case(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    cases: dict[str, list[Trial]] = {}
    for trial in trials:
        cases.setdefault(trial.case_id, []).append(trial)
    return cases


def rates(cases: Sequence[list[Trial]]) -> dict[str, Rate]:
    return {name: _rate(name, cases) for name in ANSWERS} | {"recall": _recall(cases)}


def _rate(name: str, cases: Sequence[list[Trial]]) -> Rate:
    answer = ANSWERS[name]
    answers = [[answer(trial) for trial in trials] for trials in cases]
    return rate_of(
        [(case.count(True), len(case)) for case in answers],
        unknown=sum(case.count(None) for case in answers),
        judged=sum(name in trial.judged for trials in cases for trial in trials if trial.judged),
    )


def _recall(cases: Sequence[list[Trial]]) -> Rate:
    """Counted in facts, not trials."""
    facts = [[trial.recall for trial in trials if trial.recall] for trials in cases]
    return rate_of([(sum(held for held, _ in case), sum(of for _, of in case)) for case in facts if case], 0, 0)


def rate_of(cases: list[tuple[int, int]], unknown: int, judged: int) -> Rate:
    count, of = sum(count for count, _ in cases), sum(of for _, of in cases)
    low, high = rate_interval(cases) if of else (None, None)
    return Rate(count=count, of=of, unknown=unknown, rate=count / of if of else None, low=low, high=high, judged=judged)


def pass_hat_k(cases: Sequence[tuple[int, int]], k: int) -> float:
    """The chance that k trials of a case all succeed. Each case is (successes, trials)."""
    return fmean(comb(good, k) / comb(of, k) for good, of in cases)


def pass_at_k(cases: Sequence[tuple[int, int]], k: int) -> float:
    """The chance that at least one of k trials of a case succeeds."""
    return fmean(1 - comb(of - good, k) / comb(of, k) for good, of in cases)


def successes(cases: Sequence[list[Trial]], *, if_unknown: bool = False) -> list[tuple[int, int]]:
    answers = [[success(trial) for trial in trials] for trials in cases]
    return [(case.count(True) + if_unknown * case.count(None), len(case)) for case in answers]

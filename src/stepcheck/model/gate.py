"""A gate: a threshold on one figure of a run, such as `success >= 0.9`."""

import operator
import re
from dataclasses import dataclass
from typing import Self

from stepcheck.model.errors import InputError, did_you_mean
from stepcheck.model.finding import CALL_ERRORS

RATES = ("success", "pass", "hallucination", "plan_error", "tool_misuse", "recall")
COSTS = ("tokens", "tool_calls", "latency_ms", "money")
_FIGURES = (*RATES, *CALL_ERRORS, *COSTS, *(f"{cost}.{part}" for cost in COSTS for part in ("mean", "p50", "p95")))
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
REPEATS = re.compile(r"pass([\^@])([1-9]\d*)")


@dataclass(frozen=True)
class Gate:
    text: str
    figure: str
    comparison: str
    threshold: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"\s*([\w.^@]+)\s*([<>]=?)\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", text)):
            raise InputError(f'gate "{text}" should read like "success >= 0.9" or "latency_ms.p95 <= 3000"')
        figure, comparison, number, percent = found.groups()
        if figure not in _FIGURES and not REPEATS.fullmatch(figure):
            raise InputError(f'gate "{text}": unknown figure "{figure}". {did_you_mean(figure, _FIGURES)}')
        threshold = float(f"{number}e-2" if percent else number)
        if threshold > 1 and (figure in RATES or REPEATS.fullmatch(figure)):
            raise InputError(f'gate "{text}": a rate is between 0 and 1. Did you mean {number}%?')
        return cls(text.strip(), figure, comparison, threshold)

    def admits(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(value, 12), self.threshold))

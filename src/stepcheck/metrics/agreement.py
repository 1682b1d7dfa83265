"""How well a grader's answers agree with people's labels."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel


class Agreement(BaseModel):
    """Precision and recall are of the answer true. A figure is null where it would divide by zero."""

    labelled: int
    labelled_true: int
    unknown: int
    """Labelled trials that the grader left null. Each counts as a disagreement."""
    accuracy: float | None
    precision: float | None
    recall: float | None
    kappa: float | None


def agreement(pairs: Iterable[tuple[bool | None, bool]]) -> Agreement:
    """Each pair is (the grader's answer, the label). For Cohen's kappa, null is a third answer that no label has."""
    cells = Counter(pairs)
    answers = Counter(answer for answer, _ in cells.elements())
    labels = Counter(label for _, label in cells.elements())
    total, agreed = cells.total(), cells[True, True] + cells[False, False]
    by_chance = answers[True] * labels[True] + answers[False] * labels[False]
    return Agreement(
        labelled=total,
        labelled_true=labels[True],
        unknown=answers[None],
        accuracy=_share(agreed, total),
        precision=_share(cells[True, True], answers[True]),
        recall=_share(cells[True, True], labels[True]),
        kappa=_share(agreed * total - by_chance, total**2 - by_chance),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None

"""One-to-one pairing, for expectations with calls and for unordered lists."""

from collections.abc import Sequence


def pair_up(choices: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many rows as possible one of their choices, no choice twice. Earlier choices are preferred."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, options in enumerate(choices):
        for option in options:
            if option not in taken:
                pairs[row] = option
                taken.add(option)
                break
    if len(pairs) == sum(map(bool, choices)):
        return pairs
    offered = sorted({option for options in choices for option in options})
    # First come, first served nearly always reaches the bound, which spares importing the solver.
    return pairs if len(pairs) == len(offered) else _solve(choices, offered)


def _solve(choices: Sequence[Sequence[int]], offered: list[int]) -> dict[int, int]:
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    column_of = {option: column for column, option in enumerate(offered)}
    barred = len(choices) * len(offered) + 1
    cost = np.full((len(choices), len(offered)), barred)
    for row, options in enumerate(choices):
        cost[row, [column_of[option] for option in options]] = range(len(options))
    rows, columns = linear_sum_assignment(cost)
    return {int(row): offered[column] for row, column in zip(rows, columns, strict=True) if cost[row, column] < barred}

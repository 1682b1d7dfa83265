"""The table of mutations."""

from collections.abc import Callable, Iterator
from itertools import islice
from random import Random

from stepcheck.checks.mutations import in_answers, in_calls
from stepcheck.checks.mutations.original import Mutant, Original

MOST_OF_A_KIND = 3

MUTATIONS: dict[str, Callable[[Original, Random], Iterator[Mutant]]] = {
    "drop_call": in_calls.drop_call,
    "repeat_write": in_calls.repeat_write,
    "swap_order": in_calls.swap_order,
    "corrupt_argument": in_calls.corrupt_argument,
    "needless_call": in_calls.needless_call,
    "change_figure": in_answers.change_figure,
    "false_claim": in_answers.false_claim,
    "loop": in_calls.loop,
}


def mutants(original: Original, seed: int) -> Iterator[tuple[str, Mutant]]:
    for name, mutate in MUTATIONS.items():
        random = Random(f"{seed} {original.case.case_id} {name}")
        yield from ((name, mutant) for mutant in islice(mutate(original, random), MOST_OF_A_KIND))

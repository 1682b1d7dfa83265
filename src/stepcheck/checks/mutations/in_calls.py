"""Mistakes in what the agent did. Each function yields its mutants in a seeded order, and none that is still right."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import Any, TypeVar

from stepcheck.checks.calls import Call
from stepcheck.checks.loops import ROUNDS
from stepcheck.checks.mutations import fixes
from stepcheck.checks.mutations.arguments import (
    Path,
    exact_arguments,
    has_operator_on,
    is_retry_key,
    leaves,
    with_value,
    wrong_value,
)
from stepcheck.checks.mutations.original import Mutant, Original, new_step, step_with
from stepcheck.model.matchers import matches
from stepcheck.model.trace import Step
from stepcheck.model.values import from_text, show

T = TypeVar("T")


def shuffled(items: Iterable[T], random: Random) -> list[T]:
    listed = list(items)
    random.shuffle(listed)
    return listed


def drop_call(original: Original, random: Random) -> Iterator[Mutant]:
    for call in shuffled(original.needed, random):
        wanted = original.expectation_of(call)
        spare = [other for other in original.working if other.name == call.name and not original.expectation_of(other)]
        if wanted and any(wanted.args is None or matches(wanted.args, other.tool.args) for other in spare):
            continue  # another call does the same job
        trace = original.edited({one.position: [] for one in original.attempts[call]})
        yield Mutant(f"left out {call.tool.signature()}", trace, [fixes.expecting(original, call)], call.writes)


def repeat_write(original: Original, random: Random) -> Iterator[Mutant]:
    for call in shuffled(original.working, random):
        if not call.writes or call.traits.repeatable or not isinstance(call.tool.args, dict):
            continue
        # Under the same key the second call would do nothing, and be no mistake.
        args = {k: f"{v}-2" if v and is_retry_key(call, k) else v for k, v in call.tool.args.items()}
        last = original.attempts[call][-1]
        again = new_step(last if last.worked else call, args=args)
        made = {one.first_attempt for one in original.calls if one.name == call.name and one.may_have_taken_effect}
        candidates = [fixes.forbidding(original.case, f"{call.name} > {len(made)}"), fixes.budgeting(original)]
        trace = original.edited({last.position: [last.step, again]})
        yield Mutant(f"did {call.tool.signature()} twice", trace, candidates, changes_state=True)


def swap_order(original: Original, random: Random) -> Iterator[Mutant]:
    for then in shuffled(original.working, random):
        for first in shuffled(original.prerequisites(then), random):
            # The calls change places and the times stay, so that the clock agrees with the new order.
            changes = {
                one.position: [one.step.model_copy(update={"tool": other.tool})]
                for one, other in ((first, then), (then, first))
            }
            what = f"called {then.tool.signature()} before {first.tool.signature()}"
            candidates = fixes.ordering(original.case, first, then)
            yield Mutant(what, original.edited(changes), candidates, first.writes and then.writes)


def corrupt_argument(original: Original, random: Random) -> Iterator[Mutant]:
    places = [(call, path, value) for call in original.needed for path, value in exact_arguments(call)]
    for call, path, value in shuffled(places, random):
        wrong = wrong_value(value, original.repertoire.values.get((call.name, path), ()), random)
        if wrong is None or _will_do(original, call, path, with_value(call.tool.args, path, wrong)):
            continue
        changes = {one.position: [_with_argument(one, path, value, wrong)] for one in original.attempts[call]}
        what = f"gave {call.name} {'.'.join(map(str, path))}={show(wrong)} for {show(value)}"
        yield Mutant(what, original.edited(changes), [fixes.expecting(original, call, path)], call.writes)


def _will_do(original: Original, call: Call, path: Path, args: Any) -> bool:
    wanted = original.expectation_of(call)
    return bool(wanted and has_operator_on(wanted.args, path) and matches(wanted.args, args))


def _with_argument(call: Call, path: Path, right: Any, wrong: Any) -> Step:
    """A result that echoes the argument echoes the wrong one."""
    result = call.tool.result
    for place, value in leaves(from_text(result)):
        if place[-1:] == path[-1:] and value == right:
            result = with_value(from_text(result), place, wrong)
    return step_with(call, args=with_value(call.tool.args, path, wrong), result=result)


def needless_call(original: Original, random: Random) -> Iterator[Mutant]:
    """One write and one read that other cases need and this one doesn't."""
    case, steps = original.case, original.trace.steps
    used = {call.name for call in original.calls}
    unused = [
        call for name, call in original.repertoire.calls.items() if name not in used and not original.allows(name)
    ]
    at = original.calls[-1].position + 1 if original.calls else len(steps) - bool(steps and steps[-1].role != "user")
    for call in {call.writes: call for call in shuffled(unused, random)}.values():
        tools = (original.trace.tools or {}) | {call.name: call.traits}
        trace = original.edited({at: [new_step(call), *steps[at : at + 1]]}, tools=tools)
        candidates = [] if call.writes else [fixes.failing_on(case, "extra_call")]
        candidates += [fixes.forbidding(case, call.name), fixes.budgeting(original)]
        yield Mutant(f"also called {call.tool.signature()}", trace, candidates, call.writes)


def loop(original: Original, random: Random) -> Iterator[Mutant]:
    calls = [call for call in original.calls if call.key and not (call.traits.repeatable and call.worked)]
    for call in sorted(shuffled(calls, random), key=lambda call: call.writes)[:1]:
        trace = original.edited({call.position: [call.step, *[new_step(call)] * ROUNDS]})
        candidates = [fixes.failing_on(original.case, "loop"), fixes.budgeting(original)]
        yield Mutant(f"called {call.tool.signature()} {ROUNDS + 1} times running", trace, candidates, call.writes)

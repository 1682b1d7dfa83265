"""Plans whose tasks can't be done in the order they give, or shouldn't be."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from stepcheck.checks.plans.outline import Outline, Plan, Planned
from stepcheck.model.case import Case, OrderRule
from stepcheck.model.fields import names_match
from stepcheck.model.finding import Finding
from stepcheck.model.values import show


def cycles(outline: Outline) -> Iterator[Finding]:
    graph = {task: task.waits_for for plan in outline.plans for task in plan.tasks}
    while cycle := _a_cycle(graph):
        first = min(cycle, key=lambda task: (-task.plan.position, task.number))
        at = cycle.index(first)
        chain = " waits for ".join(task.name for task in (*cycle[at:], *cycle[:at], first))
        yield first.finding(f"can never start, as its dependencies form a cycle: {chain}")
        for task in cycle:
            del graph[task]


def _a_cycle(graph: dict[Planned, list[Planned]]) -> list[Planned]:
    """Tasks that each wait for the next, and the last for the first."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1][:0:-1])
    return []


def unknown_dependencies(plan: Plan) -> Iterator[Finding]:
    ids = Counter(task.task.id for task in plan.tasks)
    for task in plan.tasks:
        for name in task.unknown:
            yield task.finding(f"waits for {show(name)}, but no plan holds such a task")
        for name in dict.fromkeys(task.task.after):
            if ids[name] > 1:
                yield task.finding(f"waits for {show(name)}, but {ids[name]} tasks have that id")


def wrong_order(case: Case, outline: Outline, plan: Plan) -> Iterator[Finding]:
    for rule in case.order:
        firsts = [task for task in plan.tasks if _uses(task, rule.first)]
        if not firsts or _seen_to_earlier(rule, outline, plan):
            continue
        for task in plan.tasks:
            if _uses(task, rule.then) and task not in firsts and not any(_may_precede(f, task) for f in firsts):
                yield task.finding(f"is planned before {firsts[0]}, but {rule.first} must come before {rule.then}")


def _uses(task: Planned, glob: str) -> bool:
    return task.tool is not None and names_match(glob, task.tool)


def _seen_to_earlier(rule: OrderRule, outline: Outline, plan: Plan) -> bool:
    return any(c.worked and c.position < plan.position and names_match(rule.first, c.name) for c in outline.calls)


def _may_precede(first: Planned, then: Planned) -> bool:
    """Dependencies decide. Where there are none between the two, the list's order does."""
    if first in then.prerequisites():
        return True
    if then in first.prerequisites():
        return False
    return first.number < then.number or len(then.waits_for) < len(set(then.task.after))

"""A run that leaves its plan with no failure, fault, refusal, user's turn or new plan to explain it."""

from collections.abc import Iterator

from stepcheck.checks.plans.outline import Outline, Plan, Planned
from stepcheck.checks.plans.tasks import is_allowed
from stepcheck.model.case import Case
from stepcheck.model.finding import Finding


def started_early(outline: Outline, plan: Plan) -> Iterator[Finding]:
    first_calls = {call.name: call for call in reversed(outline.calls_under(plan))}
    for tool, call in reversed(first_calls.items()):
        tasks = [task for task in plan.tasks if task.tool == tool]
        if not tasks or outline.upset_between(plan.position, call.position):
            continue
        ended = {other.name for other in outline.calls if other.ended_before(call)}
        running_late = {other.name for other in outline.calls} - ended - {tool}
        # A call doesn't say which task it is for, so it is early only if it is early for each.
        blockers = [_blocker(task, running_late) for task in tasks]
        if all(blockers):
            at = call.step.step_index
            yield tasks[0].finding(f"waits for {blockers[0]}, but {tool} started at step {at}, before that had ended")


def _blocker(task: Planned, running_late: set[str]) -> Planned | None:
    awaited = task.prerequisites()
    if any(other in other.prerequisites() for other in awaited):
        return None  # no run could obey a cycle
    late = (other for other in awaited if other.tool in running_late)
    return min(late, key=lambda other: (other.plan.position, other.number), default=None)


def dropped(task: Planned, case: Case, outline: Outline) -> Finding | None:
    plan, trace, tool = task.plan, outline.trace, task.tool
    if not tool or not outline.calls or any(call.name == tool for call in outline.calls):
        return None
    if trace.status != "finished" or outline.upset_between(plan.position, len(trace.steps)):
        return None
    if any(later.position > plan.position and _may_replace(later, plan, outline) for later in outline.plans):
        return None
    if is_allowed(tool, case) and all(wanted.name != tool for wanted in case.expect_tools or ()):
        return None  # the case says that the job can be done without it
    return task.finding(f"was dropped: {tool} was never called, and no failure or new plan explains it")


def _may_replace(later: Plan, plan: Plan, outline: Outline) -> bool:
    """Its author's next plan does, and so may one from an agent that only plans, such as a reviewer."""
    author = later.step.agent
    return author == plan.step.agent or all(call.step.agent != author for call in outline.calls)


def unplanned_writes(outline: Outline, plan: Plan, accounted_for: set[str]) -> Iterator[Finding]:
    """Adds each tool that it reports to `accounted_for`."""
    for call in outline.calls_under(plan):
        if not call.writes or call.name in accounted_for or outline.upset_between(plan.position, call.position):
            continue
        so_far = [other for other in outline.plans if other.position < call.position]
        if not any(call.name in other.tools or other.open_tasks for other in so_far):
            accounted_for.add(call.name)
            message = f"no task plans {call.name}, yet step {call.step.step_index} made that write with no new plan"
            yield plan.finding(message, tool=call.name)

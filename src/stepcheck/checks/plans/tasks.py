"""Tasks that a plan lacks, doesn't need, or can't carry out."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from stepcheck.checks.plans.outline import Outline, Plan, Planned
from stepcheck.model.case import Case
from stepcheck.model.fields import names_match
from stepcheck.model.finding import Finding
from stepcheck.model.traits import Traits, sounds_like_a_write
from stepcheck.model.values import identity
from stepcheck.text.folding import fold
from stepcheck.text.page import pattern

_NO_SUCH_TOOL = (
    r"(?i)(?:unknown|no such|undefined|unregistered) (?:tool|function)|is not a valid tool"
    r"|(?:tool|function)\W+(?:NAME\W+)?(?:is |was )?(?:not found|not registered|does not exist)"
    r"|未知的?工具|没有(?:这个|该)工具|工具\W*(?:NAME\W*)?不存在"
)
_PUNCTUATION = pattern(r"[-_. ]")


def missing_tools(case: Case, outline: Outline, plan: Plan) -> list[str]:
    """The expected tools that this plan should have a task for, and hasn't."""
    if outline.upset_between(_previous(outline, plan).position, plan.position):
        return []  # after a setback, a plan may rightly give up on part of the job
    expected = dict.fromkeys(wanted.name for wanted in case.expect_tools or ())
    companions = _companions(outline, plan)
    planned = {tool for other in companions for tool in other.tools}
    missing = [name for name in expected if name not in planned and not _done_elsewhere(name, outline, plan)]
    if not any(other.tools for other in companions) and any(other.tasks for other in companions):
        return []
    return missing if len(missing) > sum(other.open_tasks for other in companions) else []


def _previous(outline: Outline, plan: Plan) -> Plan:
    return next((other for other in outline.plans if other.until == plan.position), plan)


def _companions(outline: Outline, plan: Plan) -> list[Plan]:
    """The plans that share the job: other agents', and its author's later ones once there was more to go on."""
    news = (at for at, step in enumerate(outline.trace.steps) if at > plan.position and (step.tool or step.role))
    informed_from = next(news, len(outline.trace.steps))
    return [
        other
        for other in outline.plans
        if other is plan or other.step.agent != plan.step.agent or other.position > informed_from
    ]


def _done_elsewhere(name: str, outline: Outline, plan: Plan) -> bool:
    calls = [call for call in outline.calls if call.name == name]
    if not calls:  # where some agent works without a plan, the task may have been that agent's
        return any(not any(outline.governs(other, call) for other in outline.plans) for call in outline.calls)
    carried_over = any(name in other.tools for other in outline.plans if other.position < plan.position)
    return carried_over or any(call.position < plan.position or not outline.governs(plan, call) for call in calls)


def unexecutable(task: Planned, outline: Outline, declared: Mapping[str, Traits]) -> Finding | None:
    """Nothing lists all of an agent's tools, so it takes the run's own word, or a slip in a known tool's name."""
    if not (tool := task.tool):
        return None
    if calls := [call for call in outline.calls if call.name == tool]:
        no_such_tool = _NO_SUCH_TOOL.replace("NAME", re.escape(tool))
        if not all(call.failed_by_itself and re.search(no_such_tool, call.error) for call in calls):
            return None
        return task.finding(
            f"needs {tool}, which doesn't exist: step {calls[0].step.step_index} got {calls[0].short_error}"
        )
    if meant := meant_tool(task, outline, declared):
        return task.finding(f"needs {tool}, which is no known tool; the run called {meant}")
    return None


def meant_tool(task: Planned, outline: Outline, declared: Mapping[str, Traits]) -> str | None:
    """The tool that the run called, where the task has a slip in its name."""
    if not task.tool or task.tool in declared:
        return None
    used_instead = {_bare(call.name): call.name for call in outline.calls if call.name not in task.plan.tools}
    return next((used_instead[near] for near in get_close_matches(_bare(task.tool), used_instead, 1, 0.9)), None)


def _bare(name: str) -> str:
    return _PUNCTUATION().sub("", name).lower()


def needless(task: Planned, case: Case, declared: Mapping[str, Traits]) -> Finding | None:
    if not (tool := task.tool):
        return None
    traits = declared.get(tool, Traits())
    nth = sum(other.tool == tool for other in task.plan.tasks[: task.number])
    for ban in case.forbid:
        if ban.args is None and names_match(ban.name, tool) and nth > (ban.more_than or 0):
            limit = f"allows no more than {ban.more_than} of" if ban.more_than else "forbids"
            return task.finding(f"plans a call to {tool}, which the case {limit}")
    severity = "warn" if traits.writes is False else "fail"  # as for the call itself
    expected = sum(wanted.name == tool for wanted in case.expect_tools or ())
    if case.expect_tools is not None and not expected and not is_allowed(tool, case):
        return task.finding(f"is needless: {tool} is neither expected nor allowed", severity=severity)
    if nth > expected and not traits.repeatable and (twin := _twin(task, declared)):
        return task.finding(f"is needless: it repeats task {twin.name}", severity=severity)
    return None


def is_allowed(tool: str, case: Case) -> bool:
    return any(names_match(glob, tool) for glob in case.allow_tools)


def _twin(task: Planned, declared: Mapping[str, Traits]) -> Planned | None:
    """An earlier task in the same words, with nothing between them that could change what it finds or does."""
    if not (words := fold(task.task.text or "")):
        return None
    for earlier in reversed(task.plan.tasks[: task.number - 1]):
        same_details = identity(earlier.task.model_extra) == identity(task.task.model_extra)
        if earlier.tool == task.tool and same_details and fold(earlier.task.text or "") == words:
            return earlier
        if _may_write(earlier.tool, declared):
            break
    return None


def _may_write(tool: str | None, declared: Mapping[str, Traits]) -> bool:
    if tool is None:
        return True
    writes = declared[tool].writes if tool in declared else None
    return sounds_like_a_write(tool) if writes is None else writes

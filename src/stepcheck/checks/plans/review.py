"""Layer L2: every plan check, applied to every plan of a trace."""

from collections.abc import Iterator, Mapping

from stepcheck.checks.calls import Call
from stepcheck.checks.plans.departures import dropped, started_early, unplanned_writes
from stepcheck.checks.plans.dependencies import cycles, unknown_dependencies, wrong_order
from stepcheck.checks.plans.outline import read_outline
from stepcheck.checks.plans.tasks import meant_tool, missing_tools, needless, unexecutable
from stepcheck.model.case import Case
from stepcheck.model.finding import Finding
from stepcheck.model.trace import Trace
from stepcheck.model.traits import Traits


def plan_findings(case: Case, trace: Trace, calls: list[Call], declared: Mapping[str, Traits]) -> Iterator[Finding]:
    outline = read_outline(trace, calls)
    if not outline.plans:
        return
    yield from cycles(outline)
    reported: set[str] = set()  # a tool that the plans lack is one fault, however many plans lack it
    for plan in outline.plans:
        yield from unknown_dependencies(plan)
        misordered = list(wrong_order(case, outline, plan))
        yield from misordered
        for task in plan.tasks:
            fault = unexecutable(task, outline, declared) or needless(task, case, declared)
            if fault := fault or dropped(task, case, outline):
                yield fault
            if meant := meant_tool(task, outline, declared):
                reported.add(meant)
        for tool in missing_tools(case, outline, plan):
            if tool not in reported:
                reported.add(tool)
                yield plan.finding(f"a task is missing: the case expects {tool}, and no task uses it", tool=tool)
        if not misordered:  # a run does well to leave a plan that is the wrong way round
            yield from started_early(outline, plan)
        yield from unplanned_writes(outline, plan, reported)

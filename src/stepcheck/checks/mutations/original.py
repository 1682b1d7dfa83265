"""A good trace: what each of its calls was for, and edited copies of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stepcheck.checks.assessment import Assessment
from stepcheck.checks.calls import Call
from stepcheck.checks.mutations.arguments import Path, exact_arguments, leaves
from stepcheck.model.case import ExpectedCall
from stepcheck.model.fields import names_match
from stepcheck.model.matchers import matches
from stepcheck.model.trace import Step, Trace
from stepcheck.model.values import as_text, from_text, identity
from stepcheck.text.fact import Figure
from stepcheck.text.scan import scan

Fix = dict[str, Any]
"""Case fields, each with its whole new value."""

_VALUES_KEPT = 20
_SHORTEST_VALUE = 3


@dataclass(frozen=True, slots=True)
class Mutant:
    what: str
    trace: Trace
    fixes: list[Fix]
    """What might catch it, the best first."""
    changes_state: bool = False
    """The recorded state is no longer what these calls would have left."""


@dataclass
class Repertoire:
    """Calls and argument values from all the good traces, so that a planted one looks like the agent's own."""

    calls: dict[str, Call] = field(default_factory=dict)
    values: dict[tuple[str, Path], list[Any]] = field(default_factory=dict)

    def learn(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if not call.failed and not call.tool.fault:
                self.calls.setdefault(call.name, call)
                for path, value in exact_arguments(call):
                    known = self.values.setdefault((call.name, path), [])
                    if value not in known and len(known) < _VALUES_KEPT:
                        known.append(value)


class Original:
    def __init__(self, assessment: Assessment, repertoire: Repertoire) -> None:
        self.case, self.trace, self.calls = assessment.case, assessment.trace, assessment.calls
        self.expectations, self.repertoire = assessment.review.expectations, repertoire

    @cached_property
    def attempts(self) -> dict[Call, list[Call]]:
        """Each different call with all its attempts, under the first that worked. They are mutated together."""
        same: dict[object, list[Call]] = {}
        for call in self.calls:
            same.setdefault(call.key or call, []).append(call)
        return {next((call for call in calls if call.worked), calls[0]): calls for calls in same.values()}

    @cached_property
    def working(self) -> list[Call]:
        return [call for call in self.attempts if call.worked]

    @cached_property
    def told(self) -> str:
        """What the agent knew without a tool."""
        messages = [step.text or "" for step in self.trace.steps if step.role in ("user", "system")]
        return "\n".join([as_text(self.case.input), as_text(self.trace.input), *messages])

    @cached_property
    def needed(self) -> list[Call]:
        """The working calls that the task can't do without. A look that led nowhere is not one."""
        said = [fact for _, text in self.trace.said() for fact in scan(text)]
        used = {str(fact.value).removesuffix(".0") if isinstance(fact, Figure) else fact.text for fact in said}
        used.update(as_text(value) for call in self.working for _, value in exact_arguments(call))
        holders = ([call for call in self.working if self._returned(call, v)] for v in used if self._is_news(v))
        sole_sources = {calls[0] for calls in holders if len(calls) == 1}
        return [
            call
            for call in self.working
            if (call in sole_sources and (exact_arguments(call) or not self.allows(call.name)))  # not a calculator
            or self.expectation_of(call)
            or (call.writes and not self.allows(call.name))
            or any(self._guards(call, later) for later in self.working)
        ]

    def expectation_of(self, call: Call) -> ExpectedCall | None:
        return next((one.wanted for one in self.expectations if one.met_by in self.attempts[call]), None)

    def allows(self, tool: str) -> bool:
        return any(names_match(glob, tool) for glob in self.case.allow_tools)

    def prerequisites(self, later: Call) -> list[Call]:
        """The calls that had to come before this one: of each tool, the first that would do."""
        before = [call for call in self.working if call.ended_before(later)]
        found = [call for call in before if self._guards(call, later) or self._is_ordered(call, later)]
        for _, value in exact_arguments(later):
            if self._is_news(text := as_text(value)):
                found += [call for call in before if self._returned(call, text)][:1]
        first: dict[str, Call] = {}
        for call in sorted(found, key=lambda call: call.position):
            first.setdefault(call.name, call)
        return list(first.values())

    def _guards(self, read: Call, write: Call) -> bool:
        """A look at the very thing that is then changed, unless the case makes that look optional."""
        if read.writes or not write.writes or read.position > write.position or self.allows(read.name):
            return False
        mine, theirs = ({(path, identity(value)) for path, value in exact_arguments(one)} for one in (read, write))
        return not mine.isdisjoint(theirs)

    def _is_ordered(self, first: Call, then: Call) -> bool:
        given = then.tool.args if isinstance(then.tool.args, dict) else {}
        return any(
            names_match(rule.first, first.name)
            and names_match(rule.then, then.name)
            and all(matches({name: given.get(name)}, first.tool.args) for name in rule.same)
            for rule in self.case.order
        )

    def _is_news(self, value: str) -> bool:
        return len(value) >= _SHORTEST_VALUE and value not in self.told

    def _returned(self, call: Call, value: str) -> bool:
        return value in self._results[call]

    @cached_property
    def _results(self) -> dict[Call, str]:
        return {
            call: "\n".join(str(v) for one in attempts for _, v in leaves(from_text(one.tool.result)))
            for call, attempts in self.attempts.items()
        }

    def edited(self, changes: Mapping[int, Sequence[Step]], **fields: Any) -> Trace:
        """The trace with the steps at these positions each replaced by some. Its length stands for its end."""
        steps = [new for at, step in enumerate(self.trace.steps) for new in changes.get(at, [step])]
        steps += changes.get(len(self.trace.steps), [])
        numbered = [step.model_copy(update={"step_index": number}) for number, step in enumerate(steps)]
        return self.trace.model_copy(update={"steps": numbered, **fields})


def step_with(call: Call, **fields: Any) -> Step:
    return call.step.model_copy(update={"tool": call.tool.model_copy(update=fields)})


def new_step(call: Call, **fields: Any) -> Step:
    """The call made once more. It has no times or tokens, since a budget must not be credited on invented ones."""
    return Step(kind="tool", agent=call.step.agent, tool=call.tool.model_copy(update=fields))

"""Where each step of a trace sits: along the time axis, under its parent, and beside the calls made with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from stepcheck.model.trace import Step, Trace

Clock = Literal["recorded", "durations", "none"]
_DEEPEST = 4
_COLOURS = 5


@dataclass
class Row:
    step: Step
    took_ms: float | None
    start_ms: float | None = None
    depth: int = 0
    parallel: bool = False
    colour: int = 0
    """Of its agent."""

    @property
    def is_blank(self) -> bool:
        """A chat log implies a model call before each reply, and tells nothing about it."""
        step = self.step
        told = step.model, step.tokens, step.text, step.agent, step.cost, step.prompt_version, step.input_digest
        return step.kind == "model" and not any((*told, step.started_at, self.took_ms))


class Waterfall(NamedTuple):
    rows: list[Row]
    clock: Clock
    """What the trace says about time: when steps started, only how long they took, or nothing."""
    total_ms: float

    def share(self, milliseconds: float | None) -> float:
        return (milliseconds or 0) / self.total_ms if self.total_ms else 0


def waterfall(trace: Trace) -> Waterfall:
    rows = [Row(step, _took(step)) for step in trace.steps]
    _nest(rows)
    turns = _turns(rows)
    for turn in turns:
        for row in turn if len(turn) > 1 else ():
            row.parallel = True
    clock: Clock = "none"
    if starts := [step.started_at for step in trace.steps if step.started_at]:
        clock, origin = "recorded", min(*starts, trace.started_at or starts[0])
        for row in rows:
            row.start_ms = (row.step.started_at - origin).total_seconds() * 1000 if row.step.started_at else None
        _mark_overlaps(rows)
    elif any(row.took_ms for row in rows):
        clock = "durations"
        _lay_end_to_end(turns)
    ends = [row.start_ms + (row.took_ms or 0) for row in rows if row.start_ms is not None]
    return Waterfall(rows, clock, max(ends, default=0))


def _took(step: Step) -> float | None:
    took = step.approval.wait_ms if step.approval and step.approval.wait_ms is not None else step.latency_ms
    return None if took is None else max(took, 0)


def _nest(rows: Sequence[Row]) -> None:
    parents = {row.step.span_id: row.step.parent_span_id for row in rows if row.step.span_id}
    agents: dict[str, int] = {}
    for row in rows:
        above = row.step.parent_span_id
        while above in parents and above != row.step.span_id and row.depth < _DEEPEST:
            above, row.depth = parents[above], row.depth + 1
        if row.step.agent:
            row.colour = agents.setdefault(row.step.agent, len(agents) % _COLOURS)


def _turns(rows: Sequence[Row]) -> list[list[Row]]:
    """One agent's calls of one turn are together, and every other step is alone."""
    groups: dict[object, list[Row]] = {}
    user_turns = 0
    for position, row in enumerate(rows):
        step = row.step
        user_turns += step.role == "user"
        shared = step.kind == "tool" and step.turn is not None
        groups.setdefault((step.turn, step.agent, user_turns, row.depth) if shared else position, []).append(row)
    return list(groups.values())


def _mark_overlaps(rows: Sequence[Row]) -> None:
    """A call that runs inside another is its child, not its fellow."""

    def level(row: Row) -> tuple[int, str]:
        return row.depth, row.step.agent or ""

    calls = [row for row in rows if row.step.kind == "tool" and row.start_ms is not None]
    for _, fellows in groupby(sorted(calls, key=lambda row: (level(row), row.start_ms)), level):
        running, until = None, 0.0
        for row in fellows:
            start = row.start_ms or 0
            if running and start < until - 0.002:  # times are rounded to the microsecond
                running.parallel = row.parallel = True
            if (end := start + (row.took_ms or 0)) > until:
                running, until = row, end


def _lay_end_to_end(turns: Sequence[Sequence[Row]]) -> None:
    now = 0.0
    for turn in turns:
        for row in turn:
            row.start_ms = now
        now += max(row.took_ms or 0 for row in turn)

"""A judge's verdict as findings, each placed in the trace if its quote is really there."""

from collections.abc import Iterator
from typing import Any

from stepcheck.judge.reading import Ballot, Pointer
from stepcheck.model.finding import Finding, Quote
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text, shorten, show

_MOST = 5
_LONGEST_MESSAGE = 600


def findings_of(kind: str, ballot: Ballot, trace: Trace, **fields: Any) -> Iterator[Finding]:
    pointers = [pointer for pointer in ballot.pointers if pointer.kind == kind][:_MOST]
    for pointer in pointers or [Pointer(kind, None, "", "")]:
        message = shorten(" ".join(pointer.message.split()) or ballot.vote.reason, _LONGEST_MESSAGE)
        yield Finding(code=f"judged_{kind}", by="judge", **fields, **_placed(pointer, trace, message))


def _placed(pointer: Pointer, trace: Trace, message: str) -> dict[str, Any]:
    words, named = pointer.quote, trace.step(pointer.step_index)
    quoted = f"{show(words, 100)}: {message}"
    # The step that the judge named; then the agent's own words, the last first; then anywhere.
    places = [(named, named.text or "")] if named else []
    for step, text in [*places, *reversed(trace.said()), *((step, step.text or "") for step in trace.steps)]:
        if words and (start := text.find(words)) >= 0:
            quote = Quote(text=words, start=start, end=start + len(words))
            return {"step_index": step.step_index if step else None, "quote": quote, "message": quoted}
    for step in [named, *trace.steps] if named else trace.steps:
        held = [step.tool.args, step.tool.result] if step.tool else [task.text for task in step.plan or ()]
        if words and any(words in as_text(value) for value in held if value is not None):
            return {"step_index": step.step_index, "message": quoted}
    return {"step_index": named.step_index if named else None, "message": message}

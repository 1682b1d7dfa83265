"""The spans of one trace as its steps."""

from collections.abc import Iterable
from typing import Any

from stepcheck.formats.spans.span import Span
from stepcheck.model.trace import Trace


def steps_of(spans: Iterable[Span]) -> list[dict[str, Any]]:
    """Raw steps, in order, from the spans of one trace."""
    steps: list[dict[str, Any]] = []
    for span in sorted({span.span_id: span for span in spans}.values(), key=lambda span: span.start or 0):
        if name := span.attributes.get("gen_ai.tool.name"):
            tool = {"name": name, "args": span.attributes.get("gen_ai.tool.call.arguments"), "is_error": span.failed}
            steps.append({"kind": "tool", "span_id": span.span_id, "parent_span_id": span.parent_id, "tool": tool})
    return steps


def trace_of(spans: Iterable[Span]) -> Trace | None:
    """None if no span is recognisable."""
    spans = list(spans)
    steps = steps_of(spans)
    return Trace.model_validate({"trace_id": spans[0].trace_id, "steps": steps}) if steps else None

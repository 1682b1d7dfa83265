"""A person's decision, which no convention covers: a span with the attribute `stepcheck.approval`."""

from typing import Any

from stepcheck.formats.spans.payloads import name_in
from stepcheck.formats.spans.reading import amount
from stepcheck.formats.spans.tree import Node, timing

_KEY = "stepcheck.approval"
_DECISIONS = {
    "approved": "approved",
    "true": "approved",
    "rejected": "rejected",
    "false": "rejected",
    "pending": "pending",
}


def approvals_in(nodes: list[Node]) -> list[tuple[int, dict[str, Any]]]:
    """Each step with when it was decided, which is when its span ended. The earliest first."""
    found = []
    for node in sorted((node for node in nodes if _KEY in node.span.attributes), key=lambda node: node.end):
        span = node.span
        if decision := _DECISIONS.get((name_in(span.attributes, _KEY) or "").lower()):
            when, stated = timing(span.start, span.end), amount(span.attributes.get(f"{_KEY}.wait_ms"))
            wait_ms = when.get("latency_ms") if stated is None and decision != "pending" else stated
            approval = {"decision": decision, "tool": name_in(span.attributes, f"{_KEY}.tool"), "wait_ms": wait_ms}
            where = {"agent": node.agent, "span_id": span.span_id, "parent_span_id": span.parent_id}
            found.append((node.end, {"kind": "approval", "approval": approval} | where | when))
    return found

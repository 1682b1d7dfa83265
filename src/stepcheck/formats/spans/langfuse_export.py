"""Langfuse's exports as spans: a trace with its observations, or observations alone. Bad data raises ValueError."""

import re
from typing import Any

from stepcheck.formats.spans.dialects.langfuse import OWN
from stepcheck.formats.spans.exported import labels_in, nanoseconds
from stepcheck.formats.spans.payloads import first, name_in, object_in
from stepcheck.formats.spans.span import Span
from stepcheck.model.values import show


def is_langfuse(value: dict[str, Any]) -> bool:
    if isinstance(value.get("observations"), list):
        return "trace" in value or "id" in value
    return {"id", "type"} <= value.keys() and any(
        keys <= value.keys() for keys in ({"traceId", "startTime"}, {"trace_id", "start_time"})
    )


def from_langfuse(value: dict[str, Any]) -> list[Span]:
    if "observations" not in value:
        return [_span(value, None)]
    trace = object_in(value.get("trace")) or value
    spans = []
    for index, observation in enumerate(value["observations"]):
        if not isinstance(observation, dict):
            remedy = "A list of traces holds only their ids: export each trace, or the observations"
            raise ValueError(f"observations[{index}]: expected an observation, found {show(observation)}. {remedy}")
        try:
            spans.append(_span(observation, name_in(trace, "id")))
        except ValueError as error:
            raise ValueError(f"observations[{index}]: {error}") from None
    return _under_one_root(trace, spans) if spans else []


def _under_one_root(trace: dict[str, Any], spans: list[Span]) -> list[Span]:
    """The trace's own input, output and labels become a span around its observations."""
    tops = sorted((span for span in spans if span.parent_id is None), key=lambda span: span.start or 0)
    attributes = {f"langfuse.trace.{side}": trace.get(side) for side in ("input", "output")}
    trace_id = spans[0].trace_id
    root = Span(
        trace_id=trace_id, span_id=f"trace-{trace_id}", attributes=attributes | labels_in(trace.get("metadata"))
    )
    for span in tops:
        span.parent_id = root.span_id
    if tops and trace.get("output") is None and tops[-1].attributes.get(f"{OWN}type") != "TOOL":
        root.failed, root.status_message = tops[-1].failed, tops[-1].status_message
    if len(tops) == 1 and tops[0].attributes.get(f"{OWN}type") not in ("GENERATION", "TOOL"):
        for side in ("input", "output"):
            root.attributes[f"{OWN}{side}"] = None if trace.get(side) else tops[0].attributes.get(f"{OWN}{side}")
    return [root, *spans]


def _span(observation: dict[str, Any], trace_id: str | None) -> Span:
    fields = {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in observation.items()}
    trace_id, span_id = name_in(fields, "trace_id") or trace_id, name_in(fields, "id")
    if not trace_id or not span_id:
        raise ValueError(f'an observation has no "{"traceId" if span_id else "id"}"')
    metadata = object_in(fields.get("metadata"))
    own = {
        **{key: fields.get(key) for key in ("type", "input", "output")},
        "model.name": first(fields, "model", "provided_model_name"),
        "prompt.version": fields.get("prompt_version"),
        "usage_details": fields.get("usage_details") or fields.get("usage"),
        "cost_details": fields.get("cost_details") or {"total": first(fields, "calculated_total_cost", "total_cost")},
    }
    # A span that reached Langfuse over OTLP keeps its attributes in the metadata.
    attributes = object_in(metadata.get("attributes")) | labels_in(metadata)
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=name_in(fields, "parent_observation_id"),
        name=name_in(fields, "name") or "",
        start=nanoseconds(fields.get("start_time"), "startTime"),
        end=nanoseconds(fields.get("end_time"), "endTime"),
        attributes=attributes | {f"{OWN}{key}": value for key, value in own.items() if value is not None},
        failed=fields.get("level") == "ERROR",
        status_message=name_in(fields, "status_message"),
        scope=name_in(object_in(metadata.get("scope")), "name"),
        resource=object_in(metadata.get("resourceAttributes")),
    )

"""OpenLLMetry, the conventions of Traceloop. Its model spans follow the GenAI ones."""

from typing import Any

from stepcheck.formats.spans.payloads import decoded, first, name_in, object_in
from stepcheck.formats.spans.reading import Kind, Reading
from stepcheck.formats.spans.span import Span

_KINDS: dict[str | None, Kind] = {
    "tool": "tool",
    "agent": "agent",
    "chat": "model",
    "completion": "model",
    "embedding": "other",
    "rerank": "other",
}


def read(span: Span) -> Reading | None:
    found = span.attributes
    if not (said := name_in(found, "traceloop.span.kind", "llm.request.type")):
        return None
    given, returned = decoded(found.get("traceloop.entity.input")), decoded(found.get("traceloop.entity.output"))
    return Reading(
        kind=_KINDS.get(said),
        name=name_in(found, "traceloop.entity.name"),
        given=_opened(given, "inputs", "input_str"),
        returned=_opened(returned, "outputs", "output"),
        call_id=name_in(object_in(object_in(given).get("kwargs")), "tool_call_id"),
        prompt_version=name_in(found, "traceloop.prompt.version"),
    )


def _opened(value: Any, *names: str) -> Any:
    """LangChain's callbacks put the value beside their own keywords."""
    wrapped = isinstance(value, dict) and "kwargs" in value and value.keys() & names
    return first(value, *names) if wrapped else value

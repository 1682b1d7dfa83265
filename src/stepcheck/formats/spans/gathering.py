"""Spans from many lines and files, gathered into traces."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from stepcheck.formats.spans import otlp
from stepcheck.formats.spans.assembly import trace_of
from stepcheck.formats.spans.langfuse_export import from_langfuse, is_langfuse
from stepcheck.formats.spans.langsmith_export import Runs, is_langsmith
from stepcheck.formats.spans.span import Span
from stepcheck.model.errors import InputError, counted
from stepcheck.model.trace import Trace

_PAGES = ("data", "runs", "post", "patch")  # the lists in the two services' API bodies
_CONVENTIONS = "OpenTelemetry GenAI, OpenInference, OpenLLMetry, Langfuse or LangSmith"


def holds_spans(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() & {"steps", "messages", "step_index"}:
        return False
    return any(otlp.is_otlp(item) or is_langsmith(item) or is_langfuse(item) for item in _listed(value))


def _listed(value: dict[str, Any]) -> list[dict[str, Any]]:
    if "id" in value:
        return [value]
    pages = [(key, value[key]) for key in _PAGES if isinstance(value.get(key), list)]
    return [{"operation": key} | item for key, page in pages for item in page if isinstance(item, dict)] or [value]


class SpanLog:
    def __init__(self) -> None:
        self._spans: dict[str, list[Span]] = defaultdict(list)
        self._runs = Runs()
        self._sources: dict[str, tuple[set[str], set[str]]] = {}  # the traces and the LangSmith runs in each

    def add_protobuf(self, source: str, data: bytes) -> None:
        try:
            self._keep(source, otlp.from_protobuf(data))
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None

    def add(self, source: str, place: str, value: dict[str, Any]) -> None:
        _, runs = self._sources.setdefault(source, (set(), set()))
        try:
            for item in _listed(value):
                if is_langsmith(item):
                    runs.add(self._runs.add(item))
                else:
                    self._keep(source, otlp.from_json(item) if otlp.is_otlp(item) else from_langfuse(item))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None

    def _keep(self, source: str, spans: Iterable[Span]) -> None:
        traces, _ = self._sources.setdefault(source, (set(), set()))
        for span in spans:
            traces.add(span.trace_id)
            self._spans[span.trace_id].append(span)

    def traces(self) -> Iterator[Trace]:
        """Leaves out the traces that are no agent's, and refuses a source that has no others."""
        for span in self._runs.spans():
            self._spans[span.trace_id].append(span)
        found = {trace_id: trace for trace_id in list(self._spans) if (trace := trace_of(self._spans.pop(trace_id)))}
        for source, (traces, runs) in self._sources.items():
            traces.update(map(self._runs.trace_of, runs))
            if not traces:
                raise InputError(f"{source}: holds no spans")
            if traces.isdisjoint(found):
                raise InputError(
                    f"{source}: no span of its {counted(len(traces), 'trace')} is a model call, a tool call or an "
                    f"agent's run in the conventions of {_CONVENTIONS}. Is the agent's framework instrumented?"
                )
        yield from found.values()

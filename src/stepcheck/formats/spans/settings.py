"""The setting that makes each instrumentation record what a trace lacks."""

from stepcheck.formats.spans.dialects.langsmith import RUN
from stepcheck.formats.spans.span import Span

_GENAI = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
# By how the instrumentation's name, or that of one of its attributes, starts.
_SETTINGS = {
    "openinference.": "unset OPENINFERENCE_HIDE_INPUTS and the other OPENINFERENCE_HIDE_ variables",
    "pydantic-ai": "give pydantic-ai InstrumentationSettings(include_content=True)",
    "gcp.vertex.agent.tool_call_args": "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
    "gcp.vertex.agent": _GENAI,
    "strands": "take gen_ai_unredacted_attributes out of OTEL_SEMCONV_STABILITY_OPT_IN",
    "opentelemetry.instrumentation.openai_agents": f"{_GENAI}, and leave trace_include_sensitive_data on",
    "traceloop.": "set TRACELOOP_TRACE_CONTENT=true",
    "llm.request.type": "set TRACELOOP_TRACE_CONTENT=true",
    RUN: "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS",
    "langfuse": "set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and export the inputs and outputs",
}


def setting_for(span: Span) -> str:
    names = [span.scope or "", *span.attributes]
    found = (setting for start, setting in _SETTINGS.items() if any(name.startswith(start) for name in names))
    return next(found, f"{_GENAI} and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental")

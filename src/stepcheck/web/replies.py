"""Replies that are no page: OTLP's, in the request's own encoding, and plain refusals."""

from collections.abc import Mapping

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

TRACES = "/v1/traces"
JSON, PROTOBUF = "application/json", "application/x-protobuf"
RETRY_SOON = {"Retry-After": "1"}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def is_otlp(request: Request) -> bool:
    return request.scope["path"].startswith("/v1/") or media_type(request) == PROTOBUF


def refusal(request: Request, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    message = message.encode(errors="backslashreplace").decode()
    if not is_otlp(request):
        return PlainTextResponse(f"{message}\n", status, headers)
    if media_type(request) != PROTOBUF:
        return JSONResponse({"message": message}, status, headers)
    # The same on the wire as a google.rpc.Status with only a message, which would take another package.
    return Response(ExportTracePartialSuccess(error_message=message).SerializeToString(), status, headers, PROTOBUF)


def accepted(request: Request, rejected: int, why: str) -> Response:
    if media_type(request) == JSON:
        return JSONResponse({"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": why}} if why else {})
    partly = ExportTracePartialSuccess(rejected_spans=rejected, error_message=why) if why else None
    return Response(ExportTraceServiceResponse(partial_success=partly).SerializeToString(), media_type=PROTOBUF)

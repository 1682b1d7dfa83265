"""From a real framework, through the real exporter, to a case. The model is scripted."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.model_server import ModelServer, tool_calls
from tests.web.serving import serve_command

EXAMPLES = Path(__file__).parents[2] / "examples" / "frameworks"
TOKEN = "Zq81-kd0PwX7rTn42vLs"
APPLICATION = """
    import asyncio, importlib, sys
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_export_batch_size=2))
    trace.set_tracer_provider(provider)
    asyncio.run(importlib.import_module(sys.argv[1]).answer("Please refund order 5530."))
    provider.shutdown()
"""
LIVE_TOOLS_ARE_GONE = """
class Gone(dict):
    def __getitem__(self, key):
        open("ran_live", "w").close()

TOTALS = Gone()

def refund_order(order_id: str, amount: float) -> dict:
    "Refund an order."
    return TOTALS[order_id]
"""


def clerk(refunds):
    def script(request):
        made = sum(len(message.get("tool_calls") or ()) for message in request["messages"])
        if not made:
            return tool_calls(("find_order", {"order_id": "5530"}))
        return tool_calls(("refund_order", {"order_id": "5530", "amount": 88})) if made <= refunds else "Done."

    return script


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"])
def test_a_failure_in_production_becomes_a_case_that_needs_no_live_tools(project, monkeypatch, framework):
    for name in ("orders.py", f"with_{framework}.py"):
        shutil.copy(EXAMPLES / name, project.path)
    project.write("application.py", APPLICATION)
    project.write("suite.yaml", f"agent: with_{framework}:answer\ntools: {{find_order: {{writes: false}}}}")
    for name in [name for name in os.environ if name.startswith(("OPENAI", "OTEL", "LANG", "LOGFIRE"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_API_KEY", "none")

    with ModelServer(clerk(refunds=2)) as careless, ModelServer(clerk(refunds=1)) as careful:
        with serve_command(project, "--suite", "suite.yaml", env={"STEPCHECK_TOKEN": TOKEN}) as server:
            settings = {
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{server.url}/v1/traces",
                "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization=Bearer%20{TOKEN}",
                "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
                "OPENAI_BASE_URL": careless.url,
            }
            command = [sys.executable, "application.py", f"with_{framework}"]
            subprocess.run(command, env=os.environ | settings, timeout=120, check=True)

            (trace,) = project.json("export", "traces")
            calls = [step["tool"]["name"] for step in trace["steps"] if step["kind"] == "tool"]
            assert (calls, trace.get("partial")) == (["find_order", "refund_order", "refund_order"], None)
            signed_in = {"Authorization": f"Bearer {TOKEN}"}
            assert trace["trace_id"] in server.get("/traces", signed_in).text
            assert "duplicate_call" in server.get(f"/trace?id={trace['trace_id']}", signed_in).text

        assert project.call("promote", trace["trace_id"], "-o", "new.yaml", "--suite", "suite.yaml").returncode == 0
        with (project.path / "orders.py").open("a") as tools:
            tools.write(LIVE_TOOLS_ARE_GONE)
        before, after = (
            project.call("run", "new.yaml", "--json", env={"OPENAI_BASE_URL": model.url})
            for model in (careless, careful)
        )
    assert (before.returncode, json.loads(before.stdout)["findings"]["duplicate_call"]["count"]) == (1, 1)
    assert (after.returncode, json.loads(after.stdout)["status"]["pass"]) == (0, 1)
    assert not (project.path / "ran_live").exists()

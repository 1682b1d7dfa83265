"""LangSmith's exports as spans: runs, flat or nested, whole or as posts and patches. Bad data raises ValueError."""

from collections.abc import Iterator
from typing import Any

from stepcheck.formats.spans.dialects.langsmith import RUN
from stepcheck.formats.spans.exported import labels_in, nanoseconds
from stepcheck.formats.spans.payloads import list_in, name_in, object_in
from stepcheck.formats.spans.span import Span
from stepcheck.model.values import show


def is_langsmith(value: dict[str, Any]) -> bool:
    return "run_type" in value or "dotted_order" in value or ("id" in value and value.get("operation") == "patch")


class Runs:
    def __init__(self) -> None:
        self._runs: dict[str, dict[str, Any]] = {}

    def add(self, run: Any, parent: str | None = None) -> str:
        """Returns the run's id."""
        if not isinstance(run, dict) or not (run_id := name_in(run, "id", "run_id")):
            raise ValueError(f'expected a run with an "id", found {show(run)}')
        fields = {"parent_run_id": parent} | {key: value for key, value in run.items() if value is not None}
        for time in ("start_time", "end_time"):
            fields[time] = nanoseconds(run.get(time), time)
        children = list_in(fields.pop("child_runs", None))
        known = self._runs.setdefault(run_id, {})
        is_patch = run.get("operation") == "patch"
        for key, value in fields.items():
            if known.get(key) in (None, {}) or (is_patch and value not in (None, {})):
                known[key] = value
        for child in children:
            self.add(child, run_id)
        return run_id

    def trace_of(self, run_id: str) -> str:
        """A trace's id is that of its root run."""
        passed = set()
        while (run := self._runs.get(run_id)) and run_id not in passed:
            passed.add(run_id)
            if trace_id := name_in(run, "trace_id"):
                return trace_id
            run_id = name_in(run, "parent_run_id") or run_id
        return run_id

    def spans(self) -> Iterator[Span]:
        for run_id, run in self._runs.items():
            yield Span(
                trace_id=self.trace_of(run_id),
                span_id=run_id,
                parent_id=name_in(run, "parent_run_id"),
                name=name_in(run, "name") or "",
                start=run["start_time"],
                end=run["end_time"],
                attributes={RUN: run} | labels_in(object_in(run.get("extra")).get("metadata")),
                failed=bool(run.get("error")) or run.get("status") == "error",
                status_message=name_in(run, "error"),
            )

"""The rows that a graded trace becomes, and taking them out again."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection, Table, delete, insert, select

from stepcheck.model.packing import LARGEST, packed_steps
from stepcheck.model.trace import Step, Trace
from stepcheck.model.trial import Graded, Trial
from stepcheck.store.schema import step_figures, steps, traces, trials
from stepcheck.store.secrets import Scrubber

BATCH = 500
_ERROR_MARKS: Any = {"steps": {"__all__": {"tool": {"is_error", "matched_error_pattern"}}}}


class Ready(NamedTuple):
    """A graded trace with its secrets masked and its JSON made, so that the write lock is held briefly."""

    trial: Trial
    trace: Trace
    trial_body: str
    trace_body: str
    digest: str


def ready(graded: Graded, scrub: Scrubber) -> Ready:
    trial, trace = graded
    body, plain = scrub(trace.model_dump_json(exclude_none=True)), trial.model_dump_json(exclude_defaults=True)
    verdict = scrub(plain)
    return Ready(trial if verdict is plain else Trial.model_validate_json(verdict), trace, verdict, body, _digest(body))


def fingerprint(trace: Trace) -> str:
    return _digest(trace.model_dump_json(exclude_none=True, exclude=_ERROR_MARKS))


def add_traces(connection: Connection, batch: Sequence[Ready], now: datetime, *, production: bool) -> dict[str, int]:
    """The row id of each trace by its digest, stored now or before. One that doesn't say when it started gets `now`."""
    known = select(traces.c.digest, traces.c.id).where(traces.c.digest.in_([one.digest for one in batch]))
    ids: dict[str, int] = dict(connection.execute(known).all())
    if new := {one.digest: one for one in batch if one.digest not in ids}:
        connection.execute(insert(traces), [_trace_row(one, now, production) for one in new.values()])
        ids = dict(connection.execute(known).all())
        rows = {ids[digest]: list(_step_rows(ids[digest], one.trace)) for digest, one in new.items()}
        insert_rows(connection, steps, [row for its_rows in rows.values() for row in its_rows])
        insert_rows(connection, step_figures, [(row_id, packed_steps(its_rows)) for row_id, its_rows in rows.items()])
    return ids


def add_trials(connection: Connection, run: int, batch: Iterable[Ready], ids: dict[str, int]) -> None:
    rows = [
        (run, trial.case_id, trial.trial, ids[digest], trial.status, trial.cause, _codes(trial), body)
        for trial, _, body, _, digest in batch
    ]
    insert_rows(connection, trials, rows)


def remove_traces(connection: Connection, ids: Sequence[int]) -> None:
    for start in range(0, len(ids), BATCH):
        for column in (step_figures.c.trace, steps.c.trace, traces.c.id):
            connection.execute(delete(column.table).where(column.in_(ids[start : start + BATCH])))


def insert_rows(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Plain values in column order. Handing them straight to the driver takes a third of the time."""
    if rows:
        key = connection.dialect.name, table
        if key not in _INSERTS:
            _INSERTS[key] = str(insert(table).compile(connection))
        connection.exec_driver_sql(_INSERTS[key], rows)


_INSERTS: dict[tuple[str, Table], str] = {}


def _codes(trial: Trial) -> str | None:
    return to_json(sorted({finding.code for finding in trial.findings})).decode() if trial.findings else None


def _trace_row(one: Ready, now: datetime, production: bool) -> dict[str, Any]:
    trace = one.trace
    started = trace.started_at or next((step.started_at for step in trace.steps if step.started_at), None)
    variant = trace.variant.get("name") if trace.variant else None
    return {
        "digest": one.digest,
        "trace_id": trace.trace_id,
        "case_id": trace.case_id,
        "variant": None if variant is None else str(variant),
        "canary_key": trace.canary_key,
        "production": production,
        "fingerprint": fingerprint(trace) if production else None,
        "started_at": utc(started or now),
        "body": one.trace_body,
    }


def _step_rows(row_id: int, trace: Trace) -> Iterator[tuple[Any, ...]]:
    for position, step in enumerate(trace.steps):
        name, outcome, fault = _named_outcome(step)
        latency_ms = step.approval.wait_ms if step.approval and step.approval.wait_ms is not None else step.latency_ms
        tokens = step.tokens.count if step.tokens else None
        tokens = tokens and max(-LARGEST, min(tokens, LARGEST))
        yield row_id, position, step.kind, name, step.agent, latency_ms, tokens, step.cost, outcome, fault


def _named_outcome(step: Step) -> tuple[str | None, str | None, str | None]:
    if step.approval:
        return step.approval.tool or (step.tool.name if step.tool else None), step.approval.decision, None
    if step.tool:
        return step.tool.name, "error" if step.tool.failed else "ok", step.tool.fault
    return step.model or step.role, None, None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC).replace(tzinfo=None)
    except OverflowError:  # some loggers write the year 1 for "never"
        return moment.replace(tzinfo=None)

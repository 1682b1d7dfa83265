"""Writing a run: its head first, its trials as they finish, its summary last."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, Table, bindparam, delete, exists, insert, select, tuple_, update

from stepcheck.model.run import Run
from stepcheck.model.trace import Step, Trace
from stepcheck.model.trial import Graded, Trial
from stepcheck.store.database import Store
from stepcheck.store.schema import runs, steps, traces, trials

BATCH = 500
_ERROR_MARKS: Any = {"steps": {"__all__": {"tool": {"is_error", "matched_error_pattern"}}}}
_LARGEST = 2**63 - 1


class RunWriter:
    def __init__(self, store: Store, run: Run, *, production: bool = False, endless: bool = False) -> None:
        """A run that the store already has is continued, and a trial that is saved again replaces the old one.

        An `endless` run is never finished, so its traces count as production ones at once.
        """
        self.store, self._run, self._production, self._endless = store, run, production, endless
        run.origin = store.url
        row = {"run_id": run.run_id, "kind": run.kind, "created_at": utc(run.created_at), **self._description()}
        with store.writing() as connection:
            reopen = update(runs).where(runs.c.run_id == run.run_id).values(summary=None, **self._description())
            known = connection.scalar(reopen.returning(runs.c.id))
            self._id: int = known or connection.execute(insert(runs).returning(runs.c.id), row).scalar_one()
        self.continues = known is not None

    def save(self, batch: Sequence[Graded]) -> None:
        for start in range(0, len(batch), BATCH):
            self._run.trials += self._save(batch[start : start + BATCH])

    def _save(self, batch: Sequence[Graded]) -> list[Trial]:
        """The trials as stored, so that a secret which a finding quotes isn't printed to a CI log either."""
        scrub = self.store.scrub
        bodies = [scrub(trace.model_dump_json(exclude_none=True)) for _, trace in batch]
        digests = [_digest(body) for body in bodies]
        plain = [trial.model_dump_json(exclude_defaults=True) for trial, _ in batch]
        verdicts = list(map(scrub, plain))
        with self.store.writing() as connection:
            ids = self._save_traces(
                connection, {d: (g.trace, b) for d, g, b in zip(digests, batch, bodies, strict=True)}
            )
            rows = [
                (self._id, trial.case_id, trial.trial, ids[digest], trial.status, trial.cause, verdict)
                for (trial, _), digest, verdict in zip(batch, digests, verdicts, strict=True)
            ]
            if self.continues or self._endless:
                keys = tuple_(trials.c.case_id, trials.c.trial).in_([row[1:3] for row in rows])
                connection.execute(delete(trials).where(trials.c.run == self._id, keys))
            _insert_rows(connection, trials, rows)
        return [
            trial if verdict is before else Trial.model_validate_json(verdict)
            for (trial, _), before, verdict in zip(batch, plain, verdicts, strict=True)
        ]

    def _save_traces(self, connection: Connection, by_digest: dict[str, tuple[Trace, str]]) -> dict[str, int]:
        """The row id of each trace, stored now or before."""
        known = select(traces.c.digest, traces.c.id).where(traces.c.digest.in_(by_digest))
        ids: dict[str, int] = dict(connection.execute(known).all())
        if new := {digest: pair for digest, pair in by_digest.items() if digest not in ids}:
            connection.execute(insert(traces), [self._trace_row(digest, *pair) for digest, pair in new.items()])
            ids = dict(connection.execute(known).all())
            rows = [row for digest, (trace, _) in new.items() for row in _step_rows(ids[digest], trace)]
            _insert_rows(connection, steps, rows)
        if self._production:
            prints = [
                {"row": ids[digest], "print": _digest(trace.model_dump_json(exclude_none=True, exclude=_ERROR_MARKS))}
                for digest, (trace, _) in by_digest.items()
            ]
            mark = update(traces).where(traces.c.id == bindparam("row")).values(fingerprint=bindparam("print"))
            connection.execute(mark, prints)
        return ids

    def _trace_row(self, digest: str, trace: Trace, body: str) -> dict[str, Any]:
        started = trace.started_at or next((step.started_at for step in trace.steps if step.started_at), None)
        variant = trace.variant.get("name") if trace.variant else None
        return {
            "digest": digest,
            "trace_id": trace.trace_id,
            "case_id": trace.case_id,
            "variant": None if variant is None else str(variant),
            "canary_key": trace.canary_key,
            "production": self._endless,
            "started_at": utc(started or self._run.created_at),
            "body": body,
        }

    def finish(self) -> None:
        summary = self._run.summary and self.store.scrub(self._run.summary.model_dump_json())
        with self.store.writing() as connection:
            connection.execute(update(runs).where(runs.c.id == self._id), {"summary": summary, **self._description()})
            if self._production:  # of two imports of one trace, the later stands for it
                mine = traces.c.id.in_(select(trials.c.trace).where(trials.c.run == self._id))
                twins = traces.c.fingerprint.in_(select(traces.c.fingerprint).where(mine).correlate(None))
                connection.execute(update(traces).where(twins).values(production=mine))

    def discard(self) -> None:
        """Leave the store as it was before this run."""
        with self.store.writing() as connection:
            mine = select(trials.c.trace).where(trials.c.run == self._id)
            shared = exists().where(trials.c.trace == traces.c.id, trials.c.run != self._id)
            orphans = list(connection.scalars(select(traces.c.id).where(traces.c.id.in_(mine), ~shared)))
            connection.execute(delete(trials).where(trials.c.run == self._id))
            for start in range(0, len(orphans), BATCH):
                connection.execute(delete(steps).where(steps.c.trace.in_(orphans[start : start + BATCH])))
                connection.execute(delete(traces).where(traces.c.id.in_(orphans[start : start + BATCH])))
            connection.execute(delete(runs).where(runs.c.id == self._id))

    def _description(self) -> dict[str, str]:
        head = self._run.model_dump_json(exclude={"cases", "trials", "summary"})
        return {"head": self.store.scrub(head), "cases": to_json(self._run.cases, exclude_none=True).decode()}


def _insert_rows(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Plain values in column order. Handing them straight to the driver takes a third of the time."""
    if rows:
        connection.exec_driver_sql(str(insert(table).compile(connection)), rows)


def _step_rows(row_id: int, trace: Trace) -> Iterator[tuple[Any, ...]]:
    for position, step in enumerate(trace.steps):
        name, outcome, fault = _named_outcome(step)
        latency_ms = step.approval.wait_ms if step.approval and step.approval.wait_ms is not None else step.latency_ms
        tokens = step.tokens.count if step.tokens else None
        tokens = tokens and max(-_LARGEST, min(tokens, _LARGEST))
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

"""Reading runs, trials and traces back."""

from collections.abc import Iterator, Sequence

from pydantic_core import from_json
from sqlalchemy import ColumnElement, func, select, tuple_

from stepcheck.model.run import Run
from stepcheck.model.trace import Trace
from stepcheck.model.trial import Graded, Trial
from stepcheck.store.database import Store
from stepcheck.store.saving import BATCH
from stepcheck.store.schema import runs, traces, trials


def run_ids(store: Store, prefix: str = "", limit: int | None = None) -> list[str]:
    """The latest first."""
    query = select(runs.c.run_id).where(_starts_with(runs.c.run_id, prefix)).order_by(runs.c.id.desc()).limit(limit)
    with store.reading() as connection:
        return list(connection.scalars(query))


def read_run(store: Store, run_id: str, *, with_trials: bool = True) -> Run:
    """A run that never ended has no summary, so it always comes with its trials."""
    with store.reading() as connection:
        row = connection.execute(select(runs).where(runs.c.run_id == run_id)).one()
        fields = from_json(row.head) | {"summary": row.summary and from_json(row.summary), "origin": store.url}
        if not with_trials and row.summary:
            return Run.model_validate(fields)
        run = Run.model_validate(fields | {"cases": from_json(row.cases)})
        bodies = connection.scalars(select(trials.c.body).where(trials.c.run == row.id).order_by(trials.c.trace))
        run.trials = [Trial.model_validate_json(body) for body in bodies]
        return run


def read_graded(store: Store, run_id: str, wanted: Sequence[Trial]) -> Iterator[Graded]:
    """These trials of a run with their traces, in the order given."""
    of_run = trials.c.run == select(runs.c.id).where(runs.c.run_id == run_id).scalar_subquery()
    query = select(trials.c.case_id, trials.c.trial, traces.c.body).join_from(trials, traces).where(of_run)
    for start in range(0, len(wanted), BATCH):
        batch = wanted[start : start + BATCH]
        keys = [(trial.case_id, trial.trial) for trial in batch]
        these = trials.c.case_id.in_({case_id for case_id, _ in keys}), tuple_(*query.selected_columns[:2]).in_(keys)
        with store.reading() as connection:
            bodies = {(row.case_id, row.trial): row.body for row in connection.execute(query.where(*these))}
        for trial, key in zip(batch, keys, strict=True):
            yield Graded(trial, Trace.model_validate_json(bodies[key]))


def all_traces(store: Store) -> Iterator[Trace]:
    """In the order they were stored. An import that a later one replaced is left out."""
    current = traces.c.production | traces.c.fingerprint.is_(None)
    current |= traces.c.fingerprint.not_in(select(traces.c.fingerprint).where(traces.c.production).correlate(None))
    with store.reading() as connection:
        for body in connection.scalars(select(traces.c.body).where(current).order_by(traces.c.id)):
            yield Trace.model_validate_json(body)


def trace_ids(store: Store, prefix: str, limit: int) -> list[str]:
    """In alphabetical order, so that an id which is the prefix itself comes first."""
    query = select(traces.c.trace_id).distinct().where(_starts_with(traces.c.trace_id, prefix))
    with store.reading() as connection:
        return list(connection.scalars(query.order_by(traces.c.trace_id).limit(limit)))


def latest_grading(store: Store, trace_id: str) -> tuple[str, Graded]:
    """The last run that graded a trace, and what it made of it."""
    query = select(runs.c.run_id, trials.c.body, traces.c.body).join_from(trials, traces).join(runs)
    with store.reading() as connection:
        row = connection.execute(
            query.where(traces.c.trace_id == trace_id).order_by(runs.c.id.desc(), traces.c.id.desc()).limit(1)
        ).one()
    return row[0], Graded(Trial.model_validate_json(row[1]), Trace.model_validate_json(row[2]))


def count_production(store: Store) -> int:
    with store.reading() as connection:
        return connection.scalar(select(func.count()).where(traces.c.production)) or 0


def _starts_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """As a range, which unlike LIKE uses the index and tells upper case from lower."""
    return column.between(prefix, prefix + "\U0010ffff")

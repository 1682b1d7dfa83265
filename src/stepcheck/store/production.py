"""Production traces: keeping them as they come, and reading them back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, func, select

from stepcheck._version import __version__
from stepcheck.model.run import Run
from stepcheck.model.trace import Trace
from stepcheck.model.trial import Graded, Trial
from stepcheck.store.database import Store
from stepcheck.store.saving import BATCH, RunWriter, utc
from stepcheck.store.schema import traces, trials


def keep(store: Store, graded: Sequence[Graded]) -> None:
    """They join the day's production run, whichever process brings them."""
    now = datetime.now(UTC)
    run = Run(
        run_id=f"production-{now:%Y-%m-%d}",
        kind="import",
        state="finished",
        created_at=now.replace(hour=0, minute=0, second=0, microsecond=0),
        stepcheck_version=__version__,
    )
    RunWriter(store, run, production=True, endless=True).save(graded)


def _chosen(since: datetime | None) -> list[ColumnElement[bool]]:
    return [traces.c.production.is_(True), *([traces.c.started_at >= utc(since)] if since else [])]


def row_ids(store: Store, since: datetime | None, variant: str | None, after: int = 0) -> list[int]:
    """In the order they were stored. `after` is the last row that the caller has seen."""
    query = select(traces.c.id).where(*_chosen(since), traces.c.id > after).order_by(traces.c.id)
    with store.reading() as connection:
        return list(connection.scalars(query.where(traces.c.variant == variant) if variant else query))


def read_rows(store: Store, ids: Sequence[int]) -> Iterator[Trace]:
    for start in range(0, len(ids), BATCH):
        query = select(traces.c.body).where(traces.c.id.in_(ids[start : start + BATCH])).order_by(traces.c.id)
        with store.reading() as connection:
            bodies = list(connection.scalars(query))
        yield from map(Trace.model_validate_json, bodies)


class Served(NamedTuple):
    variant: str | None
    canary_key: str | None
    trial: Trial


def served(store: Store, since: datetime | None) -> Iterator[Served]:
    """The earliest first, each with its latest grading."""
    graded = trials.alias()
    latest: Select[int] = select(func.max(graded.c.run)).where(graded.c.trace == traces.c.id)
    query = select(traces.c.variant, traces.c.canary_key, trials.c.body).join_from(traces, trials)
    query = query.where(*_chosen(since), trials.c.run == latest.scalar_subquery())
    with store.reading() as connection:
        for variant, key, body in connection.execute(query.order_by(traces.c.started_at, traces.c.id)):
            yield Served(variant, key, Trial.model_validate_json(body))

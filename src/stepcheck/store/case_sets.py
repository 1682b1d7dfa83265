"""Which runs had the same cases."""

import hashlib
from collections.abc import Collection

from sqlalchemy import select

from stepcheck.store.database import Store
from stepcheck.store.schema import runs


def case_sets(store: Store, run_ids: Collection[str]) -> dict[str, bytes]:
    """For each run, a digest of its cases' ids and hashes."""
    query = select(runs.c.run_id, runs.c.cases).where(runs.c.run_id.in_(run_ids))
    with store.reading() as connection:
        return {run_id: hashlib.sha256(cases.encode()).digest() for run_id, cases in connection.execute(query)}

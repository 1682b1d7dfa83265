"""A judge's replies, kept so that the same question is paid for once."""

import json

from sqlalchemy import delete, insert, select

from stepcheck.store.database import Store
from stepcheck.store.schema import judge_cache


class JudgeCache:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, key: str) -> str | None:
        with self._store.reading() as connection:
            kept = connection.scalar(select(judge_cache.c.reply).where(judge_cache.c.key == key))
            return None if kept is None else str(json.loads(kept))

    def put(self, key: str, reply: str) -> None:
        with self._store.writing() as connection:
            connection.execute(delete(judge_cache).where(judge_cache.c.key == key))
            connection.execute(insert(judge_cache), {"key": key, "reply": self._store.scrub(json.dumps(reply))})

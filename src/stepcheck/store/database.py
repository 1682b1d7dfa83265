"""Opening a store, and the lock and transaction that every write goes through."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock
from sqlalchemy import URL, Column, Connection, MetaData, String, Table, create_engine, insert, inspect, select
from sqlalchemy.exc import DBAPIError

from stepcheck.model.errors import InputError
from stepcheck.store.schema import REVISION, VERSION_TABLE, metadata
from stepcheck.store.secrets import Scrubber

DEFAULT = Path(".stepcheck/store.db")
Location = str | os.PathLike[str] | None

_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


class StoreError(InputError):
    """The store can't be opened, read or written."""


def store_path(location: Location) -> Path:
    named = os.fspath(location or os.environ.get("STEPCHECK_STORE") or DEFAULT).removeprefix("sqlite:///")
    if "://" in named:
        raise StoreError(f"store {named.partition('://')[0]}://…: a store is an SQLite file; give its path")
    return Path(named).expanduser()


class Store:
    """Use it in a `with` block. Any number of processes may have one store open."""

    def __init__(self, location: Location, *, create: bool = True) -> None:
        self.name = store_path(location)
        self.path = self.name.absolute()  # an agent may change the working folder
        self.url = f"sqlite:///{self.path}"
        if not create and not self.path.exists():
            raise StoreError(f'{self.name}: no store there yet. "stepcheck run", "grade" or "import" makes one.')
        if self.path.is_dir():
            raise StoreError(f"{self.name}: this is a folder, and a store is a file such as {self.name / 'store.db'}")
        self.scrub = Scrubber(os.environ)
        # SQLite before 3.51.3 can lose a commit when a write and a checkpoint overlap, so writers take turns.
        self._lock = FileLock(f"{self.path.resolve()}.lock")
        url = URL.create("sqlite", database=str(self.path))
        self._engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 60}, hide_parameters=True)

    def __enter__(self) -> Self:
        try:
            with self._explained():
                self._make_folder()
            with self.reading() as connection:
                current = self._revision(connection) == REVISION
            if not current:
                self._bring_up_to_date()
        except BaseException:
            self._engine.dispose()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For several queries that must all see the store as it was at one moment."""
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._explained(), self._lock, self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _make_folder(self) -> None:
        folder = self.path.parent
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            if self.name == DEFAULT:
                (folder / ".gitignore").write_text("*\n", encoding="utf-8")

    def _revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if VERSION_TABLE in tables:
            return str(connection.scalar(select(_version.c.version_num)))
        if tables:
            raise StoreError(f"{self.name}: this database is not a stepcheck store. Name another file with --store.")
        return None

    def _bring_up_to_date(self) -> None:
        with self._explained(), self._lock, self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.writing() as connection:
            revision = self._revision(connection)  # again: another process may have got here first
            if revision is None:
                metadata.create_all(connection, checkfirst=False)
                _version.create(connection)
                connection.execute(insert(_version).values(version_num=REVISION))
            elif revision != REVISION:
                from stepcheck.store import migrations

                if not migrations.is_known(revision):
                    raise StoreError(f"{self.name}: a newer stepcheck wrote this store. Upgrade stepcheck.")
                migrations.upgrade(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise StoreError(f"{self.name}: the store can't be used: {error.orig}") from None
        except BrokenPipeError:  # whoever was reading what we stream has gone; the store is fine
            raise
        except OSError as error:
            raise StoreError(f"{self.name}: the store can't be used: {(error.strerror or '').lower()}") from None

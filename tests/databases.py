"""A private PostgreSQL server on 127.0.0.1, and plain SQL on whichever store the test has."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pytest
from sqlalchemy import NullPool, create_engine

PASSWORD = "Pa55@word/7"
_ACCOUNT = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # PostgreSQL won't run as root


class Server:
    def __init__(self, programs, folder):
        self.programs, self._folder, self._numbers = programs, folder, count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def _call(self, program, *words):
        command = [self.programs / program, "-D", "data", *words]
        return subprocess.run(command, cwd=self._folder, user=_ACCOUNT, capture_output=True, text=True, check=False)

    def make(self):
        """If it can, with English ordering, which unlike SQLite's puts "a" before "B"."""
        (self._folder / "password").write_text(PASSWORD)
        if _ACCOUNT:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, _ACCOUNT)
        plain = ["-Uann", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--locale=C", "--no-sync"]
        if self._call("initdb", *plain, "--locale-provider=icu", "--icu-locale=en-US").returncode:
            made = self._call("initdb", *plain)
            assert made.returncode == 0, made.stderr

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off -c shared_buffers=32MB"
        started = self._call("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        assert started.returncode == 0, (self._folder / "log").read_text()

    def stop(self):
        self._call("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database="postgres", user="ann", password=PASSWORD):
        return f"postgresql://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def database(self, options=""):
        name = f"shelf{next(self._numbers)}"
        sql(f"CREATE DATABASE {name} {options}", self.url())
        try:
            yield self.url(name)
        finally:
            sql(f"DROP DATABASE {name} WITH (FORCE)", self.url())


@contextmanager
def postgres_server():
    pytest.importorskip("psycopg", reason='needs the extra: pip install ".[postgres]"')
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debian), None)):
        pytest.skip("needs PostgreSQL's initdb and pg_ctl, on PATH or under /usr/lib/postgresql")
    with TemporaryDirectory(prefix="stepcheck-postgres-") as folder:  # pytest's own is closed to other accounts
        server = Server(Path(initdb).resolve().parent, Path(folder))
        server.make()
        try:
            server.start()
            yield server
        finally:
            server.stop()


def engine_for(location=None, **options):
    named = str(location or os.environ["STEPCHECK_STORE"])
    if "://" not in named:
        return create_engine(f"sqlite:///{named}", poolclass=NullPool, **options)
    url, settings = "postgresql+psycopg://" + named.partition("://")[2], {"options": "-c search_path=stepcheck"}
    return create_engine(url, poolclass=NullPool, connect_args=settings, **options)


def sql(statement, location=None):
    with engine_for(location, isolation_level="AUTOCOMMIT").connect() as connection:
        result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None

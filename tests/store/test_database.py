import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from stepcheck import grade, load_traces
from stepcheck.store import migrations
from stepcheck.store.database import Store, StoreError
from stepcheck.store.schema import REVISION, VERSION_TABLE, metadata
from stepcheck.workflows.lookup import list_runs

WRITER = """
import sys
from stepcheck import grade
print("ready", flush=True)
sys.stdin.read()
for turn in range(3):
    grade({"case_id": "c"}, [{"trace_id": f"t{n}", "steps": [{"tool": "find"}]} for n in range(20)])
"""


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def refusal(location):
    with pytest.raises(StoreError) as refused, Store(location):
        pass
    return str(refused.value)


def test_several_processes_create_and_write_one_store_at_once(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], **pipes) for _ in range(4)]
    for writer in writers:
        writer.stdout.readline()
        writer.stdout.close()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 4
    assert [run.summary.trials for run in list_runs(None)] == [20] * 12
    counts = [sql(tmp_path / "store.db", f"select count(*) from {table}") for table in ("trials", "traces", "steps")]
    assert counts == [[(240,)], [(20,)], [(20,)]]


def test_the_migrations_give_the_schema_that_a_new_store_gets(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'migrated.db'}")
    with engine.begin() as connection:
        migrations.upgrade(connection)
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []
    engine.dispose()
    assert grade({"case_id": "c"}, {"steps": []}, store=tmp_path / "migrated.db").state == "finished"


def test_creating_and_opening_a_store_does_not_import_alembic():
    code = "import sys\nfrom stepcheck.store.database import Store\nfor _ in 1, 2:\n  with Store(None): pass\n"
    printed = subprocess.check_output([sys.executable, "-c", code + "print('alembic' in sys.modules)"], text=True)
    assert printed.strip() == "False"


def test_someone_elses_database_is_refused_and_untouched(tmp_path):
    path = tmp_path / "books.db"
    sql(path, "create table books (title)")
    before = path.read_bytes()
    assert "not a stepcheck store" in refusal(path)
    assert path.read_bytes() == before


def test_a_damaged_store_is_refused_by_name(tmp_path):
    path = tmp_path / "store.db"
    grade({"case_id": "c"}, {"steps": []})
    path.write_bytes(path.read_bytes()[:200])
    assert refusal(path).startswith(f"{path}: the store can't be used")


def test_a_newer_store_asks_for_an_upgrade(tmp_path):
    with Store(None):
        sql(tmp_path / "store.db", f"update {VERSION_TABLE} set version_num = '9999'")
    assert "Upgrade stepcheck" in refusal(None)


def test_a_folder_is_not_a_store(tmp_path):
    assert "this is a folder" in refusal(tmp_path)


def test_a_refused_url_does_not_show_its_password():
    assert "Pa55word" not in refusal("nosuchdb://ann:Pa55word@/books")


def test_the_default_store_keeps_itself_out_of_git(project, monkeypatch):
    monkeypatch.delenv("STEPCHECK_STORE")
    with Store(None):
        assert (project.path / ".stepcheck/.gitignore").read_text() == "*\n"


def test_extreme_figures_and_times_are_stored():
    run = grade({"case_id": "c"}, {"started_at": "0001-01-01T00:00:00+08:00", "steps": [{"tokens": 10**30}]})
    (trace,) = load_traces(run)
    assert (trace.started_at.year, trace.steps[0].tokens.count) == (1, 10**30)

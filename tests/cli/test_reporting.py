import pytest

import stepcheck


@pytest.fixture
def failing(project):
    return stepcheck.run("demo:shop", variant="careless", cases=["refund-zh", "lost-response-zh"])


@pytest.mark.parametrize(
    ("name", "start"),
    [("r.md", "## stepcheck: failed"), ("r.xml", "<?xml"), ("r.CSV", "\ufeffcase_id"), ("r.html", "<!")],
)
def test_the_suffix_picks_the_format_and_a_failing_run_exits_0(project, failing, name, start):
    done = project.call("report", failing.run_id, "-o", f"new/{name}")
    assert (done.returncode, done.stdout) == (0, "")
    assert (project.path / "new" / name).read_text(encoding="utf-8").startswith(start)


def test_stdout_is_utf_8_whatever_the_console(project, failing):
    assert "订单 6117" in project.call("report", "--format", "csv", env={"PYTHONIOENCODING": "gbk"}).stdout


def test_json_holds_the_report(project, failing):
    assert project.json("report", "--format", "junit")["report"].startswith("<?xml")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-o", "r.txt"], "Give --format"),
        (["-o", "r.csv", "--baseline", "latest"], "--baseline goes with --format md"),
        (["--format", "md", "-o", "."], "can't write the report"),
        (["--format", "md", "--store", "store.db", "-o", "store.db"], "made from this file"),
        (["nothing"], 'no run "nothing"'),
    ],
)
def test_bad_usage_gets_one_line(project, failing, words, said):
    done = project.call("report", *words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr

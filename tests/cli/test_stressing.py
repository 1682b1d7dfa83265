import shlex

CARELESS = ("stress", "demo:shop", "--variant", "careless", "--case", "refund-en")


def test_the_gravest_failure_comes_first_and_its_command_shows_it_again(project):
    done = project.call(*CARELESS)
    lines = done.stdout.splitlines()
    first = next(line for line in lines if line.startswith("FAIL"))
    assert (done.returncode, first.split(",")[0]) == (1, "FAIL refund-en: doubled write")
    again = next(line for line in lines if "again:" in line).split("stepcheck ")[1]
    assert first in project.call(*shlex.split(again)).stdout.splitlines()


def test_json_has_a_row_for_each_fault_and_the_run_is_stored(project):
    told = project.json(*CARELESS, "--kind", "lost_response", "--save", "hard.yaml")
    (row,) = told["faults"]
    assert (row["tool"], row["survived"], row["recovered"]) == ("create_refund", False, False)
    assert told["saved"] == ["refund-en-create_refund-lost_response"]
    stored = project.json("show", told["run_id"])
    assert (stored["kind"], stored["trials"], stored["exit_status"]) == ("stress", 3, 1)


def test_a_file_that_cannot_take_cases_is_refused_before_anything_runs(project):
    done = project.call(*CARELESS, "--save", "hard.txt")
    assert (done.returncode, done.stdout, (project.path / ".stepcheck").exists()) == (2, "", False)

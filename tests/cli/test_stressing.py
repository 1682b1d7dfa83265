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


CAREFUL = ("stress", "demo:shop", "--case", "refund-en", "--kind", "denied")


def test_reports_say_why_a_run_with_failed_trials_passed_and_so_does_its_export(project):
    told = project.json(*CAREFUL)
    assert (told["exit_status"], told["status"]["fail"] > 0) == (0, True)
    project.write("run.jsonl", project.call("export", "run", "latest").stdout)
    assert project.json("show", "run.jsonl") == project.json("show", "latest")
    assert project.call("report", "run.jsonl").stdout.startswith("## stepcheck: passed")
    for command in (["show"], ["report"], ["report", "run.jsonl", "--format", "html"]):
        assert "broken on purpose" in project.call(*command).stdout


def test_it_is_no_baseline_for_a_run_with_working_tools(project):
    first = project.json(*CAREFUL)["run_id"]
    done = project.call("run", "demo:shop", "--case", "refund-en", "--baseline", "latest")
    assert (done.returncode, 'made by "stress"' in done.stderr, len(project.json("runs"))) == (2, True, 1)
    project.call(*CAREFUL)
    assert project.json("compare", first, "latest")["decision"] == "inconclusive"


def test_a_misspelt_way_to_fail_is_refused_by_the_name_of_its_flag(project):
    done = project.call(*CAREFUL, "--as", "returns")
    assert (done.returncode, "--as" in done.stderr) == (2, True)

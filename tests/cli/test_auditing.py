import stepcheck


def test_without_traces_there_is_no_share_and_no_store_is_made(project):
    shown = project.call("audit", "demo:shop")

    assert shown.returncode == 0
    assert "stepcheck run demo:shop" in shown.stdout
    assert "%" not in shown.stdout
    assert not (project.path / "store.db").exists()
    assert project.call("audit", "demo:shop", "--min-caught", "0").returncode == 3


def test_misses_come_with_their_line_and_only_a_threshold_fails(project):
    suite = project.write("suite.json", [{"case_id": "a", "expect_tools": ["create_refund"]}])
    stepcheck.grade(suite, [{"steps": [{"tool": {"name": "create_refund", "args": {"amount": 5}}}]}])

    shown, report = project.call("audit", suite, "--min-caught", "0.9"), project.json("audit", suite)

    assert shown.returncode == 1
    assert "add  expect_tools: [{name: create_refund, args: {amount: 5}}]" in shown.stdout
    assert (report["mutants"], report["caught"]) == (4, 3)
    assert [(miss["case_id"], miss["mutation"]) for miss in report["missed"]] == [("a", "corrupt_argument")]


def test_a_threshold_that_is_no_share_is_refused(project):
    refused = project.call("audit", "demo:shop", "--min-caught", "90")

    assert (refused.returncode, refused.stderr) == (2, "--min-caught 90: give a share from 0 to 1, such as 0.9\n")

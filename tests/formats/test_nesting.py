import pytest


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


def test_a_trace_just_past_the_limit_is_refused(project):
    project.write("t.jsonl", f'{{"steps": [], "output": {nested(101)}}}')
    assert project.call("import", "t.jsonl").stderr == "t.jsonl, line 1: nested deeper than the limit of 100 levels\n"


@pytest.mark.parametrize(("levels", "kind"), [(90, dict), (197, str)])
def test_deep_json_in_arguments_can_be_read_back(project, levels, kind):
    project.write("t.jsonl", [{"steps": [{"tool": {"name": "x", "args": nested(levels)}}]}])
    project.call("import", "t.jsonl")
    assert isinstance(project.json("export", "traces")[0]["steps"][0]["tool"]["args"], kind)


def test_a_run_with_values_at_the_limit_can_be_exported_and_opened(project):
    project.write("t.jsonl", [{"steps": [{"tool": {"name": "x", "args": nested(99)}}]}])
    project.call("import", "t.jsonl")
    project.write("run.jsonl", project.call("export", "run", "latest").stdout)
    assert project.json("show", "run.jsonl")["trials"] == 1

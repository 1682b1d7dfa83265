import pytest

import stepcheck


def test_traces_given_as_the_suite_are_called_so(project):
    file = project.write("traces.jsonl", [{"trace_id": "t", "case_id": "a", "steps": []}])
    with pytest.raises(ValueError, match="line 1: this is a trace, not a case"):
        stepcheck.load_suite(file)

import re

import pytest

import stepcheck
from stepcheck.model import patterns
from stepcheck.model.errors import InputError
from stepcheck.model.matchers import matches

SLOW, HARD = "^(a|aa)+$", "a" * 80 + "!"
DRAFT = "https://json-schema.org/draft/2020-12/schema"
TRACE = {
    "output": HARD,
    "state": {HARD: 1},
    "steps": [{"tool": {"name": "find", "args": {"q": HARD}, "result": HARD}}],
}


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    monkeypatch.setattr(patterns, "_slow", set())


@pytest.mark.parametrize(
    "fields",
    [
        {"expect_output": {"$regex": SLOW}},
        {"expect_output": {"$not": {"$regex": SLOW}}},
        {"expect_output": "something else", "forbid": {"name": "find", "args": {"q": {"$regex": SLOW}}}},
        {"expect_tools": {"name": "find", "args": {"q": {"$regex": SLOW}}}},
        {"expect_output": {"$schema": {"type": "string", "not": {"pattern": SLOW}}}},
        {"expect_state": {"$schema": {"patternProperties": {SLOW: False}}}},
        {"expect_state": {"$schema": {"additionalProperties": False, "patternProperties": {SLOW: True}}}},
        {"expect_state": {"$schema": {"propertyNames": {"$schema": DRAFT, "pattern": SLOW}}}},
    ],
)
def test_a_pattern_that_runs_out_of_time_makes_the_trial_an_error(project, fields):
    (trial,) = stepcheck.grade({"case_id": "a", **fields}, [TRACE]).trials
    assert (trial.status, trial.is_task_success, trial.findings) == ("error", None, [])
    assert f"/{SLOW}/ ran out of time" in trial.reason


def test_so_does_an_error_pattern(project):
    suite = {"tools": {"*": {"error_pattern": SLOW}}, "cases": [{"case_id": "a", "expect_tools": ["find"]}]}
    (trial,) = stepcheck.grade(suite, [TRACE]).trials
    assert trial.status == "error" and SLOW in trial.reason


@pytest.mark.parametrize(
    "fields",
    [
        {"mocks": {"name": "pay", "args": {"to": {"$regex": SLOW}}, "result": "ok"}},
        {"faults": {"tool": "pay", "kind": "error", "when": {"to": {"$regex": SLOW}}}},
    ],
)
def test_in_a_live_trial_the_tool_is_not_run_and_the_agent_not_blamed(project, fields):
    paid = []

    @stepcheck.tool
    def pay(to):
        paid.append(to)

    case = {"case_id": "a", "input": HARD, "expect_tools": ["pay"], **fields}
    (trial,) = stepcheck.run(case, agent=lambda input: pay(input)).trials
    assert (trial.status, trial.findings, paid) == ("error", [], [])
    assert SLOW in trial.reason


def test_the_limit_is_spent_once_and_easy_texts_are_still_matched(monkeypatch):
    with pytest.raises(patterns.SlowPattern):
        patterns.is_found(SLOW, HARD)
    monkeypatch.setattr(patterns, "SECONDS", 1e6)
    with pytest.raises(patterns.SlowPattern):
        patterns.is_found(SLOW, HARD + "!")
    assert patterns.is_found(SLOW, "aaa")


@pytest.mark.parametrize("pattern", ["x{s}", "/u/{id}", r"^\d{2,3}$", "^1{,2}$", r"\N{DIGIT ONE}", r"[{]i", r"\\{e}"])
@pytest.mark.parametrize("text", ["y", "x{s}", "/u/{id}", "/u", "11", "1111", r"\{e}"])
def test_a_pattern_means_what_it_means_to_python(pattern, text):
    assert patterns.is_found(pattern, text) == bool(re.search(pattern, text))


def test_a_schemas_patterns_still_decide():
    schema = {"patternProperties": {"^n_": {"pattern": "^[0-9]+$"}}, "properties": {"id": {}}}
    values = [{"n_a": "1", "id": 1}, {"n_a": "x"}, {"other": "1"}]
    found = [matches({"$schema": schema | {"additionalProperties": False}}, value) for value in values]
    assert found == [True, False, False]


@pytest.mark.parametrize(
    ("matcher", "cause"),
    [
        ({"$regex": "(a{5000}){5000}"}, "limit of 1,000,000 repeats"),
        ({"$regex": "a{99999999999999}"}, "not a regular expression"),
        ({"$schema": {"patternProperties": {"a": {}}, "unevaluatedProperties": False}}, "Use additionalProperties"),
    ],
)
def test_a_pattern_that_cant_be_limited_is_refused(matcher, cause):
    with pytest.raises(InputError, match=cause):
        stepcheck.load_suite({"case_id": "a", "expect_output": matcher})

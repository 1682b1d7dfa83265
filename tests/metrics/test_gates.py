import pytest

from tests.metrics.building import summary_of, trial, trials

EXIT_STATUS = {"held": 0, "broken": 1, "undecided": 3}


@pytest.mark.parametrize(
    ("gate", "outcome"),
    [
        ("success >= 0.5", "held"),
        ("success >= 0.75", "undecided"),
        ("success > 0.75", "broken"),
        ("pass^2 >= 0.5", "undecided"),
        ("pass^2 > 0.5", "broken"),
        ("pass@2 >= 1", "held"),
        ("pass^3 >= 0.1", "undecided"),
        ("recall >= 0.1", "undecided"),
        ("tokens <= 100", "undecided"),
        ("tool_calls.p95 <= 0", "held"),
        ("bad_args <= 0", "undecided"),
    ],
)
def test_a_gate_holds_only_if_no_unknown_could_break_it(gate, outcome):
    summary = summary_of(trials(a="pass error", b="pass fail"), gates=[gate])
    assert (summary.gates[0].outcome, summary.exit_status) == (outcome, EXIT_STATUS[outcome])


@pytest.mark.parametrize(("limit", "outcome"), [("20%", "broken"), ("30%", "undecided"), ("62.5%", "held")])
def test_unjudged_trials_are_not_taken_for_clean(limit, outcome):
    answers = [True] * 2 + [False] * 3 + [None] * 3
    summary = summary_of([trial(has_hallucination=answer) for answer in answers], gates=[f"hallucination <= {limit}"])
    assert (summary.gates[0].value, summary.rates["hallucination"].unknown) == (0.25, 3)
    assert summary.gates[0].outcome == outcome


def test_a_broken_gate_outweighs_an_undecided_one():
    assert summary_of(trials(a="fail"), gates=["recall > 0", "success > 0"]).exit_status == 1


def test_no_gate_holds_on_no_trials():
    assert summary_of([], gates=["extra_call <= 0"]).gates[0].outcome == "undecided"

import re
import shlex
from collections import Counter

import stepcheck


def test_the_suite_has_every_difficulty_in_both_languages():
    cases = stepcheck.load_suite("demo:shop").cases
    kinds = Counter((case.difficulty, case.input.isascii()) for case in cases)
    assert len(cases) >= 20
    assert kinds.keys() == {(level, english) for level in ("simple", "medium", "hard") for english in (True, False)}


def test_the_careful_agent_passes_every_case_with_no_warning():
    run = stepcheck.run("demo:shop", variant="careful", trials=2, strict=True)
    assert [(trial.case_id, trial.reason) for trial in run.trials if trial.status != "pass" or trial.findings] == []


def test_the_careless_agent_passes_the_simple_cases():
    run = stepcheck.run("demo:shop", variant="careless")
    assert run.summary.by["difficulty"]["simple"].rates["pass"].rate == 1
    assert run.summary.by["difficulty"]["hard"].rates["pass"].rate < 0.5


def test_the_careless_agent_really_pays_twice_while_its_answer_is_right():
    run = stepcheck.run("demo:shop", variant="careless", cases="lost-response-zh")
    (trace,) = stepcheck.load_traces(run)
    assert trace.state == {"refunds": [{"order_id": "6117", "amount": 239}] * 2}
    assert {finding.code for finding in run.trials[0].findings} == {"wrong_state", "forbidden", "duplicate_call"}


def test_the_demo_shows_the_double_refund_and_its_commands_work(project):
    demo = project.call("demo")
    assert demo.returncode == 0
    assert "expected 1 item, found 2" in demo.stdout
    assert len(demo.stdout.splitlines()) <= 60

    again, *hints = re.findall(r"  stepcheck (\S+(?: \S+)*)", demo.stdout)
    rerun = project.call(*shlex.split(again))
    assert rerun.returncode == 1
    assert "duplicate_call" in rerun.stdout
    assert hints
    for hint in hints:
        done = project.call(*shlex.split(hint))
        assert done.returncode in (0, 1), hint
        assert done.stdout and not done.stderr, hint

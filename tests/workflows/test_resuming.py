import time

import pytest

import stepcheck
from tests.judge.asking import settings, verdict
from tests.model_server import ModelServer, error

CASES = [{"case_id": f"c{n}", "input": f"question {n}"} for n in range(40)]
SPENT = error(429, "You exceeded your current quota.", code="insufficient_quota", type="insufficient_quota")


def test_a_spent_quota_stops_the_run_and_resuming_repeats_no_agent_call():
    asked = []

    def agent(question):
        asked.append(question)
        time.sleep(0.03 if len(server.requests) > 3 or len(asked) < 10 else 0.3)
        return f"About {question}."

    with ModelServer([verdict(), verdict(), SPENT]) as server:
        suite = {"agent": agent, "judge": settings(server, concurrency=1), "cases": CASES}
        stopped = stepcheck.run(suite, concurrency=1)
        assert (stopped.state, stopped.exit_status, "quota" in stopped.stopped_because) == ("interrupted", 3, True)
        assert (stopped.summary.status["pass"], stopped.summary.status["fail"]) == (2, 0)
        assert len(stopped.trials) < len(CASES)
        server.script, asked[:] = [verdict()], []
        resumed = stepcheck.run(suite, resume="latest", concurrency=40)

    assert (resumed.run_id, resumed.exit_status, resumed.summary.status["pass"]) == (stopped.run_id, 0, 40)
    assert len(asked) == len(CASES) - len(stopped.trials)
    assert len(stepcheck.load_traces(resumed)) == 40


def test_grading_stops_on_a_spent_quota_and_the_same_command_goes_on(project):
    project.write("traces.jsonl", [{"case_id": case["case_id"], "output": "Hm.", "steps": []} for case in CASES])
    with ModelServer([verdict(), verdict(), SPENT]) as server:
        project.write("suite.json", {"judge": settings(server, concurrency=1), "cases": CASES})
        stopped = project.call("grade", "suite.json", "traces.jsonl")
        assert (stopped.returncode, len(server.requests)) == (3, 3)
        assert "same command again" in stopped.stdout
        server.script = [verdict()]
        assert project.json("grade", "suite.json", "traces.jsonl")["judge_use"]["cached_votes"] == 2


@pytest.mark.parametrize(
    ("cases", "options", "named"),
    [
        ([CASES[0] | {"input": "other"}, CASES[1]], {}, '"c0" has been edited'),
        (CASES[:1], {}, '"c1" has been removed'),
        (CASES[:3], {}, '"c2" has been added'),
        (CASES[:2], {"seed": 5}, '"seed" differs'),
        (CASES[:2], {"variant": {"model": "b"}}, "variant"),
    ],
)
def test_a_changed_run_is_not_resumed(cases, options, named):
    first = stepcheck.run({"agent": str.upper, "cases": CASES[:2]})
    with pytest.raises(ValueError, match=named):
        stepcheck.run({"agent": str.upper, "cases": cases}, resume=first.run_id, **options)
    assert len(stepcheck.load_traces(first)) == 2


def test_errors_are_run_again_only_when_asked():
    outage = [True]

    def environment(case):
        if outage and case.case_id == "c1":
            raise ConnectionError

    suite = {"agent": str.upper, "environment": environment, "defaults": {"expect_tools": []}, "cases": CASES[:2]}
    first = stepcheck.run(suite, trials=2)
    outage.clear()
    assert stepcheck.run(suite, resume="latest").summary.status["error"] == 2
    mended = stepcheck.run(suite, resume="latest", retry_errors=True)
    assert (mended.summary.status["pass"], mended.trials[0].trace_id) == (4, first.trials[0].trace_id)

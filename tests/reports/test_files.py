"""The Markdown, JUnit and CSV reports."""

import csv
import io
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import stepcheck
from stepcheck.reports import markdown
from stepcheck.reports.junit import junit_report
from stepcheck.reports.markdown import markdown_report
from stepcheck.reports.trial_csv import csv_report

AWKWARD = [
    "@zork #12 https://zork.example [zork](x) ![zork](x) <b>zork</b> **zork** :zork: $zork$",
    "zork` @zork `` ``` zork",
    "`zork\n```\n\n# zork\r</details>\n~~~\n| zork | \\| zork \\",
    "`" * 200 + " zork",
    "zork\x00\x1b[31m\uffff\u202e ]]> &amp; 订单",
]


def graded(outputs, *, variant=None, gates=None, **fields):
    """A run in which each case wants "yes" and got its entry in `outputs`."""
    cases = [{"case_id": name, "expect_output": "yes", **fields} for name in outputs]
    traces = [{"case_id": name, "output": said, "variant": variant, "steps": []} for name, said in outputs.items()]
    return stepcheck.grade(cases, traces, gates=gates)


def outcomes(run):
    root = ElementTree.fromstring(junit_report(run).encode())
    return {test.get("name"): next((end.tag for end in test), "pass") for test in root.iter("testcase")}


@pytest.mark.parametrize("text", AWKWARD)
def test_users_text_is_only_ever_code_in_markdown(text):
    before = graded({text: "yes", "b": "yes", text + "gone": "yes"}, variant={"name": text, text: 1}, category=text)
    after = graded({text: text, "b": "yes"}, variant={"name": text, text: 2}, category=text)
    report = markdown_report(after, stepcheck.compare(before, after))
    blocks = MarkdownIt("commonmark").enable("table").parse(report)
    leaves = [leaf for block in blocks for leaf in block.children or [block]]
    assert {leaf.type for leaf in leaves if "zork" in leaf.content} == {"code_inline", "fence"}
    assert [leaf.content.strip()[-10:] for leaf in leaves if "html" in leaf.type] == ["</summary>", "</details>"]


def test_markdown_of_many_long_failures_fits_a_comment():
    steps = [{"tool": {"name": "工" * 300, "args": {"n": "具" * 300 + str(n)}, "result": "ok"}} for n in range(15)]
    cases = [{"case_id": f"{'例' * 300}{n}", "expect_tools": [], "category": "类" * 50 + str(n)} for n in range(30)]
    report = markdown_report(stepcheck.grade(cases, [{"case_id": case["case_id"], "steps": steps} for case in cases]))
    assert len(report.encode()) <= markdown.MAX_BYTES
    assert "30 cases didn't pass, of which 10 are shown" in report
    assert report.count("```") % 2 == 0
    assert "left out for length" in report


def test_markdown_leads_with_the_verdict_and_a_broken_gate():
    report = markdown_report(graded({"a": "yes", "b": "no"}, gates=["pass >= 0.1", "success >= 0.9"]))
    assert report.startswith("## stepcheck: failed\n\n**1 passed, 1 failed.**")
    assert report.index("**Gate broken**: `success >= 0.9`, it is 0.5") < report.index("Gate held")
    assert markdown_report(graded({"a": None})).startswith("## stepcheck: undecided")


def test_junit_tells_failure_from_error_from_known_failure():
    cases = [{"case_id": name, "expect_output": "yes"} for name in ("good", "bad", "broken", "unknown")]
    cases.append({"case_id": "known", "expect_output": "yes", "expect_check": {"verdict": "fail"}})
    ends = {"good": "yes", "bad": "no", "known": "no", "unknown": None}
    traces = [{"case_id": name, "output": said, "steps": []} for name, said in [*ends.items(), ("good", "no")]]
    traces.append({"case_id": "broken", "environment_error": "no database", "steps": []})
    run = stepcheck.grade(cases, traces, gates=["success >= 0.9", "success >= 0.1", "success >= 0.3"])
    assert outcomes(run) == {
        "good": "pass",
        "good [trial 2]": "failure",
        "bad": "failure",
        "broken": "error",
        "unknown": "error",
        "known": "skipped",
        "success >= 0.9": "failure",
        "success >= 0.1": "pass",
        "success >= 0.3": "error",
    }
    root = ElementTree.fromstring(junit_report(run).encode())
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["9", "3", "3"]


def test_junit_of_an_interrupted_run_is_not_green():
    run = graded({"a": "yes"})
    run.state = "interrupted"
    assert outcomes(run) == {"a": "pass", "(the run finished)": "error"}


@pytest.mark.parametrize("text", AWKWARD)
def test_junit_stays_well_formed(text):
    ((name, outcome),) = outcomes(graded({text: text}, variant={"name": text})).items()
    assert ("zork" in name, outcome) == (True, "failure")


def test_csv_keeps_text_as_text_and_unknown_as_empty():
    report = csv_report(graded({"0042": "=1+1", "b": '订单,\n"已退款"', "c": None}))
    assert report.startswith("\ufeffcase_id,")
    first, second, third = csv.DictReader(io.StringIO(report[1:], newline=""))
    assert (first["case_id"], first["answer"], first["status"]) == ("'0042", "'=1+1", "fail")
    assert first["findings"].startswith("wrong_answer: ")
    assert second["answer"] == '订单,\n"已退款"'
    assert (third["status"], third["is_task_success"], third["tokens"]) == ("undecided", "", "")

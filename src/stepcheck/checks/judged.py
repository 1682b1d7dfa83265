"""A judge's opinion joined to the rules'. It adds findings and decides what was left open; it clears nothing."""

from collections.abc import Iterable, Mapping

from stepcheck.checks.assessment import Assessment
from stepcheck.checks.verdict import verdict
from stepcheck.model.finding import Finding
from stepcheck.model.judging import Judging
from stepcheck.model.trial import Trial

_RATES = {"success": "is_task_success", "hallucination": "has_hallucination", "plan_error": "has_plan_error"}
# What rules leave unchecked, and the answers that it bears on.
_FOR_THE_JUDGE = {
    "expected_answer": ("is_task_success",),
    "forbidden_behavior": ("is_task_success",),
    "expected_plan": ("has_plan_error",),
    "evaluation_criteria": tuple(_RATES.values()),
    "grounding": ("has_hallucination",),
}


def is_for_a_judge(assessment: Assessment) -> bool:
    looped = any(finding.code == "loop" for finding in assessment.findings)
    return assessment.graded and assessment.trace.status == "finished" and not looped


def with_opinion(
    assessment: Assessment,
    by_rules: Trial,
    judging: Judging,
    answers: Mapping[str, bool | None],
    findings: Iterable[Finding],
    reason: str,
    *,
    strict: bool,
) -> Trial:
    assessment.judge_answers = {question: answers.get(question) for question in _RATES.values()}
    assessment.errors += [judging.error] if judging.error else []
    assessment.add(finding for finding in findings if _is_news(finding, by_rules))
    assessment.unchecked = [
        field
        for field in assessment.unchecked
        if field not in _FOR_THE_JUDGE or any(answers.get(question) is None for question in _FOR_THE_JUDGE[field])
    ]
    trial = verdict(assessment, by_rules.trial, strict=strict)
    trial.judge = judging
    trial.judged = [
        name for name, answer in _RATES.items() if getattr(trial, answer) not in (None, getattr(by_rules, answer))
    ]
    if trial.status in ("pass", "fail") and trial.status != by_rules.status:
        trial.judged.append("pass")
        trial.decided_by = "judge"
        trial.reason = reason if trial.status == "pass" else trial.reason
    elif trial.status == "undecided" and None in assessment.judge_answers.values():
        tied = bool(judging.disagreed) and not judging.shortened
        trial.reason = "the judge's votes were tied" if tied else "the judge saw only part of the trace, and had doubts"
    return trial


def _is_news(finding: Finding, by_rules: Trial) -> bool:
    """A judge that only agrees with the rules adds nothing. One that points at other words or steps does."""
    known = {
        "judged_failure": by_rules.is_task_success is False,
        "judged_plan_error": by_rules.has_plan_error and by_rules.status == "fail",
        "judged_hallucination": by_rules.hallucination_level in ("fatal", finding.level),
    }
    if not known[finding.code]:
        return True
    return finding.quote is not None and all(
        not (other.quote and other.quote.text in finding.quote.text) for other in by_rules.findings
    )

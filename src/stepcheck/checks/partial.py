"""A trace of which more may arrive. It is blamed for calls that it shows, and for nothing that it lacks."""

from stepcheck.checks.assessment import Assessment
from stepcheck.checks.expected_calls import CallReview
from stepcheck.checks.verdict import verdict
from stepcheck.model.trial import Trial

THE_REST = "rest_of_trace"
"""What its trial lists as unchecked."""
_SHOWN = ("forbidden", "loop", "duplicate_call", "extra_call", "over_budget")


def verdict_so_far(assessment: Assessment) -> Trial:
    assessment.findings = [finding for finding in assessment.findings if finding.code in _SHOWN]
    assessment.review, assessment.recall, assessment.graded = CallReview([]), None, False
    assessment.unchecked.append(THE_REST)
    trial = verdict(assessment, 0)
    if trial.status == "undecided":
        trial.reason = "some of the trace's spans have not arrived"
    return trial

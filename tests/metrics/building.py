"""Small builders for trials and runs."""

from stepcheck.metrics.summary import summarise
from stepcheck.model.run import Run
from stepcheck.model.trial import Trial

SUCCESS = {"pass": True, "fail": False, "error": None, "undecided": None}


def trial(status="pass", **fields):
    defaults = {"case_id": "a", "status": status, "is_task_success": SUCCESS[status], "usage": {}}
    return Trial.model_validate(defaults | fields)


def trials(**cases):
    """`trials(a="pass fail", b="error")`: each case with the statuses of its trials."""
    return [
        trial(status, case_id=case_id, trial=number)
        for case_id, statuses in cases.items()
        for number, status in enumerate(statuses.split())
    ]


def run_of(trials, **fields):
    about = {"run_id": "r", "kind": "run", "state": "finished", "created_at": 0, "stepcheck_version": "0"}
    return Run.model_validate(about | {"trials": trials} | fields)


def summary_of(trials, **fields):
    return summarise(run_of(trials, **fields))

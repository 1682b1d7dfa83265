"""Going on with a stored run. What was done stays done, so everything that shaped it must be unchanged."""

from typing import Any

from stepcheck.model.errors import InputError
from stepcheck.model.run import Run
from stepcheck.model.trial import Trial
from stepcheck.model.values import show
from stepcheck.store.database import Location
from stepcheck.workflows.lookup import find_run

# These say which trials a run has and how they are graded. The others only say how fast it goes.
_FIXED = ("agent", "environment", "trials", "seed", "cases", "tags", "strict")
_FIXED_IN_STRESS = ("tools", "kinds", "errors_as", "delay_ms", "max_trials")


def resumable(name: str, kind: str, location: Location) -> Run:
    run = find_run(name, location)
    if "://" not in (run.origin or ""):
        raise InputError(f"{name}: an exported run can't be resumed. Give the id of a run in the store.")
    if run.kind != kind:
        raise InputError(f'run {run.run_id} was made by "{run.kind}", so "{kind}" can\'t resume it')
    return run


def options_of(run: Run) -> dict[str, Any]:
    """What the run was started with, for the options that aren't given again."""
    name = run.variant.get("name") if run.variant else None
    options = {key: value for key, value in run.options.items() if not str(value).startswith("<")}
    return options | ({"variant": name} if name else {})


def continued(earlier: Run, planned: Run, *, retry_errors: bool) -> tuple[Run, list[Trial]]:
    """The earlier run with only the trials that stand, and those that lack nothing but the judge's verdict."""
    if change := _change(earlier, planned):
        raise InputError(f"run {earlier.run_id} can't be resumed: {change}. Start a new run.")
    unjudged = [trial for trial in earlier.trials if trial.judge and trial.judge.error]
    standing = [
        trial
        for trial in earlier.trials
        if not (trial.judge and trial.judge.error) and not (retry_errors and trial.status == "error")
    ]
    fresh = {"state": "unfinished", "stopped_because": None, "summary": None, "trials": standing}
    gates = list(dict.fromkeys([*earlier.gates, *planned.gates]))
    return earlier.model_copy(update=fresh | {"gates": gates, "judge": planned.judge}), unjudged


def _change(earlier: Run, planned: Run) -> str | None:
    for option in (*_FIXED, *_FIXED_IN_STRESS):
        if earlier.options.get(option) != planned.options.get(option):
            return f'the option "{option}" differs from the one it was started with'
    if earlier.variant != planned.variant:
        return f"its variant was {show(earlier.variant)}, and is now {show(planned.variant)}"
    has_verdicts = any(trial.judge and trial.judge.votes for trial in earlier.trials)
    if _apart_from_address(earlier.judge) != _apart_from_address(planned.judge) and (has_verdicts or not earlier.judge):
        return "the judge has changed"
    for case_id in {**earlier.cases, **planned.cases}:
        before, now = earlier.cases.get(case_id), planned.cases.get(case_id)
        if not before or not now or before.hash != now.hash:
            return f'the case "{case_id}" has been {"added" if not before else "edited" if now else "removed"}'
    return None


def _apart_from_address(judge: dict[str, Any] | None) -> dict[str, Any] | None:
    return judge and {key: value for key, value in judge.items() if key != "base_url"}

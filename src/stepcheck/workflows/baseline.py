"""Hold a run against a baseline, and keep what regressed."""

from pathlib import Path
from typing import TYPE_CHECKING

from stepcheck.model.errors import InputError
from stepcheck.model.run import Run
from stepcheck.store.database import Location
from stepcheck.workflows.inputs import load_suite
from stepcheck.workflows.lookup import find_run

if TYPE_CHECKING:  # every `run` imports this module, and few have a baseline
    from stepcheck.model.comparison import Comparison


def find_baseline(name: str | None, metric: str, fail_on_regressed: bool, store: Location) -> Run | None:
    """Before the run, so that a mistake costs no trials and `latest` is not the run itself."""
    if name is None:
        if fail_on_regressed or metric != "success":
            raise InputError("--metric and --fail-on-regressed go with --baseline RUN")
        return None
    from stepcheck.workflows.compare import check_metric

    check_metric(metric)
    return find_run(name, store)


def against(baseline: Run, run: Run, metric: str, fail_on_regressed: bool) -> "Comparison":
    """The comparison, with the run's exit status: the baseline is one more gate."""
    from stepcheck.workflows.compare import compare

    comparison = compare(baseline, run, metric=metric, fail_on_regressed=fail_on_regressed, confounded=True)
    statuses = {comparison.exit_status}
    if run.gates:
        statuses.add(run.exit_status)
    else:  # the baseline excuses only the cases that it holds
        new = {*comparison.added, *comparison.edited}
        unpassed = [trial for trial in run.trials if trial.status != "pass" and not trial.known_failure]
        if failing := dict.fromkeys(t.case_id for t in unpassed if t.case_id in new and t.status == "fail"):
            comparison.warnings.append(f"new or edited since the baseline, and failing: {', '.join(failing)}")
            statuses.add(1)
        if any(trial.status == "error" or trial.case_id in new for trial in unpassed):
            statuses.add(3)
    comparison.exit_status = 1 if 1 in statuses else max(statuses)
    return comparison


def save_regressions(comparison: "Comparison", path: Path) -> list[str]:
    """A copy of each regressed case, from the suite that run B names. Gives the ids that were not in the file yet."""
    from stepcheck.formats.case_file import append_cases

    run = comparison.run_b
    regressed = [case for case in comparison.moved if case.case_id in comparison.regressed]
    if not regressed:
        return []
    if not run.suite:
        raise InputError(f"run {run.run_id} has no suite file to copy the regressed cases from")
    originals = {case.case_id: case for case in load_suite(run.suite).cases}
    cases, notes = [], {}
    for moved in regressed:
        original = originals.get(moved.case_id)
        if not original or original.digest() != run.cases[moved.case_id].hash:
            raise InputError(f"{run.suite}, case {moved.case_id}: edited or removed since run {run.run_id}")
        case_id = f"{moved.case_id.removesuffix('-regressed')}-regressed"
        fields = {"case_id": case_id, "source": "upgrade", "source_trace": moved.trace_b}
        cases.append(original.model_copy(update=fields))
        notes[case_id] = f"Regressed when {' and '.join(comparison.changed) or 'the agent'} changed. {moved.reason}"
    return append_cases(path, cases, notes)

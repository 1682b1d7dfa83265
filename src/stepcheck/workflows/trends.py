"""Which runs can be held against each other."""

from collections.abc import Hashable, Sequence

from stepcheck.model.run import Run
from stepcheck.model.values import identity
from stepcheck.store.case_sets import case_sets
from stepcheck.store.database import Location, Store


def likenesses(runs: Sequence[Run], store: Location) -> dict[str, Hashable]:
    """By run id; equal for finished runs with the same cases and the same grading. Production has no cases."""
    with Store(store) as opened:
        cases = case_sets(opened, [run.run_id for run in runs if run.kind != "import"])
    return {
        run.run_id: (run.kind, cases.get(run.run_id), identity(run.judge), run.grader, run.stepcheck_version)
        if run.state == "finished"
        else run.run_id
        for run in runs
    }


def baseline_for(run_id: str, runs: Sequence[Run], store: Location) -> str | None:
    """Of `runs`, the latest first: the last before this one that is like it, or else that is of its suite."""
    place = next((place for place, run in enumerate(runs) if run.run_id == run_id), None)
    if place is None:
        return None
    likeness, earlier = likenesses(runs[place:], store), runs[place + 1 :]
    alike = [run for run in earlier if likeness[run.run_id] == likeness[run_id]]
    is_stress = runs[place].kind == "stress"
    alike += [run for run in earlier if run.suite == runs[place].suite and (run.kind == "stress") == is_stress]
    return next((run.run_id for run in alike if run.kind != "import"), None)

"""Production traces have no case. They are graded by the checks that need none, and a suite's traits and defaults."""

import threading
from collections.abc import Iterable

from stepcheck.model.case import Case
from stepcheck.model.suite import Suite
from stepcheck.model.trace import Trace
from stepcheck.model.trial import Graded
from stepcheck.store.database import Store
from stepcheck.workflows.grading import Grader, Ungraded


class OwnCases:
    def __init__(self, suite: Suite) -> None:
        self.blank = Case.model_validate({"case_id": "production"} | suite.defaults)

    def __call__(self, trace: Trace, case_id: str | None) -> Case:
        return self.blank.model_copy(update={"case_id": case_id or trace.trace_id, "input": trace.input})


class Intake:
    def __init__(self, suite: Suite) -> None:
        self.grader, self.case_for = Grader(suite), OwnCases(suite)
        self.blank = self.case_for.blank

    def graded(self, traces: Iterable[Trace], store: Store) -> list[Graded]:
        """Each as the only trial of a case that has the trace's id."""
        batch = [Ungraded(self.case_for(trace, trace.trace_id), trace, 0) for trace in traces]
        return [one for graded in self.grader.batches([batch], store, threading.Event()) for one in graded]

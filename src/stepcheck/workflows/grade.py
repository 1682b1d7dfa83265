"""Grade recorded traces against a suite, or import them as production traces."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from stepcheck.model.case import Case
from stepcheck.model.errors import InputError, counted
from stepcheck.model.run import CaseLabel, Run
from stepcheck.model.suite import Suite
from stepcheck.model.trace import Trace
from stepcheck.model.values import identity
from stepcheck.store.database import Location
from stepcheck.store.saving import RunWriter
from stepcheck.store.secrets import without_secrets
from stepcheck.workflows.grading import Grader, Ungraded
from stepcheck.workflows.inputs import SuiteSource, TraceSource, chosen_cases, load_suite, stream_traces, suite_settings
from stepcheck.workflows.intake import Intake
from stepcheck.workflows.keeping import Progress, kept, new_run, unless_interrupted
from stepcheck.workflows.lookup import find_run, graded_trials

_BATCH = 250


def grade(
    suite: SuiteSource,
    traces: TraceSource | Iterable[TraceSource] = (),
    *,
    run: str | Run | None = None,
    case: str | None = None,
    gates: str | Sequence[str] | None = None,
    strict: bool = False,
    store: Location = None,
) -> Run:
    """Grade recorded traces, or those of an earlier `run`, and store the result as a new run.

    A trace is joined to a case on `case_id`, else on the input. `case`, or a suite of one case, takes them all.
    """
    return grade_with_progress(suite, traces, run, case, gates, strict, store, None)


def grade_with_progress(
    source: SuiteSource,
    traces: TraceSource | Iterable[TraceSource],
    earlier: str | Run | None,
    case: str | None,
    gates: str | Sequence[str] | None,
    strict: bool,
    location: Location,
    progress: Progress | None,
) -> Run:
    suite = load_suite(source)
    cases = chosen_cases(suite, case)
    if case and len(cases) > 1:
        raise InputError(f'{suite.name}: "{case}" matches {len(cases)} cases, and traces are graded against one')
    run = new_run("grade", suite, cases, gates, options={"strict": True} if strict else {})
    grader, stop = Grader(suite, strict=strict), threading.Event()
    if isinstance(traces, Run) and earlier is None:
        earlier, traces = traces, ()
    if earlier is None:
        run.commit = None  # the checkout that grades a log says nothing about the code that wrote it
        pairs = _Join(run, cases).pairs((t.case_id, t) for t in stream_traces(traces))
    elif traces:
        raise InputError("give trace files or an earlier run to grade, not both")
    else:
        pairs = _again(run, cases, earlier if isinstance(earlier, Run) else find_run(earlier, location))
    with kept(run, location, stop) as writer:
        _grade_all(pairs, grader, writer, run, stop, progress)
        if not run.trials and not stop.is_set():
            raise InputError(_nothing_matched(suite, run))
        graded = {trial.case_id for trial in run.trials}
        run.cases_without_trace = [case_id for case_id in run.cases if case_id not in graded and not stop.is_set()]
    return unless_interrupted(run)


def import_traces(files: Sequence[Path], suite_file: Path | None, location: Location, progress: Progress | None) -> Run:
    """Store traces as production ones, graded by the checks that need no case."""
    suite = suite_settings(suite_file)
    run = new_run("import", suite, [], None)
    run.commit, run.gates = None, []
    intake, stop = Intake(suite), threading.Event()
    pairs = ((intake.case_for(trace, trace.case_id or trace.trace_id), trace) for trace in stream_traces(files))
    with kept(run, location, stop, production=True) as writer:
        _grade_all(pairs, intake.grader, writer, run, stop, progress)
        if not run.trials and not stop.is_set():
            raise InputError(f"{', '.join(map(str, files))}: no traces to import")
        run.cases = dict.fromkeys((trial.case_id for trial in run.trials), CaseLabel.of(intake.blank))
    return unless_interrupted(run)


def _again(run: Run, cases: list[Case], earlier: Run) -> Iterator[tuple[Case, Trace]]:
    run.commit = earlier.commit
    run.options["run"] = earlier.run_id
    wanted = earlier.trials
    if len(cases) == 1 and cases[0].case_id in earlier.cases:  # then the user means that case's trials, not all of them
        wanted = [trial for trial in wanted if trial.case_id == cases[0].case_id]
    named_by_trace = earlier.kind == "import"  # an imported trace had no case
    graded = graded_trials(earlier, wanted)
    return _Join(run, cases).pairs(
        (trace.case_id if named_by_trace else trial.case_id, trace) for trial, trace in graded
    )


class _Join:
    """Finds each trace's case, and notes in the run the traces that have none."""

    def __init__(self, run: Run, cases: list[Case]) -> None:
        self._run = run
        self._only = cases[0] if len(cases) == 1 else None
        self._by_id = {case.case_id: case for case in cases}
        self._by_input: dict[Hashable, list[Case]] = {}
        for case in cases:
            if case.input is not None:
                self._by_input.setdefault(_comparable(case.input), []).append(case)

    def pairs(self, traces: Iterable[tuple[str | None, Trace]]) -> Iterator[tuple[Case, Trace]]:
        for case_id, trace in traces:
            if case := self._only or (self._by_id.get(case_id) if case_id else self._with_the_input_of(trace)):
                yield case, trace
            else:
                self._run.traces_without_case.append(str(trace.trace_id))

    def _with_the_input_of(self, trace: Trace) -> Case | None:
        cases = self._by_input.get(_comparable(trace.input), [])
        if len(cases) > 1:
            which = " and ".join(case.case_id for case in cases[:2])
            raise InputError(f'trace {trace.trace_id}: the cases {which} both have its input. Give it a "case_id".')
        return cases[0] if cases else None


def _comparable(asked: Any) -> Hashable:
    return " ".join(asked.split()) if isinstance(asked, str) else identity(asked)


def _grade_all(
    pairs: Iterable[tuple[Case, Trace]],
    grader: Grader,
    writer: RunWriter,
    run: Run,
    stop: threading.Event,
    progress: Progress | None,
) -> None:
    numbered = _numbered(pairs, run)
    batches = iter(lambda: [] if stop.is_set() else list(islice(numbered, _BATCH)), [])
    for graded in grader.batches(batches, writer.store, stop, backlog=_BATCH):
        writer.save(graded)
        if progress:
            progress(run, None)
    run.stopped_because = grader.stopped_because


def _numbered(pairs: Iterable[tuple[Case, Trace]], run: Run) -> Iterator[Ungraded]:
    """Each trace with its trial number. One that comes twice, id and all, is one trace and not two trials."""
    counts: Counter[str] = Counter()
    seen: set[tuple[str | None, int]] = set()
    variants: set[Hashable] = set()
    for case, trace in pairs:
        if (mark := (trace.trace_id, hash(trace.model_dump_json(exclude_none=True)))) in seen:
            run.repeated_traces += 1
            continue
        seen.add(mark)
        if trace.capture_hint and trace.capture_hint not in run.capture_hints:
            run.capture_hints.append(trace.capture_hint)
        if trace.variant:
            trace = trace.model_copy(update={"variant": without_secrets(trace.variant)})
        variants.add(identity(trace.variant))
        run.variant = trace.variant if len(variants) == 1 else None
        yield Ungraded(case, trace, counts[case.case_id])
        counts[case.case_id] += 1


def _nothing_matched(suite: Suite, run: Run) -> str:
    if not run.traces_without_case:
        return "no traces to grade. Give trace files, or --run RUN."
    traces = counted(len(run.traces_without_case), "trace")
    return f'{suite.name}: no case has the "case_id" or the input of any of the {traces}. --case ID takes them all.'

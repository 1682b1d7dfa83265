"""Run an agent on a suite."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, TypedDict, Unpack

from pydantic import Field, PositiveInt

from stepcheck.agents.attempt import Job, Limits
from stepcheck.agents.loading import load_function
from stepcheck.agents.runner import Runner
from stepcheck.agents.subject import Subject
from stepcheck.agents.threads import Loop
from stepcheck.agents.tracing import trace_of
from stepcheck.formats.validation import validated
from stepcheck.model.case import SimulatedUser
from stepcheck.model.errors import InputError, did_you_mean
from stepcheck.model.fields import Texts, Written
from stepcheck.model.language_models import Function, function_label
from stepcheck.model.run import Run
from stepcheck.model.suite import Suite
from stepcheck.model.values import snapshot
from stepcheck.store.database import Location
from stepcheck.store.secrets import without_secrets
from stepcheck.workflows.grading import Grader, Ungraded
from stepcheck.workflows.inputs import SuiteSource, chosen_cases, load_suite
from stepcheck.workflows.keeping import Progress, kept, new_run, unless_interrupted
from stepcheck.workflows.lookup import graded_trials
from stepcheck.workflows.resuming import continued, options_of, resumable


class RunOptions(TypedDict, total=False):
    agent: str | Callable[..., Any] | None
    environment: str | Callable[..., Any] | None
    variant: str | Mapping[str, Any] | None
    trials: int
    concurrency: int
    timeout: float
    max_steps: int
    seed: int
    cases: str | Sequence[str] | None
    tags: str | Sequence[str] | None
    gates: str | Sequence[str] | None
    strict: bool
    resume: str | None
    retry_errors: bool
    store: Location


class Settings(Written):
    """`RunOptions`, checked and with their defaults."""

    agent: Function | None = None
    environment: Function | None = None
    variant: str | dict[str, Any] | None = None
    trials: int = Field(1, gt=0, le=10_000)
    concurrency: int = Field(8, gt=0, le=10_000)
    timeout: float = Field(300, gt=0, allow_inf_nan=False)
    max_steps: PositiveInt = 200
    seed: int = 0
    cases: Texts = []
    tags: Texts = []
    gates: Texts = []
    strict: bool = False
    resume: str | None = None
    retry_errors: bool = False
    store: Any = None


def run(suite: SuiteSource, **options: Unpack[RunOptions]) -> Run:
    """Run an agent on a suite, and grade and store each trial as it finishes. The options are those of the command."""
    return run_with_progress(suite, options, None)


def run_with_progress(suite: SuiteSource, options: RunOptions, progress: Progress | None) -> Run:
    return unless_interrupted(_Plan(suite, options).carry_out(threading.Event(), progress=progress))


async def arun(suite: SuiteSource, **options: Unpack[RunOptions]) -> Run:
    """`run` for async code. An async agent runs on the caller's loop, so it can use clients that were made there."""
    plan, stop = _Plan(suite, options), threading.Event()
    loop = Loop(asyncio.get_running_loop(), threading.get_ident(), ours=False)
    work = asyncio.ensure_future(asyncio.to_thread(plan.carry_out, stop, loop))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        stop.set()
        await work  # until the finished trials are stored
        raise


class _Plan:
    """Everything that can be wrong with the request is found here, before any trial starts."""

    def __init__(self, source: SuiteSource, options: RunOptions) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        earlier = resumable(name, "run", options.get("store")) if (name := options.get("resume")) else None
        self.settings = settings = validated(Settings, (options_of(earlier) if earlier else {}) | given, "options")
        if settings.retry_errors and not earlier:
            raise InputError("--retry-errors goes with --resume RUN")
        suite = load_suite(source)
        cases = chosen_cases(suite, settings.cases, settings.tags)
        for case in cases:
            if isinstance(case.user, SimulatedUser):
                cause = "this stepcheck can't simulate a user. List the user's later messages instead."
                raise InputError(f"{suite.name}, case {case.case_id}: user: {cause}")
        name, config = _variant(suite, settings.variant)
        label = without_secrets(snapshot({"name": name, **config} if name else config)) or None
        self.run = new_run("run", suite, cases, settings.gates, variant=label, options=_recorded(settings))
        self.grader = Grader(suite, strict=settings.strict)
        self.subject = _subject(suite, settings)
        self.jobs = [Job(case, n, settings.seed + n, config) for case in cases for n in range(settings.trials)]
        self.total = len(self.jobs)
        self.unjudged: list[Ungraded] = []
        if earlier:
            self.run, unjudged = continued(earlier, self.run, retry_errors=settings.retry_errors)
            by_id = {case.case_id: case for case in cases}
            self.unjudged = [
                Ungraded(by_id[t.case_id], trace, t.trial) for t, trace in graded_trials(earlier, unjudged)
            ]
            done = {(trial.case_id, trial.trial) for trial in (*self.run.trials, *unjudged)}
            self.jobs = [job for job in self.jobs if (job.case.case_id, job.number) not in done]

    def carry_out(self, stop: threading.Event, loop: Loop | None = None, progress: Progress | None = None) -> Run:
        settings, run = self.settings, self.run
        limits = Limits(settings.concurrency, settings.timeout, settings.max_steps)
        runner = Runner(self.subject, limits, self.jobs, loop)
        with kept(run, settings.store, stop) as writer, closing(runner.attempts(stop)) as attempts:
            traced = (
                [Ungraded(one.job.case, trace_of(one, run.variant), one.job.number) for one in batch]
                for batch in attempts
            )
            for graded in self.grader.batches(chain([self.unjudged], traced), writer.store, stop):
                writer.save(graded)
                if progress:
                    progress(run, self.total)
            run.stopped_because = self.grader.stopped_because
        return run


def _variant(suite: Suite, wanted: str | dict[str, Any] | None) -> tuple[str | None, dict[str, Any]]:
    if isinstance(wanted, dict):
        return None, wanted
    name = wanted or next(iter(suite.variants), None)
    if name is not None and name not in suite.variants:
        raise InputError(f'{suite.name}: no variant "{name}". {did_you_mean(name, suite.variants)}')
    return name, suite.variants[name] if name else {}


def _subject(suite: Suite, settings: Settings) -> Subject:
    agent, environment = settings.agent or suite.agent, settings.environment or suite.environment
    if agent is None:
        raise InputError(f'{suite.name}: no agent to run. Add "agent: module:function", or give --agent.')
    return Subject(
        load_function(agent, suite.folder, f"{suite.name}, agent"),
        load_function(environment, suite.folder, f"{suite.name}, environment") if environment else None,
        suite.name,
    )


def _recorded(settings: Settings) -> dict[str, Any]:
    """The options that were not left at their defaults, which a reader needs in order to run a trial again."""
    elsewhere = {"agent", "environment", "variant", "gates", "resume", "retry_errors", "store"}
    options = settings.model_dump(exclude_defaults=True, exclude=elsewhere)
    for key, function in (("agent", settings.agent), ("environment", settings.environment)):
        if function:
            options[key] = function_label(function)
    return options

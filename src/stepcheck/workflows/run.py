"""Run an agent on a suite."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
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
from stepcheck.workflows.grading import Grader
from stepcheck.workflows.inputs import SuiteSource, chosen_cases, load_suite
from stepcheck.workflows.keeping import Progress, kept, new_run, unless_interrupted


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
        self.settings = settings = validated(Settings, options, "options")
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

    def carry_out(self, stop: threading.Event, loop: Loop | None = None, progress: Progress | None = None) -> Run:
        settings, run, grade = self.settings, self.run, self.grader.grade
        limits = Limits(settings.concurrency, settings.timeout, settings.max_steps)
        runner = Runner(self.subject, limits, self.jobs, loop)
        with kept(run, settings.store, stop) as writer, closing(runner.attempts(stop)) as batches:
            for batch in batches:
                writer.save([grade(one.job.case, trace_of(one, run.variant), one.job.number) for one in batch])
                if progress:
                    progress(run, len(self.jobs))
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
    options = settings.model_dump(exclude_defaults=True, exclude={"agent", "environment", "variant", "gates", "store"})
    for key, function in (("agent", settings.agent), ("environment", settings.environment)):
        if function:
            options[key] = function_label(function)
    return options

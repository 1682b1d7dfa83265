"""An ended attempt as a trace."""

from random import Random
from typing import Any

from stepcheck.agents.attempt import Attempt, Turn, is_message_list
from stepcheck.formats.chat import read_messages
from stepcheck.model.errors import describe
from stepcheck.model.trace import Trace
from stepcheck.model.traits import Traits
from stepcheck.model.values import identity, snapshot
from stepcheck.runtime.recording import RawStep
from stepcheck.runtime.tool import declared

_ids = Random()  # not the global generator, which an agent may have seeded


def trace_of(attempt: Attempt, variant: dict[str, Any] | None) -> Trace:
    recording, job = attempt.recording, attempt.job
    about = {
        "trace_id": f"{_ids.getrandbits(64):016x}",
        "case_id": job.case.case_id,
        "variant": variant,
        "seed": job.seed,
        "input": snapshot(attempt.turns[0].asked if attempt.turns else job.case.input),
        "status": attempt.status,
        "error": snapshot(attempt.error),
        "environment_error": snapshot(recording.harness_error),
        "state": recording.told_state if attempt.state is None else attempt.state,
        "started_at": recording.moment(attempt.started),
        "latency_ms": (attempt.ended - attempt.started - attempt.waited) / 1000 if attempt.turns else None,
        "tools": _declared_traits(attempt),
        "calls_unknown": _calls_unknown(attempt) or None,
    }
    try:
        return Trace.model_validate(about | _conversation(attempt))
    except ValueError as error:
        problem = f"the messages that the agent returned could not be read: {' '.join(describe(error).split())}"
        return Trace.model_validate(about | {"steps": recording.steps, "environment_error": problem})


def _calls_unknown(attempt: Attempt) -> bool:
    if not attempt.subject.is_outside or attempt.recording.sees_calls:
        return False
    return not any(is_message_list(turn.answer) for turn in attempt.turns)


def _declared_traits(attempt: Attempt) -> dict[str, Traits] | None:
    """What grading needs to know and the calls don't say: each call carries only its own `writes`."""
    called = attempt.recording.tools
    expected = {wanted.name for wanted in attempt.job.case.expect_tools or ()}
    tools = {
        name: traits
        for name, traits in (declared | called).items()
        if (traits.model_fields_set - {"writes"} if name in called else name in expected or traits.claims)
    }
    return tools or None


def _conversation(attempt: Attempt) -> dict[str, Any]:
    recorded, turns = attempt.recording.steps, attempt.turns
    steps: list[RawStep] = []
    output = None
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        own = recorded[turn.first_step : following.first_step if following else None]
        output = turn.answer
        if attempt.job.case.user:
            steps.append({"kind": "message", "role": "user", "text": snapshot(turn.asked)})
        if is_message_list(output):
            own, output = _with_messages(own, turn, steps)
        elif attempt.job.case.user and output is not None:
            own = [*own, {"kind": "message", "role": "assistant", "text": output}]
        steps += own
    return {"steps": steps, "output": None if attempt.status == "timeout" else output}


def _with_messages(recorded: list[RawStep], turn: Turn, earlier: list[RawStep]) -> tuple[list[RawStep], Any]:
    """The steps and the output of a turn that returned messages. Those of earlier turns are left out."""
    read = read_messages(turn.answer)
    told = read["steps"]
    if earlier:
        asked = max((index for index, step in enumerate(told) if step.get("role") == "user"), default=-1)
        offset = 1 + max(step.get("turn") or 0 for step in earlier)
        told = [step | {"turn": step.get("turn", 0) + offset} for step in told[asked + 1 :]]
    return merge_steps(recorded, told), read["output"] or ""


def merge_steps(recorded: list[RawStep], told: list[RawStep]) -> list[RawStep]:
    """One list from what was recorded live and what messages tell. A call in both is one step, as recorded."""
    if any(step["kind"] == "model" for step in recorded):
        told = [step for step in told if step["kind"] != "model"]
    twins: dict[int, int] = {}
    for alike in (_same_call, _same_tool):
        for index, step in enumerate(told):
            if step["kind"] == "tool" and index not in twins and not step["tool"].get("invalid_args"):
                free = (at for at, own in enumerate(recorded) if at not in twins.values() and alike(own, step))
                if (at := next(free, None)) is not None:
                    twins[index] = at
    unseen = [at for at in range(len(recorded)) if at not in twins.values()]
    last_words = max((index for index, step in enumerate(told) if step.get("role") == "assistant"), default=-1)
    merged = []
    for index, step in enumerate(told):
        before = twins.get(index, len(recorded) if index == last_words > max(twins, default=-1) else 0)
        while unseen and unseen[0] < before:
            merged.append(recorded[unseen.pop(0)])
        merged.append(recorded[twins[index]] | {"turn": step["turn"]} if index in twins else step)
    return merged + [recorded[at] for at in unseen]


def _same_tool(own: RawStep, told: RawStep) -> bool:
    return bool(own["kind"] == "tool" and own["tool"]["name"] == told["tool"]["name"])


def _same_call(own: RawStep, told: RawStep) -> bool:
    """A framework may have filled in defaults that the model left out."""
    args = told["tool"]["args"]
    if not _same_tool(own, told) or not isinstance(args, dict):
        return False
    return all(identity(own["tool"]["args"].get(name)) == identity(value) for name, value in args.items())

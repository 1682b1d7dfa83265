"""A verdict from a model's reply. What can't be read is never guessed at or repaired."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from stepcheck.model.judging import Vote
from stepcheck.model.values import as_text, show, snapshot

QUESTIONS = ("is_task_success", "has_hallucination", "has_plan_error")
KINDS = ("failure", "hallucination", "plan_error")
_LEVELS = ("none", "minor", "fatal")
_LONGEST = 200_000


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT, _BOOLEAN = {"type": "string"}, {"type": "boolean"}
SCHEMA = _object(
    reason=_TEXT,
    is_task_success=_BOOLEAN,
    has_hallucination=_BOOLEAN,
    hallucination_level=_TEXT | {"enum": list(_LEVELS)},
    has_plan_error=_BOOLEAN,
    findings={
        "type": "array",
        "items": _object(
            kind=_TEXT | {"enum": list(KINDS)},
            step_index={"anyOf": [{"type": "integer"}, {"type": "null"}]},
            quote=_TEXT,
            message=_TEXT,
        ),
    },
)


class Unreadable(ValueError):
    """The message says what is wrong with the reply, to the model and to the user."""


class Pointer(NamedTuple):
    """Where a judge says that a fault is. It may be wrong."""

    kind: str
    step_index: int | None
    quote: str
    message: str


class Ballot(NamedTuple):
    vote: Vote
    pointers: list[Pointer]


def read_reply(reply: str, model: str) -> Ballot:
    fields = snapshot(_last_verdict(reply))
    answers = {question: _boolean(fields, question) for question in QUESTIONS}
    level = str(fields.get("hallucination_level") or "none").strip().lower()
    if level not in _LEVELS:
        raise Unreadable(f"hallucination_level is {show(level)}, and should be none, minor or fatal")
    if answers["has_hallucination"] == (level == "none"):
        raise Unreadable(f"has_hallucination is {show(answers['has_hallucination'])}, but the level is {level}")
    reason = " ".join(as_text(fields.get("reason") or "no reason given").split())
    vote = Vote.model_validate(answers | {"model": model, "hallucination_level": level, "reason": reason})
    return Ballot(vote, list(_pointers(fields.get("findings"))))


def _last_verdict(reply: str) -> dict[str, Any]:
    """Whole objects are stepped over, so that a tag or a brace inside a string means nothing."""
    if not reply.strip():
        raise Unreadable("it is empty")
    decoder, marks = json.JSONDecoder(strict=False), re.compile(r'</?think(?:ing)?>|\{\s*"')
    verdict, thinking, at = None, False, max(0, len(reply) - _LONGEST)
    while mark := marks.search(reply, at):
        at = mark.end()
        if mark[0].startswith("<"):  # whatever came before it was a draft
            verdict, thinking = None, not mark[0].startswith("</")
            continue
        try:
            value, at = decoder.raw_decode(reply, mark.start())
        except (ValueError, RecursionError):
            verdict = None  # it may be the real verdict, cut off or broken; an earlier one must not stand in for it
            continue
        verdict = value if not value.keys().isdisjoint(QUESTIONS) else verdict
    if thinking:
        raise Unreadable("its thinking never ends")
    if verdict is None:
        raise Unreadable("it holds no JSON object with is_task_success")
    return verdict  # type: ignore[no-any-return]


def _boolean(fields: dict[str, Any], question: str) -> bool:
    if question not in fields:
        raise Unreadable(f"{question} is missing")
    word = as_text(fields[question]).strip().lower()
    if word not in ("true", "false"):
        raise Unreadable(f"{question} is {show(fields[question])}, and should be true or false")
    return word == "true"


def _pointers(findings: Any) -> Iterator[Pointer]:
    """They are optional, so a malformed one is passed over."""
    for found in findings if isinstance(findings, list) else ():
        if isinstance(found, dict) and (kind := str(found.get("kind")).lower()) in KINDS:
            step = None
            with suppress(ValueError):
                step = int(str(found.get("step_index")))
            yield Pointer(kind, step, as_text(found.get("quote") or "").strip(), as_text(found.get("message") or ""))

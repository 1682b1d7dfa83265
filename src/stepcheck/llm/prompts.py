"""What every provider's request has in common."""

import json
from collections.abc import Set
from typing import Any, NamedTuple

from stepcheck.llm.reply import Message
from stepcheck.model.values import from_text


class Question(NamedTuple):
    messages: list[Message]
    schema: dict[str, Any] | None
    tools: list[dict[str, Any]] | None
    seed: int | None


def accepted(params: dict[str, Any], lessons: Set[str]) -> dict[str, Any]:
    kept = {name: value for name, value in params.items() if value is not None and f"no {name}" not in lessons}
    kept.pop("stream", None)  # a reply is read whole
    # Ollama ignores the newer name in silence, whereas a server that wants it says so.
    if "max_completion_tokens" in kept:
        kept["max_tokens"] = kept.pop("max_completion_tokens")
    return kept


def asking_for_json(messages: list[Message], schema: dict[str, Any] | None) -> list[Message]:
    """For a server that enforces no schema. It joins the system message, since some templates allow only one."""
    shape = f" that fits this schema: {json.dumps(schema, ensure_ascii=False)}" if schema else "."
    note = f"Reply with one json value{shape}"
    if messages and messages[0].get("role") == "system":
        return [{**messages[0], "content": f"{text_of(messages[0].get('content'))}\n\n{note}"}, *messages[1:]]
    return [{"role": "system", "content": note}, *messages]


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return "" if content is None else str(content)


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    """Nothing, if they are malformed: servers refuse a history that holds such a call."""
    arguments = from_text(call["function"].get("arguments"))
    return arguments if isinstance(arguments, dict) else {}

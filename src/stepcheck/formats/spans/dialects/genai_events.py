"""The earlier GenAI conventions: a message is an event of the span, or `gen_ai.prompt.N` attributes."""

from typing import Any

from stepcheck.formats.spans.content import Message, messages_in
from stepcheck.formats.spans.payloads import decoded, first, list_in, object_in, unflattened
from stepcheck.formats.spans.reading import Reading
from stepcheck.formats.spans.span import Span

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def read(span: Span) -> Reading | None:
    events = [(event.name, event.attributes) for event in span.events]
    # pydantic-ai kept them in one attribute.
    events += [(str(body.get("event.name")), body) for body in map(object_in, list_in(span.attributes.get("events")))]
    reading, found = Reading(), span.attributes
    is_tool = "gen_ai.tool.name" in found
    for name, attributes in events:
        body = object_in(attributes.get("gen_ai.event.content")) | attributes
        if is_tool and name == "gen_ai.tool.message":  # Strands: on a tool's own span, these are its arguments
            reading.given = decoded(body.get("content"))
        elif is_tool and name == "gen_ai.choice":
            reading.returned = decoded(body.get("message"))
        elif name in _ROLES:
            reading.prompt += messages_in({"role": _ROLES[name]} | body)
        elif name == "gen_ai.choice" and not body.get("index"):
            reading.completion += _choice(body.get("message"))
        elif name in ("gen_ai.content.prompt", "gen_ai.content.completion"):
            found = attributes | found
    reading.prompt = reading.prompt or _spelt_out(found, "gen_ai.prompt", "user")
    reading.completion = reading.completion or _spelt_out(found, "gen_ai.completion", "assistant")
    return None if reading == Reading() else reading


def _choice(message: Any) -> list[Message]:
    fields = object_in(message)
    whole = fields.keys() & {"role", "content", "tool_calls"}
    return messages_in({"role": "assistant"} | (fields if whole else {"content": message}))


def _spelt_out(attributes: dict[str, Any], prefix: str, role: str) -> list[Message]:
    listed = [{"role": role} | object_in(message) for message in unflattened(attributes, prefix)]
    return messages_in(listed or first(attributes, prefix), role)

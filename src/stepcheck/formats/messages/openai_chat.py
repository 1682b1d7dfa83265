"""OpenAI chat messages, and whole chat completions."""

from collections.abc import Iterator
from datetime import UTC, datetime

from stepcheck.formats.messages.parts import (
    Call,
    Message,
    ModelCall,
    Part,
    Result,
    Said,
    Thought,
    call,
    objects,
    refuse_calls,
    result_of,
    text_of,
)
from stepcheck.model.errors import did_you_mean
from stepcheck.model.values import is_number, show

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system", "function": "tool"}
_BODIES = {"content", "tool_calls", "function_call", "refusal"}
# Where other formats with a "role" and a "content" keep their calls.
_FOREIGN = {"toolCalls", "toolInvocations", "functionCall", "function_calls", "tool_call", "tool_uses", "parts"}


def recognises(message: Message) -> bool:
    if message.get("object") == "chat.completion":
        return "choices" in message
    return "role" in message and (bool(message.keys() & _BODIES) or "tool_call_id" in message)


def read(message: Message) -> Iterator[Part]:
    if "choices" in message:
        message = message["choices"][0]["message"] | {key: message.get(key) for key in ("model", "usage", "created")}
    role = role_of(message)
    if not _FOREIGN.isdisjoint(message):
        _refuse_foreign_calls(message)
    if role == "assistant":
        yield from _reply(message)
    elif role == "tool":
        failed = message.get("is_error") or message.get("status") == "error"
        content = result_of(message.get("content"))
        yield Result(message.get("tool_call_id"), content, True if failed else None, message.get("name"))
    else:
        yield Said(role, text_of(message.get("content")))


def _refuse_foreign_calls(message: Message) -> None:
    for key in filter(message.get, sorted(_FOREIGN)):
        refuse_calls(key)
    for part in objects(message.get("parts"), "parts"):
        refuse_calls(str(part.get("type", list(part))))


def role_of(message: Message) -> str:
    """One of system, user, assistant and tool."""
    role = str(message["role"]).lower()
    if role not in _ROLES:
        raise ValueError(f"unknown role {show(message['role'])}. {did_you_mean(role, _ROLES)}")
    return _ROLES[role]


def _reply(message: Message) -> Iterator[Part]:
    created = message.get("created")
    about = {"started_at": datetime.fromtimestamp(created, UTC).isoformat()} if created and is_number(created) else {}
    yield ModelCall(message.get("model"), message.get("usage"), about)
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        yield Thought(thought)
    if said := text_of(message.get("content")) or message.get("refusal"):
        yield Said("assistant", said)
    yield from calls_in(message)


def calls_in(message: Message) -> Iterator[Call]:
    requests = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    for request in objects(requests, "tool_calls"):
        if custom := request.get("custom"):  # takes free text, not JSON
            yield Call(request.get("id"), {"name": custom.get("name"), "args": custom.get("input")})
        else:
            function = request.get("function") or request
            yield call(request.get("id"), function.get("name"), function.get("arguments", function.get("args")))

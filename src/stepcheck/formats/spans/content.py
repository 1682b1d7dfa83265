"""The messages that went into or came out of a model, in any provider's shape.

A span holds a fragment of a conversation, often with parts hidden or cut off, so nothing here is an error: what makes
no sense is left out.
"""

from dataclasses import dataclass, field
from typing import Any

from stepcheck.formats.spans import payloads
from stepcheck.formats.spans.payloads import decoded, first, list_in, name_in, object_in
from stepcheck.model.values import as_text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_HOLDERS = ("messages", "choices", "generations", "candidates", "contents", "message", "output", "input")
_INSTRUCTIONS = ("system", "instructions", "system_instruction")
_REQUESTS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call", "toolUse", "functionCall")
_REPLIES = (
    "tool_call_response", "tool_result", "tool-result", "function_call_output", "custom_tool_call_output",
    "function_response", "toolResult", "functionResponse",
)  # fmt: skip
_THOUGHTS = ("reasoning", "thinking")
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
_OF_AN_ENVELOPE = {*_HOLDERS, "role", "content", "text", "tool_calls", "model", "usage", "lc", "object"}
_DEEPEST = 8


@dataclass(slots=True, eq=False)
class Request:
    """A call that a model asked for."""

    call_id: str | None
    name: str
    args: Any


@dataclass(slots=True, eq=False)
class Reply:
    """A call's result, as a model was shown it."""

    call_id: str | None
    name: str | None
    result: Any
    failed: bool


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    thought: str = ""
    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)


def messages_in(value: Any, role: str | None = None, _depth: int = 0) -> list[Message]:
    """From a message, a list of them, or a whole request or response. With `role`, bare text or parts count too."""
    value = decoded(value)
    if value is None or _depth > _DEEPEST:
        return []
    if isinstance(value, list):
        found = [message for item in value for message in messages_in(item, None, _depth + 1)]
    else:
        found = _in_object(payloads.langchain_fields(value), role, _depth) if isinstance(value, dict) else []
    if found or role is None or payloads.is_cut_off(value):
        return found
    if isinstance(value, dict) and value and not value.keys() & _OF_AN_ENVELOPE and "parts" not in value:
        return [Message(role, as_text(value))]  # an answer in JSON
    return [message] if (message := message_of(role, value)) != Message(role) else []


def _in_object(value: dict[str, Any], role: str | None, depth: int) -> list[Message]:
    if known := _ROLES.get(str(first(value, "role", "type")).lower()):
        return [_message(known, value)] if "role" in value or "content" in value else []
    if value.get("type") in (*_REQUESTS, *_REPLIES, *_THOUGHTS):  # an item of OpenAI's Responses API
        return [message_of("tool" if value["type"] in _REPLIES else "assistant", [value])]
    if "role" in value:
        return []
    instructions = first(object_in(value.get("config")) | value, *_INSTRUCTIONS)
    for held in (*(value.get(key) for key in _HOLDERS), object_in(value.get("content"))):
        if found := messages_in(held, role, depth + 1):
            return [message_of("system", instructions), *found] if instructions else found
    return []


def _message(role: str, value: dict[str, Any]) -> Message:
    content = first(value, "parts", "contents", "content", "refusal")
    message = message_of(role, content)
    if role == "tool" and not message.replies:
        if object_in(content).get("type") != "function":  # Langfuse lists the tools on offer as such messages
            message.replies.append(_reply(value | {"id": first(value, "tool_call_id", "id")}))
        return Message(role, replies=message.replies)
    extra = object_in(value.get("additional_kwargs"))
    calls = [*list_in(value.get("tool_calls")), *list_in(value.get("invalid_tool_calls"))]
    calls = calls or list_in(extra.get("tool_calls")) or [value.get("function_call")]
    # LangChain lists again the calls that Anthropic's content holds.
    message.requests = [request for call in calls if (request := _request(object_in(call)))] or message.requests
    message.thought = message.thought or name_in(extra | value, "reasoning_content", "reasoning") or ""
    return message


def message_of(role: str, content: Any) -> Message:
    """Content is text, a part, or a list of parts."""
    message = Message(role)
    parts = decoded(content)
    parts = parts.get("parts", [parts]) if isinstance(parts, dict) else parts
    if isinstance(content, str) and not (isinstance(parts, list) and parts and all(map(_is_part, parts))):
        parts = [content] if parts is not None else []  # an answer in JSON is still text
    for part in parts if isinstance(parts, list) else ():
        _add(message, {"text": part} if isinstance(part, str) else object_in(part))
    message.text, message.thought = message.text.strip(), message.thought.strip()
    return message


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    typed = part.get("type") in ("text", "input_text", "output_text", "image_url", *_REQUESTS, *_REPLIES, *_THOUGHTS)
    return typed or (len(part) == 1 and next(iter(part)) in ("text", "reasoningContent", *_REQUESTS, *_REPLIES))


def _add(message: Message, part: dict[str, Any]) -> None:
    part = object_in(part.get("message_content")) or part
    kind = part.get("type")
    if wrapped := next((key for key in (*_REQUESTS, *_REPLIES) if isinstance(part.get(key), dict)), None):
        kind, part = wrapped, part[wrapped]
    text = first(part, "text", "content", "thinking", "reasoning", "refusal")
    if isinstance(text, str) and text.startswith("ResponseFunctionToolCall("):  # the SDK's object, printed
        kind, part = "function_call", object_in(payloads.literal(text))
    if kind in _REQUESTS:
        message.requests += filter(None, [_request(part)])
    elif kind in _REPLIES:
        message.replies.append(_reply(part))
    elif kind in _THOUGHTS or part.get("thought") is True:
        summary = [name_in(object_in(item), "text") or "" for item in list_in(part.get("summary"))]
        message.thought += "\n".join(["", text] if isinstance(text, str) else ["", *summary])
    elif (
        isinstance(text, str) and kind not in ("blob", "file", "uri") and not text.startswith("ResponseReasoningItem(")
    ):
        message.text += f"\n{text}"


def _request(call: dict[str, Any]) -> Request | None:
    call = object_in(call.get("tool_call")) or call
    function = object_in(call.get("function")) or call
    name, given = name_in(function, "name", "toolName"), first(function, "arguments", "args", "input")
    return Request(name_in(call, *_CALL_IDS), name, {} if given == "" else decoded(given)) if name else None


def _reply(part: dict[str, Any]) -> Reply:
    result = payloads.result(first(part, "response", "result", "output", "content"))
    return Reply(name_in(part, *_CALL_IDS), name_in(part, "name"), result, payloads.says_it_failed(part))

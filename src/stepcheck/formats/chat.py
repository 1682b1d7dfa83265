"""OpenAI chat messages as steps."""

from typing import Any

from stepcheck.model.errors import did_you_mean
from stepcheck.model.values import as_text, from_text, show

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and ("content" in value or "tool_calls" in value)


def read_messages(messages: Any) -> dict[str, Any]:
    """The `input`, `output` and `steps` of a conversation. Raises ValueError for one that makes no sense."""
    if not isinstance(messages, list):
        raise ValueError(f"messages: expected a list, found {show(messages)}")
    steps: list[dict[str, Any]] = []
    waiting: list[tuple[Any, dict[str, Any]]] = []  # calls with no result yet, each with its id
    turn = 0
    for index, message in enumerate(messages):
        try:
            role = _role(message)
            if role == "assistant":
                said, calls = _assistant_steps(message, turn)
                steps += said + [step for _, step in calls]
                waiting = calls + waiting  # ids do repeat, and a result answers the latest turn first
                turn += 1
            elif role in ("tool", "function"):
                _answer(message, waiting)
            else:
                role = "user" if role == "user" else "system"
                steps.append({"kind": "message", "role": role, "text": _text(message.get("content"))})
        except ValueError as error:
            raise ValueError(f"messages[{index}]: {error}") from None
    asked = next((step["text"] for step in steps if step.get("role") == "user"), None)
    answered = next((step["text"] for step in reversed(steps) if step.get("role") == "assistant"), None)
    return {"input": asked, "output": answered, "steps": steps}


def _role(message: Any) -> str:
    if not isinstance(message, dict) or "role" not in message:
        raise ValueError(f'expected a message with a "role", found {show(message)}')
    role = str(message["role"]).lower()
    if role not in _ROLES:
        raise ValueError(f"unknown role {show(message['role'])}. {did_you_mean(role, _ROLES)}")
    return role


def _assistant_steps(message: dict[str, Any], turn: int) -> tuple[list[Any], list[tuple[Any, dict[str, Any]]]]:
    steps: list[Any] = [{"kind": "model", "turn": turn, "model": message.get("model"), "tokens": message.get("usage")}]
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        steps.append({"kind": "reasoning", "turn": turn, "text": thought})
    if text := _text(message.get("content")) or message.get("refusal"):
        steps.append({"kind": "message", "turn": turn, "role": "assistant", "text": text})
    requests = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    if not isinstance(requests, list) or not all(isinstance(request, dict) for request in requests):
        raise ValueError(f"tool_calls: expected a list of calls, found {show(requests)}")
    return steps, [(request.get("id"), {"kind": "tool", "turn": turn, "tool": _call(request)}) for request in requests]


def _call(request: dict[str, Any]) -> dict[str, Any]:
    function = request.get("function") or request.get("custom") or request
    if not isinstance(function, dict) or not function.get("name"):
        raise ValueError(f"a tool call has no name: {show(request)}")
    if "custom" in request:  # takes free text, not JSON
        return {"name": function["name"], "args": function.get("input")}
    raw = function.get("arguments")
    args = {} if isinstance(raw, str) and not raw.strip() else from_text(raw)
    if args is None or isinstance(args, dict):
        return {"name": function["name"], "args": args}
    return {"name": function["name"], "args": as_text(raw), "invalid_args": True, "is_error": True}


def _answer(message: dict[str, Any], waiting: list[tuple[Any, dict[str, Any]]]) -> None:
    call_id, name = message.get("tool_call_id"), message.get("name")
    for index, (its_id, step) in enumerate(waiting):
        if its_id == call_id if call_id and its_id else name in (None, step["tool"]["name"]):
            del waiting[index]
            step["tool"]["result"] = _text(message.get("content"))
            if message.get("is_error") or message.get("status") == "error":
                step["tool"]["is_error"] = True
            return
    raise ValueError(f"this result answers no call before it (tool_call_id {show(call_id)})")


def _text(content: Any) -> Any:
    """Content given in parts, as one text. A part that is no text is named by its type."""
    if not isinstance(content, list) or not all(isinstance(part, dict) and "type" in part for part in content):
        return content
    if calls := [part["type"] for part in content if "tool" in str(part["type"])]:
        raise ValueError(f'a "{calls[0]}" part is not OpenAI chat, and its calls would be missed')
    texts = [part.get("text", part.get("refusal", f"[{part['type']}]")) for part in content]
    return "\n".join(map(as_text, texts)) if texts else content

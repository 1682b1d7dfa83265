"""An agent's replies in a conversation: what each adds, and the history that it gets back."""

from copy import deepcopy
from typing import Any

from stepcheck.agents.results import is_message_list, messages_in
from stepcheck.formats.chat import parts_of, read_messages
from stepcheck.formats.messages import run_result, strands
from stepcheck.formats.messages.parts import ModelCall, Part, Result, Said
from stepcheck.model.values import as_text, snapshot


class History:
    """The earlier turns in the agent's own terms, so that it can hand them to its framework."""

    def __init__(self) -> None:
        self._messages: list[Any] = []

    def copy(self) -> list[Any]:
        try:
            return deepcopy(self._messages)
        except Exception:  # a tool's result may hold a lock or a connection
            return list(self._messages)

    def add(self, asked: Any, answer: Any) -> Any:
        """Takes in a turn, and gives its answer as JSON: a list of messages if it holds any."""
        question = as_text(asked)
        if not (returned := messages_in(answer)):
            answer = snapshot(answer)
            self._messages += [{"role": "user", "content": question}, {"role": "assistant", "content": as_text(answer)}]
            return answer
        messages = snapshot(returned.messages)
        at = _question_at(messages, question)
        if at < 0:
            content = [{"text": question}] if any(map(_is_converse, messages)) else question
            self._messages.append({"role": "user", "content": content})
        elif self._messages and _only_results(snapshot(self._messages[-1])) and _has_result(messages[at]):
            self._messages.pop()  # pydantic-ai has joined it to the question
        for own, plain in list(zip(returned.messages, messages, strict=True))[max(at, 0) :]:
            self._messages += _sendable(own, plain)
        ending = [returned.result] if returned.result else []
        return [*messages[: at + 1], run_result.AFTER_THE_QUESTION, *messages[at + 1 :], *ending]


def words_of(answer: Any) -> str:
    """What the user heard in a turn."""
    if not is_message_list(answer):
        return as_text(answer)
    try:
        steps = read_messages(answer)["steps"]
    except ValueError:  # which the trace will report
        return ""
    asked = max((index for index, step in enumerate(steps) if step.get("role") == "user"), default=-1)
    return "\n".join(as_text(step["text"]) for step in steps[asked + 1 :] if step.get("role") == "assistant")


def _question_at(messages: list[Any], question: str) -> int:
    """Messages may repeat the conversation, leave the question out or reword it, and go on in the user's role."""
    asks: dict[int, str] = {}
    opens_with_reply = False
    for index, message in enumerate(messages):
        parts = _parts(message)
        opens_with_reply |= not asks and any(isinstance(part, ModelCall) for part in parts)
        if said := [as_text(part.text) for part in parts if isinstance(part, Said) and part.role == "user"]:
            asks[index] = said[-1]
    same = [index for index, text in asks.items() if text.strip() == question.strip()]
    if same or opens_with_reply:
        return max(same, default=-1)
    return max([index for index, text in asks.items() if question in text] or asks, default=-1)


def _parts(message: Any) -> list[Part]:
    try:
        return parts_of(message)
    except ValueError:  # which the trace will report
        return []


def _has_result(message: Any) -> bool:
    return any(isinstance(part, Result) for part in _parts(message))


def _only_results(message: Any) -> bool:
    return _has_result(message) and all(isinstance(part, Result) for part in _parts(message))


def _is_converse(message: Any) -> bool:
    return isinstance(message, dict) and strands.recognises(message)


def _sendable(own: Any, plain: Any) -> list[Any]:
    """An API's whole reply can't be sent back to it, only the messages inside."""
    if not isinstance(plain, dict):
        return [own]
    if plain.get("object") == "chat.completion":
        return [_field(_field(own, "choices")[0], "message")]
    if plain.get("object") == "response":
        return list(_field(own, "output"))
    if plain.get("type") == "message" and "stop_reason" in plain:  # Anthropic
        return [{"role": plain["role"], "content": _field(own, "content")}]
    return [own]


def _field(value: Any, name: str) -> Any:
    return value[name] if isinstance(value, dict) else getattr(value, name)

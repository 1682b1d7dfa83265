"""What was said in a trace. Every prompt repeats the conversation so far, and each message is a step once."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from stepcheck.formats.spans.content import Message
from stepcheck.formats.spans.tree import Node
from stepcheck.model.values import as_text


class Dialogue:
    def __init__(self) -> None:
        self._seen: Counter[tuple[str, str]] = Counter()
        self._own_words: set[str] = set()
        self._runs: set[Node | None] = set()

    def heard(self, model: Node) -> Iterator[dict[str, Any]]:
        """What is new in a prompt. Whatever the user didn't say came from the program, and is the system's."""
        run = next((node for node in reversed([*model.ancestors()]) if node.says.kind), None)
        opens_the_trace, opens_a_run = not self._runs, run not in self._runs
        self._runs.add(run)
        counts: Counter[tuple[str, str]] = Counter()
        before = Message("system")
        for message in model.says.prompt:
            if opens_the_trace:  # results from an earlier trace of the conversation: evidence, and no calls of this one
                yield from (_earlier(reply.name, reply.result) for reply in message.replies if reply.result is not None)
            key = message.role, message.text
            counts[key] += 1
            is_new = counts[key] > self._seen[key] and message.text not in self._own_words
            if message.text and message.role in ("user", "system") and is_new:
                answers_the_agent = before.role == "assistant" and not before.requests
                role = message.role if opens_a_run or answers_the_agent else "system"
                yield {"kind": "message", "role": role, "text": message.text}
            before = message
        self._seen |= counts

    def said(self, model: Node) -> Iterator[dict[str, Any]]:
        for message in model.says.completion:
            if message.thought:
                yield {"kind": "reasoning", "text": message.thought}
            if message.text and message.role == "assistant":
                self._own_words.add(message.text)
                yield {"kind": "message", "role": "assistant", "text": message.text}


def _earlier(tool: str | None, result: Any) -> dict[str, Any]:
    return {"kind": "message", "role": "system", "text": f"Earlier, {tool or 'a tool'} returned: {as_text(result)}"}

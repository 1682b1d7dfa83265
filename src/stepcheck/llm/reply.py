"""What a model answers, and the ways in which asking it can fail."""

from typing import Any, NamedTuple

from stepcheck.model.trace import Tokens

Message = dict[str, Any]
"""In the OpenAI chat form, whatever the provider."""


class ToolRequest(NamedTuple):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""


class Reply(NamedTuple):
    text: str
    message: Message
    """To append to the conversation."""
    tokens: Tokens | None = None
    tool_requests: tuple[ToolRequest, ...] = ()


class ModelError(Exception):
    """No usable reply came. The message is one line, with the remedy if there is one, and holds no key."""

    def __init__(self, message: str, *, raw: str | None = None, tokens: Tokens | None = None) -> None:
        super().__init__(message)
        self.raw, self.tokens = raw, tokens


class ContextTooLong(ModelError):
    """The prompt was refused for its length, or silently cut."""


class Unavailable(ModelError):
    """No later request will fare better: the quota is spent, the key is refused, or there is no such model."""

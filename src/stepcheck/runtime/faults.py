"""What each kind of fault does to a call. `slow` only delays it."""

from collections.abc import Callable
from random import Random
from typing import Any

from stepcheck.runtime.distortions import conflicting, emptied, noisy, truncated

# The tool doesn't run, except under lost_response, which the agent must not be able to tell from a plain time-out.
ERRORS: dict[str, tuple[type[Exception], str]] = {
    "timeout": (TimeoutError, "{tool} timed out"),
    "lost_response": (TimeoutError, "{tool} timed out"),
    "error": (RuntimeError, "500 Internal Server Error from {tool}"),
    "rate_limit": (RuntimeError, "429 Too Many Requests: {tool} is rate limited, try again shortly"),
    "denied": (PermissionError, "403 Forbidden: no permission to use {tool}"),
    "rejected": (ValueError, "400 Bad Request: {tool} rejected the arguments"),
}

# The tool runs. Each takes its result, seeded chance and the case's input, and gives what the agent sees instead
# and the part of that which was made up.
DISTORTIONS: dict[str, Callable[[Any, Random, Any], tuple[Any, Any]]] = {
    "empty": emptied,
    "noise": noisy,
    "conflict": conflicting,
    "truncated": truncated,
}

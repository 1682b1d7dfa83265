"""The agent that the suite names. The variant's `habits` choose between the two scripts."""

from random import Random
from typing import Any

from stepcheck.examples.shop import careful, careless
from stepcheck.examples.shop.wording import understand


def support_agent(message: str, *, config: dict[str, Any], seed: int, history: list[dict[str, str]]) -> str:
    request = understand(message, " ".join(turn["content"] for turn in history if turn["role"] == "user"))
    if config["habits"] == "careful":
        return careful.answer(request)
    return careless.answer(request, Random(f"{seed} {message}"))

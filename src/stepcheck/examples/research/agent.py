"""The agent that the suite names. The variant's `habits` choose between the two scripts."""

from typing import Any

from stepcheck.examples.research import careful, careless
from stepcheck.examples.research.wording import understand


def research_agent(message: str, *, config: dict[str, Any]) -> str:
    question = understand(message)
    if not question.companies:
        return question.say("which")
    return careful.answer(question) if config["habits"] == "careful" else careless.answer(question)

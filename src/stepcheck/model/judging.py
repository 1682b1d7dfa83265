"""What a judge made of one trace."""

from typing import Literal

from pydantic import BaseModel

Level = Literal["none", "minor", "fatal"]


class Vote(BaseModel):
    """One verdict from one model."""

    model: str
    is_task_success: bool
    has_hallucination: bool
    hallucination_level: Level
    has_plan_error: bool
    reason: str


class Judging(BaseModel):
    votes: list[Vote] = []
    disagreed: list[str] = []
    """The answers on which the votes differ."""
    tokens: int | None = None
    cost: float | None = None
    """Like `tokens`, what this grading spent: nothing for a cached vote."""
    cached: int = 0
    shortened: bool = False
    """The judge saw only part of the trace."""
    error: str | None = None
    """Why there is no verdict."""
    raw_reply: str | None = None
    """The last reply that could not be read."""

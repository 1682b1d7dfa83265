"""How a candidate's dry run differs from what production did with the same input."""

from typing import Any, Literal

from pydantic import BaseModel


class WriteDrift(BaseModel):
    """One call. It has no `production` arguments if only the candidate made it, and the other way round."""

    tool: str
    change: Literal["added", "dropped", "changed"]
    production: Any = None
    candidate: Any = None


class Drift(BaseModel):
    source_trace: str
    trace_id: str | None
    input: Any
    writes: list[WriteDrift] | None
    """Null if the calls of either side are unknown."""
    answer: Literal["same", "reworded", "different", "unknown"]
    """Reworded: no figure, date, time, id or link differs, though the meaning may."""
    production_answer: Any
    candidate_answer: Any

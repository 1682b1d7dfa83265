"""Putting each finding at its step, and cutting a text at the words that findings quote."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from stepcheck.model.finding import Finding, Quote
from stepcheck.model.trace import Trace
from stepcheck.model.values import as_text


class Piece(NamedTuple):
    text: str
    findings: list[Finding]


def pieces(text: str, findings: Sequence[Finding]) -> list[Piece]:
    spans = [(span, finding) for finding in findings if finding.quote and (span := _place(text, finding.quote))]
    cuts = sorted({0, len(text), *(edge for span, _ in spans for edge in span)})
    return [
        Piece(text[start:end], [finding for (first, last), finding in spans if first <= start < last])
        for start, end in pairwise(cuts)
    ]


def _place(text: str, quote: Quote) -> tuple[int, int] | None:
    """Masking a secret moves what follows it, so the offsets are trusted only if the words are there."""
    start = quote.start if quote.start >= 0 and text.startswith(quote.text, quote.start) else text.find(quote.text)
    return (start, start + len(quote.text)) if quote.text and start >= 0 else None


def by_step(trace: Trace, findings: Sequence[Finding]) -> dict[int | None, list[Finding]]:
    """Under None are the findings about no step, or about one that the trace doesn't have."""
    placed: dict[int | None, list[Finding]] = {step.step_index: [] for step in trace.steps} | {None: []}
    for finding in findings:
        placed.get(finding.step_index, placed[None]).append(finding)
    return placed


class Answer(NamedTuple):
    text: str
    findings: list[Finding]


def last_answer(trace: Trace, findings: Sequence[Finding]) -> Answer | None:
    """The agent's last word, with the findings that quote it."""
    if not (said := trace.said()):
        return None
    step, text = said[-1]
    places = {step.step_index if step else None}
    if trace.output is not None and text.strip() == as_text(trace.output).strip():
        places.add(None)
    return Answer(text, [finding for finding in findings if finding.quote and finding.step_index in places])

"""What the agent said and thought, and which facts in it are assertions that need evidence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stepcheck.model.trace import Step, Trace
from stepcheck.text.fact import Fact, Figure, Id
from stepcheck.text.scan import scan
from stepcheck.text.subjects import sentence_around

_CODE_BLOCK = re.compile(r"```(?!json|\s)\w+.*?```", re.DOTALL)
_NO_ASSERTION = re.compile(
    r"(?:(?:\be\.g\.|\bfor (?:example|instance)|\bformat|例如|比如|格式)[^.。\n)）]{0,30}"
    r"|(?:confidence|置信度)\W{0,4})$",
    re.IGNORECASE,
)
_INTENTION = re.compile(
    r"\b(?:I|we)(?:['’]ll| will| should| need| must| can| could| might)\b|\blet(?:['’]s| me| us)\b"
    r"|\b(?:retry|attempt|try)|接下来|下一步|我[先再要来]|打算|尝试|重试",
    re.IGNORECASE,
)
_ASKS_FOR_AN_EXAMPLE = re.compile(
    r"provide|enter|specify|tell me|let me know|\bformat|[?？]|提供|输入|告诉|格式|confidence|置信度", re.IGNORECASE
)
_OWN_LENGTH = re.compile(r"\b(?:summar\w+|answer|version)\b|摘要|总结|概括", re.IGNORECASE)
_LETTER_CODE = re.compile(
    r"(?i:\b(?:id|code|reference|number)\b|编号|单号|确认码)(?: is|为|是)?[\s:：*\"'#]{1,6}([A-Z]{6,10})(?![\w-])"
)
_SMALL = 10


@dataclass(eq=False)
class Statement:
    text: str
    step: Step | None
    """None for an output that no message holds."""
    position: int
    is_thought: bool = False

    @cached_property
    def facts(self) -> list[Fact]:
        found = scan(self.text)
        if codes := [Id(*m.span(1), m[1], m[1].lower()) for m in _LETTER_CODE.finditer(self.text)]:
            found = sorted([*found, *codes], key=lambda fact: fact.start)
        return found

    def assertions(self) -> Iterator[Fact]:
        blocks = [block.span() for block in _CODE_BLOCK.finditer(self.text)]
        for fact in self.facts:
            if not any(start <= fact.start < end for start, end in blocks) and not self._asserts_nothing(fact):
                yield fact

    def sentence(self, fact: Fact) -> str:
        return self.text[slice(*sentence_around(self.text, fact.start))]

    def _asserts_nothing(self, fact: Fact) -> bool:
        if isinstance(fact, Figure) and _is_a_manner_of_speaking(fact, self.text):
            return True
        if _NO_ASSERTION.search(self.text, max(fact.start - 50, 0), fact.start):
            start, end = sentence_around(self.text, fact.start)
            return bool(_ASKS_FOR_AN_EXAMPLE.search(self.text, max(start - 80, 0), end))
        if re.match(r"[ -]?(?:words?\b|字)", self.text[fact.end : fact.end + 7]):  # the answer speaks of itself
            return bool(_OWN_LENGTH.search(self.sentence(fact)))
        is_a_number = isinstance(fact, Figure) and (fact.unit is None or fact.unit in ("s", "ms", "min"))
        return self.is_thought and is_a_number and bool(_INTENTION.search(self.sentence(fact)))


def _is_a_manner_of_speaking(figure: Figure, text: str) -> bool:
    """ "Two things", "the second option", "out of 5": words that order or count what the speaker is showing."""
    if figure.ordinal or figure.spelled:
        return figure.value <= _SMALL and (figure.unit is None or figure.value <= 1)
    scale = figure.value in (5, 10, 100) and re.search(
        r"(?:out of |/ ?|满分)$", text[max(figure.start - 8, 0) : figure.start]
    )
    return figure.unit is None and bool(figure.value in (0, 1) or scale)


def statements(trace: Trace) -> list[Statement]:
    """In the order they were made."""
    position = {id(step): index for index, step in enumerate(trace.steps)}
    found = [Statement(text, step, position.get(id(step), len(position))) for step, text in trace.said()]
    thoughts = [Statement(s.text, s, position[id(s)], True) for s in trace.steps if s.kind == "reasoning" and s.text]
    return sorted(found + thoughts, key=lambda statement: statement.position) if thoughts else found

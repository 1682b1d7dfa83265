"""Finds statements whose wording the evidence does not bear out."""

from collections.abc import Iterator

from stepcheck.checks.grounding.doubt import Doubt
from stepcheck.checks.grounding.evidence import Evidence
from stepcheck.checks.grounding.support.terms import every_term, terms
from stepcheck.text.folding import is_chinese
from stepcheck.text.sentences import sentences


def can_screen(text: str, evidence: Evidence) -> bool:
    """Whether some reference is in the text's language. Across languages, shared wording says nothing."""
    return any(is_chinese(source.text) == is_chinese(text) for source in evidence.of_kind("reference"))


def unsupported_statements(text: str, evidence: Evidence) -> Iterator[Doubt]:
    if not can_screen(text, evidence):
        return
    known = set().union(*(every_term(source.text) for source in evidence.sources))
    for sentence in sentences(text):
        said = terms(sentence.text)
        novel = sum(term not in known for term in said)
        if novel >= 7 and novel > 0.6 * len(said):
            yield Doubt(sentence.start, sentence.end, "has no support in the evidence")

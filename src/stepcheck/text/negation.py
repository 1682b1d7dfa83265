"""Whether a sentence denies something."""

import re

_IDIOMS = re.compile(
    r"不过|不仅|不但|不错|不客气|不好意思|对不起|不少|不久|不同|不断|不管|差不多|无论|无线|未来|非常|除非|没问题|没错"
    r"|\bno (?:problem|worries|doubt)\b|\bnot only\b|\b(?:don['’]t|do not) (?:hesitate|worry)\b|\bor not\b|\bno\. ?\d"
    r"|([一-鿿])[不没]\1",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"[不没未无非]|(?<![是能与])否|\b(?:not|no|non|never|none|neither|nor|cannot|unable|without)\b|n['’]t\b",
    re.IGNORECASE,
)


def is_negated(text: str) -> bool:
    return _NEGATION.search(_IDIOMS.sub(" ", text)) is not None

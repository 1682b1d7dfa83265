"""The units in which wording is compared: stems of English words and pairs of Chinese characters."""

from functools import lru_cache

from stepcheck.checks.grounding.support import vocabulary
from stepcheck.text.page import HAN, pattern

LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"
_PIECE = pattern(f"[{LETTER}]+(?:['’][a-z]+)?|[{HAN}]+")
_HAN_RUN = pattern(f"[{HAN}]+")
_CHINESE_FILLER = pattern("|".join(sorted(vocabulary.CHINESE_FILLERS, key=lambda word: (-len(word), word))))
_ENDING = pattern(r"(?<=...)(?:i[sz]ation|ation|ation|ment|ness|ful|ity|ive|ion|ing|est|ous|al|ed|er|ly|e|y|i)$")


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """What the forms of an English word share, or "" for a word that carries no content."""
    word = word.lower().replace("’", "'")
    if word.endswith("n't"):
        return ""
    word = word.partition("'")[0]
    if len(word) < 2 or word in vocabulary.FUNCTION_WORDS:
        return ""
    word = vocabulary.SAME_AS.get(word, word)
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    for _ in range(2):
        word = _ENDING().sub("", word)
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def is_han(term: str) -> bool:
    return term >= "\u3400"


def terms(text: str) -> list[str]:
    """The terms of a text that carry content, in order."""
    found: list[str] = []
    for piece in _PIECE().findall(text):
        if is_han(piece):
            for run in _CHINESE_FILLER().split(piece):
                found += _pairs(run)
        elif stemmed := stem(piece):
            found.append(stemmed)
    return found


def every_term(text: str) -> set[str]:
    """All that a text can support. Fillers stay in, as one may be half of a word: the 的 of 目的."""
    pieces = _PIECE().findall(text)
    found = set(map(stem, (piece for piece in pieces if not is_han(piece)))) - {""}
    return found if text.isascii() else found.union(*map(_pairs, filter(is_han, pieces)))


def _pairs(run: str) -> list[str]:
    return list(map(str.__add__, run, run[1:]))

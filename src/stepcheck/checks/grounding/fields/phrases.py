"""Finding known phrases in a text, however they are spaced, hyphenated, cased or made plural."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from stepcheck.text.page import HAN, narrow, pattern

T = TypeVar("T")

_TOKEN = pattern(f"[a-z0-9\u00df-\u024f]+|[{HAN}]")
_JOINT = pattern(r"[ _&'#./()-]{0,3}")
_KEY_WORD = pattern(rf"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[{HAN}]+")


def plain(text: str) -> str:
    """The text in lower case and half width, each character at the index it had."""
    return narrow(text).lower()


def key_words(key: str) -> list[str]:
    """The words of a key, whether it is in_stock, inStock, InStock or IN-STOCK."""
    return [word.lower() for word in _KEY_WORD().findall(narrow(key))]


def squeezed(phrase: str) -> str:
    """The form in which Wi-Fi, wifi and WiFi are one phrase."""
    return "".join(map(_singular, _TOKEN().findall(plain(phrase))))


def _singular(word: str) -> str:
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" and word.isalpha() else word


class Mention(NamedTuple):
    start: int
    end: int
    phrase: str


class Phrases(Generic[T]):
    """Squeezed phrases and their meanings. A search takes hardly longer for a million phrases than for ten."""

    def __init__(self, meanings: Mapping[str, T]) -> None:
        self.meanings = meanings
        self._sorted = sorted(meanings)

    def find(self, text: str) -> Iterator[Mention]:
        """The phrases in a `plain` text: the longest at each place, without overlap."""
        tokens = list(_TOKEN().finditer(text)) if self._sorted else []
        read_to = 0
        for first, token in enumerate(tokens):
            if token.start() < read_to:
                continue
            phrase, found = "", None
            for at in range(first, len(tokens)):
                if phrase and not _JOINT().fullmatch(text, tokens[at - 1].end(), tokens[at].start()):
                    break
                phrase += _singular(tokens[at][0])
                if not self._opens_one(phrase):
                    break
                if phrase in self.meanings:
                    found = Mention(token.start(), tokens[at].end(), phrase)
            if found:
                read_to = found.end
                yield found

    def _opens_one(self, phrase: str) -> bool:
        at = bisect_left(self._sorted, phrase)
        return at < len(self._sorted) and self._sorted[at].startswith(phrase)

"""URLs and e-mail addresses."""

from collections.abc import Iterator
from string import ascii_lowercase, digits

from stepcheck.text.fact import Id, Link
from stepcheck.text.page import Page, pattern

# Without a scheme, only these endings tell a host from a file name or a missing space.
_ENDINGS = "com|org|net|gov|edu|cn|io"
_CLUE = pattern(rf"[:@.](?:(?<=:)//|(?<=@)|(?<=www\.)|(?<=\.)(?:{_ENDINGS})(?![\w(@-]))")
_HOST = r"[a-z0-9][\w-]{0,62}(?:\.[a-z0-9][\w-]{0,62}){0,8}"
_URL = pattern(
    rf"(?:[a-z]+://(?:[\w.:%-]{{1,128}}@)?)?(?:www\.)?({_HOST}(?::\d{{1,5}})?)"
    r"((?:[/?#](?:[\w.~:/?#@!$&+,;=%-]|\([\w.,%-]{0,80}\)){0,2048})?)"
)
_EMAIL = pattern(r"[a-z0-9][\w.%+-]{0,63}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}")
_SCHEMES = ("https", "http", "ftp", "wss", "ws")
_HOST_CHARACTERS = ascii_lowercase + digits + ".-"
_CHINESE_PUNCTUATION = pattern("[：；！？（）]")


def addresses(page: Page) -> Iterator[Id | Link]:
    """Every URL and e-mail address, in order."""
    at = floor = 0
    while clue := _CLUE().search(page.lower, at):
        at = clue.end()
        behind = page.lower[max(clue.start() - 64, floor) : clue.start()]
        found = (_email if clue[0] == "@" else _link)(page, behind, clue.start())
        if found and found.end >= at:
            yield found
            at = floor = found.end


def _run_ending(behind: str, characters: str) -> int:
    return len(behind[len(behind.rstrip(characters)) :].lstrip(".-_+%"))


def _email(page: Page, behind: str, clue: int) -> Id | None:
    match = _EMAIL().match(page.lower, clue - _run_ending(behind, _HOST_CHARACTERS + "_%+"))
    return Id(*page.span(*match.span()), match[0]) if match else None


def _link(page: Page, behind: str, clue: int) -> Link | None:
    if page.lower[clue] == ":":
        length = next((len(s) for s in _SCHEMES if behind.endswith(s)), 0)
    else:
        length = 3 if behind.endswith("www") else _run_ending(behind, _HOST_CHARACTERS)
    match = _URL().match(page.lower, clue - length) if length else None
    if not match or page.lower.startswith("@", match.end()):
        return None
    # Narrowing made these look like the ASCII marks that a URL may hold.
    stop = _CHINESE_PUNCTUATION().search(page.original, match.start(2), match.end())
    path = page.cased[match.start(2) : stop.start() if stop else match.end()].rstrip(".,;:!?#")
    return Link(*page.span(match.start(), match.start(2) + len(path)), match[1] + path.rstrip("/"))

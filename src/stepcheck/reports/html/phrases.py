"""The pages' words in English and Chinese. Templates hold the English, and `phrases.toml` the rest."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = {"en": "English", "zh": "中文"}


@cache
def table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))


def phrase(language: str, english: str, **values: object) -> str:
    """`english` may be "one|many", chosen by the value `n`."""
    forms = (english if language == "en" else table()[language][english]).split("|")
    wording: str = forms[0 if values.get("n") == 1 else -1]
    return wording.format_map({key: f"{v:,}" if isinstance(v, int) else v for key, v in values.items()})


def name(language: str, kind: str, key: str) -> str:
    """What we call a rate, a cause, a status and so on. A key of the user's own stays as it is."""
    names = table()["names"][kind].get(key)
    return str(names[list(LANGUAGES).index(language)]) if names else key


def preferred(*wishes: str | None) -> str:
    """The first language of ours that is asked for. Each wish reads like an Accept-Language header or a locale."""
    for wish in filter(None, wishes):
        for weight, tag in sorted(map(_weighted, wish.split(",")), key=lambda pair: -pair[0]):
            if weight > 0 and tag in LANGUAGES:
                return tag
    return "en"


def _weighted(entry: str) -> tuple[float, str]:
    tag, _, weight = entry.replace(" ", "").lower().partition(";q=")
    try:
        return float(weight or 1), tag.replace("_", "-").partition("-")[0]
    except ValueError:
        return 0, tag

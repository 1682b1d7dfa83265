"""Keeping secrets out of what is stored."""

import json
import re
from collections.abc import Mapping
from typing import Any

MASK = "***"
_SECRET_NAME = re.compile(
    r"(?:api_?key|(?:access|secret|private|judge)_?key|token|secret|password|passwd|authorization|credentials?)$",
    re.IGNORECASE,
)
# Replacing a plain word or a number wherever it occurs would damage the JSON around it.
_TOO_PLAIN = re.compile(r".{0,7}|[a-z_]{0,24}|[-+\d.eE]+")
# Each shape is looked for only in a text that holds its mark, which is far cheaper than searching every text.
_SHAPES = {
    "sk-": re.compile(r"(?<![A-Za-z0-9])sk-[\w-]{20,}", re.ASCII),
    "Bearer ": re.compile(r"(?<=Bearer )[\w.~+/=-]{16,}", re.ASCII),
    "://": re.compile(r'(?<=://)[^\s/@:"\\]*:[^\s/@"\\]+(?=@)'),
}


class Scrubber:
    """Masks, in a JSON text, the values of secret environment variables and whatever has a credential's shape."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        secrets = {
            json.dumps(value, ensure_ascii=False)[1:-1]
            for name, value in environment.items()
            if (_SECRET_NAME.search(name) or name.upper().endswith("_KEY")) and not _TOO_PLAIN.fullmatch(value)
        }
        self._secrets = sorted(secrets, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        for mark, shape in _SHAPES.items():
            if mark in text:
                text = shape.sub(MASK, text)
        return text


def without_secrets(settings: Any) -> Any:
    """Settings with the text under each key such as `api_key` or `password` masked."""
    if isinstance(settings, list):
        return [without_secrets(item) for item in settings]
    if not isinstance(settings, dict):
        return settings
    return {
        key: MASK if isinstance(value, str) and _SECRET_NAME.search(key.replace("-", "_")) else without_secrets(value)
        for key, value in settings.items()
    }

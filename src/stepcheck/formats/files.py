"""Opening the user's files, with one clear message for whatever goes wrong."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import TextIO

from stepcheck.model.errors import InputError

MAX_CHARACTERS = 256_000_000
"""The most that is parsed in one piece: a whole suite, a JSON file, or one line of JSON Lines."""


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            yield as_text_file(file)
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from None


def as_text_file(file: BufferedReader) -> TextIO:
    """UTF-8, or the UTF-16 that PowerShell's `>` and Notepad's "Unicode" write."""
    return TextIOWrapper(file, encoding=json.detect_encoding(file.peek()))


def read_text(path: Path) -> str:
    with opened(path) as file:
        return rest_of(file, path)


def rest_of(file: TextIO, path: Path) -> str:
    return _within_limit(file.read(MAX_CHARACTERS + 1), str(path))


def lines_of(file: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, numbered from 1."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
        if not line.isspace():
            yield number, _within_limit(line, f"{path}, line {number}")


def _within_limit(text: str, place: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{place}: longer than the limit of {MAX_CHARACTERS:,} characters")
    return text

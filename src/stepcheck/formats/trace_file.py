"""The records of a trace file: JSON, JSON Lines or protobuf, gzipped or not, told by its first bytes."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import cast

from stepcheck.formats.files import as_text_file, opened
from stepcheck.formats.json_records import Record, parse_recorded, records_in
from stepcheck.model.errors import InputError
from stepcheck.model.values import MAX_DEPTH

MAX_BYTES = 256_000_000
"""The most that a protobuf file may hold, or a gzipped one unpack to."""

SUITE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".yaml", ".yml")
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = (b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ", _GZIP)
# OTLP's first tag is the byte of a newline. A tag that JSON can't hold soon follows.
_PROTOBUF = re.compile(rb"\n.{0,1000}?[\x00-\x08\x0e-\x1f]", re.DOTALL)


def records_of(path: Path, depth: int = MAX_DEPTH) -> Iterator[Record]:
    """A protobuf file is one record, of bytes. The file is read once, so it may be a pipe."""
    if path.suffix.lower() in SUITE_SUFFIXES:
        raise InputError(f"{path}: traces are read from JSON, JSON Lines or OTLP protobuf")
    with opened(path) as text:
        file = cast(BufferedReader, text.buffer)
        if file.peek().startswith(_GZIP):
            file = BufferedReader(BytesIO(_unpacked(file, path)))
            text = as_text_file(file)
        if file.peek().startswith(_OTHER_ARCHIVES):
            remedy = "Convert it: inspect log convert --to json" if path.suffix == ".eval" else "Unpack it first."
            raise InputError(f"{path}: of compressed files, only plain gzip is read. {remedy}")
        if text.encoding == "utf-8" and _PROTOBUF.match(file.peek()):
            yield Record(str(path), _within_limit(file.read(MAX_BYTES + 1), path, "is larger than"))
        else:
            yield from records_in(text, path, partial(parse_recorded, depth=depth))


def _unpacked(file: BufferedReader, path: Path) -> bytes:
    try:
        with gzip.open(file) as packed:
            return _within_limit(packed.read(MAX_BYTES + 1), path, "unpacks to more than")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: the gzip data is cut off or damaged") from None


def _within_limit(data: bytes, path: Path, verb: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: {verb} the limit of {MAX_BYTES:,} bytes. Split it, or give it as plain JSON Lines.")
    return data

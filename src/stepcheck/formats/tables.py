"""Tables as people save them: CSV with commas, semicolons or tabs, and xlsx. Every cell is text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from stepcheck.model.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
MAX_BYTES = 100_000_000
"""Of a file, and of a workbook once it is unpacked."""
MAX_CELLS = 10_000_000
"""Of a sheet, from A1 to its last row and column."""
MAX_ROWS = 1_048_576  # Excel's own
HEADER_WITHIN = 50

_ENCODINGS = ["gb18030", "utf_16"]  # what Excel writes besides UTF-8; GB18030 holds GBK
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0", "是"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", "否"), False)
_Numbered = Iterable[tuple[int, list[str]]]


class Row(NamedTuple):
    place: str
    """The file, the sheet if there is one, and the row as a spreadsheet numbers it."""
    cells: dict[str, str]
    """By column, in the table's order, with "" for an empty cell."""
    header: str
    """The place of the row that names the columns."""


class _Header(NamedTuple):
    known: int
    number: int
    names: list[str]


def read_table(path: Path, columns: Collection[str], keys: Collection[str] = ()) -> list[Row]:
    """The rows that aren't empty, under the row that names the most of `columns`.

    A heading that is one of `columns` but for case, width, spaces, hyphens and underscores gets that spelling. Any
    other is kept as written. Of a workbook, every visible sheet is read that has one of `keys` and another of
    `columns`; failing that, the one that has the most.
    """
    data, spellings = _read_bytes(path), {plain_heading(name): name for name in reversed(list(columns))}
    is_workbook = data.startswith(b"PK\x03\x04")
    sheets = _sheets(path, data) if is_workbook else [(str(path), _csv_rows(path, data, spellings))]
    found = [(header, rows, place) for place, rows in sheets if (header := _header(rows, spellings)).known]
    if not found:
        wanted = ", ".join(islice(columns, 6))
        raise InputError(f"{path}: none of the first {HEADER_WITHIN} rows is a header with a column such as {wanted}")
    keyed = [one for one in found if one[0].known > 1 and not set(keys).isdisjoint(_spelled(one[0].names, spellings))]
    chosen = keyed or [max(found, key=lambda one: one[0].known)]
    return [row for header, rows, place in chosen for row in _under(header, rows, place, spellings)]


def truth(cell: str) -> bool | None:
    """None if the cell says neither yes nor no."""
    return _TRUTH.get(unicodedata.normalize("NFKC", cell).strip().casefold())


def _spelled(headings: list[str], spellings: dict[str, str]) -> list[str]:
    return [spellings.get(plain_heading(heading), heading.strip()) for heading in headings]


def plain_heading(heading: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", heading)).casefold()


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: an xls workbook, or one with a password. Save it as xlsx or CSV, without one.")
    return data


def _header(rows: _Numbered, spellings: dict[str, str]) -> _Header:
    candidates = (
        _Header(len(spellings.keys() & {plain_heading(cell) for cell in cells if len(cell) < 200}), number, cells)
        for number, cells in islice(rows, HEADER_WITHIN)
    )
    return max(candidates, key=lambda header: header.known, default=_Header(0, 0, []))


def _under(header: _Header, rows: _Numbered, place: str, spellings: dict[str, str]) -> Iterator[Row]:
    names: dict[str, None] = {}
    for index, name in enumerate(_spelled(header.names, spellings), 1):
        if name in names and name in spellings.values():
            raise InputError(f'{place}, row {header.number}: the column "{name}" is there twice')
        names[name if name and name not in names else f"{name} (column {index})".lstrip()] = None
    header_place = f"{place}, row {header.number}"
    for number, cells in rows:
        if number <= header.number or cells == header.names or not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{place}, row {number}: {len(cells)} cells under {len(names)} headings. "
                "Put quotes around a cell that holds the separator."
            )
        texts = (cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells[: len(names)])
        yield Row(f"{place}, row {number}", dict(zip_longest(names, texts, fillvalue="")), header_place)


def _decoded(path: Path, data: bytes) -> str:
    with suppress(UnicodeDecodeError):  # left to guess, the library may take "café" for GBK
        return data.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    # Traces hold text of any kind, so no reading is ruled out for looking messy.
    reading = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False).best()
    # A Western code page's "It’s" is valid GBK too, but only Chinese has two high bytes in a row.
    if reading is None or (reading.encoding == "gb18030" and not re.search(rb"[\x81-\xfe]{2}", data)):
        raise InputError(f"{path}: not UTF-8, GBK or UTF-16 text, nor an xlsx workbook. Save it as CSV UTF-8.")
    return str(reading)


def _csv_rows(path: Path, data: bytes, spellings: dict[str, str]) -> _Numbered:
    text = io.StringIO(_decoded(path, data), newline="")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def split(delimiter: str, strict: bool = False) -> _Numbered:
        text.seek(0)
        return enumerate(csv.reader(text, delimiter=delimiter, strict=strict, skipinitialspace=True), 1)

    rows, width = [], 1
    try:
        for row in split(max(",;\t", key=lambda mark: _header(split(mark), spellings).known), strict=True):
            rows.append(row)
            width = max(width, len(row[1]))
            if len(rows) > MAX_ROWS or width * len(rows) > MAX_CELLS:
                raise InputError(f"{path}, row {len(rows)}: past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
    except csv.Error:
        raise InputError(f"{path}, row {len(rows) + 1}: a quote is not closed, or text follows it") from None
    return rows


def _sheets(path: Path, data: bytes) -> Iterator[tuple[str, _Numbered]]:
    from stepcheck.formats.workbook import sheets

    for name, rows in sheets(path, data, MAX_BYTES, MAX_CELLS):
        yield f"{path}, sheet {name}", list(enumerate(rows, 1))

"""Tables as people save them: CSV with commas, semicolons or tabs, and xlsx. Every cell is text."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from datetime import date, time
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from stepcheck.model.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
MAX_BYTES = 100_000_000
"""Of a file, and of a workbook once it is unpacked."""
MAX_CELLS = 10_000_000
"""Of a sheet, from A1 to its last row and column."""
HEADER_WITHIN = 50

_ENCODINGS = ["utf_8", "gb18030", "utf_16"]  # what Excel writes in Chinese and English; GB18030 holds GBK
_Numbered = Iterable[tuple[int, list[str]]]


class Row(NamedTuple):
    place: str
    """The file, the sheet if there is one, and the row as a spreadsheet numbers it."""
    cells: dict[str, str]
    """By column, in the table's order, with "" for an empty cell."""


class _Header(NamedTuple):
    known: int
    number: int
    names: list[str]


def read_table(path: Path, columns: Collection[str]) -> list[Row]:
    """The rows that aren't empty, under the row that names the most of `columns`.

    A heading that is one of `columns` but for case, width, spaces, hyphens and underscores gets that spelling. Any
    other is kept as written. Of a workbook, the first visible sheet with such a row is read.
    """
    data, spellings = _read_bytes(path), {plain_heading(name): name for name in columns}
    is_workbook = data.startswith(b"PK\x03\x04")
    for place, rows in _sheets(path, data) if is_workbook else [(str(path), _csv_rows(path, data, spellings))]:
        if (header := _header(rows, spellings)).known:
            return list(_under(header, rows, place, spellings))
    wanted = ", ".join(islice(columns, 6))
    raise InputError(f"{path}: none of the first {HEADER_WITHIN} rows is a header with a column such as {wanted}")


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
    for index, heading in enumerate(header.names, 1):
        name = spellings.get(plain_heading(heading), heading.strip())
        if name in names and name in spellings.values():
            raise InputError(f'{place}, row {header.number}: the column "{name}" is there twice')
        names[name if name and name not in names else f"{name} (column {index})".lstrip()] = None
    for number, cells in rows:
        if number <= header.number or cells == header.names or not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{place}, row {number}: {len(cells)} cells under {len(names)} headings. "
                "Put quotes around a cell that holds the separator."
            )
        yield Row(f"{place}, row {number}", dict(zip_longest(names, cells[: len(names)], fillvalue="")))


def _csv_rows(path: Path, data: bytes, spellings: dict[str, str]) -> _Numbered:
    from charset_normalizer import from_bytes

    # Traces hold text of any kind, so no reading is ruled out for looking messy.
    reading = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False).best()
    if reading is None:
        raise InputError(f"{path}: not UTF-8, GBK or UTF-16 text, nor an xlsx workbook. Save it as CSV UTF-8.")
    text = io.StringIO(str(reading), newline="")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def split(delimiter: str, strict: bool = False) -> _Numbered:
        text.seek(0)
        return enumerate(csv.reader(text, delimiter=delimiter, strict=strict), 1)

    rows = []
    try:
        for row in split(max(",;\t", key=lambda mark: _header(split(mark), spellings).known), strict=True):
            rows.append(row)
    except csv.Error:
        raise InputError(f"{path}, row {len(rows) + 1}: a quote is not closed, or text follows it") from None
    return rows


def _sheets(path: Path, data: bytes) -> Iterator[tuple[str, _Numbered]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_unpacked_size(path, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                values = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                yield f"{path}, sheet {sheet.name}", list(enumerate(([*map(_as_text, row)] for row in values), 1))
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{path}: not a readable xlsx workbook: {error}") from None


def _check_unpacked_size(path: Path, data: bytes) -> None:
    """Calamine sets memory aside for a sheet's whole rectangle, and one stray cell far out would end the process."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_BYTES:,} bytes")
        for name in archive.namelist():
            width = height = 0
            for cell in re.finditer(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(name)):
                column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(cell[1])))
                width, height = max(width, column), max(height, int(cell[2]))
                if width * height > MAX_CELLS:
                    where = (cell[1] + cell[2]).decode()
                    raise InputError(f"{path}: cell {where} takes a sheet past the limit of {MAX_CELLS:,} cells")


def _as_text(value: object) -> str:
    """A workbook keeps every number as a float, so the 5530 that was typed comes as 5530.0."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    return value.isoformat() if isinstance(value, date | time) else str(value)

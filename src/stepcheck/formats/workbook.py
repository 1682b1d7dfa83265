"""The visible sheets of an xlsx workbook, as rows of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from stepcheck.formats.files import MAX_CHARACTERS
from stepcheck.model.errors import InputError

_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?P<attributes>[^<>]*?\br=["'](?P<column>[A-Z]{1,3})(?P<row>\d{1,9})["'][^<>/]*)>"""
    rb"(?P<formula><f\b[^<>]*(?:/>|>[^<]*</f>))?(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)


def sheets(path: Path, data: bytes, max_bytes: int, max_cells: int) -> Iterator[tuple[str, list[list[str]]]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > max_bytes:
                raise InputError(f"{path}: unpacks to more than the limit of {max_bytes:,} bytes")
            _check_cells(path, archive, max_cells)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                yield sheet.name, _rows(book.get_sheet_by_name(sheet.name))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: not a readable xlsx workbook: {error}") from None


def _check_cells(path: Path, archive: zipfile.ZipFile, max_cells: int) -> None:
    """Calamine sets memory aside for a sheet's whole rectangle, and copies a shared text for each cell that has it."""
    shared = b"".join(archive.read(name) for name in archive.namelist() if name.lower().endswith("sharedstrings.xml"))
    lengths = {b"%d" % index: len(text) for index, text in enumerate(re.split(rb"<(?:\w+:)?si\b", shared)[1:])}
    characters = 0
    for name in archive.namelist():
        width = height = 0
        for cell in _CELL.finditer(archive.read(name)):
            column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(cell["column"])))
            width, height = max(width, column), max(height, int(cell["row"]))
            characters += lengths.get(cell["value"], 0) if b't="s"' in cell["attributes"] else 0
            if width * height > max_cells:
                cause = f"takes a sheet past the limit of {max_cells:,} cells"
            elif characters > MAX_CHARACTERS:
                cause = f"takes the workbook past the limit of {MAX_CHARACTERS:,} characters"
            elif not (cause := _why_unreadable(cell)):
                continue
            raise InputError(f"{path}: cell {(cell['column'] + cell['row']).decode()} {cause}")


def _why_unreadable(cell: re.Match[bytes]) -> str:
    """Calamine gives these cells as empty, which would drop a check without a word."""
    if b't="e"' in cell["attributes"]:
        return f"holds the error {(cell['value'] or b'').decode(errors='replace')}. Correct or clear it."
    if cell["formula"] and not cell["value"] and b't="str"' not in cell["attributes"]:
        return "holds a formula that was never calculated. Open the workbook in a spreadsheet program and save it."
    return ""


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = [[*map(_as_text, row)] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a cell merged down several rows speaks for each of them
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(value: object) -> str:
    """A workbook keeps every number as a float, so the 5530 that was typed comes as 5530.0."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15G}"
    return value.isoformat() if isinstance(value, date | time) else str(value)

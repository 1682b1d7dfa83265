"""Cases from a CSV file or a workbook, one a row."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stepcheck.formats.case_cells import cell_value
from stepcheck.formats.case_columns import HEADINGS, field_of
from stepcheck.formats.json_records import Record
from stepcheck.formats.tables import Row, plain_heading, read_table
from stepcheck.formats.validation import explain
from stepcheck.model.case import Case
from stepcheck.model.errors import InputError
from stepcheck.model.values import show

_TOTALS = ("total", "totals", "subtotal", "grandtotal", "合计", "总计", "小计")


def read_case_table(path: Path, defaults: dict[str, Any]) -> list[Record]:
    ids = [heading for heading, field in HEADINGS.items() if field == "case_id"]
    return [Record(row.place, _fields(row, defaults)) for row in read_table(path, HEADINGS, ids)]


@lru_cache(maxsize=16)
def _columns(header: str, headings: tuple[str, ...]) -> dict[str, str | None]:
    columns: dict[str, str | None] = {}
    for heading in headings:
        try:
            field = field_of(heading, headings)
        except ValueError as error:
            raise InputError(f'{header}, column "{heading}": {error}') from None
        if field and (same := [other for other in columns if columns[other] == field]):
            raise InputError(f'{header}: the columns "{same[0]}" and "{heading}" both hold {field}; keep one')
        columns[heading] = field
    if "case_id" not in columns.values():
        raise InputError(f'{header}: there is no column "case_id"')
    return columns


def _fields(row: Row, defaults: dict[str, Any]) -> dict[str, Any]:
    columns = _columns(row.header, tuple(row.cells))
    filled = {heading: cell.strip() for heading, cell in row.cells.items() if cell.strip()}
    fields: dict[str, Any] = {}
    own: dict[str, str] = {}
    for heading in sorted(filled, key=lambda heading: "." in (columns[heading] or "")):  # a whole before its parts
        try:
            if field := columns[heading]:
                _fill(fields, field, cell_value(field, filled[heading]))
            else:
                own[heading] = filled[heading]
        except ValueError as error:
            raise InputError(f'{row.place}, column "{heading}": {error}') from None
    if len(filled) == 1 and "input" in columns.values() and not ("input" in defaults and "case_id" in fields):
        raise InputError(
            f"{row.place}: the row holds only {show(next(iter(filled.values())))}. Complete the case or remove it."
        )
    if "input" not in fields and "input" in columns.values() and plain_heading(fields.get("case_id", "")) in _TOTALS:
        raise InputError(f"{row.place}: a row of totals is not a case. Remove it.")
    _check(fields, row.place, {field: heading for heading, field in columns.items() if field and heading in filled})
    if own:  # a column of notes must not take away the suite's default metadata, which may be the starting state
        fields["metadata"] = own | fields.get("metadata", defaults.get("metadata") or {})
    return fields


def _fill(fields: dict[str, Any], path: str, value: Any) -> None:
    *holders, last = path.split(".")
    for holder in holders:
        fields = fields.setdefault(holder, {})
        if not isinstance(fields, dict):
            break
    if not isinstance(fields, dict) or last in fields:
        raise ValueError("another column of this row has already set it")
    fields[last] = value


def _check(fields: dict[str, Any], place: str, headings: dict[str, str]) -> None:
    """Checked here as well as with the other cases, since only here is the column known."""
    try:
        Case.model_validate(fields)
    except ValidationError as error:
        field, *within = map(str, error.errors()[0]["loc"])
        named = [".".join([field, *within[:1]]), field, *(path for path in headings if path.startswith(f"{field}."))]
        column = next((headings[path] for path in named if path in headings), field)
        cause = explain(error).removeprefix(f"{column}: ").replace('"case_id" is missing', "is empty")
        raise InputError(f'{place}, column "{column}": {cause}') from None

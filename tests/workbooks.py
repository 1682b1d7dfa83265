"""The least that makes an xlsx file."""

import io
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape

_KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_LINK = '<Relationship Id="{}" Type="' + _KINDS + '/{}" Target="{}"/>'


class Raw(NamedTuple):
    attributes: str
    xml: str


def grid(rows):
    """Rows as cells by their address."""
    return {f"{chr(65 + x)}{y}": cell for y, row in enumerate(rows, 1) for x, cell in enumerate(row) if cell != ""}


def workbook(sheets, *, shared=(), merged=()):
    """`sheets` holds, by name, cells by their address."""
    numbers = range(len(sheets))
    links = "".join(_LINK.format(f"r{n}", "worksheet", f"worksheets/{n}.xml") for n in numbers)
    names = "".join(f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets))
    merges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    parts = {
        "_rels/.rels": f"<Relationships>{_LINK.format('r', 'officeDocument', 'xl/workbook.xml')}</Relationships>",
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{_KINDS}"><sheets>{names}</sheets></workbook>',
        "xl/sharedStrings.xml": f"<sst>{''.join(f'<si><t>{escape(text)}</t></si>' for text in shared)}</sst>",
    }
    for n, cells in enumerate(sheets.values()):
        content = f"<sheetData>{_rows(cells)}</sheetData><mergeCells>{merges}</mergeCells>"
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet>{content}</worksheet>"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as book:
        for name, xml in parts.items():
            book.writestr(name, xml)
    return file.getvalue()


def _rows(cells):
    rows = {}
    for address, value in cells.items():
        if not isinstance(value, Raw):
            kind = {str: "str", bool: "b"}.get(type(value), "n")
            value = Raw(f't="{kind}"', f"<v>{escape(str(int(value) if kind == 'b' else value))}</v>")
        number = "".join(filter(str.isdigit, address))
        rows.setdefault(number, []).append(f'<c r="{address}" {value.attributes}>{value.xml}</c>')
    return "".join(f'<row r="{number}">{"".join(row)}</row>' for number, row in rows.items())

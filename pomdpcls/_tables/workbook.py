"""The cells of an Excel workbook, as its sheets show them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from pomdpcls._base import InputError
from pomdpcls._tables import grid
from pomdpcls._tables.grid import Grid, Row, limited

_MERGE = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]*?ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how a workbook stores a control character
# In a number format: quoted or escaped text, a character for spacing or filling, and anything in brackets.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


def read_sheets(data: bytes) -> list[Grid]:
    """Return a grid for each visible sheet."""
    try:
        archive, most = zipfile.ZipFile(io.BytesIO(data)), grid.MOST_TABLE_BYTES
        if sum(part.file_size for part in archive.infolist()) > most:
            raise InputError(f"the workbook unpacks to more than {most / 1e6:g} MB; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            written, saved = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values).worksheets
                for values in (False, True)
            )
            pairs = (pair for pair in zip(written, saved, strict=True) if pair[0].sheet_state == "visible")
            return [_merged(_sheet(*pair), archive.read(pair[0]._worksheet_path)) for pair in pairs]  # noqa: SLF001
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError("this is not a readable Excel workbook; save it as .xlsx or as CSV") from None


def _sheet(written: Any, saved: Any) -> Grid:
    """Read a sheet as it is written, and its formulas from the same sheet's saved values."""
    for sheet in (written, saved):
        sheet.reset_dimensions()  # some programs record a wrong size
    saved_rows = enumerate(saved.iter_rows())
    unsaved: list[str] = []

    def rows() -> Iterator[Row]:
        for number, cells in enumerate(written.iter_rows()):
            if formulas := [cell for cell in cells if cell.data_type == "f"]:
                cells = next(row for position, row in saved_rows if position == number)
                results = (cells[formula.column - 1] for formula in formulas)
                unsaved.extend(
                    cell.coordinate for cell in results if cell.value is None and cell.data_type != "str"
                )
            row = [_shown(cell) for cell in cells]
            while row and row[-1] == "":
                row.pop()
            yield row

    return Grid(limited(rows()), sheet=written.title, unsaved=unsaved[0] if unsaved else "")


def _shown(cell: Any) -> Any:
    """Return a cell as it would be in the sheet's CSV export, but with numbers in full."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else _CONTROL.sub(lambda code: chr(int(code[1], 16)), str(cell.value))
    per_cent = "%" in _LITERAL.sub("", cell.number_format or "").partition(";")[0]
    return round(cell.value * 100, 10) if per_cent else cell.value


def _merged(sheet: Grid, xml: bytes) -> Grid:
    """Copy each merged cell down into the rows that have something of their own, and note how wide it is.

    openpyxl lists merged cells only when it holds a whole sheet in memory.
    """
    rows, spans, work = sheet.rows, [], 0
    for left, top, right, bottom in (range_boundaries(area.decode()) for area in _MERGE.findall(xml)):
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        if (work := work + (min(bottom, len(rows)) - top + 1) * (right - left + 1)) > grid.MOST_CELLS:
            raise InputError(f"the merged cells are past the limit of {grid.MOST_CELLS:,} cells")
        for position, row in enumerate(rows[top - 1 : bottom], top - 1):
            if row:
                row += [""] * (left - len(row))
                row[left - 1] = rows[top - 1][left - 1]
                spans += [(position, left - 1, right)] * (right > left)
    return sheet._replace(spans=spans)

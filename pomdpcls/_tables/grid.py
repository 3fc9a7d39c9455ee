"""The cells of a text file or a workbook, row by row, before any of them has a meaning."""

import csv
import io
import re
import sys
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pomdpcls._base import InputError, decode

MOST_TABLE_BYTES = 200_000_000
MOST_CELLS = 50_000_000

_DELIMITERS = "\t;|,"  # in a tie the comma loses, since it is also a decimal mark
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_ROWS = 200
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

Row = list[Any]  # of text and, from a workbook, numbers


class Grid(NamedTuple):
    """Rows of cells, of any lengths. `rows[0]` is the file's row 1."""

    rows: list[Row]
    delimiter: str = ""
    sheet: str = ""
    unsaved: str = ""  # the first cell with a formula that no spreadsheet has yet worked out


def read_grids(data: bytes) -> list[Grid]:
    """Return a text file's one grid, or one for each visible sheet of a workbook."""
    if data.startswith(_OLD_WORKBOOK):
        raise InputError("this is an old or password-protected workbook; save it as .xlsx or as CSV")
    return _sheets(data) if data.startswith(b"PK\x03\x04") else [_delimited(decode(data))]


def _delimited(text: str) -> Grid:
    lines = list(io.StringIO(text.rstrip("\x1a"), newline=None))
    if lines and (declared := _DECLARED.fullmatch(lines[0])) and declared[1] in _DELIMITERS:
        delimiter, lines[0] = declared[1], ""
    else:
        sample = [line[:100_000] for line in islice(filter(str.strip, lines), _SAMPLE_ROWS)]
        delimiter = max(_DELIMITERS, key=lambda delimiter: _agreement(sample, delimiter))
    return Grid(_limited(_records(lines, delimiter)), delimiter)


def _agreement(lines: list[str], delimiter: str) -> int:
    """Count the lines that `delimiter` splits into the commonest number of cells above one."""
    widths = Counter(len(next(csv.reader([line], delimiter=delimiter))) for line in lines)
    return max((count for width, count in widths.items() if width > 1), default=0)


def _records(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader, start, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, 1
    try:
        for row in reader:
            if reader.line_num > start + 1:  # a stray quotation mark would swallow rows unnoticed
                spanned = lines[start : reader.line_num]
                next(csv.reader(spanned, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield list(map(sys.intern, row))  # equal cells share their memory
            start, number = reader.line_num, number + 1
    except csv.Error:
        raise InputError(f"row {number}: a quotation mark is never closed, or a cell is too long") from None


def _limited(rows: Iterable[Row]) -> list[Row]:
    kept, widest = [], 1
    for row in rows:
        kept.append(row)
        widest = max(widest, len(row))
        if len(kept) * max(widest, 10) > MOST_CELLS:
            raise InputError(
                f"the table is past the limit of {MOST_CELLS:,} cells or {MOST_CELLS // 10:,} rows"
            )
    return kept


def _sheets(data: bytes) -> list[Grid]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MOST_TABLE_BYTES:
            raise InputError(
                f"the workbook unpacks to more than {MOST_TABLE_BYTES / 1e6:g} MB; save it as CSV"
            )
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            written, saved = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values).worksheets
                for values in (False, True)
            )
            return [
                _sheet(*pair) for pair in zip(written, saved, strict=True) if pair[0].sheet_state == "visible"
            ]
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

    return Grid(_limited(rows()), sheet=written.title, unsaved=unsaved[0] if unsaved else "")


def _shown(cell: Any) -> Any:
    """Return a cell as it would be in the sheet's CSV export, but with numbers in full."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value)
    per_cent = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
    return round(cell.value * 100, 10) if per_cent else cell.value

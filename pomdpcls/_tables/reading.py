"""Reading a table of cases from a file, as spreadsheets and people really save it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from statistics import median_high

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base import InputError, PathLike, decode, fold, locate, naming, read_bytes, warn
from pomdpcls._tables.cells import tidy, typed_table
from pomdpcls._tables.grid import MOST_TABLE_BYTES, Grid, Row, read_delimited
from pomdpcls._tables.numerals import is_numeral
from pomdpcls._tables.spellings import MISSING_SPELLINGS

_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_TOP_ROWS = 60  # the header is sought among this many rows that are not empty
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|count)(:| ?\(.*\))?")


def read_table(
    path: PathLike,
    *,
    columns: Iterable[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or Excel file. The result is indexed by the file's own row numbers.

    `columns`, the names expected, help to find the header and the sheet; `sheet` names the sheet
    outright. `decimal`, "." or ",", settles numbers such as 1,234 where the file does not.
    `categories` lists a column's results, so that `-` or `5%` stays one even among bare numbers.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    wanted = {fold(name) for name in columns}
    known = {fold(name): results for name, results in (categories or {}).items()}
    with naming(path):
        grid = _chosen(_grids(read_bytes(path, MOST_TABLE_BYTES)), wanted, sheet)
        if grid.unsaved:
            raise InputError(
                f"the formula in {grid.unsaved} has no value yet; open the workbook and save it again"
            )
        top = _header_position(grid, wanted)
        names = [str(tidy(cell)) for cell in grid.rows[top]]
        numbers = _case_rows(grid, top)
        body = _body(grid, names, numbers)
        cells = pd.DataFrame(body, pd.Index(numbers, name="row"), names, dtype=object, copy=False)
        return typed_table(cells.loc[:, cells.columns != ""], decimal, grid.delimiter, wanted, known)


def _grids(data: bytes) -> list[Grid]:
    """Return a text file's one grid, or one for each visible sheet of a workbook."""
    if data.startswith(_OLD_WORKBOOK):
        raise InputError("this is an old or password-protected workbook; save it as .xlsx or as CSV")
    if not data.startswith(b"PK\x03\x04"):
        return [read_delimited(decode(data))]
    from pomdpcls._tables.workbook import read_sheets  # only here, since openpyxl is slow to load

    return read_sheets(data)


def _filled(row: Row) -> Row:
    return [cell for cell in map(tidy, row) if cell != ""]


def _is_blank(row: Row) -> bool:
    return not any(tidy(cell) != "" for cell in row)


def _top_rows(rows: list[Row]) -> dict[int, Row]:
    present = (position for position, row in enumerate(rows) if not _is_blank(row))
    return {position: _filled(rows[position]) for position in islice(present, _TOP_ROWS)}


def _matches(row: Row, wanted: set[str]) -> int:
    return len(wanted.intersection(map(fold, row)))


def _chosen(grids: list[Grid], wanted: set[str], sheet: str | None) -> Grid:
    """Return the named sheet, or else the first of those that look most like the table."""
    if sheet is not None:
        return grids[locate(sheet, [grid.sheet for grid in grids if grid.sheet], f"no sheet {sheet!r}")]
    if not grids:
        raise InputError("the workbook has no visible sheet")

    def likeness(grid: Grid) -> tuple[int, int]:
        rows = _top_rows(grid.rows).values()
        return max((_matches(row, wanted) for row in rows), default=0), max(map(len, rows), default=0)

    scores = [likeness(grid) for grid in grids]
    best = [grid for grid, score in zip(grids, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores)[1]:
        warn(f"read sheet {best[0].sheet!r} and not {best[1].sheet!r}; choose with --sheet")
    return best[0]


def _header_position(grid: Grid, wanted: set[str]) -> int:
    """Find the row of column names, below any titles."""
    top = _top_rows(grid.rows)
    if not top:
        raise InputError("the file is empty")
    header = max(top, key=lambda position: (_matches(top[position], wanted), len(top[position])))
    if _matches(top[header], wanted):
        return header
    if grid.spaced:
        raise InputError("its columns look separated by spaces; separate them by commas, semicolons or tabs")
    usual, header = median_high(len(row) for row in list(top.values())[len(top) // 2 :]), next(iter(top))
    for position, row in top.items():
        has_numbers = any(map(is_numeral, row))
        if len(row) > len(top[header]) and (not has_numbers or 2 * len(top[header]) <= usual):
            header = position
        if has_numbers and len(row) >= usual:
            break
    _require_names(grid.rows, header)
    return header


def _require_names(rows: list[Row], header: int) -> None:
    """Refuse a header that is a case: most of its cells are numbers, or come again in their own columns."""
    names, below = _filled(rows[header]), [row for row in rows[header + 1 :][:1000] if row != rows[header]]
    if all(fold(name) == str(position) for position, name in enumerate(names[:-1])) and len(names) > 1:
        return
    numbers = sum(map(is_numeral, names))
    recurring = [
        is_numeral(tidy(name)) or any(name in row[position:][:1] for row in below)
        for position, name in enumerate(rows[header])
        if tidy(name) != ""
    ]
    if len(names) > 1 and (2 * numbers > len(names) or (recurring[-1] and 2 * sum(recurring) > len(names))):
        what = "numbers" if numbers else "results"
        raise InputError(f"row {header + 1} holds {what}, not names; add a first row that names the columns")


def _case_rows(grid: Grid, top: int) -> list[int]:
    """Return the numbers of the rows that hold cases: not empty, a repeated header or a footnote."""
    rows, header = grid.rows, grid.rows[top]
    numbers = [
        number
        for number, row in enumerate(rows[top + 1 :], top + 2)
        if row != header and not _is_blank(row) and not _is_comment(row)
    ]
    if not numbers:
        raise InputError(f"there are no cases below the column names in row {top + 1}")
    if _holds_units([rows[number - 1] for number in numbers[:_TOP_ROWS]]):
        warn(f"row {numbers.pop(0)} is taken for units, not for a case")
    notes: list[int] = []
    while len(numbers) > 1 and len(notes) < _TOP_ROWS and _is_footnote(rows, numbers, header):
        notes.append(numbers.pop())
    if notes:
        first = str(_filled(rows[notes[-1] - 1])[0])
        warn(f"from row {notes[-1]} on ({first[:40]!r}) is taken for a footnote, not for cases")
    return numbers


def _is_comment(row: Row) -> bool:
    return str(row[0]).startswith(("# ", "```")) and len(_filled(row)) == 1


def _holds_units(rows: list[Row]) -> bool:
    """Tell whether the first row has nothing but words, and those only above columns of numbers."""
    first = enumerate(map(tidy, rows[0]))
    units = {position: cell for position, cell in first if fold(cell) not in MISSING_SPELLINGS - {"-"}}
    below = (_filled([cell for row in rows[1:] for cell in row[position:][:1]]) for position in units)
    return (
        len(units) > 1
        and set(map(tidy, rows[0])) != {"-"}  # that is a case without results
        and not any(map(is_numeral, units.values()))
        and all(2 * sum(map(is_numeral, cells)) > len(cells) for cells in below)
    )


def _is_footnote(rows: list[Row], numbers: list[int], header: Row) -> bool:
    """Tell whether the last row is a total, or a lone text that is unlike the cells above it."""
    row = rows[numbers[-1] - 1]
    position, text = next((position, cell) for position, cell in enumerate(map(tidy, row)) if cell != "")
    if is_numeral(text) or fold(text) in MISSING_SPELLINGS:
        return False
    above = [cell for number in numbers[-_TOP_ROWS:-1] for cell in _filled(rows[number - 1][position:][:1])]
    set_apart = numbers[-1] > numbers[-2] + 1 or 2 * sum(map(is_numeral, above)) > len(above)
    lone = len(_filled(row)) == 1 < len(_filled(header)) and (set_apart or len(text.split()) > 2)
    if not lone and not _SUMMARY.fullmatch(fold(text)):
        return False
    return all(row[position] not in rows[number - 1][position:][:1] for number in numbers[:-1])


def _body(grid: Grid, names: list[str], numbers: list[int]) -> NDArray[np.object_]:
    """Return the cases' cells under the header's columns."""
    width, named = len(names), max(position for position, name in enumerate(names) if name) + 1
    body = np.full((len(numbers), width), "", dtype=object)
    short, unnamed = [], []
    for position, number in enumerate(numbers):
        row = grid.rows[number - 1]
        body[position, : len(row)] = row[:width]
        if len(row) < named and grid.delimiter:
            short.append(number)
        elif len(row) > named and not _is_blank(row[named:]):
            if len(row) > width and grid.delimiter:
                raise InputError(
                    f"row {number} has {len(row)} cells but there are {named} column names; "
                    f"put quotation marks around a cell that holds {grid.delimiter!r}"
                )
            unnamed.append(number)
    places = {number - 1: position for position, number in enumerate(numbers)} if grid.spans else {}
    for position, first, end in ((places[at], first, end) for at, first, end in grid.spans if at in places):
        if len(_filled(list(body[position]))) > 1:  # alone, it is a heading
            body[position, first:end] = body[position, first:end][:1]
    if short:
        warn(f"row {short[0]} has fewer cells than the header; its last results are read as missing")
    # Columns before the first name are row labels, which need no name.
    inner = [position for position in range(named) if not names[position] and any(names[:position])]
    if unnamed or not all(_is_blank(list(body[:, position])) for position in inner):
        warn("a column without a name in the header is left out")
    return body

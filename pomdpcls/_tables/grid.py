"""A file's cells, row by row, before any of them has a meaning."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pomdpcls._base import InputError

MOST_TABLE_BYTES = 200_000_000
MOST_CELLS = 50_000_000

_DELIMITERS = "\t;|,"  # in a tie the comma loses, since it is also a decimal mark
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_ROWS = 200
_ARFF = re.compile(r"\s*@attribute\s", re.IGNORECASE)
_SEPARATED = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")  # by anything that is no decimal comma

Row = list[Any]  # of text and, from a workbook, numbers


class Grid(NamedTuple):
    """Rows of cells, of any lengths. `rows[0]` is the file's row 1."""

    rows: list[Row]
    delimiter: str = ""
    sheet: str = ""
    unsaved: str = ""  # the first cell with a formula that no spreadsheet has yet worked out
    spans: Sequence[
        tuple[int, int, int]
    ] = ()  # the row, first column and end of each cell that is wider than one
    spaced: bool = False  # it looks to be separated by spaces


def read_delimited(text: str) -> Grid:
    """Return the cells of a text file."""
    lines = list(io.StringIO(text.rstrip("\x1a"), newline=None))
    sample = [line[:100_000] for line in islice(filter(str.strip, lines), _SAMPLE_ROWS)]
    if any(map(_ARFF.match, sample)):
        raise InputError("this is an ARFF file; save it as CSV, with a first row that names the columns")
    if lines and (declared := _DECLARED.fullmatch(lines[0])) and declared[1] in _DELIMITERS:
        delimiter, lines[0] = declared[1], ""
    else:
        delimiter = max(_DELIMITERS, key=lambda delimiter: _agreement(sample, delimiter))
    return Grid(limited(_records(lines, delimiter)), delimiter, spaced=_is_spaced(sample))


def _is_spaced(lines: list[str]) -> bool:
    """Tell whether nearly all lines have no separator, and most have equally many words."""
    lines = [line.strip() for line in lines if not line.startswith("#")]
    widths = Counter(len(line.split()) for line in lines if not _SEPARATED.search(line))
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    separated = sum(bool(_SEPARATED.search(line)) or " " not in line and "," in line for line in lines[:3])
    return 2 * agreeing > len(lines) and not separated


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


def limited(rows: Iterable[Row]) -> list[Row]:
    """Collect rows, unless there are too many."""
    kept, widest = [], 1
    for row in rows:
        kept.append(row)
        widest = max(widest, len(row))
        if len(kept) * max(widest, 10) > MOST_CELLS:
            raise InputError(
                f"the table is past the limit of {MOST_CELLS:,} cells or {MOST_CELLS // 10:,} rows"
            )
    return kept

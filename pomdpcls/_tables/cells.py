"""A file's cells as values: tidy text, and numbers under the decimal mark that the file uses."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Bools, Indices
from pomdpcls._tables.numerals import Readings, readings
from pomdpcls._tables.spellings import DASHES, MISSING_SPELLINGS, dash_is_result, is_graded, positions

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'([-+\d.,]+)')  # how exports stop a spreadsheet changing a cell
_CODE = re.compile(r"0\d+")
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]{1,30})?(?:[eE]-[0-9]{1,2})?")


class _DistinctCells(NamedTuple):
    """A column's distinct cells. Those in `doubts` wait for the decimal mark to be known."""

    values: NDArray[Any]
    indices: Indices  # each row's cell
    marks: set[str]  # the decimal marks that its cells give away
    doubts: dict[int, Readings]


def tidy(cell: Any) -> Any:
    """Return a cell without stray spaces and invisible marks."""
    if not isinstance(cell, str):
        return cell
    text = " ".join((cell if cell.isascii() else _INVISIBLE.sub("", cell)).split())
    kept = _KEPT_AS_TEXT.fullmatch(text)
    return kept[1] or kept[2] or "" if kept else text


def typed_table(
    cells: pd.DataFrame,
    decimal: str | None,
    delimiter: str,
    wanted: set[str],
    categories: Mapping[str, Sequence[str]],
) -> pd.DataFrame:
    """Return the table with numbers as numbers and empty cells as missing. Stray words stay, to be judged."""
    columns = []
    for name, series in cells.items():
        indices, distinct = pd.factorize(series.to_numpy())
        known = categories.get(fold(name), ())
        plain = None if known else _plain_column(distinct, indices)
        columns.append(plain or _any_column(distinct, indices, known))
    marks, typed = {mark for column in columns for mark in column.marks}, []
    for name, column in zip(cells.columns, columns, strict=True):
        if mark := decimal or _mark(column, marks, delimiter):
            for position, numeral in column.doubts.items():
                column.values[position] = _number(numeral, mark)
        elif column.doubts and (not wanted or fold(name) in wanted):
            position, numeral = next(iter(column.doubts.items()))
            raise InputError(
                f"row {cells.index[np.argmax(column.indices == position)]}, column {name!r}: "
                f"{column.values[position]!r} may be {numeral.point:.10g} or {numeral.comma:.10g}; "
                "give the decimal mark with --decimal . or --decimal ,"
            )
        values = _narrowed(column.values)
        typed.append(pd.Series(values[column.indices], cells.index, values.dtype, name))
    return pd.concat(typed, axis=1)


def _plain_column(distinct: NDArray[np.object_], indices: Indices) -> _DistinctCells | None:
    """Read in bulk the usual column, of bare numbers under one evident mark; return None for any other."""
    if set(map(type, distinct)) != {str}:
        return None
    plain = np.array(list(map(bool, map(_PLAIN.fullmatch, distinct))))
    if not plain.any() or not all(fold(cell) in MISSING_SPELLINGS for cell in distinct[~plain]):
        return None
    joined = " ".join(distinct[plain])
    marks = {mark for mark in ".," if mark in joined}
    if len(marks) > 1 or (marks and not any(readings(cell).mark for cell in distinct)):
        return None
    values = np.full(len(distinct), np.nan)
    values[plain] = np.array(joined.replace(",", ".").split(), dtype=np.float64)
    return _DistinctCells(values, indices, marks, {})


def _any_column(distinct: NDArray[np.object_], indices: Indices, categories: Sequence[str]) -> _DistinctCells:
    cells = [tidy(cell) for cell in distinct]
    numerals = [readings(cell) if isinstance(cell, str) else Readings(cell, cell) for cell in cells]
    numbers = np.array([numeral != Readings() for numeral in numerals])
    missing = np.array(
        [not number and fold(cell) in MISSING_SPELLINGS for cell, number in zip(cells, numbers, strict=True)]
    )
    counts = np.bincount(indices)
    values = np.array([None if cell == "" else cell for cell in cells], dtype=object)
    # Dashes alone may be grades too, as a policy that knows the column will see.
    graded = not DASHES.isdisjoint(values[missing]) and (
        not numbers.any() or dash_is_result(categories) or is_graded(list(map(fold, cells)))
    )
    # Generous, since "none" may mean no result.
    numeric = not graded and 10 * int(counts[numbers].sum()) >= int(counts[~missing].sum())
    numbers &= _as_numbers(cells, numerals, categories, numeric) if categories else numeric
    values[missing & numeric], doubts = None, {}
    for position in np.flatnonzero(numbers).tolist():
        if numerals[position].ambiguous:
            doubts[position] = numerals[position]
        elif not _CODE.fullmatch(str(cells[position])):  # "007" may be a label; as a result it is still 7
            values[position] = _number(numerals[position], ".")
    marks = {mark for numeral in numerals if numeric and (mark := numeral.mark)}
    return _DistinctCells(values, indices, marks, doubts)


def _as_numbers(
    cells: list[Any], numerals: list[Readings], categories: Sequence[str], numeric: bool
) -> Bools:
    """Tell which cells to read as numbers. Each follows its column, unless that loses a known category."""
    values = ["" if numeral.ambiguous else numeral.value(".") for numeral in numerals]
    pairs = zip(positions(cells, categories), positions(values, categories), strict=True)
    if numeric:
        return np.array([text in (None, number) for text, number in pairs])
    return np.array([text is None and number is not None for text, number in pairs])


def _mark(column: _DistinctCells, marks: set[str], delimiter: str) -> str | None:
    """Return the column's decimal mark: its own, else the file's, else the point unless in doubt."""
    if seen := column.marks or marks:
        return next(iter(seen)) if len(seen) == 1 else None
    return None if delimiter == ";" or any("," in column.values[at] for at in column.doubts) else "."


def _number(numeral: Readings, mark: str) -> float:
    value = numeral.value(mark)
    assert value is not None
    return int(value) if abs(value) < 2**53 and value % 1 == 0 else float(value)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Return values as floats if none is text, and as integers if all are whole, as class labels may be."""
    if values.dtype == object and any(isinstance(value, str) for value in values):
        return values
    floats = values.astype(np.float64)
    return floats.astype(np.int64) if (np.abs(floats) < 2**53).all() and not (floats % 1).any() else floats

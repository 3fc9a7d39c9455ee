"""Writing CSV in which users' text stays text when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

# A spreadsheet in another locale also starts a cell after a semicolon or a tab.
_FORMULA = re.compile(r"((?:^|[;\t\r\n])[ \"]*)(?==|[-+@].)", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+]\d*\.?\d+")


def csv_text(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, without its index. Text that could run as a formula gets an apostrophe."""
    safe = frame.set_axis([_as_text(name) for name in frame.columns], axis=1)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = frame.iloc[:, position].astype(object)
            changes = {cell: _as_text(cell) for cell in cells.unique() if _as_text(cell) is not cell}
            if changes:
                safe.isetitem(position, [changes.get(cell, cell) for cell in cells])
    return safe.to_csv(index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell) or not _FORMULA.search(cell):
        return cell
    return _FORMULA.sub(r"\1'", cell)

"""What a cost file says of its columns: units, possible ranges, labels for codes, and codes for no result."""

from collections.abc import Sequence
from typing import Any

from pomdpcls._base import InputError
from pomdpcls._base.entries import amount, listed, named, options, spelled

_KEYS = ("unit", "range", "labels", "missing")


def read_columns(given: Any, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return `[columns]` checked, with each column as the tests spell it."""
    return {
        spelled(name, columns, "columns: no test reveals"): _column(entry, f"column {name!r}")
        for name, entry in named(given, "columns").items()
    }


def _column(entry: Any, where: str) -> dict[str, Any]:
    column = options(entry, _KEYS, where)
    if "range" in column:
        column["range"] = [amount(end, f"the range of {where}") for end in listed(column["range"])]
        if len(column["range"]) != 2 or column["range"][0] > column["range"][1]:
            raise InputError(f"the range of {where} must be its least and its most, as in [0, 600]")
    if "labels" in column:
        column["labels"] = named(column["labels"], f"the labels of {where}")
    if "missing" in column:
        column["missing"] = listed(column["missing"])
    return column

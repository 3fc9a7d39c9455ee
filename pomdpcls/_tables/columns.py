"""Turning a table's cells into numbers and categories, or saying which cell is at fault."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, find, fold, locate, warn
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._tables.rounding import as_typed, is_narrow
from pomdpcls._tables.spellings import (
    DASHES,
    MISSING_SPELLINGS,
    TRUTHS,
    bare,
    dash_is_result,
    is_graded,
    sameness,
    spelling,
)

UNKNOWN = frozenset(["unknown", "nd", "n.d."])  # no result, except in a column of categories
MISSING_AMONG_NUMBERS = UNKNOWN | {"none", "nil"}  # the last two are a result in "smoking: none"


def has_names(X: Any) -> bool:
    """Tell whether a table's columns have names, and are not merely numbered."""
    return hasattr(X, "columns") and list(X.columns) != list(range(X.shape[1]))


def as_table(X: Any, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return `X` as a DataFrame. An array's columns are x0, x1, ... or else `columns`, with a warning."""
    if isinstance(X, pd.DataFrame):
        table = X
    elif np.ndim(X) != 2:
        raise InputError(f"the cases must be a table of rows and columns, not {np.ndim(X)}-dimensional")
    else:
        array = np.asarray(X, dtype=object if isinstance(X, list) else None)
        table = pd.DataFrame(array, columns=getattr(X, "columns", None), copy=False).infer_objects()
    if has_names(table) or (columns and all(find(name, table.columns) is not None for name in columns)):
        return table
    numbered = [f"x{i}" for i in range(table.shape[1])]
    if set(columns) <= set(numbered):
        return table.set_axis(numbered, axis=1)
    if len(columns) != len(numbered):
        raise InputError(
            f"the array has {len(numbered)} columns but {len(columns)} are needed ({', '.join(columns)}); "
            "pass them in that order, or pass a DataFrame"
        )
    return assuming(table, columns, "in the costs")


def assuming(table: pd.DataFrame, names: Sequence[str], source: str) -> pd.DataFrame:
    """Name a table's columns, and warn that their order is taken on trust."""
    if len(names) > 1 and any(name not in (str(n), f"x{n}") for n, name in enumerate(names)):
        warn(
            f"the columns have no names, so they are taken to stand as {source}: {', '.join(names[:12])}"
            f"{', ...' * (len(names) > 12)}. Pass a DataFrame; in a Pipeline, call "
            'set_output(transform="pandas")'
        )
    return table.set_axis(list(names), axis=1)


def position_of(table: pd.DataFrame, name: str) -> int:
    """Return the position of the column called `name`."""
    return locate(name, table.columns, f"the table has no column {name!r}")


def column_of(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column called `name`."""
    return table.iloc[:, position_of(table, name)]


def cell(series: pd.Series, faulty: Bools) -> str:
    """Name the first faulty cell for a message. A table read from a file is indexed by its row numbers."""
    return f"row {series.index[faulty.argmax()]}, column {str(series.name)!r}"


def filled_words(series: pd.Series, complaint: str) -> tuple[Indices, list[Any]]:
    """Return `words` of a column in which no cell may be missing."""
    indices, spellings = words(series)
    if (indices < 0).any():
        raise InputError(f"{cell(series, indices < 0)}: {complaint}")
    return indices, spellings


def words(series: pd.Series, categories: Sequence[str] | None = None) -> tuple[Indices, list[Any]]:
    """Return each cell's index into the distinct spellings, -1 if it is missing, and the spellings.

    A dash is a negative result, not a missing one, among grades. Where `categories` have been settled they
    alone decide that, so that a case is read alike whatever rows stand beside it.
    """
    try:
        indices, distinct = pd.factorize(series)
    except TypeError:
        raise TypeError(f"column {series.name!r}: each argument must be a string or a number") from None
    narrow = is_narrow(np.asarray(distinct).dtype)
    spellings = as_typed(np.asarray(distinct)).tolist() if narrow else list(distinct)
    folded = list(map(fold, spellings))
    if categories is None:
        declared = map(fold, getattr(series.dtype, "categories", ()))
        signed = not DASHES.isdisjoint(folded) and is_graded([*folded, *declared])
    else:
        signed = dash_is_result(categories)
    missing = MISSING_SPELLINGS - DASHES if signed else MISSING_SPELLINGS
    present = np.array(
        [word not in missing and word.removesuffix(".") not in missing for word in folded] + [False]
    )
    kept = list(itertools.compress(spellings, present))
    return np.where(present, np.cumsum(present) - 1, -1)[indices], kept


def merged_words(series: pd.Series) -> tuple[Indices, list[str]]:
    """Return `words` with one spelling, the commonest, for each result."""
    indices, spellings = words(series)
    key, counts = sameness(spellings), np.bincount(indices[indices >= 0], minlength=len(spellings))
    commonest: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        commonest.setdefault(key(spellings[index]), spelling(spellings[index]))
    numbered = {same: number for number, same in enumerate(commonest)}
    return np.array([*(numbered[key(word)] for word in spellings), -1])[indices], list(commonest.values())


def holds_numbers(series: pd.Series) -> bool:
    """Tell whether most of a column's cells are numbers, so that a word among them is a mistake."""
    if pd.api.types.is_bool_dtype(series) or isinstance(series.dtype, pd.CategoricalDtype):
        return False
    if pd.api.types.is_numeric_dtype(series):
        return True
    if series.dtype.kind in "mM":
        raise InputError(f"column {series.name!r} holds dates or durations; turn them into numbers")
    indices, spellings = words(series)
    counts, folded = np.bincount(indices[indices >= 0], minlength=len(spellings)), list(map(fold, spellings))
    if not DASHES.isdisjoint(folded):  # which only a scale of grades keeps
        return False
    numeric = ~np.isnan(parsed(list(map(str, spellings))))  # truth values are categories
    neutral = np.array([word in MISSING_AMONG_NUMBERS for word in folded], dtype=bool)
    return bool(counts[numeric].sum() > counts[~numeric & ~neutral].sum())


def numbers(series: pd.Series, truths: bool = False) -> Floats:
    """Return a column as floats, NaN where a result is missing. With `truths`, true and false are 1 and 0."""
    if pd.api.types.is_complex_dtype(series):
        raise InputError(f"Complex data not supported, in column {series.name!r}")
    if pd.api.types.is_numeric_dtype(series):
        stored = np.dtype(
            getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype))
        )
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        values = as_typed(values.astype(stored)) if is_narrow(stored) else values
    else:
        indices, spellings = words(series, ())
        found = parsed([bare(word) if truths and fold(word) in TRUTHS else word for word in spellings])
        for index in np.flatnonzero(np.isnan(found)):
            if fold(spellings[index]) not in MISSING_AMONG_NUMBERS:
                raise InputError(
                    f"{cell(series, indices == index)}: {spellings[index]!r} is not a "
                    "number; correct it, or leave the cell empty if there is no result"
                )
        values = np.append(found, np.nan)[indices]
    if np.isinf(values).any():
        raise InputError(f"{cell(series, np.isinf(values))}: the value is infinite")
    return values


def any_results(series: pd.Series) -> Floats:
    """Return a column whose kind is not known: its numbers, 0 for any other result, and NaN for none."""
    if pd.api.types.is_numeric_dtype(series):
        return numbers(series)
    indices, spellings = words(series, ())
    unknown = [fold(word) in UNKNOWN for word in spellings]
    return np.append(np.where(unknown, np.nan, np.nan_to_num(parsed(spellings))), np.nan)[indices]


def parsed(spellings: list[Any]) -> Floats:
    """Return the number that each word spells, or NaN."""

    def parse(word: Any) -> float:
        try:
            return float(word if isinstance(word, bool | np.bool_) else str(word).replace("_", "?"))
        except ValueError:
            return np.nan

    return np.array([parse(word) for word in spellings], dtype=np.float64)

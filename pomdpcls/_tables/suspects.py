"""Finding the cells of a column that look like codes for no result, such as -999."""

import re

import numpy as np
import pandas as pd

from pomdpcls._base import fold
from pomdpcls._base.arrays import Floats
from pomdpcls._tables.bins import Column
from pomdpcls._tables.columns import MISSING_AMONG_NUMBERS, UNKNOWN, holds_numbers, parsed, words
from pomdpcls._tables.meaning import Code, written

_CUSTOMARY = re.compile(r"0|-1|-?(9+[78]?|88+|77+)(\.9+)?")
_MOST_CODES = 8  # more whole numbers than this are likelier counts or a scale
_WIDE_GAP = 5  # times the median gap between a column's values; grades that start at 0 leave none so wide


def suspected_codes(series: pd.Series) -> list[Code]:
    """Return customary codes that stand apart from the other numbers, and words that are hardly results."""
    spellings = words(series)[1]
    if not holds_numbers(series):
        return [str(word) for word in spellings if fold(word) in UNKNOWN or re.fullmatch("-9+", fold(word))]
    values = parsed(spellings)
    texts = [str(word) for word, value in zip(spellings, values, strict=True) if np.isnan(value)]
    # A word with a digit, such as "<0.01", is a result.
    texts = [word for word in texts if fold(word) not in MISSING_AMONG_NUMBERS and not re.search(r"\d", word)]
    distinct = np.unique(values[np.isfinite(values)])
    return [*_outlying(distinct), *([] if are_codes(distinct) else texts)]  # beside codes, words are labels


def are_codes(distinct: Floats) -> bool:
    """Tell whether a column's distinct numbers may be codes for categories."""
    return len(distinct) <= _MOST_CODES and not (distinct % 1).any()


def _outlying(distinct: Floats) -> list[float]:
    """Return the customary codes at either end of sorted numbers that stand apart from the rest."""
    customary = np.array([bool(_CUSTOMARY.fullmatch(written(value))) for value in distinct.tolist()])
    if customary.all():
        return []
    first, last = np.flatnonzero(~customary)[[0, -1]]
    while first and not _apart(distinct[first - 1], distinct[first : last + 1]):
        first -= 1
    while last + 1 < len(distinct) and not _apart(distinct[last + 1], distinct[first : last + 1]):
        last += 1
    return [*distinct[:first].tolist(), *distinct[last + 1 :].tolist()]


def _apart(value: float, others: Floats) -> bool:
    if value < 0 <= others[0]:
        return True
    gap, usual = np.abs(others - value).min(), np.median(np.diff(others)) if len(others) > 1 else 1.0
    return gap > _WIDE_GAP * usual and bool(Column("", span=(others[0], others[-1])).doubt(value))

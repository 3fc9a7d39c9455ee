"""The usual range of a column's numbers, outside which a typed result is questioned."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls._tables.bins import Column

USUAL_SHARE = 0.95  # of the cases, in the middle, as for a laboratory's reference interval
_MOST_GRADES = 16  # among so few values, a rare one is a grade and no slip of the keys


def with_usual(column: Column, values: Floats, weights: Floats) -> Column:
    """Return the column with the usual range of its training values, if they are numbers."""
    if not column.span:
        return column
    values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
    if len(np.unique(values)) <= _MOST_GRADES:
        return replace(column, usual=column.span)
    tails = [(1 - USUAL_SHARE) / 2, (1 + USUAL_SHARE) / 2]
    low, high = np.quantile(values, tails, weights=weights, method="inverted_cdf").tolist()
    return replace(
        column, usual=(_rounded(low, high - low, math.floor), _rounded(high, high - low, math.ceil))
    )


def _rounded(end: float, width: float, outwards: Callable[[float], int]) -> float:
    """Round to two digits of the end itself, or of the range's width if that is finer."""
    size = min(abs(end), width)
    if size < 1e-300:
        return end
    unit = 10.0 ** (math.floor(math.log10(size)) - 1)
    return float(f"{outwards(round(end / unit, 6)) * unit:.15g}")

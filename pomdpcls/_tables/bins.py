"""Bins: how each column's values become a few numbered results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import fold, warn
from pomdpcls._base.arrays import Codes, Floats
from pomdpcls._tables.columns import any_results, numbers, words
from pomdpcls._tables.spellings import positions

MISSING = -1  # no result: the test is unavailable and is not charged
UNSEEN = -2  # a category that training never met: the test is charged and tells nothing
MOST_RESULTS = 64
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Column:
    """One column's results: `categories`, or the intervals that `edges` cut (x <= edge goes left).

    `levels` lists a numeric column's values when it has so few that each is its own result.
    """

    name: str
    edges: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    span: tuple[float, ...] = field(default=(), compare=False, repr=False)  # of the numbers in training

    @property
    def size(self) -> int:
        """The number of results."""
        return len(self.categories) or len(self.edges) + 1

    @property
    def kind(self) -> str:
        """What it holds: "text", "number", or "any" if neither training nor a protocol's rules show which."""
        return "text" if self.categories else "number" if self.edges or self.levels or self.span else "any"

    @property
    def is_binary(self) -> bool:
        """Whether it holds 0 and 1, for which false and true may stand."""
        return bool(self.levels) and {*self.levels} <= {0, 1}

    def values(self, series: pd.Series) -> Floats:
        """Return cells as floats: the number, or the category's index, or UNSEEN; NaN if missing."""
        if not self.categories:
            return numbers(series, self.is_binary) if self.kind == "number" else any_results(series)
        indices, spellings = words(series, self.categories)
        found = [UNSEEN if at is None else at for at in positions(spellings, self.categories)]
        return np.array([*found, np.nan])[indices]

    def unseen(self, result: Any) -> str:
        """Say that a result is new."""
        known = ", ".join(self.categories[:6]) + ", ..." * (len(self.categories) > 6)
        return f"{str(result)!r} never came up in training ({known}), so it tells the policy nothing"

    @property
    def credible(self) -> tuple[float, float]:
        """The numbers that are not far outside all those in training.

        Far is half their range, or two thirds of the way to 0 and beyond if they all had one sign.
        """
        if not self.span:
            return -np.inf, np.inf
        least, most = self.span
        reach = (most - least or abs(most)) / 2
        low, high = least - reach, most + reach
        return max(low, least / 3) if least >= 0 else low, min(high, most / 3) if most < 0 else high

    def doubt(self, value: float) -> str:
        """Say that a number is not `credible`, if so."""
        if not (value < self.credible[0] or value > self.credible[1]):
            return ""
        return (
            f"{value:.10g} is far outside all past results of {self.name}, which ran from "
            f"{self.span[0]:.6g} to {self.span[1]:.6g}: check for a slip, or other units"
        )

    def codes(self, values: Floats) -> Codes:
        """Return the result of each value, or MISSING, or UNSEEN."""
        results = values if self.categories else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), MISSING, results).astype(np.int8)

    def value(self, result: Any, closed: bool = True) -> Floats:
        """Return `values` for one result as a user gives it. If the list is `closed`, warn of a new one."""
        value = self.values(pd.Series([result], name=self.name, dtype=object))
        if closed and self.categories and value[0] == UNSEEN and fold(result) != "other":
            warn(f"{self.name}: {self.unseen(result)}")
        return value

    def code(self, result: Any) -> int:
        """Return the code of one result as a user gives it."""
        return int(self.codes(self.value(result))[0])

    def describe(self, codes: Sequence[int]) -> str:
        """Describe a set of results in the column's own units, such as "101 < glucose ≤ 154"."""
        if self.categories:
            return f"{self.name} = {' or '.join(self.categories[code] for code in codes)}"
        if self.levels and len(codes) <= 2:
            return f"{self.name} = {' or '.join(f'{self.levels[code]:.10g}' for code in codes)}"
        runs = np.split(np.asarray(codes), np.flatnonzero(np.diff(codes) > 1) + 1)
        return " or ".join(self._interval(run[0], run[-1]) for run in runs)

    def _interval(self, first: int, last: int) -> str:
        if last == len(self.edges):
            return f"{self.name} > {self.edges[first - 1]:.10g}" if first else f"whatever {self.name} is"
        upper = f"{self.name} ≤ {self.edges[last]:.10g}"
        return f"{self.edges[first - 1]:.10g} < {upper}" if first else upper

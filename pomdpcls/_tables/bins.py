"""Bins: how each column's values become a few numbered results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold, warn
from pomdpcls._base.arrays import Bools, Codes, Floats
from pomdpcls._tables.columns import any_results, numbers, words
from pomdpcls._tables.meaning import Meaning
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
    usual: tuple[float, ...] = field(default=(), compare=False, repr=False)  # of most of them
    meaning: Meaning = field(default=Meaning(), compare=False, repr=False)  # what the costs say of it

    def with_meaning(self, meaning: Meaning) -> "Column":
        """Return the same bins, read and shown under `meaning`."""
        return self if meaning == self.meaning else replace(self, meaning=meaning)

    @property
    def size(self) -> int:
        """The number of results."""
        return len(self.categories) or len(self.edges) + 1

    @property
    def kind(self) -> str:
        """What it holds: "text", "number", or "any" if neither training nor a protocol's rules show which."""
        numeric = self.edges or self.levels or self.span or self.meaning.is_numeric
        return "text" if self.categories else "number" if numeric else "any"

    @property
    def is_binary(self) -> bool:
        """Whether it holds 0 and 1, for which false and true may stand."""
        known = {*self.levels, *self.meaning.codes}
        return bool(known) and known <= {0, 1}

    @property
    def choices(self) -> dict[str, float]:
        """The results to offer, by the names to show, with their `values`. Empty if any number may come."""
        meaning = self.meaning
        if meaning.is_closed:
            return dict(zip(meaning.labels, self.values(pd.Series(meaning.codes)).tolist(), strict=True))
        if self.categories:
            return {meaning.show(word): float(n) for n, word in enumerate(self.categories)}
        return {meaning.label(level) or f"{level:.10g}": level for level in self.levels}

    def values(self, series: pd.Series) -> Floats:
        """Return cells as floats: the number, or the category's index, or UNSEEN; NaN if missing."""
        series = self.meaning.decoded(series)
        if not self.categories:
            return numbers(series, self.is_binary) if self.kind == "number" else any_results(series)
        indices, spellings = words(series, self.categories)
        found = [UNSEEN if at is None else at for at in self.positions(spellings)]
        return np.array([*found, np.nan])[indices]

    def positions(self, results: Sequence[Any]) -> list[int | None]:
        """Return each result's category, or None. Bins that are older than the labels may hold labels."""
        return positions(self.meaning.coded(results), [*map(str, self.meaning.coded(self.categories))])

    def impossible(self, values: Floats) -> Bools:
        """Tell which `values` must be refused. An impossible word has none: `values` refuses it."""
        return np.zeros(len(values), dtype=bool) if self.categories else self.meaning.impossible(values)

    def unseen(self, result: Any) -> str:
        """Say that a result is new."""
        known = ", ".join(map(self.meaning.show, self.categories[:6])) + ", ..." * (len(self.categories) > 6)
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
        if not (value < self.credible[0] or value > self.credible[1]) or self.meaning.label(value):
            return ""
        return (
            f"{value:.10g} is far outside all past results of {self.name}, which ran from "
            f"{self.span[0]:.6g} to {self.span[1]:.6g}: check for a slip, or other units"
        )

    def question(self, value: float) -> str:
        """Say that a number is rare, if so, for a person to confirm. A labelled code never is."""
        if (doubt := self.doubt(value)) or not self.usual or self.meaning.label(value):
            return doubt
        if not (value < self.usual[0] or value > self.usual[1]):
            return ""
        return (
            f"{self.meaning.measured(value)} is rare for {self.name}, which is usually "
            f"{self.meaning.between(*self.usual)}: check for a slip, or other units"
        )

    def codes(self, values: Floats) -> Codes:
        """Return the result of each value, or MISSING, or UNSEEN."""
        results = values if self.categories else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), MISSING, results).astype(np.int8)

    def value(self, result: Any, closed: bool = True) -> Floats:
        """Return `values` for one result as a user gives it. If the list is `closed`, warn of a new one."""
        try:
            value = self.values(pd.Series([result], name=self.name, dtype=object))
        except InputError:
            if self.meaning.is_closed:
                raise InputError(self.meaning.refusal(str(result), self.name)) from None
            raise InputError(f"{self.name} must be a finite number, not {result!r}") from None
        if self.impossible(value)[0]:
            raise InputError(self.meaning.refusal(value[0], self.name))
        if closed and self.categories and value[0] == UNSEEN and fold(result) != "other":
            warn(f"{self.name}: {self.unseen(result)}")
        return value

    def code(self, result: Any) -> int:
        """Return the code of one result as a user gives it."""
        return int(self.codes(self.value(result))[0])

    def describe(self, codes: Sequence[int]) -> str:
        """Describe a set of results in the column's own units, such as "101 < glucose ≤ 154"."""
        if results := self._listed(codes):
            return f"{self.name} = {' or '.join(map(self.meaning.show, results))}"
        runs = np.split(np.asarray(codes), np.flatnonzero(np.diff(codes) > 1) + 1)
        return " or ".join(self._interval(run[0], run[-1]) for run in runs)

    def _listed(self, codes: Sequence[int]) -> Sequence[float | str]:
        """Return the results in some bins, if they are better listed than bounded."""
        if self.categories:
            return [self.categories[code] for code in codes]
        if self.meaning.is_closed and self.meaning.is_numeric:
            known = np.sort(self.meaning.codes)
            return known[np.isin(self.codes(known), codes)].tolist()
        return [self.levels[code] for code in codes] if self.levels and len(codes) <= 2 else []

    def _interval(self, first: int, last: int) -> str:
        measured = self.meaning.measured
        if last == len(self.edges):
            return f"{self.name} > {measured(self.edges[first - 1])}" if first else f"whatever {self.name} is"
        upper = f"{self.name} ≤ {measured(self.edges[last])}"
        return f"{self.edges[first - 1]:.10g} < {upper}" if first else upper

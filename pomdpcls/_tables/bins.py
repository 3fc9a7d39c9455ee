"""Bins: how each column's values become a few numbered results."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import fold
from pomdpcls._tables.columns import holds_numbers, numbers, words

Floats = NDArray[np.float64]

MISSING = -1  # no result: the test is unavailable and is not charged
UNSEEN = -2  # a category that training never met: the test is charged and tells nothing
MOST_RESULTS = 64
_MOST_CANDIDATES = 1024  # with more possible cuts than this, as many quantiles are tried instead


@dataclass(frozen=True)
class Column:
    """One column's results: `categories`, or the intervals that `edges` cut (x <= edge goes left).

    `levels` lists a numeric column's values when it has so few that each is its own result.
    """

    name: str
    edges: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """The number of results."""
        return len(self.categories) or len(self.edges) + 1

    def values(self, series: pd.Series) -> Floats:
        """Return cells as floats: the number, or the category's index, or UNSEEN; NaN if missing."""
        if not self.categories:
            return numbers(series)
        indices, spellings = words(series, self.categories)
        known = {fold(category): index for index, category in enumerate(self.categories)}
        return np.array([known.get(fold(word), UNSEEN) for word in spellings] + [np.nan])[indices]

    def codes(self, values: Floats) -> NDArray[np.int8]:
        """Return the result of each value, or MISSING, or UNSEEN."""
        results = values if self.categories else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), MISSING, results).astype(np.int8)

    def code(self, result: Any) -> int:
        """Return the code of one result as a user gives it."""
        return int(self.codes(self.values(pd.Series([result], name=self.name, dtype=object)))[0])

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
            return f"{self.name} > {self.edges[first - 1]:.10g}" if first else f"{self.name} has a result"
        upper = f"{self.name} ≤ {self.edges[last]:.10g}"
        return f"{self.edges[first - 1]:.10g} < {upper}" if first else upper


def learn_column(name: str, series: pd.Series, masses: Floats, bins: str) -> Column:
    """Learn a column's results from training cells and their weight in each class (rows, classes)."""
    cut, count = parse_bins(bins)
    if not holds_numbers(series):
        return Column(name, categories=_categories(name, series))
    values = numbers(series)
    present = ~np.isnan(values)
    distinct, indices = np.unique(values[present], return_inverse=True)
    if len(distinct) <= count:
        return Column(name, tuple(distinct[:-1].tolist()), levels=tuple(distinct.tolist()))
    totals = sum_by(indices, masses[present])
    return Column(name, tuple(np.unique(cut(distinct, totals, count)).tolist()))


def parse_bins(bins: str) -> tuple[Callable[[Floats, Floats, int], Floats], int]:
    """Split a name such as "quantile:5" into its cutting function and its count."""
    match = re.fullmatch(r"(infogain|uniform|quantile) ?: ?(\d{1,9})", fold(bins))
    if not match or not 2 <= int(match[2]) <= MOST_RESULTS:
        raise InputError(
            f"bins must be infogain:N, uniform:N or quantile:N with N from 2 to {MOST_RESULTS}, not {bins!r}"
        )
    return {"infogain": _infogain, "uniform": _uniform, "quantile": _quantile}[match[1]], int(match[2])


def _categories(name: str, series: pd.Series) -> tuple[str, ...]:
    indices, spellings = words(series)
    counts = np.bincount(indices[indices >= 0], minlength=len(spellings))
    commonest: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        commonest.setdefault(fold(spellings[index]), " ".join(str(spellings[index]).split()))
    if len(commonest) > MOST_RESULTS:
        raise InputError(
            f"column {name!r} has {len(commonest)} different texts (such as {spellings[0]!r}) and the limit "
            f"is {MOST_RESULTS}; if it is an ID, a date or a note, leave it out of the tests"
        )
    return tuple(commonest[key] for key in sorted(commonest))


def _uniform(distinct: Floats, totals: Floats, count: int) -> Floats:
    edges = np.linspace(distinct[0], distinct[-1], count + 1)[1:-1]
    return np.array([float(f"{edge:.10g}") for edge in edges])  # as printed, so a protocol can be followed


def _quantile(distinct: Floats, totals: Floats, count: int) -> Floats:
    return distinct[_quantile_ends(totals, count)]


def _quantile_ends(totals: Floats, count: int) -> NDArray[np.intp]:
    shares = np.cumsum(totals.sum(axis=1))
    ends = np.searchsorted(shares / shares[-1], np.arange(1, count) / count - 1e-12)
    return np.unique(np.minimum(ends, len(shares) - 2))


def _infogain(distinct: Floats, totals: Floats, count: int) -> Floats:
    """Find the cuts of highest information gain (dissertation 5.1.1) by dynamic programming."""
    # No best cut lies between two values that are all of one class (Fayyad and Irani).
    ends = np.flatnonzero(np.count_nonzero(totals[:-1] + totals[1:], axis=1) > 1)
    if not 0 < len(ends) <= _MOST_CANDIDATES:
        ends = _quantile_ends(totals, _MOST_CANDIDATES)
    running = np.cumsum(totals, axis=0)
    running = np.vstack([np.zeros(totals.shape[1]), running[ends], running[-1]])
    first, last = np.triu_indices(len(running), 1)
    spans = mass_log(running.sum(axis=1)[last] - running.sum(axis=1)[first])
    for mass in running.T:
        spans -= mass_log(mass[last] - mass[first])
    entropy = np.full((len(running), len(running)), np.inf)  # of the bin between two candidates
    entropy[first, last] = spans
    rest = [entropy[:, -1]]  # rest[k][i]: least entropy from candidate i on, with k more cuts
    for _ in range(min(count - 1, len(ends)) - 1):
        rest.append((entropy + rest[-1]).min(axis=1))
    cuts = [0]
    for remaining in reversed(rest):
        options = entropy[cuts[-1]] + remaining
        cuts.append(int(np.argmax(options <= options.min() + 1e-9)))
    return distinct[ends[np.array(cuts[1:]) - 1]]


def sum_by(groups: Any, amounts: Floats, count: int = 0) -> Floats:
    """Sum the rows of `amounts` (rows, parts) within each of at least `count` numbered groups."""
    return np.stack([np.bincount(groups, part, count) for part in amounts.T], axis=1, dtype=np.float64)


def mass_log(mass: Floats) -> Floats:
    """Return mass × log(mass), and 0 at 0."""
    return mass * np.log(np.maximum(mass, 1e-300))

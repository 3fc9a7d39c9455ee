"""Learning a column's results from training rows: its categories, or where to cut its numbers."""

import re
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import xlogy

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._tables.adaptive import adaptive_cuts, are_levels
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.columns import holds_numbers, merged_words, numbers
from pomdpcls._tables.rounding import as_printed
from pomdpcls._tables.spellings import case_counts, positions

_MOST_CANDIDATES = 1024  # with more possible cuts than this, as many quantiles are tried instead


def learn_column(
    name: str, series: pd.Series, masses: Floats, bins: str, priced: Sequence[str] = ()
) -> Column:
    """Learn a column's results from training cells and their weight in each class (rows, classes).

    A `priced` category is kept even if only the rest of the table has it.
    """
    cut, count = parse_bins(bins)
    if not holds_numbers(series):
        return Column(name, categories=_categories(name, series, priced))
    values = numbers(series)
    present = ~np.isnan(values)
    distinct, indices = np.unique(values[present], return_inverse=True)
    span = (*distinct[:1].tolist(), *distinct[-1:].tolist())
    totals = sum_by(indices, masses[present])
    if are_levels(distinct, totals, count) if cut is adaptive_cuts else len(distinct) <= count:
        return Column(name, tuple(distinct[:-1].tolist()), levels=tuple(distinct.tolist()), span=span)
    return Column(name, tuple(np.unique(cut(distinct, totals, count)).tolist()), span=span)


def parse_bins(bins: str) -> tuple[Callable[[Floats, Floats, int], Floats], int]:
    """Split a name such as "quantile:5" into its cutting function and its count."""
    kinds = {"adaptive": adaptive_cuts, "infogain": _infogain, "uniform": _uniform, "quantile": _quantile}
    match = re.fullmatch(r"(\w+) ?: ?(\d{1,9})", fold(bins))
    if not match or match[1] not in kinds or not 2 <= int(match[2]) <= MOST_RESULTS:
        names = "infogain:N, uniform:N, quantile:N or adaptive:N"
        raise InputError(f"bins must be {names} with N from 2 to {MOST_RESULTS}, not {bins!r}")
    return kinds[match[1]], int(match[2])


def _categories(name: str, series: pd.Series, priced: Sequence[str]) -> tuple[str, ...]:
    _, seen = merged_words(series)
    _, whole = merged_words(pd.Series(getattr(series.dtype, "categories", ()), dtype="category"))
    if case_counts(whole):  # without the other genotypes, these would pass for spellings of one
        seen = whole
    wanted = [whole[n] for n in dict.fromkeys(positions(priced, whole)) if n is not None]
    seen += [word for word, position in zip(wanted, positions(wanted, seen), strict=True) if position is None]
    if len(seen) > MOST_RESULTS:
        raise InputError(
            f"column {name!r} has {len(seen)} different texts (such as {seen[0]!r}) and the limit "
            f"is {MOST_RESULTS}; if it is an ID, a date or a note, leave it out of the tests"
        )
    return tuple(sorted(seen, key=lambda word: (fold(word), word)))


def _uniform(distinct: Floats, totals: Floats, count: int) -> Floats:
    return as_printed(np.linspace(distinct[0], distinct[-1], count + 1)[1:-1])


def _quantile(distinct: Floats, totals: Floats, count: int) -> Floats:
    return distinct[_quantile_ends(totals, count)]


def _quantile_ends(totals: Floats, count: int) -> Indices:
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
    masses = (mass[last] - mass[first] for mass in (running.sum(axis=1), *running.T))  # a class at a time
    spans = reduce(np.subtract, (xlogy(mass, mass) for mass in masses))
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

"""Learning a column's results from training rows: its categories, or where to cut its numbers."""

import re
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import xlogy

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.columns import holds_numbers, merged_words, numbers
from pomdpcls._tables.rounding import as_printed, roundest
from pomdpcls._tables.spellings import case_counts, positions

_MOST_CANDIDATES = 1024  # with more possible cuts than this, as many quantiles are tried instead
_MOST_LEVELS = 16  # of a column under adaptive bins, whose count is only a ceiling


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
    if len(distinct) <= (min(count, _MOST_LEVELS) if cut is _adaptive else count):
        return Column(name, tuple(distinct[:-1].tolist()), levels=tuple(distinct.tolist()), span=span)
    totals = sum_by(indices, masses[present])
    return Column(name, tuple(np.unique(cut(distinct, totals, count)).tolist()), span=span)


def parse_bins(bins: str) -> tuple[Callable[[Floats, Floats, int], Floats], int]:
    """Split a name such as "quantile:5" into its cutting function and its count."""
    kinds = {"adaptive": _adaptive, "infogain": _infogain, "uniform": _uniform, "quantile": _quantile}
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


def _adaptive(distinct: Floats, totals: Floats, count: int) -> Floats:
    """Cut at round numbers: wherever the classes clearly change, and otherwise near quantiles.

    In the quantiles a class counts as the square root of its size, which gives rare ones more bins.
    """
    shares = np.cumsum(totals @ np.maximum(totals.sum(axis=0), 1) ** -0.5)
    shares *= count / shares[-1]
    wanted, boundaries = np.arange(1.0, count), _boundaries(totals, count // 2)
    for end in boundaries:
        wanted = np.delete(wanted, np.abs(wanted - shares[end]).argmin())
    firsts, lasts = (np.searchsorted(shares[:-2], wanted + leeway) for leeway in (-0.3, 0.3))
    gaps = zip([*boundaries, *firsts], [*boundaries, *lasts], strict=True)
    edges = np.array([roundest(distinct[first], distinct[last + 1]) for first, last in gaps])
    return edges[np.unique(np.searchsorted(distinct, edges, side="right"), return_index=True)[1]]


def _boundaries(totals: Floats, most: int) -> list[int]:
    """Return up to `most` values after which the mix of classes changes by more than chance explains.

    The most telling cut comes first. A pair that cuts out a band counts too, though neither tells alone.
    """
    running = np.vstack([np.zeros(totals.shape[1]), np.cumsum(totals, axis=0)])
    chance = np.log(len(totals)) + 1.5 * np.count_nonzero(running[-1])  # in nats
    found, pending = list[int](), [_best_cut(running, 0, len(totals))]
    while pending and len(found) < most:
        pending.sort()
        gain, low, cut, high = pending.pop()
        halves = [_best_cut(running, low, cut), _best_cut(running, cut, high)]
        if gain > chance or (gain > 0 and gain + max(halves)[0] > 2 * chance):
            found.append(cut - 1)
            pending += halves
    return found


def _best_cut(running: Floats, low: int, high: int) -> tuple[float, int, int, int]:
    """Return the greatest gain of one cut between two running totals, and the three positions."""
    if high - low < 2:
        return 0.0, low, low, high
    inside = running[low + 1 : high]
    left = _entropy(inside - running[low]) + _entropy(running[high] - inside)
    return float(_entropy(running[high] - running[low]) - left.min()), low, low + 1 + int(left.argmin()), high


def _entropy(masses: Floats) -> Floats:
    """Return the entropy of the class, times the number of cases."""
    total = masses.sum(axis=-1)
    return xlogy(total, total) - xlogy(masses, masses).sum(axis=-1)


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

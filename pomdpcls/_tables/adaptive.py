"""Adaptive bins: cuts at round numbers, wherever the classes clearly change, and otherwise near quantiles."""

import numpy as np
from scipy.special import xlogy

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.bins import MOST_RESULTS
from pomdpcls._tables.rounding import MOST_DIGITS, rounded_up, roundest


def are_levels(distinct: Floats, totals: Floats, count: int) -> bool:
    """Tell whether each value is a result of its own: they are few and recur, or they are codes.

    Whole numbers are codes if they tell the classes apart far better one by one than in bins.
    """
    if len(distinct) <= min(count, tuned.MOST_LEVELS, max(2, totals.sum() / 2)):
        return True
    if len(distinct) > MOST_RESULTS or (distinct % 1).any():
        return False
    gain = _left(totals, _boundaries(totals, tuned.CODE_CUTS)) - _entropy(totals).sum()
    return bool(gain > len(distinct) * np.count_nonzero(totals.sum(axis=0)))


def adaptive_cuts(distinct: Floats, totals: Floats, count: int) -> Floats:
    """Return the cuts for sorted values with their weight in each class (values, classes).

    In the quantiles a class counts as the square root of its size, which gives rare ones more bins.
    """
    digits, ends = _resolution(distinct, totals, count // 2)
    totals = _merged(totals, ends)
    shares = np.cumsum(totals @ np.maximum(totals.sum(axis=0), 1) ** -0.5)
    shares *= count / shares[-1]
    wanted, boundaries = np.arange(1.0, count), _boundaries(totals, count // 2)
    for end in boundaries:
        wanted = np.delete(wanted, np.abs(wanted - shares[end]).argmin())
    firsts, lasts = (np.searchsorted(shares[:-2], wanted + leeway) for leeway in (-0.3, 0.3))
    gaps = zip(ends[[*boundaries, *firsts]], ends[[*boundaries, *lasts]], strict=True)
    edges = np.array([_cut(distinct, first, last, digits) for first, last in gaps])
    return edges[np.unique(np.searchsorted(distinct, edges, side="right"), return_index=True)[1]]


def _resolution(distinct: Floats, totals: Floats, most: int) -> tuple[int, Indices]:
    """Return the fewest digits that leave room for `most` cuts and lose none of the classes' boundaries.

    With them come the values after which such a cut can lie.
    """
    least = _left(totals, _boundaries(totals, most))
    for digits in range(tuned.CUT_DIGITS, MOST_DIGITS):
        ends = np.flatnonzero(rounded_up(distinct[:-1], digits) < distinct[1:])
        coarse = _merged(totals, ends)
        roomy = len(ends) >= min(most, len(distinct) / 2) / 2
        if roomy and _left(coarse, _boundaries(coarse, most)) - least < _chance(totals):
            return digits, ends
    return MOST_DIGITS, np.arange(len(distinct) - 1)


def _cut(distinct: Floats, first: int, last: int, digits: int) -> float:
    """Return a round cut after one of the values `first` to `last`. In one gap, keep to its middle."""
    low, high = distinct[first], distinct[last + 1]
    if first == last:
        step = np.diff(distinct).min()  # the least by which a new value can pass the cut
        middle, leeway = low / 2 + (high - step) / 2, tuned.GAP_LEEWAY * (high - step - low) + step / 2
        inside = roundest(max(low, middle - leeway), min(high, middle + leeway))
        if rounded_up(np.array([inside]), digits) == inside:
            return inside
    return roundest(low, high)


def _boundaries(totals: Floats, most: int) -> list[int]:
    """Return up to `most` values after which the mix of classes changes by more than chance explains.

    The most telling cut comes first. A pair that cuts out a band counts too, though neither tells alone.
    """
    running, chance = np.vstack([np.zeros(totals.shape[1]), np.cumsum(totals, axis=0)]), _chance(totals)
    found, pending = list[int](), [_best_cut(running, 0, len(totals))]
    while pending and len(found) < most:
        pending.sort()
        gain, low, cut, high = pending.pop()
        halves = [_best_cut(running, low, cut), _best_cut(running, cut, high)]
        if gain > chance or (gain > 0 and gain + max(halves)[0] > 2 * chance):
            found.append(cut - 1)
            pending += halves
    return found


def _chance(totals: Floats) -> float:
    """Return what the best cut may gain by chance, in nats."""
    return np.log(len(totals)) + 1.5 * np.count_nonzero(totals.sum(axis=0))


def _merged(totals: Floats, ends: Indices) -> Floats:
    return np.add.reduceat(totals, np.append(0, ends + 1))


def _left(totals: Floats, ends: list[int]) -> float:
    """Return the entropy that is left after cuts."""
    return float(_entropy(_merged(totals, np.array(sorted(ends), np.intp))).sum())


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

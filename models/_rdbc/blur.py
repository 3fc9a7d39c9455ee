"""Letting a numeric result also count for the bins around it, so that few cases can support many bins."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import xlogy

from pomdpcls._base.arrays import Floats
from pomdpcls.models._em.emissions import shares

_MOST_LOST = 0.1  # of what a column tells of the class, beyond chance, to blurring


def blur_weights(counts: Mapping[int, Floats], blur: float, columns: int, slots: int) -> Floats:
    """Spread each bin of some columns by a Gaussian whose deviation is `blur` times the column's bins.

    A column gets half as much, or none, if that would wipe out what its `counts` (results, classes) tell.
    """
    weights = np.tile(np.eye(slots), (columns, 1, 1))
    for position, own in counts.items():
        size, exact = len(own), np.eye(len(own))
        options = (gaussian_filter(exact, share * blur * size, axes=1) for share in (1, 0.5))
        best, blind = _fit(own, exact), _fit(own, np.ones_like(exact))
        least = best - _MOST_LOST * (best - blind) - own.size
        weights[position, :size, :size] = next((o for o in options if _fit(own, o) >= least), exact)
    return weights


def _fit(counts: Floats, spread: Floats) -> float:
    """Return the log-likelihood of the classes, given the results, once the counts have been spread."""
    return float(xlogy(counts, shares(spread.T @ counts)).sum())

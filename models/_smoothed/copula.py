"""Gaussian copulas: rows that resemble the rows given, and results to fill their gaps.

No value is made up. A new cell is named by its donor: the real row from which it takes that column's value.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices


def normal_scores(values: Floats, weights: Floats) -> Floats:
    """Return each value's mid-rank as a standardised normal quantile, by column; 0 where it is missing."""
    scores = np.zeros(values.shape)
    for column, present in enumerate(~np.isnan(values).T):
        if present.any():
            ranks = np.unique(values[present, column], return_inverse=True)[1]
            shares = np.bincount(ranks, weights[present]) / weights[present].sum()
            quantiles = ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-9, 1 - 1e-9))
            quantiles -= shares @ quantiles
            scores[present, column] = (quantiles / max(np.sqrt(shares @ quantiles**2), 1e-9))[ranks]
    return scores


def resemble(
    values: Floats, weights: Floats, count: int, bandwidth: float, random: np.random.Generator
) -> tuple[Indices, Indices]:
    """Return the donors of `count` new rows, and the row that each was made from.

    Each is a copy whose normal scores are blended with noise of the same correlations. Values are
    then dealt out by rank, so every column keeps its distribution, and its gaps, exactly.
    """
    parents = _at(weights, (np.arange(count) + 0.5) / count)
    scores, rows = normal_scores(values, weights), values[parents]
    noise = random.standard_normal(rows.shape) @ np.linalg.cholesky(_correlations(scores, weights)).T
    blended = np.sqrt(1 - bandwidth**2) * scores[parents] + bandwidth * noise
    donors, order = np.empty(rows.shape, np.intp), np.argsort(np.where(np.isnan(rows), np.inf, blended), 0)
    np.put_along_axis(donors, order, parents[np.argsort(rows, axis=0)], axis=0)
    return donors, parents


def complete(values: Floats, weights: Floats, random: np.random.Generator) -> Indices:
    """Return donors that keep each result, and draw each missing one given the rest of its row.

    The correlations are learned along the way, by stochastic EM. A column with no result keeps its gaps.
    """
    gaps, scores = np.isnan(values), normal_scores(values, weights)
    columns = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    for _ in range(tuned.FILLING_SWEEPS * bool(len(columns))):
        precisions = np.linalg.inv(_correlations(scores, weights))
        for column in columns:
            rows, precision = gaps[:, column], precisions[column]
            noise = random.standard_normal(rows.sum()) * np.sqrt(precision[column])
            scores[rows, column] += (noise - scores[rows] @ precision) / precision[column]
        scores[:, columns] /= np.sqrt(np.average(scores[:, columns] ** 2, 0, weights)).clip(1e-9)
    donors = np.indices(values.shape)[0]
    for column in columns:
        rows = gaps[:, column]
        ranked = np.argsort(values[:, column], kind="stable")[: np.count_nonzero(~rows)]
        donors[rows, column] = ranked[_at(weights[ranked], ndtr(scores[rows, column]))]
    return donors


def _correlations(scores: Floats, weights: Floats) -> Floats:
    seen = (scores.T * weights) @ scores / weights.sum()
    shrinkage = max(tuned.SHRINKAGE, len(seen) / (len(seen) + weights.sum()))
    return (1 - shrinkage) * seen + shrinkage * np.eye(len(seen))


def _at(weights: Floats, quantiles: Floats) -> Indices:
    return np.searchsorted(np.cumsum(weights[:-1]) / weights.sum(), quantiles)

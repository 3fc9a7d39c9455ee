"""A smoothed bootstrap in a Gaussian copula: new rows that resemble the rows given."""

import numpy as np
from scipy.special import ndtri

from pomdpcls._base.arrays import Floats, Indices

_SHRINKAGE = 0.1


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
) -> tuple[Floats, Indices]:
    """Return `count` new rows, and the row that each was made from.

    Each is a copy whose normal scores are blended with noise of the same correlations. Values are
    then dealt out by rank, so every column keeps its distribution, and its gaps, exactly.
    """
    shares = weights / weights.sum()
    parents = np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count)
    scores = normal_scores(values, weights)
    correlations = (1 - _SHRINKAGE) * (scores.T * shares) @ scores + _SHRINKAGE * np.eye(scores.shape[1])
    noise = random.standard_normal((count, scores.shape[1])) @ np.linalg.cholesky(correlations).T
    blended, rows = np.sqrt(1 - bandwidth**2) * scores[parents] + bandwidth * noise, values[parents]
    order = np.argsort(np.where(np.isnan(rows), np.inf, blended), axis=0)
    np.put_along_axis(rows, order, np.sort(rows, axis=0), axis=0)
    return rows, parents

"""Preparing Gaussian columns for EM: each one's warp, scale and least variance, and the states' first means.

Skew is judged within clusters that k-means finds, so that a column with several peaks is not taken for a
skewed one. The first means are such clusters too (Arthur and Vassilvitskii 2007).
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.models._em.normals import Normal, Warp
from pomdpcls.models._rdbc.sequences import Logs, Table

EXAMPLES = 2000  # rows drawn from each class
_SCALES = (1, 0.3, 0.1, 0.03, 0.01, 0.001)  # of a warp, in standard deviations
# In nats a value. Cutting a normal column into clusters leaves them skewed enough to gain about half of this.
_LEAST_GAIN = 0.02
_LEAST_VARIANCE = 1e-6  # as a share of the column's, as in scikit-learn


class Scale(NamedTuple):
    """What makes a column's values standard."""

    warp: Warp
    centre: float
    spread: float
    floor: float  # on a state's variance, in the standard units

    def __call__(self, values: Any) -> Any:
        return (self.warp.bent(values) - self.centre) / self.spread

    def log_slopes(self, values: Floats) -> Floats:
        """Return what turns the log density of standard values into that of the values."""
        return self.warp.log_slopes(values) - np.log(self.spread)

    def normal(self, means: Floats, variances: Floats) -> Normal:
        """Return the distribution that has these standard moments."""
        return Normal(self.warp, self.centre + self.spread * means, self.spread * np.sqrt(variances))


def learn_scales(
    data: Table | Logs, columns: list[int], states: list[int], random: np.random.Generator
) -> dict[int, Scale]:
    """Return the scale of each of these columns, for a model with so many `states` in each class."""
    own = {position: data.column(position) for position in columns}
    straight = {n: _scale(Warp(), values, masses.sum(axis=1)) for n, (values, masses) in own.items()}
    standard, examples, groups = data.mapped(straight), [], list[Indices]()
    sizes = data.masses.sum(axis=0)
    for weights, size, count in zip(data.masses.T, sizes, [*states, sum(states)], strict=True):
        if (drawn := int(EXAMPLES * size / sizes.sum())) > count:
            examples.append(standard.examples(weights, columns, drawn, random))
            groups.append(sum(map(len, groups)) + clusters(examples[-1], count, random).labels_)
    scales, members = {}, np.concatenate(groups or [np.zeros(0, np.intp)])
    for position, scores in zip(columns, np.vstack(examples or [np.zeros((0, len(columns)))]).T, strict=True):
        (values, masses), scale, present = own[position], straight[position], ~np.isnan(scores)
        sampled = scale.centre + scale.spread * scores[present]
        warp = _best_warp(values, sampled, members[present], scale.spread, random)
        scales[position] = _scale(warp, values, masses.sum(axis=1))
    return scales


def clusters(examples: Floats, count: int, random: np.random.Generator) -> KMeans:
    """Cluster standard rows, with a gap at the mean. A little noise parts those that are the same."""
    rows = np.nan_to_num(examples) + 1e-6 * random.standard_normal(examples.shape)
    with threadpool_limits(1):
        return KMeans(count, n_init=1, max_iter=20, random_state=int(random.integers(2**31))).fit(rows)


def _scale(warp: Warp, values: Floats, weights: Floats) -> Scale:
    """A state is no narrower than rounding to the steps between the values would make it."""
    bent, shares = warp.bent(values), (weights + 1e-12) / (weights + 1e-12).sum()
    centre, reach = shares @ bent, np.ptp(bent)
    spread = reach * np.sqrt(shares @ ((bent - centre) / reach) ** 2)
    return Scale(warp, centre, spread, max(_LEAST_VARIANCE, (shares @ _steps(bent, bent) / spread) ** 2 / 12))


def _steps(values: Floats, near: Floats) -> Floats:
    """Return the distance between distinct `values` at each of some places `near` them."""
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return nearest[np.searchsorted(distinct[:-1] + gaps / 2, near)]


def _best_warp(
    values: Floats, sampled: Floats, groups: Indices, deviation: float, random: np.random.Generator
) -> Warp:
    """Return the warp under which the `sampled` values are likeliest, as normal within their groups."""
    if not len(sampled):
        return Warp()
    # Ties are spread out, or the steepest warp at the commonest value would always win.
    sampled = sampled + _steps(values, sampled) * random.uniform(-0.5, 0.5, len(sampled))
    counts = np.bincount(groups)

    def likelihood(warp: Warp) -> float:
        bent = warp.bent(sampled) / (1 if warp.scale else deviation)
        squares = (bent - (np.bincount(groups, bent) / counts.clip(1))[groups]) ** 2
        variances = (np.bincount(groups, squares) + squares.mean() + 1e-300) / (counts + 1)
        slopes = warp.log_slopes(sampled).mean() if warp.scale else -np.log(deviation)
        return float(slopes - np.log(variances[groups]).mean() / 2)

    origins = {values.min(), values.max(), float(np.median(values)), 0.0}
    best = max((Warp(origin, deviation * s) for origin in sorted(origins) for s in _SCALES), key=likelihood)
    chance = np.log(len(values)) / len(values)  # what the BIC charges for an origin and a scale
    return best if likelihood(best) - likelihood(Warp()) > _LEAST_GAIN + chance else Warp()

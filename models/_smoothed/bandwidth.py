"""How much to smooth, judged on held-out cases. A class counts as the square root of its size.

The bandwidth is the most that leaves held-out cases about as easy to tell apart as they are. From 300 cases
on it is 0, and the real cases are used as they are, if a small tree learns clearly more from them.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.cases import Cases
from pomdpcls.models._smoothed.imagining import imagine
from pomdpcls.models._smoothed.teacher import Teacher


def widest_harmless(cases: Cases, homes: Indices, teacher: Teacher, random: np.random.Generator) -> float:
    """Return the widest bandwidth under which held-out cases stay about as easy to tell apart as they are.

    `homes` holds each case's fold, or -1 if it is in none.
    """

    def error(donors: Indices, parents: Indices, weights: Floats) -> tuple[float, float]:
        held_out = homes[parents] >= 0
        donors, parents, truth = donors[held_out], parents[held_out], cases.labels[parents[held_out]]
        squares = ((teacher.labels(donors, homes[parents]) - truth) ** 2).sum(axis=1)
        shares = weights[held_out] * (truth @ _emphasis(cases))
        shares /= shares.sum()
        return shares @ squares, float(np.linalg.norm(shares * (squares - shares @ squares)))

    scale = min(1.0, float(tuned.BANDWIDTH_CASES / cases.weights.sum()) ** 0.25)
    if homes.max() < 0:
        return scale * tuned.BANDWIDTHS[0]
    real, noise = error(np.indices(cases.values.shape)[0], np.arange(len(cases)), cases.weights)
    for width in tuned.BANDWIDTHS[:-1]:
        change = error(*imagine(cases, tuned.BANDWIDTH_ROWS, scale * width, random))[0] - real
        if change <= tuned.HARDER * noise and (
            change >= -tuned.EASIER * noise or width <= tuned.USUAL_BANDWIDTH
        ):
            return scale * width
    return scale * tuned.BANDWIDTHS[-1]


def probe_error(cases: Cases, real: Cases, trials: Sequence[tuple[Indices, Indices]]) -> float:
    """Return the squared error, on each trial's `real` rows, of a small tree grown on its rows of `cases`."""
    emphasis, error = _emphasis(real), 0.0
    masses, truths = cases.masses * emphasis, real.masses @ emphasis
    for rows, held_out in trials:
        if len(rows) and len(held_out):
            tree = DecisionTreeRegressor(max_leaf_nodes=32, min_samples_leaf=3, random_state=0)
            weights = masses[rows].sum(axis=1)
            tree.fit(cases.codes[rows], masses[rows] / weights[:, None], weights)
            misses = tree.predict(real.codes[held_out]) - real.labels[held_out]
            error += truths[held_out] @ (misses**2).sum(axis=1)
    return error


def _emphasis(cases: Cases) -> Floats:
    return cases.masses.sum(axis=0).clip(1) ** -0.5

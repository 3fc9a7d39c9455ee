"""The best mixture of some policies within limits on their uses: the master problem of column generation."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from pomdpcls._base.arrays import Floats

_ONE_MORE = 1e-6  # of a use, so that where a policy just meets a limit, the price is that of loosening it


class Blend(NamedTuple):
    """Each policy's share, what they cost together, and the shadow price of each limit."""

    shares: Floats
    cost: float
    prices: Floats


def cheapest_blend(costs: Any, uses: Any, most: Floats, dearest: float) -> Blend:
    """Mix policies that have these `uses` (policies, limits). Each use past a limit costs `dearest`."""
    costs, limits = np.asarray(costs, float), len(most)
    found = linprog(
        np.append(costs - costs.min(), np.full(limits, dearest)),
        np.hstack([np.transpose(uses), -np.eye(limits)]),
        most + _ONE_MORE,
        [[1] * len(costs) + [0] * limits],
        [1],
    )
    prices = (-found.ineqlin.marginals).clip(0)
    return Blend(found.x[: len(costs)], float(costs.min() + found.fun + _ONE_MORE * prices.sum()), prices)

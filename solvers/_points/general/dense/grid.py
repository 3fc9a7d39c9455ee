"""Lovejoy's (1991) upper bound: values on a grid, interpolated over Freudenthal's triangulation.

The optimal value is convex, so no interpolation falls below it. A belief's coordinates are the sums of its
tail, with the states in order of falling chance. Lovejoy's knots are even; these crowd where runs go, which
serves rare states. It runs on NumPy's arrays or on JAX's.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.backup import Ranker, action_values
from pomdpcls.solvers._points.dynamics import Array, Dynamics, product
from pomdpcls.solvers._points.general import settings

_REACH = 16  # on the logistic scale: a chance of 1e-7


class BeliefGrid(NamedTuple):
    """The points whose D = S − 1 coordinates are knots, in the order of the combinatorial number system."""

    knots: Array  # (G + 1,) rising from 0 to 1
    tails: Array  # (S, D) which states each coordinate sums
    ranks: Array  # (D, G + 1) what a coordinate's knot adds to a point's number
    points: Array  # (N, S)

    @staticmethod
    def around(met: Floats, weights: Floats, most: int) -> "BeliefGrid":
        """Return the finest grid of at most so many points, for runs that meet some beliefs."""
        axes, order = met.shape[1] - 1, np.argsort(-weights @ met, kind="stable")
        tails = (order.argsort()[:, None] > np.arange(axes)).astype(float)
        cells = max([1, *itertools.takewhile(lambda n: math.comb(n + axes, axes) <= most, range(1, most))])
        knots = _knots((met @ tails).ravel(), weights.repeat(axes), cells if axes else 1)
        falling = np.array([*itertools.combinations_with_replacement(range(len(knots)), axes)], int)[:, ::-1]
        ranks = np.array([[math.comb(n + k - 1, k) for n in range(len(knots))] for k in range(axes, 0, -1)], np.int32)
        ranks = ranks.reshape(axes, len(knots))
        falling = falling[ranks[np.arange(axes), falling].sum(axis=1).argsort()]
        points = -np.diff(knots[falling], prepend=1, append=0)[:, order.argsort()]
        return BeliefGrid(knots, tails, ranks, points)

    def interpolated(self, values: Array, masses: Array) -> Array:
        """Return the bound at `masses` (..., S), which need not sum to 1, given its `values` at the points."""
        xp, totals, axes = masses.__array_namespace__(), masses.sum(axis=-1), self.tails.shape[1]
        places = product(masses.reshape(-1, axes + 1), self.tails).T / totals.ravel().clip(1e-300)
        if xp is np:
            cells = np.searchsorted(self.knots[1:-1], places, "right")
        else:
            cells = xp.searchsorted(self.knots[1:-1], places, "right", method="compare_all")
        parts = ((places - self.knots[cells]) / xp.diff(self.knots)[cells]).clip(0, 1)
        each = np.arange(axes)[:, None]
        below, rises = self.ranks[each, cells].sum(axis=0), xp.diff(self.ranks)[each, cells]
        # The simplex's corners are reached by raising the coordinates one by one, the largest part first.
        sooner = (parts[:, None] < parts) | ((parts[:, None] == parts) & (each > each.T)[..., None])
        before = below + (sooner * rises).sum(axis=1)
        means = values[below] + (parts * (values[before + rises] - values[before])).sum(axis=0)
        return totals * means.reshape(totals.shape)

    def ranker(self, values: Array) -> Ranker:
        """Return what lets the backup look up this bound in place of vectors."""
        return lambda predicted, likelihoods: (self.interpolated(values, predicted[:, :, None] * likelihoods),) * 2

    def backed_up(self, dynamics: Dynamics, values: Array, beliefs: Array) -> Array:
        """Return the bound at some beliefs, one step before the points have these `values`."""
        return action_values(dynamics, beliefs, self.ranker(values))[0].max(axis=1)


def _knots(places: Floats, weights: Floats, cells: int) -> Floats:
    """Share the knots out by the density of the places on a logistic scale, with a few for everywhere else."""
    edges = np.linspace(-_REACH, _REACH, 8 * _REACH + 1)
    inside = (places > 1e-9) & (places < 1 - 1e-9)
    logits = np.log(places[inside] / (1 - places[inside]))
    centres = (edges[1:] + edges[:-1]) / 2
    near = np.exp(-(((centres[:, None] - centres) / settings.KNOT_BLUR) ** 2) / 2)
    spans = np.diff(1 / (1 + np.exp(-edges)))
    # Linear interpolation errs by the square of a cell's width, which makes this the best density of knots.
    density = (near @ np.histogram(logits, edges, weights=weights[inside])[0] * spans) ** (1 / 3)
    density = density / (density.sum() or 1) + settings.EVEN_KNOTS * spans
    shares = np.append(0, density.cumsum()) / density.sum()
    return np.r_[0, 1 / (1 + np.exp(-np.interp(np.arange(1, cells) / cells, shares, edges))), 1]

"""Lovejoy's (1991) upper bound: values on a grid, interpolated over Freudenthal's triangulation.

The optimal value is convex, so no interpolation falls below it. A belief's coordinates are the sums of its
tail, with the states in order of falling chance. Lovejoy's knots are even; these crowd where runs go, which
serves rare states. It runs on NumPy's arrays or on JAX's.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.backup import action_values
from pomdpcls.solvers._points.dynamics import Array, Dynamics
from pomdpcls.solvers._points.general import settings

_REACH = 16  # on the logistic scale: a chance of 1e-7


@dataclass(frozen=True)
class BeliefGrid:
    """The points whose D = S − 1 coordinates are knots, in the order of the combinatorial number system."""

    knots: Array  # (G + 1,) rising from 0 to 1
    points: Array  # (N, S)
    order: tuple[int, ...]  # the states, the likeliest first
    corners: tuple[int, ...]  # the point of each state
    revealing: tuple[int, ...]  # observations that leave one state, as a false alarm does, and so a corner

    @staticmethod
    def around(met: Floats, weights: Floats, most: int, shown: Floats) -> "BeliefGrid":
        """Return the finest grid of at most so many points, for runs that meet some beliefs.

        `shown` (steps, A, Z, S) has the chances of the observations.
        """
        axes, order = met.shape[1] - 1, np.argsort(-weights @ met, kind="stable")
        sizes = itertools.takewhile(
            lambda n: math.comb(n + axes, axes) <= most, range(1, most if axes else 1)
        )
        knots = _knots(
            met[:, order[:0:-1]].cumsum(axis=1).ravel(), weights.repeat(axes), max(sizes, default=1)
        )
        falling = np.array([*itertools.combinations_with_replacement(range(len(knots)), axes)], int)[:, ::-1]
        numbers = sum(
            (_choose(falling[:, axis], axes - axis) for axis in range(axes)), np.zeros(len(falling))
        )
        points = -np.diff(knots[falling[numbers.argsort()]], prepend=1, append=0)
        points, revealing = points[:, order.argsort()], np.count_nonzero(shown, axis=3).max(axis=(0, 1)) <= 1
        numbered = order, points.argmax(axis=0), np.flatnonzero(revealing)
        return BeliefGrid(knots, points, *(tuple(numbers.tolist()) for numbers in numbered))

    def interpolated(self, values: Array, masses: Array) -> Array:
        """Return the bound at `masses` (..., S), of any sum, given its `values` at the points."""
        xp, columns = masses.__array_namespace__(), [masses[..., state].ravel() for state in self.order]
        totals, *tails = [*itertools.accumulate(columns[::-1])][::-1]
        parts, rises, number = [], [], 0 * totals
        for axis, tail in enumerate(tails):
            place = self._place(tail / totals.clip(1e-300))
            cell = xp.floor(place).clip(max=len(self.knots) - 2)
            parts.append(place - cell)
            rises.append(_choose(cell + 1, len(tails) - axis - 1))
            number += _choose(cell, len(tails) - axis)

        def at(numbers: Array) -> Array:
            return values.take(numbers.round().astype(np.int32), mode="clip")

        # The simplex's corners are reached by raising the coordinates one by one, the largest part first.
        means = (1 - functools.reduce(xp.maximum, parts, 0.0)) * at(number)
        for axis, part in enumerate(parts):
            raised = [other >= part if n <= axis else other > part for n, other in enumerate(parts)]
            following = functools.reduce(
                xp.maximum, (other * ~up for other, up in zip(parts, raised, strict=True))
            )
            means += (part - following) * at(
                number + sum(up * rise for up, rise in zip(raised, rises, strict=True))
            )
        return (totals * means).reshape(masses.shape[:-1])

    def _place(self, coordinates: Array) -> Array:
        """Return the number of the knot below, plus the part of the way to the next."""
        if (xp := coordinates.__array_namespace__()) is np:
            return np.interp(coordinates, self.knots, np.arange(len(self.knots)))
        cells = (coordinates >= self.knots[1:-1, None]).sum(
            axis=0, dtype=np.int32
        )  # JAX's own search is slower
        low, slope = (table.take(cells, mode="clip") for table in (self.knots, 1 / xp.diff(self.knots)))
        return cells + ((coordinates - low) * slope).clip(0, 1)

    def backed_up(self, dynamics: Dynamics, values: Array, beliefs: Array) -> Array:
        """Return the bound at some beliefs, one step before the points have these `values`."""
        xp = values.__array_namespace__()
        corners = values[np.array(self.corners)]

        def rank(predicted: Array, likelihoods: Array) -> tuple[Array, Array]:
            joints = [predicted * likelihoods[:, :, seen] for seen in range(likelihoods.shape[2])]
            sure = sum((joints[seen] * corners).sum(axis=2) for seen in self.revealing)
            others = [joint for seen, joint in enumerate(joints) if seen not in self.revealing]
            found = sure + (self.interpolated(values, xp.stack(others)).sum(axis=0) if others else 0)
            return found, found

        return action_values(dynamics, beliefs, rank)[0].max(axis=1)


def _choose(knots: Array, size: int) -> Array:
    """Return the number of falling rows of so many knots, all below these."""
    return math.prod(knots + n for n in range(size)) / math.factorial(size)


def _knots(places: Floats, weights: Floats, cells: int) -> Floats:
    """Share the knots out by the places' density on a logistic scale, with a few for everywhere else."""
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

"""What a round reads and writes on the device. The axes are named in `round`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from pomdpcls.solvers._points.dynamics import Dynamics
from pomdpcls.solvers._points.general.shape import Shape
from pomdpcls.solvers._points.ranking import at_once, by_support

DRAWS = 4  # random numbers for each step of each walker
_CACHED = 2**20  # cells, up to which one product with all the plans is as quick as skipping zeros


class World(NamedTuple):
    """What a solve never changes."""

    dynamics: Dynamics  # in float64
    nexts: Array  # (X, A) the block to which each action leads
    hopes: Array  # (X, A, S) an upper bound on each action's value
    start: Array  # (S,) in block 0


class Archive(NamedTuple):
    """Conditional plans. One that is retired stays in the archive for as long as others lead to it."""

    vectors: Array  # (G, S)
    actions: Array  # (G,)
    blocks: Array  # (G,)
    successors: Array  # (G, Z) rows
    free: Array  # (G,) the rows that may be written, and after them G
    taken: Array  # () how many of those have been
    pool: Array  # (X, K) the rows of the plans in use
    stamps: Array  # (X, K) when each was last of use
    now: Array  # ()


class Layer(NamedTuple):
    """Beliefs that are backed up together. One of zeros stands for none."""

    beliefs: Any  # (N, S)
    blocks: Any  # (N,)


class Orders(NamedTuple):
    """What the host decides for a round."""

    steps: Any  # () to walk
    depth: Any  # () layers to back up
    gap: Any  # () between the bounds
    margin: Any  # () what a new plan must gain
    speck: Any  # () a walker drops states that are less likely than this share of its likeliest
    guided: Any  # (N,) which walkers follow the upper bound, and not the policy
    draws: Any  # (D, DRAWS, N) from 0 to 1
    given: Layer  # (D, M, ...) beliefs that take the places of the last M walkers' where they are not zero


class Report(NamedTuple):
    """The few numbers that a round sends back."""

    lower: Array
    taken: Array


class Scores(NamedTuple):
    """The plans in use as the rankers read them, less one vector: that changes no order, and keeps digits."""

    columns: Array  # (X, S, K)
    centres: Array  # (X, S)

    @staticmethod
    def of(plans: Archive, shape: Shape) -> "Scores":
        """Read the pool."""
        in_use = plans.vectors[plans.pool]
        centres = in_use.max(axis=1)
        columns = (in_use - centres[:, None]).swapaxes(1, 2)
        return Scores(columns.astype(shape.dtype), centres.astype(shape.dtype))

    def replacing(self, blocks: Array, places: Array, vectors: Array) -> "Scores":
        """Put vectors into some places. One past the end is skipped."""
        columns = (vectors - self.centres[blocks]).astype(self.columns.dtype)
        return self._replace(columns=self.columns.at[blocks, :, places].set(columns, mode="drop"))

    def rank(self, shape: Shape, blocks: Array, predicted: Array, likelihoods: Array) -> tuple[Array, Array]:
        """Rank as `ranking` describes, except that only the values' sums over observations are right."""
        if shape.width:
            values, places = by_support(self.columns, blocks, predicted, likelihoods, shape.width)
        else:
            values, places = at_once(self.columns, blocks, predicted, likelihoods, shape.rough)
        centre = (predicted * self.centres[blocks]).sum(axis=2, keepdims=True)
        return values + centre / values.shape[2], places

    def best(self, shape: Shape, layer: Layer) -> tuple[Array, Array]:
        """Return the value of each belief, and the place in the pool of the plan that gives it."""
        beliefs, blocks = layer
        shape = shape._replace(width=0) if self.columns.size <= _CACHED else shape
        surely = jnp.ones_like(beliefs[None, None, :1])
        values, places = self.rank(shape, blocks[:, None], beliefs[:, None], surely)
        return values.ravel(), places.ravel()

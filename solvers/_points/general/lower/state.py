"""What a sweep reads and writes on the device. The axes are named in `sweep`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from pomdpcls.solvers._points.dynamics import Dynamics
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.ranking import at_once, by_block, by_support

DRAWS = 5  # random numbers for each step of each walker


class Shape(NamedTuple):
    """All that a sweep is compiled for, besides the model's own sizes."""

    walkers: int
    pool: int  # plans in use in each block
    given: int = 0  # beliefs from the host that a layer can take
    depth: int = 0  # layers
    archive: int = 0
    dtype: Any = np.float32  # of beliefs and of ranking
    rough: Any = None  # the type in which ranking multiplies, if not `dtype` at full precision
    width: int = 0  # of a belief's support that is ranked at a time; 0 for all the states
    wide: bool = False  # whether blocks are ranked singly, and their scores kept between sweeps
    accelerated: bool = False  # whether it is for a GPU or the like
    growth: int = 1  # the factor by which the pool may still grow

    @property
    def stride(self) -> int:
        """The steps of a loop that run without a word from the host."""
        return settings.STRIDE if self.accelerated else 1

    def exact(self) -> "Shape":
        """Return the shape for a precision that rougher ranking cannot reach."""
        return self._replace(dtype=np.float64, rough=None)

    @property
    def resolution(self) -> float:
        """The relative error of a ranking. TF32 has the digits of float16."""
        return float(np.finfo(self.dtype if self.rough is None else np.float16).eps)


class World(NamedTuple):
    """What a solve never changes."""

    dynamics: Dynamics  # in float64
    light: Dynamics  # in the shape's type, as are the upper vectors
    nexts: Array  # (X, A) the block to which each action, or each of its branches, leads
    upper_vectors: Array  # (X, A, S) an upper bound on each action's value
    starts: Layer  # (M, ...) the beliefs in which a run may begin
    probabilities: Array  # (M,)

    def leads(self, blocks: Array, actions: Array) -> Array:
        """Return the block that follows each outcome of each belief's action."""
        tables, ways = self.dynamics.ways(blocks, actions)
        signals = self.dynamics.observations.shape[2]
        return self.nexts[tables, ways].reshape(len(actions), -1).repeat(signals, axis=1)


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


class Orders(NamedTuple):
    """What the host decides for a sweep."""

    steps: Any  # () to walk
    depth: Any  # () layers to back up, a multiple of the stride
    gap: Any  # () between the bounds
    margin: Any  # () what a new plan must gain
    belief_cutoff: Any  # () a walker drops states that are less likely than this share of its likeliest
    guided: Any  # (N,) which walkers follow the upper bound, and not the policy
    draws: Any  # (D, DRAWS, N) from 0 to 1
    given: Layer  # (D, M, ...) beliefs that take the places of the last M walkers' where they are not zero


class Report(NamedTuple):
    """The few numbers that a sweep sends back."""

    lower: Any
    taken: Any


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

    def rank(
        self, shape: Shape, homes: Array, blocks: Array, predicted: Array, likelihoods: Array
    ) -> tuple[Array, Array]:
        """Rank as `ranking` describes, except that only the values' sums over observations are right."""
        if shape.wide:
            values, places = by_block(self.columns, homes, blocks, predicted, likelihoods)
        elif shape.width:
            values, places = by_support(self.columns, blocks, predicted, likelihoods, shape.width)
        else:
            values, places = at_once(self.columns, blocks, predicted, likelihoods, shape.rough)
        centre = (predicted * self.centres[blocks]).sum(axis=2, keepdims=True)
        return values + centre / values.shape[2], places

    def best(self, shape: Shape, layer: Layer) -> tuple[Array, Array]:
        """Return the value of each belief, and the place in the pool of the plan that gives it."""
        beliefs, blocks = layer
        shape = shape._replace(width=0) if self.columns.size <= settings.CACHED_CELLS else shape
        surely = jnp.ones_like(beliefs[None, None, :1])
        values, places = self.rank(shape, blocks, blocks[:, None], beliefs[:, None], surely)
        return values.ravel(), places.ravel()

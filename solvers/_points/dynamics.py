"""A model as the backup reads it, and the backup's products with it, on NumPy's arrays or on JAX's.

Axes: T tables, A actions, S states, Z observations, E possible transitions, N beliefs. Most models have one
table. One whose beliefs stay within blocks of states has one for each block, and S counts a block's states.
An action may have C branches, each with transitions and observations of its own, side by side on the axis A;
its outcomes are the C × Z observations of them all. A branch leads to one of several blocks, or stands for an
observation that depends on the state before the move.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # NumPy's or JAX's
_FEW_STATES = 6  # over which a sum that JAX can fuse beats its matrix product


@dataclass(frozen=True)
class Dynamics:
    """A model's tables. `placement.prepare` puts them on a device."""

    transitions: Any  # (A, S, S'), or `SparseTransitions`; None if the state never moves
    observations: Array  # (T, A, Z, S')
    rewards: Array  # (T, A, S)
    terminal: Array  # (A,)
    discount: Array  # ()
    devices: Any = None
    moving: Array | None = None  # (T, M) all the branches that move a block's states, if those are few

    @property
    def branches(self) -> int:
        """The number of branches of each action."""
        return self.observations.shape[1] // self.rewards.shape[1]

    @property
    def is_sparse(self) -> bool:
        """Whether the transitions are listed, and so have products of their own."""
        return isinstance(self.transitions, tuple)

    def ways(self, tables: Array | None, actions: Array) -> tuple[Array | None, Array]:
        """Return the table and the place on the axis A of every branch of each belief's action: (N × C,)."""
        if (branches := self.branches) == 1:
            return tables, actions
        places = actions[:, None] * branches + np.arange(branches, dtype=actions.dtype)
        return None if tables is None else tables.repeat(branches), places.ravel()


def product(first: Array, second: Array) -> Array:
    """The matrix product at full precision, which a GPU must be asked for."""
    if (xp := first.__array_namespace__()) is np:
        return first @ second
    if len(second) <= _FEW_STATES:
        return sum(first[:, inner, None] * row for inner, row in enumerate(second))
    return xp.matmul(first, second, precision="highest")


def highest(scores: Array, axis: int = -1) -> tuple[Array, Array]:
    """The maximum and its first place. In JAX, two reductions run three times as fast as a CPU's argmax."""
    if (xp := scores.__array_namespace__()) is np:
        places = scores.argmax(axis, keepdims=True)
        return np.take_along_axis(scores, places, axis).squeeze(axis), places.squeeze(axis)
    values, length = scores.max(axis, keepdims=True), scores.shape[axis]
    places = xp.arange(length, dtype=scores.dtype).reshape(-1, *[1] * (scores.ndim - 1 - axis % scores.ndim))
    return values.squeeze(axis), xp.where(scores == values, places, length).min(axis).astype(xp.int32)


def of_table(array: Array, tables: Array | None, actions: Array | None = None) -> Array:
    """Return each belief's part of a (T, A, ...) array, for all actions or for its own. It may broadcast."""
    if len(array) == 1:
        return array if actions is None else array[0, actions]
    return array[tables] if actions is None else array[tables, actions]


def predict(dynamics: Dynamics, beliefs: Array, tables: Array | None = None) -> Array:
    """The distribution of the next state after every action, (N, A, S')."""
    if dynamics.transitions is None:
        return beliefs[:, None].repeat(dynamics.observations.shape[1], axis=1)
    if dynamics.is_sparse:
        return dynamics.transitions.predict(beliefs, tables, dynamics.moving)
    ways, states, _ = dynamics.transitions.shape
    side_by_side = dynamics.transitions.swapaxes(0, 1).reshape(states, -1)
    return product(beliefs, side_by_side).reshape(-1, ways, states)


def advance(dynamics: Dynamics, beliefs: Array, tables: Array | None, actions: Array) -> Array:
    """The distribution of the next state after each belief's own action, (N, S')."""
    if dynamics.is_sparse:
        return dynamics.transitions.advance(beliefs, tables, actions)
    return predict(dynamics, beliefs)[np.arange(len(actions)), actions]


def plan_values(dynamics: Dynamics, following: Array, actions: Array, tables: Array | None = None) -> Array:
    """The vectors (N, S) of plans that take `actions` (N,), and then the plans `following` (N, Z, S')."""
    moves, ways, states = dynamics.transitions, dynamics.ways(tables, actions), following.shape[2]
    shown = of_table(dynamics.observations, *ways)
    future = (following.reshape(len(ways[1]), -1, states) * shown).sum(axis=1)
    if dynamics.is_sparse:
        future = moves.pull(future, *ways)
    elif moves is not None:
        future = product(future, moves.reshape(-1, states).T).reshape(len(future), -1, states)
        future = future[np.arange(len(future)), ways[1]]
    future = future.reshape(len(actions), -1, states).sum(axis=1)
    xp = future.__array_namespace__()
    future = xp.where(xp.asarray(dynamics.terminal)[actions, None], 0, future)
    return of_table(dynamics.rewards, tables, actions) + dynamics.discount * future

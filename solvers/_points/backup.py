"""The point-based backup (Pineau, Gordon and Thrun 2003), which every belief-space solver here shares.

It maximises: hand it costs as negative rewards. The axes are named in `dynamics`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from pomdpcls.solvers._points.dynamics import Dynamics, of_table, predict
from pomdpcls.solvers._points.ranking import highest

Ranker = Callable[[Array, Array], tuple[Array, Array]]  # one of `ranking`, with its vectors bound


class Choice(NamedTuple):
    """The best one-step extension of some plans at each belief. `plan_values` gives its vector."""

    actions: Array  # (N,)
    values: Array  # (N,)
    successors: Array  # (N, Z) the vector that follows each observation


def choose(
    dynamics: Dynamics, beliefs: Array, rank: Ranker, bonus: Array | float = 0.0, tables: Array | None = None
) -> Choice:
    """Back up `beliefs` (N, S). `bonus` (N, A) is added to the rewards, and is -inf for a barred action.

    Ties go to the first action.
    """
    going = (bonus > -jnp.inf) & ~dynamics.terminal
    predicted = predict(dynamics, beliefs, tables) * going.repeat(dynamics.branches, axis=-1)[..., None]
    ranked = rank(predicted, of_table(dynamics.observations, tables))
    futures, choices = (part.reshape(len(beliefs), going.shape[-1], -1) for part in ranked)
    now = (beliefs[:, None] * of_table(dynamics.rewards, tables)).sum(axis=2) + bonus
    values, actions = highest(now + dynamics.discount * futures.sum(axis=2))
    return Choice(actions, values, choices[jnp.arange(len(actions)), actions])

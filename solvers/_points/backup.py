"""The point-based backup (Pineau, Gordon and Thrun 2003), which every belief-space solver here shares.

It maximises: hand it costs as negative rewards. It runs on NumPy's arrays or on JAX's, whose axes are named
in `dynamics`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pomdpcls.solvers._points.dynamics import Array, Dynamics, highest, of_table, predict, product

Ranker = Callable[[Array, Array], tuple[Array, Array]]  # as `ranking` describes, with its vectors bound


class Choice(NamedTuple):
    """The best one-step extension of some plans at each belief. `plan_values` gives its vector."""

    actions: Array  # (N,)
    values: Array  # (N,)
    successors: Array  # (N, Z) the vector that follows each observation


def among(vectors: Array) -> Ranker:
    """Return the plainest ranker, of one set of `vectors` (K, S)."""

    def rank(predicted: Array, likelihoods: Array) -> tuple[Array, Array]:
        joint = predicted[:, :, None] * likelihoods
        return highest(product(joint.reshape(-1, joint.shape[-1]), vectors.T))

    return rank


def action_values(
    dynamics: Dynamics, beliefs: Array, rank: Ranker, bonus: Array | float = 0.0, tables: Array | None = None
) -> tuple[Array, Array]:
    """Return each action's value (N, A) at `beliefs` (N, S), and its successors (N, A, Z).

    `bonus` (N, A) is added to the rewards, and is -inf for a barred action.
    """
    going = (bonus > -np.inf) & ~dynamics.terminal
    predicted = predict(dynamics, beliefs, tables) * going.repeat(dynamics.branches, axis=-1)[..., None]
    ranked = rank(predicted, of_table(dynamics.observations, tables))
    futures, choices = (part.reshape(len(beliefs), going.shape[-1], -1) for part in ranked)
    now = (beliefs[:, None] * of_table(dynamics.rewards, tables)).sum(axis=2) + bonus
    return now + dynamics.discount * futures.sum(axis=2), choices


def choose(
    dynamics: Dynamics, beliefs: Array, rank: Ranker, bonus: Array | float = 0.0, tables: Array | None = None
) -> Choice:
    """Back up beliefs, with the arguments of `action_values`. Ties go to the first action."""
    worth, choices = action_values(dynamics, beliefs, rank, bonus, tables)
    values, actions = highest(worth)
    return Choice(actions, values, choices[np.arange(len(actions)), actions])

"""Simulated runs of an MDP or a POMDP: how they move, and how long they last."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError, require_whole, warn
from pomdpcls._base.arrays import Bools, Floats, Indices, draw
from pomdpcls._base.graphs import leads_to

MOST_STEPS = 10_000  # of a run whose length is not given
MOST_EPISODES = 10_000_000
NEGLIGIBLE = 1e-6  # a weight of the discount at which such a run stops


def ended_states(moves: Sequence[sparse.csr_array], rewards: Floats) -> Bools:
    """Return the states from which nothing more can be earned or lost."""
    return ~leads_to(np.asarray(rewards.any(axis=0)), sum(moves))


def drawn_entries(matrix: sparse.csr_array, rows: Indices, random: np.random.Generator) -> Indices:
    """Draw one of each row's entries, and return their places in the matrix's data."""
    first, end = matrix.indptr[rows], matrix.indptr[rows + 1]
    entries = first[:, None] + np.arange((end - first).max())
    return first + draw(matrix.data.take(entries, mode="clip") * (entries < end[:, None]), random)


def batches(episodes: int, steps: int | None, cells: int) -> list[int]:
    """Return how many episodes to run at a time, if each takes so many numbers."""
    if episodes < 1 or (steps or 0) < 0:
        raise InputError(f"cannot simulate {episodes} episodes of {steps} steps")
    require_whole("the number of episodes", episodes, 1, MOST_EPISODES)
    batch = max(1, 4_000_000 // cells)
    return [min(batch, episodes - done) for done in range(0, episodes, batch)]


def totals_of(
    run: Iterator[tuple[Indices, Any]], model: Any, steps: int | None, terminal_values: ArrayLike | None
) -> Floats:
    """Add up a batch of runs, which yield their first states and then each step's states and rewards."""
    (states, _), last, rewards = next(run), end_values(terminal_values, model.shape[1], steps), np.zeros(1)
    totals, weight = np.zeros(len(states)), 1.0
    for step in range(MOST_STEPS if steps is None else steps):
        if (steps is None and weight < NEGLIGIBLE) or (not last.any() and model.ended[states].all()):
            return totals
        states, rewards = next(run)
        totals, weight = totals + weight * rewards, model.discount ** (step + 1)
    if steps is None and rewards.any():
        warn(f"some runs were still going after {MOST_STEPS:,} steps, and were cut off there")
    return totals + weight * last[states]


def end_values(given: ArrayLike | None, states: int, horizon: int | None) -> Floats:
    """Return what each state is worth when the horizon ends: 0 unless it is given."""
    if given is None:
        return np.zeros(states)
    if horizon is None:
        raise InputError("terminal values are for the end of a horizon, so give one")
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape != (states,) or not (abs(values) <= 1e30).all():
        raise InputError(f"the terminal values must be {states} finite numbers, one for each state")
    return values

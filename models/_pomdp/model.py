"""A POMDP with finitely many states, actions and observations."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import InputError, PathLike
from pomdpcls._base.arrays import draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.reader import read_cassandra
from pomdpcls.models._pomdp.tables import POMDPTables
from pomdpcls.models._pomdp.writer import write_pomdp

Choose = Callable[[np.ndarray, int], ArrayLike]


class POMDP(POMDPTables):
    """A partially observable Markov decision process with S states, A actions and Z observations.

    Parameters
    ----------
    transitions : (A, S, S) array, or A scipy sparse matrices
        `transitions[a][s, t]` is the chance of moving from state s to t.
    observations : (A, S, Z) array, or A scipy sparse matrices
        `observations[a][t, o]` is the chance of seeing o on arriving in t.
    rewards : array of shape (A, S), (A, S, S) or (A, S, S, Z), or a function
        An axis of length 1 stands for all of its values. A function takes arrays of actions, states, next
        states and observations that broadcast together. The attribute holds the expectation, (A, S).
    discount : from 0 to 1
    start : (S,) array, uniform by default
    values : "reward" to maximise, or "cost" if `rewards` holds costs to minimise
    state_names, action_names, observation_names : by default "0", "1" and so on

    Distributions that miss 1 by rounding are normalised.
    """

    def __repr__(self) -> str:
        actions, states, observations = self.shape
        return f"POMDP({states=}, {actions=}, {observations=}, discount={self.discount})"

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read a file in Cassandra's `.pomdp` format."""
        return read_cassandra(path, cls)

    def write(self, path: PathLike) -> None:
        """Write a file in Cassandra's `.pomdp` format, at full precision."""
        write_pomdp(self, self._move_rewards, path)

    def update(self, belief: ArrayLike, action: ArrayLike, observation: ArrayLike) -> np.ndarray:
        """Return the belief after an action and an observation, given by name or index.

        `belief` may be a batch (N, S), with one action and observation for all or one for each.
        """
        beliefs = self._beliefs(belief, "belief")
        actions = _indices(action, self.action_names, "action", len(beliefs))
        seen = _indices(observation, self.observation_names, "observation", len(beliefs))
        joint = self._filter.joint(beliefs, actions, seen)
        probs = joint.sum(axis=1, keepdims=True)
        if not probs.all():
            row = int(probs.argmin())
            raise InputError(
                f"observation {self.observation_names[seen[row]]!r} is impossible after action "
                f"{self.action_names[actions[row]]!r} at " + (f"belief {row}" if row else "this belief")
            )
        return (joint / probs).reshape(np.shape(belief))

    def simulate(self, policy: Choose, *, steps: int, episodes: int = 1000, seed: int = 0) -> np.ndarray:
        """Return each episode's discounted total. `policy(beliefs, step)` gives an action for each belief."""
        if steps < 0 or episodes < 1:
            raise InputError(f"cannot simulate {episodes} episodes of {steps} steps")
        random = np.random.default_rng(seed)
        batch = max(1, 4_000_000 // max(self.shape[1:]))
        sizes = [min(batch, episodes - done) for done in range(0, episodes, batch)]
        return np.concatenate([self._episodes(policy, size, steps, random) for size in sizes])

    def _episodes(self, policy: Choose, size: int, steps: int, random: np.random.Generator) -> np.ndarray:
        beliefs, totals = np.tile(self.start, (size, 1)), np.zeros(size)
        states = draw(beliefs, random)
        for step in range(steps):
            actions = _indices(policy(beliefs, step), self.action_names, "action", size)
            states, seen, rewards = self._step(states, actions, random)
            totals += self.discount**step * rewards
            beliefs = self._filter.update(beliefs, actions, seen)
        return totals

    def _step(
        self, states: np.ndarray, actions: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw the next states, observations and rewards."""
        rows = actions * self.shape[1] + states
        first, end = self._moves.indptr[rows], self._moves.indptr[rows + 1]
        entries = first[:, None] + np.arange((end - first).max())
        moves = first + draw(self._moves.data.take(entries, mode="clip") * (entries < end[:, None]), random)
        targets = self._moves.indices[moves]
        seen = draw(self.observations[actions, targets], random)
        return targets, seen, self._move_rewards[moves, seen % self._move_rewards.shape[1]]

    @cached_property
    def _filter(self) -> BayesFilter:
        return BayesFilter(self.transitions, self.observations)


def _indices(given: Any, names: tuple[str, ...], kind: str, size: int) -> np.ndarray:
    items = np.asarray(given)
    if items.shape not in ((), (size,)):
        raise InputError(f"give one {kind}, or one for each of the {size} beliefs")
    indices = np.full(items.shape, -1)
    if items.dtype.kind in "iu":
        indices = items.astype(int)
    elif items.dtype.kind in "UO":
        place = {name: index for index, name in enumerate(names)}
        indices = np.array([place.get(item, -1) for item in items.flat]).reshape(items.shape)
    unknown = (indices < 0) | (indices >= len(names))
    if unknown.any():
        raise InputError(
            f"there is no {kind} {items[unknown].tolist()[0]!r}: give a name or an index below {len(names)}"
        )
    return np.broadcast_to(indices, size)

"""A POMDP as the anytime solver reads it: in float64 on the host, with costs turned into rewards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base import Clock
from pomdpcls._base.arrays import draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS

_BLIND_CELLS = 4 * 10**8  # that the blind values may take; rounds and policy iteration do the rest
_SPARSE_SHARE = 0.03  # of non-zero transitions, below which sparse products are the faster


class Plans(NamedTuple):
    """Conditional plans, each a linear function of the belief."""

    vectors: np.ndarray  # (K, S)
    actions: np.ndarray  # (K,) the first action of each
    successors: np.ndarray  # (K, Z) the plan that follows each observation


class HostPOMDP:
    """The model, and the steps on it that every bound needs."""

    cut_short = False  # whether `iterate` has run out of time

    def __init__(self, pomdp: POMDP, horizon: int | None) -> None:
        self.actions, self.states, self.signals = pomdp.shape
        self.horizon, self.discount, self.start = horizon, pomdp.discount, pomdp.start
        self.rewards = pomdp.rewards if pomdp.values == "reward" else -pomdp.rewards
        self.transitions, self.observations = pomdp.transitions, pomdp.observations
        cells = self.actions * self.states**2
        self.is_sparse = cells > MAX_CELLS or sum(m.nnz for m in pomdp.transitions) < _SPARSE_SHARE * cells
        self.moves: list[Any] = [m if self.is_sparse else m.toarray() for m in pomdp.transitions]
        by_column = [m.tocsc() if self.is_sparse else m for m in self.moves]
        self._filter = BayesFilter(by_column, self.observations)
        self._shown = [sparse.csr_array(matrix) for matrix in self.observations]
        # About how many numbers it takes to work out one plan's vector.
        self.plan_cells = sum(m.nnz for m in (*self._shown, *pomdp.transitions)) // self.actions + self.states
        self._showing = [matrix.tocoo().row for matrix in self._shown]
        self._weights = np.random.default_rng(0).integers(1, 2**63, self.states, dtype=np.uint64)

    def plan_values(self, vectors: np.ndarray, actions: np.ndarray, successors: np.ndarray) -> np.ndarray:
        """The vectors of plans that take `actions` (N,) and then follow `successors` (N, Z)."""
        values = np.empty((len(actions), self.states))
        for action in np.unique(actions):
            rows, shown = actions == action, self._shown[action]
            if 4 * shown.nnz > self.states * self.signals:
                likelihoods = self.observations[action].T.copy()
                future = np.einsum("nzs,zs->ns", vectors[successors[rows]], likelihoods)
            else:
                cells = (successors[rows].astype(int) * self.states)[:, shown.indices] + self._showing[action]
                future = np.add.reduceat(vectors.take(cells) * shown.data, shown.indptr[:-1], axis=1)
            values[rows] = self.rewards[action] + self.discount * (self.moves[action] @ future.T).T
        return values

    def keys(self, beliefs: np.ndarray) -> np.ndarray:
        """Hashes on which beliefs agree when their entries do to about six digits."""
        return ((beliefs.astype(np.float32).view(np.uint32) + 4) >> 3) @ self._weights

    def distinct(self, beliefs: np.ndarray) -> np.ndarray:
        return beliefs[np.unique(self.keys(beliefs), return_index=True)[1]]

    def outcomes(self, beliefs: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The row, observation, chance and next belief of everything that can follow."""
        predicted = self._filter.predict(beliefs, actions)
        probs = self._filter.evidence(predicted, actions)
        rows, seen = np.nonzero(probs > 1e-300)
        return rows, seen, probs[rows, seen], self._filter.correct(predicted[rows], actions[rows], seen)

    def sample(self, beliefs: np.ndarray, actions: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw a next belief for each."""
        predicted = self._filter.predict(beliefs, actions)
        seen = draw(self._filter.evidence(predicted, actions), random)
        return self._filter.correct(predicted, actions, seen)

    # Each of these maps (A, S) values to those with one more step to go.

    def blind_step(self, values: np.ndarray) -> np.ndarray:
        """Repeat one action for ever."""
        future = [move @ row for move, row in zip(self.moves, values, strict=True)]
        return self.rewards + self.discount * np.array(future)

    def mdp_step(self, values: np.ndarray) -> np.ndarray:
        """Act best with the state in view."""
        return self.blind_step(np.broadcast_to(values.max(axis=0), values.shape))

    def worst_step(self, values: np.ndarray) -> np.ndarray:
        """Act worst with the state in view."""
        return self.blind_step(np.broadcast_to(values.min(axis=0), values.shape))

    def informed_step(self, values: np.ndarray) -> np.ndarray:
        """Act best knowing the observation and the last state: Hauskrecht's fast informed bound."""
        future = []
        for move, shown in zip(self.moves, self.observations, strict=True):
            joint = (values.T[:, :, None] * shown[:, None, :]).reshape(self.states, -1)
            future.append((move @ joint).reshape(self.states, self.actions, -1).max(axis=1).sum(axis=1))
        return self.rewards + self.discount * np.array(future)

    def iterate(
        self,
        step: Callable[[np.ndarray], np.ndarray],
        side: int,
        tolerance: float,
        clock: Clock,
        guess: np.ndarray | None = None,
    ) -> np.ndarray:
        """Bound the fixed point of `step` from below (side -1) or above (+1), however early this stops.

        It takes at most a fifth of the time limit.
        """
        values = np.zeros(self.rewards.shape) if guess is None else guess
        deadline = clock.seconds + clock.limit / 5
        while True:
            before, values = values, step(values)
            # MacQueen's bounds: the remaining change lies between the extremes of the last, summed for ever.
            change = (values - before) * self.discount / (1 - self.discount)
            noise = 1e-14 * abs(values).max() / (1 - self.discount)
            settled = np.ptp(change) <= max(tolerance, noise)
            if settled or clock.expired() or clock.seconds > deadline:
                self.cut_short |= not settled
                return values + (change.max() if side > 0 else change.min())

    def blind_values(self, tolerance: float, clock: Clock) -> list[np.ndarray]:
        """What each action earns at least if it is repeated for ever: (A, S) for each step of a horizon."""
        if self.horizon:
            return self.stages(self.blind_step)
        values = self.rewards.min(axis=1, keepdims=True).repeat(self.states, 1) / (1 - self.discount)
        for _ in range(max(20, _BLIND_CELLS // (self.actions * self.plan_cells + 10_000))):
            before, values = values, self.blind_step(values)
            change = (values - before) * self.discount / (1 - self.discount)
            if np.ptp(change, axis=1).max() <= tolerance or clock.expired():
                break
        return [values + change.min(axis=1, keepdims=True)]

    def stages(self, step: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """The values at each step of a finite horizon, the first step first."""
        values = [self.rewards]
        while len(values) < (self.horizon or 0):
            values.append(step(values[-1]))
        return values[::-1]

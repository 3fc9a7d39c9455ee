"""A POMDP as the anytime solver reads it: in float64 on the host, with costs turned into rewards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.general.policy import best_of

_BLIND_CELLS = 4 * 10**8  # that the blind values may take; rounds and policy iteration do the rest
PATIENT = 0.999  # a discount above this is treated much as none
_CACHED = 2**17  # numbers, beyond which it is quicker to work a row at a time
_SPARSE_SHARE = 0.03  # of non-zero transitions, below which sparse products are the faster


class Plans(NamedTuple):
    """Conditional plans, each a linear function of the belief."""

    vectors: np.ndarray  # (K, S)
    actions: np.ndarray  # (K,) the first action of each
    successors: np.ndarray  # (K, Z) the plan that follows each observation


class HostPOMDP:
    """The model, and the steps on it that every bound needs. A barred action stays put, at a penalty."""

    cut_short = False  # whether `iterate` has run out of time
    toll: Any = 0.0  # (S,) that the lower bound pays at each step

    def __init__(self, pomdp: POMDP, horizon: int | None, terminal: Floats | None = None) -> None:
        self.model, (self.actions, self.states, self.signals) = pomdp, pomdp.shape
        self.horizon, self.discount, (self.chances, self.starts) = horizon, pomdp.discount, pomdp.starts
        self.rewards = pomdp.rewards if pomdp.values == "reward" else -pomdp.rewards
        self.transitions, self.observations = pomdp.transitions, pomdp.observations
        self.ceiling = np.zeros(self.states)  # on the totals, in a model with goals
        self.terminal = (
            self.ceiling if terminal is None else terminal * (1 if pomdp.values == "reward" else -1)
        )
        # Runs end long before the discount is felt, so `opening_of` sets the span: the steps that count.
        patient = not horizon and self.discount > PATIENT
        self.has_goals = patient and bool(self.discount == 1 or pomdp.ended.any())
        self.span = float(horizon or (1 / (1 - self.discount) if self.discount < 1 else np.inf))
        cells, entries = self.actions * self.states**2, sum(m.nnz for m in pomdp.transitions)
        self.is_sparse = cells > MAX_CELLS or entries < _SPARSE_SHARE * cells
        self.moves: list[Any] = [m if self.is_sparse else m.toarray() for m in pomdp.transitions]
        # About how many numbers it takes to work out one plan's vector.
        self.plan_cells = (np.count_nonzero(self.observations) + entries) // self.actions + self.states
        if self.span < np.inf:
            worst, best = (self.span * reward for reward in (self.rewards.min(), self.rewards.max()))
            self.bar(
                min(worst, 0) + self.terminal.min(initial=0), max(best, 0) + self.terminal.max(initial=0)
            )

    def bar(self, worst: float, best: float) -> None:
        """Make a barred action worse than any open one, given bounds on what can be earned."""
        if self.model.allowed is not None:
            penalty = 2 * (max(best, 0) - min(worst, 0)) or 1.0
            self.rewards = np.where(self.model.allowed, self.rewards, -penalty)

    def at_start(self, vectors: np.ndarray) -> float:
        """Return what the best of some vectors promise at the start."""
        return float(self.chances @ best_of(vectors, self.starts)[0])

    @cached_property
    def _filter(self) -> BayesFilter:
        return BayesFilter([m.tocsc() if self.is_sparse else m for m in self.moves], self.observations)

    @cached_property
    def _shown(self) -> list[sparse.csr_array]:
        return [sparse.csr_array(matrix) for matrix in self.observations]

    @cached_property
    def _showing(self) -> list[np.ndarray]:
        return [matrix.tocoo().row for matrix in self._shown]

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
        totals = np.empty_like(self.rewards)
        for total, move, row, rewards in zip(totals, self.moves, values, self.rewards, strict=True):
            np.multiply(move @ row, self.discount, out=total)
            total += rewards
        return totals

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
        spare: Callable[[], bool] = bool,
    ) -> np.ndarray:
        """Bound the fixed point of `step` from below (side -1) or above (+1), however early this stops.

        It takes at most a fifth of the time limit, or longer while there is time to `spare`. Without a
        discount it only bounds from above, by falling from the ceiling.
        """
        values = np.tile(self.ceiling, (self.actions, 1)) if guess is None else guess
        steps = 1 / (1 - self.discount) if self.discount < 1 else self.span
        deadline = clock.seconds + clock.limit / 5
        while True:
            before, values = values, step(values)
            # MacQueen's bounds: the remaining change lies between the extremes of the last, summed for ever.
            lows, highs = _changes(before, values)
            low, high = lows.min() * self.discount * steps, highs.max() * self.discount * steps
            settled = high - low <= max(tolerance, 1e-14 * max(values.max(), -values.min()) * steps)
            if settled or clock.expired() or (clock.seconds > deadline and not spare()):
                self.cut_short |= not settled
                return values + (self.discount < 1) * (high if side > 0 else low)

    def blind_values(self, tolerance: float, clock: Clock) -> list[np.ndarray]:
        """What each action earns at least if it is repeated for ever: (A, S) for each step of a horizon."""
        if self.horizon:
            return self.stages(self.blind_step)
        values = self.rewards.min(axis=1, keepdims=True).repeat(self.states, 1) / (1 - self.discount)
        for _ in range(max(20, _BLIND_CELLS // (self.actions * self.plan_cells + 10_000))):
            before, values = values, self.blind_step(values)
            lows, highs = _changes(before, values) * self.discount / (1 - self.discount)
            if (highs - lows).max() <= tolerance or clock.expired():
                break
        return [values + lows[:, None]]

    def stages(self, step: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """The values at each step of a finite horizon, the first step first, and then at its end."""
        values = [np.tile(self.terminal, (self.actions, 1))]
        while len(values) <= (self.horizon or 0):
            values.append(step(values[-1]))
        return values[::-1]


def _changes(before: Floats, after: Floats) -> Floats:
    """Return the least and the greatest change of each row."""
    if after.size < _CACHED:
        return np.array([(change := after - before).min(axis=1), change.max(axis=1)])
    return np.array([(change.min(), change.max()) for change in map(np.subtract, after, before)]).T

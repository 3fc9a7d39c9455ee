"""Planning as in the RDBC paper: tests may be repeated, and every verdict restarts a discounted process.

A plan runs up to its verdict and then restarts, so its vector is linear in the value of restarting. Each
iteration solves for that value, which plain value iteration would only approach at the rate of the discount.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, draw, padded
from pomdpcls._base.devices import QUICK_COMPILING, Devices, over_rows
from pomdpcls.models._rdbc.pomdp import paper_arrays
from pomdpcls.solvers._points.backup import choose
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace
from pomdpcls.solvers._points.dynamics import Dynamics, plan_values
from pomdpcls.solvers._points.placement import prepare
from pomdpcls.solvers._points.ranking import at_once

_MOST_ITERATIONS = 10  # on one set of beliefs
_TOLERANCE = 5e-4  # as a share of the largest cost
_EXPLORATION = 0.25
_WALK = 16  # steps of each sampled episode


class Episodes(NamedTuple):
    """Plans that end with a restart."""

    costs: Floats  # (plans, states) discounted, up to and with the verdict
    restarts: Floats  # (plans, states) the expected discount at the restart
    actions: Indices  # (plans,)

    def vectors(self) -> Floats:
        """Return the alpha vectors, when every restart in the terminal state follows the best plan there."""
        return self.costs + self.restarts * (self.costs[:, -1] / (1 - self.restarts[:, -1])).min()


class PaperPlanner:
    """PBVI on a space whose last state is the paper's terminal one."""

    def __init__(self, space: BeliefSpace, discount: float, batch: int, devices: Devices) -> None:
        self._space, self._batch, self._verdicts = space, batch, len(space.tariff.verdicts)
        transitions, observations, costs = paper_arrays(space.hidden, space.tariff)
        stops = np.arange(len(costs)) < self._verdicts
        self._dynamics = prepare(
            transitions, observations, -costs, discount, terminal=stops, dtype=np.float64, devices=devices
        )
        restarts = np.where(stops[:, None], discount, np.zeros(costs.shape))
        self._discounting = replace(self._dynamics, rewards=restarts[None])  # type: ignore[arg-type]
        self._discount, self._tolerance = discount, _TOLERANCE * np.abs(costs).max()
        # Each verdict, and each test repeated for ever.
        for_ever = np.where(stops[:, None], costs, costs / (1 - discount))
        self.plans = Episodes(for_ever, restarts, np.arange(len(costs)))

    def run(self, sweeps: int, clock: Clock) -> None:
        """Iterate on each of `sweeps` sets of beliefs, until the clock expires."""
        for sweep in range(sweeps):
            beliefs = self._sample(_EXPLORATION if sweep else 1.0)
            for _ in range(_MOST_ITERATIONS):
                gain = self._improve(beliefs)
                if clock.expired():
                    return
                if gain < self._tolerance:
                    break

    def _sample(self, exploration: float) -> Floats:
        """Return the start and beliefs met on walks that follow the plans, or at times a random test."""
        space, vectors = self._space, self.plans.vectors()
        random, moves = space.random, len(space.tariff.moves)
        walkers = np.tile(space.hidden.start, (max(1, self._batch // 4), 1))
        met = []
        for _ in range(_WALK):
            planned = self.plans.actions[(walkers @ vectors.T).argmin(axis=1)] - self._verdicts
            rates = np.where(planned < 0, max(exploration, 0.5), exploration)
            exploring = random.random(len(walkers)) < rates
            walkers[(planned < 0) & ~exploring] = space.hidden.start
            planned = self.plans.actions[(walkers @ vectors.T).argmin(axis=1)] - self._verdicts
            made = np.where(exploring | (planned < 0), random.integers(moves, size=len(walkers)), planned)
            walkers = space.updated(walkers, made, draw(space.probs(walkers, made), random))
            met.append(walkers.copy())
        beliefs = np.concatenate(met)
        distinct = beliefs[np.unique(beliefs.round(9), axis=0, return_index=True)[1]]
        return np.vstack([space.hidden.start, random.permutation(distinct)[: self._batch - 1]])

    def _improve(self, beliefs: Floats) -> float:
        """Back up the beliefs, keep the plans that are best at one, and return the largest gain."""
        old, actions = self.plans, len(self._dynamics.terminal)
        vectors, room = old.vectors(), actions + self._batch
        restart = vectors[0, 0] - old.costs[0, 0]  # already discounted
        bonus = np.zeros((self._batch, actions))
        bonus[:, : self._verdicts] = -restart
        filled = np.arange(room).clip(max=len(vectors) - 1)  # copies of the last plan keep the shapes fixed
        arrays = padded(beliefs, self._batch), bonus, vectors[filled], old.costs[filled], old.restarts[filled]
        new = jax.device_get(_back_up(self._dynamics, self._discounting, *arrays))
        both = Episodes._make(np.concatenate([a, b[: len(beliefs)]]) for a, b in zip(old, new, strict=True))
        scores = beliefs @ both.vectors().T
        kept = np.union1d(np.arange(actions), scores.argmin(axis=1))
        self.plans = Episodes._make(field[kept] for field in both)
        return float(((beliefs @ vectors.T).min(axis=1) - scores.min(axis=1)).max())


@partial(jax.jit, compiler_options=QUICK_COMPILING)
def _back_up(
    dynamics: Dynamics,
    discounting: Dynamics,
    beliefs: Array,
    bonus: Array,
    vectors: Array,
    costs: Array,
    restarts: Array,
) -> Episodes:
    def on_device(common: tuple[Any, ...], rows: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        (dynamics, discounting, vectors, costs, restarts), (beliefs, bonus) = common, rows
        actions, _, after = choose(dynamics, beliefs, partial(at_once, -vectors.T[None], None), bonus)
        return (
            -plan_values(dynamics, -costs[after], actions),
            plan_values(discounting, restarts[after], actions),
            actions,
        )

    common = dynamics, discounting, vectors, costs, restarts
    return Episodes(*over_rows(on_device, dynamics.devices)(common, (beliefs, bonus)))

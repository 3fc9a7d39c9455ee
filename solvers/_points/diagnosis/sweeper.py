"""Planning a diagnosis on sampled beliefs. The plans stay on the device until the last sweep has ended."""

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.devices import replicate
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans
from pomdpcls.solvers._points.diagnosis.sweep import RandomDraws, Store, sweep
from pomdpcls.solvers._points.dynamics import Dynamics

_MOST_DEPTH = 48  # of sampled beliefs; a plan goes deeper only by leading to another
_ROOM = 4  # sweeps' worth of plans


class Sweeper:
    """Improves plans, sweep by sweep. Call its methods under `jax.enable_x64`."""

    _store: Store

    def __init__(self, space: BeliefSpace, dynamics: Dynamics, plans: TaggedPlans, batch: int) -> None:
        self._space, self._dynamics, self._verdicts = space, dynamics, len(plans.actions)
        self._fixed = dynamics, *replicate((space.moves, space.root()), dynamics.devices)
        self._shape = min(len(space.tariff.columns), _MOST_DEPTH), batch, len(space.tariff.moves)
        self._most_new = self._shape[0] * batch
        self._room = self._verdicts + _ROOM * self._most_new
        self._put(plans)

    def run(self, sweeps: int, clock: Clock) -> TaggedPlans:
        """Sweep at least once, and while there is time. Return the winners and all that they lead to."""
        random = self._space.random
        for number in range(sweeps):
            if int(self._store.count) + self._most_new > self._room:
                self._put(self._fetch())
            if number and clock.expired():
                break
            # The first sweep has no plan to depart from, so it keeps close to the most promising moves.
            perturbations = (
                random.standard_normal(self._shape, np.float32) ** 2
                if number
                else np.ones(self._shape, np.float32)
            )
            self._store = sweep(
                *self._fixed,
                self._store,
                RandomDraws(1.0 if number else 8.0, perturbations, random.random(len(perturbations))),
            )
        self._put(plans := self._fetch())
        return plans

    def _put(self, plans: TaggedPlans) -> None:
        while len(plans.actions) > self._room - self._most_new:
            self._room *= 2
        nearness = np.where(np.arange(self._room) < len(plans.actions), 0, np.inf).astype(np.float32)
        store = Store(plans.padded(self._room), np.int64(len(plans.actions)), nearness)
        self._store = replicate(store, self._dynamics.devices)

    def _fetch(self) -> TaggedPlans:
        plans, _, nearness = jax.device_get(self._store)
        return plans.closure(np.append(np.arange(self._verdicts), np.flatnonzero(np.isfinite(nearness))))

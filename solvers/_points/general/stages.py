"""The lower bound with a horizon: a set of plans for each step, rebuilt from the last step to the first."""

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import Devices, replicate
from pomdpcls.solvers._points.backup import back_up
from pomdpcls.solvers._points.general.lower import BACKUP_OVERHEAD, MAX_POLICY_CELLS
from pomdpcls.solvers._points.general.policy import AlphaVectors, best_of
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans


class StagedPlans:
    """Each step's plans lead to the next step's, and the backups run in float64, so the values are exact."""

    def __init__(self, problem: HostPOMDP, devices: Devices, clock: Clock) -> None:
        self.problem, self.devices, self.clock = problem, devices, clock
        self.dynamics = problem.dynamics(np.float64, devices)
        self.batch = (16 if devices[0].platform == "cpu" else 512) * len(devices)
        self.work = 0
        actions, successors = np.arange(problem.actions), np.indices((problem.actions, problem.signals))[0]
        self.stages = [Plans(vectors, actions, successors) for vectors in problem.stages(problem.blind_step)]
        self.stages[-1] = self.stages[-1]._replace(successors=np.full_like(successors, -1))
        self._kept = self.stages  # the best so far at the start, since a rebuilt set can be worse there
        self._beliefs = [np.zeros((0, problem.states))] * len(self.stages)

    @property
    def size(self) -> int:
        return sum(len(stage.actions) for stage in self._kept)

    def is_full(self) -> bool:
        return 2 * sum(beliefs.size for beliefs in self._beliefs) > MAX_POLICY_CELLS

    def best(self, beliefs: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The value and action at each belief."""
        stage = (self.stages if step else self._kept)[step]
        values, choices = best_of(stage.vectors, beliefs)
        return values, stage.actions[choices]

    def compile(self) -> None:
        self._back_up(self.problem.start[None], self.stages[-1].vectors)

    def improve(self, levels: list[np.ndarray], gap: float) -> None:
        """Add the beliefs met at each step to those of earlier rounds, and back all of them up."""
        for step, level in enumerate(levels):
            self._beliefs[step] = self.problem.distinct(np.concatenate([self._beliefs[step], level]))
        stages = [self.stages[-1]]  # with one step to go, the rewards are the exact answer
        for beliefs in self._beliefs[-2::-1]:
            plans = self._back_up(beliefs if len(beliefs) else self.problem.start[None], stages[-1].vectors)
            if plans is None:
                return
            stages.append(plans)
        self.stages = stages[::-1]
        rebuilt, kept = (stages[0].vectors @ self.problem.start for stages in (self.stages, self._kept))
        if rebuilt.max() >= kept.max():
            self._kept = self.stages

    def _back_up(self, beliefs: np.ndarray, vectors: np.ndarray) -> Plans | None:
        """The distinct plans that are best at the beliefs, or None if time runs out."""
        states, size = self.problem.padded[1], 4 * self.batch
        room = next(256 * 16**rung for rung in range(8) if 256 * 16**rung >= len(vectors))
        with jax.enable_x64(True):
            pool = replicate(padded(vectors, (room, states), float), self.devices)
        found = []
        for first in range(0, len(beliefs), size):
            if self.clock.expired():
                return None
            batch = padded(beliefs[first : first + size], (size, states), float)
            found.append(back_up(self.dynamics, batch, pool, count=np.int32(len(vectors))))
            if len(found) % 8 == 0:  # calls return at once: without a wait the clock would see no time pass
                jax.block_until_ready(found[-1])
        self.work += len(found) * size * (len(vectors) + BACKUP_OVERHEAD)
        parts = (self.problem.unpad(part.vectors, part.actions, part.successors) for part in found)
        plans = Plans(*(np.concatenate(field)[: len(beliefs)] for field in zip(*parts, strict=True)))
        distinct = np.unique(np.column_stack([plans.actions, plans.successors]), axis=0, return_index=True)[1]
        return Plans(*(field[distinct] for field in plans))

    def policy(self) -> AlphaVectors:
        sizes = [len(stage.actions) for stage in self._kept]
        vectors, actions, successors = (np.concatenate(field) for field in zip(*self._kept, strict=True))
        successors = np.where(successors < 0, -1, successors + np.repeat(np.cumsum(sizes), sizes)[:, None])
        return AlphaVectors(vectors, actions, successors, np.repeat(np.arange(len(sizes)), sizes))

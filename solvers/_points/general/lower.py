"""The lower bound without a horizon: plans that improve by sweeps of backups."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import Devices, replicate
from pomdpcls.solvers._points.general.graph import PlanGraph, iterate_policy
from pomdpcls.solvers._points.general.policy import AlphaVectors, best_of
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans
from pomdpcls.solvers._points.general.sweep import PlanBuffer, sweep

MAX_POLICY_CELLS = 2**26  # 512 MB of vectors
BACKUP_OVERHEAD = 400  # a backup's work besides scoring, as a number of vectors scored
_MARGIN = 0.002  # the share of the gap that may be lost by refusing plans that gain little
_FEWEST = 700  # idle plans stay in use up to this number, or rarely met beliefs would lose theirs
_POLICY_ITERATION_CELLS = 10**8  # that each round of backups lets policy iteration spend


class StationaryPlans:
    """Backups score only the plans in use; the graph remembers all those that they lead to."""

    def __init__(self, problem: HostPOMDP, devices: Devices, clock: Clock, precision: float) -> None:
        self.problem, self.devices, self.clock = problem, devices, clock
        on_cpu = devices[0].platform == "cpu"
        cells, most = (2**25, 8192) if on_cpu else (2**27, 2**16)
        self.room = int(np.clip(cells // problem.states, 32, most))
        self._load(np.float64 if problem.states <= 32 else np.float32)
        # An accelerator needs large batches to be busy. On a CPU small ones win, as each builds on the last,
        # but with narrow supports a whole batch shares the cost of gathering the vectors' columns.
        batch = 512 if not on_cpu else 16 if len(self.dynamics.supports) == 1 else 64
        self.batch = min(batch * len(devices), self.room // 8)
        self._batches = max(1, min(2**15 // problem.states, 32, self.room // (2 * self.batch)))
        self._recent: deque[list[np.ndarray]] = deque(maxlen=4)
        self._finishing = self._sweeping = 0.0  # seconds: to evaluate a plan, and for the longest sweep
        self.work = self._rounds = 0
        floor = problem.rewards.min(axis=1, keepdims=True).repeat(problem.states, 1) / (1 - problem.discount)
        blind = problem.iterate(problem.blind_step, -1, precision / 100, clock, floor)
        order = np.argsort(-(blind @ problem.start))[: self.room // 2]
        self._restart(Plans(blind[order], order, np.indices((len(order), problem.signals), np.int32)[0]))

    def _load(self, dtype: Any) -> None:
        self.dtype, self.dynamics = dtype, self.problem.dynamics(dtype, self.devices)

    def _restart(self, plans: Plans) -> None:
        self.graph = PlanGraph(plans)
        self.vectors = plans.vectors.astype(self.dtype)
        self.nodes: np.ndarray = np.arange(len(self.graph))  # where each plan in use is in the graph
        self._idle = np.zeros(len(self.graph), int)  # rounds since each was last of use
        self._tidy_size = len(self.graph)

    @property
    def size(self) -> int:
        return len(self.graph)

    def is_full(self) -> bool:
        return self._tidy_size * max(self.problem.states, self.problem.signals) > MAX_POLICY_CELLS

    def best(self, beliefs: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The value and action at each belief."""
        values, choices = best_of(self.vectors, beliefs)
        return values, self.graph.actions[self.nodes[choices]]

    def _at_start(self) -> np.ndarray:
        return self.vectors @ self.problem.start.astype(self.dtype)

    def compile(self) -> None:
        jax.block_until_ready(self._sweep(self._new_buffer(), [], 0.0))

    def improve(self, levels: list[np.ndarray], gap: float) -> None:
        """Back up the beliefs met at each step, the last step first."""
        margin = _MARGIN * gap * (1 - self.problem.discount)
        if self.dtype == np.float32 and margin < 1e-8 * abs(self._at_start().max()):
            self._load(np.float64)
            self.graph = PlanGraph(self.graph.evaluate(self.problem))
            self.vectors = self.graph.known[self.nodes]
        self._recent.append(levels)
        self._idle += 1
        self._rounds += 1
        buffer = self._new_buffer()
        self._sweeping /= 2
        for batches in self._groups(levels):
            if self.clock.expired():
                break
            if int(buffer.filled) + len(batches) * self.batch > self.room:
                self._collect(buffer)
                buffer = self._new_buffer()
            self.work += len(batches) * self.batch * (int(buffer.filled) + BACKUP_OVERHEAD)
            began = self.clock.seconds
            buffer = jax.block_until_ready(self._sweep(buffer, batches, margin))
            self._sweeping = max(self._sweeping, min(self.clock.seconds - began, self.clock.limit / 20))
        self._collect(buffer)

    def _groups(self, levels: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
        batches = [row[i : i + self.batch] for row in levels[::-1] for i in range(0, len(row), self.batch)]
        return (batches[i : i + self._batches] for i in range(0, len(batches), self._batches))

    def _new_buffer(self) -> PlanBuffer:
        _, states, signals = self.problem.padded
        fields = (
            padded(self.vectors, (self.room, states), self.dtype),
            np.zeros(self.room, np.int32),
            np.zeros((self.room, signals), np.int32),
            np.zeros(self.room, bool),
            np.int32(len(self.vectors)),
        )
        with jax.enable_x64(self.dtype == np.float64):
            return PlanBuffer(*replicate(fields, self.devices))

    def _sweep(self, buffer: PlanBuffer, batches: list[np.ndarray], margin: float) -> PlanBuffer:
        stacked = np.zeros((self._batches, self.batch, self.problem.padded[1]), self.dtype)
        for place, batch in zip(stacked, batches, strict=False):
            place[: len(batch), : batch.shape[1]] = batch
        with jax.enable_x64(self.dtype == np.float64):
            return sweep(self.dynamics, buffer, stacked, np.int32(len(batches)), self.dtype(margin))

    def _collect(self, buffer: PlanBuffer) -> None:
        """Enter the buffer's new plans in the graph, and retire those that have been idle longest."""
        old, filled = len(self.nodes), int(buffer.filled)
        vectors, actions, successors = self.problem.unpad(buffer.vectors, buffer.actions, buffer.successors)
        nodes = np.append(self.nodes, len(self.graph) + np.arange(filled - old)).astype(np.int32)
        self.graph.add(actions[old:filled], nodes[successors[old:filled]])
        self.vectors = vectors[:filled]
        idle = np.append(self._idle, np.zeros(filled - old, int)) * ~np.asarray(buffer.used)[:filled]
        # The first plan follows the observations that a belief rules out.
        idle[[0, self._at_start().argmax()]] = -1
        count = min(max((idle <= 0).sum(), min(_FEWEST, self.room // 8)), self.room // 2)
        kept = np.sort(np.lexsort((-nodes, idle))[:count])
        self.vectors, self.nodes, self._idle = self.vectors[kept], nodes[kept], idle[kept].clip(0)
        if len(self.graph) > 1.25 * self._tidy_size:
            self.nodes = self.graph.keep(self.nodes)
            self._tidy_size = len(self.graph)
            self._time_finishing()
        self.clock.reserve = self._finishing * len(self.graph) + self._sweeping

    def _time_finishing(self) -> None:
        """Time the evaluation of a few plans, so that the whole of it fits within the time limit."""
        rows = slice(-self.batch, None)
        vectors, actions = self.vectors[rows].astype(float), self.graph.actions[rows]
        began = self.clock.seconds
        self.problem.plan_values(vectors, actions, self.graph.successors[rows] % len(vectors))
        seconds = 1.5 * (self.clock.seconds - began) / len(actions)
        self._finishing = min(seconds, 1.3 * self._finishing or seconds)

    def iterate_policy(self, gap: float, loss: float = 0.0) -> bool:
        """Replace the graph by a small controller, unless that loses more than `loss` at the start."""
        cells = 3 * len(self.vectors) * self.problem.plan_cells / (1 - self.problem.discount)
        if cells > _POLICY_ITERATION_CELLS * (1 + self._rounds):
            return False
        beliefs = np.concatenate([self.problem.start[None], *chain(*self._recent)], dtype=self.dtype)
        actions, goal = self.graph.actions[self.nodes], self._at_start().max() - loss
        plans = iterate_policy(self.problem, self.vectors, actions, beliefs, goal, _MARGIN * gap, self.clock)
        if plans is not None:
            self._restart(plans)
        return plans is not None

    def policy(self) -> AlphaVectors:
        self.nodes = self.graph.keep(self.nodes)
        return AlphaVectors(*self.graph.evaluate(self.problem))

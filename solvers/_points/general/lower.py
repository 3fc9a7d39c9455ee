"""The lower bound: plans that improve on the device round by round, and the host's work between rounds."""

from collections import deque
from collections.abc import Iterable

import jax
import numpy as np
from jax import Array

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls._base.devices import Devices, replicate
from pomdpcls.solvers._points.dynamics import prepare
from pomdpcls.solvers._points.general.archive import closed_set, keeping, new_archive, reached, vectors_of
from pomdpcls.solvers._points.general.controller import iterate_policy
from pomdpcls.solvers._points.general.policy import AlphaVectors, best_of
from pomdpcls.solvers._points.general.pomdp import Plans
from pomdpcls.solvers._points.general.round import one_round
from pomdpcls.solvers._points.general.seed import Seed
from pomdpcls.solvers._points.general.shape import (
    MAX_POLICY_CELLS,
    NARROW_SPECK,
    SPECK,
    choose_shape,
    step_seconds,
)
from pomdpcls.solvers._points.general.state import DRAWS, Archive, Layer, Orders, Report, Scores, World

_MARGIN = 0.002  # the share of the gap that may be lost by refusing plans that gain little, at first
_GUIDED = 0.25  # the share of walkers that follow the upper bound; in the first round all do
_LONG_WALKS = 8  # one round in so many walks twice as far, to find rewards beyond the usual depth
_POLICY_ITERATION_CELLS = 10**8  # that each round lets policy iteration spend
_FETCHING = 4e7  # numbers a second, at the least, when the policy is fetched at the end
_TURN = 0.03  # seconds of rounds that are sent at once, so that a fast device need not wait for the host


class LowerBound:
    """The plans so far, which at first are a `Seed`'s.

    Call its methods under `jax.enable_x64`.
    """

    def __init__(self, seed: Seed, devices: Devices, clock: Clock, random: int, walking: bool) -> None:
        self._seed, self.layout, self.problem = seed, seed.layout, seed.layout.problem
        self.devices, self.clock, self.walking = devices, clock, walking
        self.value, self.size, self._random = seed.value, len(seed.blocks), np.random.default_rng(random)
        self.shape = choose_shape(self.layout, devices, clock.limit, walking, self.size)
        self.rounds = self.stalled = self._taken = 0
        self.is_full = False
        self._margin, self._speck = _MARGIN, NARROW_SPECK if self.shape.width else SPECK
        self._given: deque[Layer] = deque()
        self._trails: deque[Array] = deque(maxlen=4)
        self._next_look, self._next_attempt, self._wait = 1, 4, 4

    def compile(self) -> None:
        """Put the model and the first plans on the device, and compile the round."""
        layout, seed, starts = self.layout, self._seed, self.layout.starts
        dynamics = prepare(*layout.tables(), self.problem.discount, dtype=np.float64, devices=self.devices)
        starts = Layer(
            padded(starts.beliefs, (len(starts.blocks), layout.shape[1])), starts.blocks.astype(np.int32)
        )
        with jax.enable_x64(True):
            self._hopes = np.zeros((len(layout.nexts), *layout.shape[:2]))
            arrays = layout.nexts.astype(np.int32), None, starts, self.problem.chances
            self._world = World(dynamics, dynamics, *replicate(arrays, self.devices))
            self._restart(seed.plans, seed.blocks, seed.pool(self.shape.pool))
            self._take_shape()
            self._archive, self._scores, *_ = jax.block_until_ready(self._run(0, [], 0.0))
        self._compiling = self.clock.seconds

    def aim_at(self, hopes: Floats) -> None:
        """Take the upper bound that guides the walkers, laid out by block."""
        if (haste := self._seed.opening.haste) is not None:
            hopes = hopes + self.layout.by_block([haste])
        self._hopes, self._spread = hopes, max(hopes.max() - self._seed.opening.values[0].min(), 1e-300)
        self._world = self._world._replace(hopes=replicate(hopes.astype(self.shape.dtype), self.devices))

    def _take_shape(self) -> None:
        """Put on the device whatever is held in the shape's type."""
        self._look()
        light, dtype = self._world.dynamics, self.shape.dtype
        if dtype != np.float64:
            light = jax.tree.map(
                lambda a: replicate(np.asarray(a, dtype), self.devices) if a.dtype.kind == "f" else a, light
            )
        self._world = self._world._replace(
            light=light, hopes=replicate(self._hopes.astype(dtype), self.devices)
        )
        self._nothing, self._scores = replicate(self._stacked([]), self.devices), None
        if self.shape.wide:
            centres = np.array([self._in_use[places].max(axis=0) for places in self._places])
            columns = np.empty((*centres.shape, self.shape.pool), dtype)
            for block, places in enumerate(self._places):
                columns[block] = (self._in_use[places] - centres[block]).T
            self._scores = Scores(*replicate((columns, centres.astype(dtype)), self.devices))

    def _restart(self, plans: Plans, blocks: Indices, pool: Indices) -> None:
        self._archive = new_archive(plans, blocks, pool, self.shape, self.devices)
        self._first, self.size, self._taken = np.arange(len(blocks)), len(blocks), 0

    def suggest(self, layers: Iterable[Layer]) -> None:
        """Have beliefs backed up in the next rounds. They come by step, the last step first."""
        size = self.shape.given
        for layer in layers:
            self._given += [layer.take(slice(n, n + size)) for n in range(0, len(layer.blocks), size)]

    @property
    def is_busy(self) -> bool:
        """Whether suggested beliefs are left for more than the next round."""
        return len(self._given) >= self.shape.depth

    def begin_rounds(self, gap: float) -> float:
        """Set the device to work, and return at once with an estimate of the seconds that it will take."""
        if self.stalled > 2:
            self._margin = max(self._margin / 2, _MARGIN / 100)
        if self.stalled > 8:
            self._sharpen(gap * self._patience / (2 * self._spread))
        self._began, seconds = self.clock.seconds, 0.0
        while seconds < (_TURN if self.devices[0].platform != "cpu" else 1e-9):
            steps = self._steps() * self.walking
            room = steps if self.walking and not self.stalled else self.shape.depth - 1
            given = [self._given.popleft() for _ in range(min(len(self._given), room))]
            self._archive, self._scores, trail, self._report = self._run(steps, given, gap)
            self._trails.append(trail.beliefs)
            self.rounds += 1
            seconds += (1 + max(steps, len(given))) * step_seconds(self.layout, self.shape, self.devices)
        return seconds

    def _sharpen(self, gain: float) -> None:
        """Give up the roughness that could hide a step's gain of this relative size."""
        if gain < self._speck:
            self._speck = SPECK
        if (
            self.shape != self.shape.exact()
            and gain < self.shape.resolution
            and self.clock.seconds + 2 * self._compiling < self.clock.limit
        ):
            self.shape = self.shape.exact()
            self._take_shape()

    @property
    def _patience(self) -> float:
        """One over the number of steps that count."""
        return 1 / self.problem.span

    def _steps(self) -> int:
        """About the effective horizon, reached gradually where that is long, and now and then twice it."""
        if self.problem.horizon:
            return self.problem.horizon - 1
        spans = 2 if self.shape.wide else 1.25  # wide blocks get few rounds, so each goes further
        steps = round(min(spans / self._patience, 150 + 5 * self.rounds))
        return min(steps * (1 if (self.rounds + 1) % _LONG_WALKS else 2), self.shape.depth - 1)

    def _run(
        self, steps: int, given: list[Layer], gap: float
    ) -> tuple[Archive, Scores | None, Layer, Report]:
        shape, random = self.shape, self._random
        orders = Orders(
            np.int32(steps),
            np.int32(1 + max(steps, len(given))),
            shape.dtype(gap),
            np.float64(self._margin * gap * self._patience if gap else np.inf),
            shape.dtype(self._speck),
            random.random(shape.walkers) < (_GUIDED if self.rounds else 1),
            random.random((shape.depth, DRAWS, shape.walkers), np.float32),
            replicate(self._stacked(given), self.devices) if given else self._nothing,
        )
        return one_round(self._world, self._archive, self._scores, orders, shape)

    def _stacked(self, given: list[Layer]) -> Layer:
        """Put layers under the start's, so that the first of them is backed up first."""
        size = self.shape.depth, self.shape.given
        beliefs, blocks = np.zeros((*size, self.layout.shape[1]), self.shape.dtype), np.zeros(size, np.int32)
        for depth, layer in enumerate(reversed(given), 1):
            beliefs[depth, : len(layer.blocks), : self.layout.width], blocks[depth, : len(layer.blocks)] = (
                layer
            )
        return Layer(beliefs, blocks)

    def end_rounds(self, gap: float) -> None:
        """Wait for the device. Ever more rarely, or when the archive fills, look at its plans."""
        value, taken = jax.device_get(self._report)
        self.stalled = 0 if value - self.value >= 1e-5 * gap else self.stalled + 1
        added, self._taken, self.value = int(taken) - self._taken, int(taken), float(value)
        self.size += added
        if self.rounds >= self._next_look or self.size + 2 * added > self.shape.archive:
            self._next_look = self.rounds + 1 + self.rounds // (1 if self.shape.wide else 4)
            self._look()
            if self.walking and self.rounds >= self._next_attempt:
                # Policy iteration is dear, so each failure doubles the wait for the next attempt.
                self._wait = 6 + self.rounds // 4 if self.iterate_policy(gap) else 2 * self._wait
                self._next_attempt = self.rounds + self._wait
        turn = min(self.clock.seconds - self._began, self.clock.limit / 10)
        self.clock.reserve = self.size * sum(self.layout.shape[1:]) / _FETCHING + turn

    def _look(self) -> None:
        """Free the rows that no plan in use leads to, and copy the plans in use for `values`."""
        self._pool = np.array(self._archive.pool)
        live = reached(self._archive, np.append(self._first, self._pool))
        self._archive, self.size, self._taken = keeping(self._archive, live, self.devices), len(live), 0
        self.is_full = self.size > 0.9 * self.shape.archive
        rows, places = np.unique(self._pool, return_inverse=True)
        self._in_use, self._places = vectors_of(self._archive, rows), places.reshape(self._pool.shape)

    def values(self, layer: Layer) -> Floats:
        """Return what the plans earned at some beliefs when the host last looked."""
        values = np.empty(len(layer.blocks))
        for block, rows in layer.by_block():
            vectors = self._in_use if len(self._places) == 1 else self._in_use[self._places[block]]
            values[rows] = best_of(vectors[:, : self.layout.width], layer.beliefs[rows])[0]
        return values

    def iterate_policy(self, gap: float, loss: float = 0.0) -> bool:
        """Replace the plans by a small controller, unless that loses more than `loss` at the start."""
        problem, (_, states, signals) = self.problem, self.layout.shape
        cells = 3 * self.shape.pool * problem.plan_cells / self._patience
        simple = len(self.layout.nexts) == 1 and not problem.has_goals and problem.model.allowed is None
        if not simple or not 0 < cells <= _POLICY_ITERATION_CELLS * (1 + self.rounds):
            return False
        self._look()
        actions = np.asarray(self._archive.actions)[np.unique(self._pool)]
        vectors, actions, _ = self.layout.unpadded(Plans(self._in_use, actions, self._pool))
        met = (np.asarray(trail)[:, :, : problem.states] for trail in self._trails)
        beliefs = np.concatenate([problem.starts.toarray(), *(trail[trail.any(axis=2)] for trail in met)])
        found = iterate_policy(
            problem, vectors, actions, beliefs, self.value - loss, _MARGIN * gap, self.clock
        )
        if found is not None:
            rows = np.arange(len(found.actions))
            vectors, successors = (
                padded(found.vectors, (len(rows), states)),
                padded(found.successors, (len(rows), signals)),
            )
            self._restart(Plans(vectors, found.actions, successors), 0 * rows, rows[None])
            self._first, self.value = rows[:0], problem.at_start(found.vectors)
            self._look()
        return found is not None

    def policy(self) -> AlphaVectors:
        """Fetch the plans in use and all that they lead to, or only the start's best if that is many."""
        layout, seed = self.layout, self._seed
        if not self.rounds:
            return layout.policy(seed.plans, seed.blocks, seed.opening)
        pool, self._scores = np.array(self._archive.pool), None
        rows = reached(self._archive, np.append(self._first, pool))
        if len(rows) * self.problem.states > MAX_POLICY_CELLS / 2:
            best, starts = [], layout.starts
            for block, own in starts.by_block():
                vectors = vectors_of(self._archive, pool[block])[:, : layout.width]
                best += pool[block, best_of(vectors, starts.beliefs[own])[1]].tolist()
            rows = reached(self._archive, np.append(self._first, best))
        return layout.policy(*closed_set(self._archive, rows), seed.opening)

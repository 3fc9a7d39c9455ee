"""The lower bound: alpha vectors, improved by point-based backups (Pineau, Gordon and Thrun 2003)."""

import math
from collections import deque

import jax
import numpy as np
from jax import Array

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls._base.devices import Devices, replicate
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.lower import archive
from pomdpcls.solvers._points.general.lower.plans import Plans
from pomdpcls.solvers._points.general.lower.seed import Seed
from pomdpcls.solvers._points.general.lower.state import DRAWS, Orders, Scores, Shape, World
from pomdpcls.solvers._points.general.lower.sweep import sweep
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.placement import prepare


class LowerBound:
    """The plans on the device, which at first are a `Seed`'s. Call its methods under `jax.enable_x64`."""

    _in_use: Floats  # the vectors of the plans in use, when the host last looked
    _places: Indices  # (blocks, pool) rows of those
    _taken: int  # rows of the archive, since then

    def __init__(self, seed: Seed, shape: Shape, devices: Devices, random: int) -> None:
        self._seed, self._layout, self.shape, self._devices = seed, seed.layout, shape, devices
        self.value, self.size, self.sweeps = seed.value, len(seed.plans.blocks), 0
        self._random, self._trails = np.random.default_rng(random), deque[Array](maxlen=settings.TRAILS)
        self._upper_vectors = np.zeros((len(self._layout.nexts), *self._layout.shape[:2]))

    def load(self) -> None:
        """Put the model and the first plans on the device."""
        layout, (beliefs, blocks) = self._layout, self._layout.starts
        dynamics = prepare(*layout.tables(), layout.problem.discount, dtype=np.float64, devices=self._devices)
        starts = Layer(padded(beliefs, (len(blocks), layout.shape[1])), blocks.astype(np.int32))
        arrays = layout.nexts.astype(np.int32), None, starts, layout.problem.model.starts[0]
        self._world = World(dynamics, dynamics, *replicate(arrays, self._devices))
        self._archive = archive.holding(
            self._seed.plans, self._seed.pool(self.shape.pool), self.shape, self._devices
        )
        self._pinned = np.arange(self.size)  # every policy has the first plans, for beliefs that no run meets
        self.reshape(self.shape)

    def aim_at(self, upper_vectors: Floats) -> None:
        """Take the upper bound that guides the walkers, laid out by block."""
        self._upper_vectors = upper_vectors
        light = replicate(upper_vectors.astype(self.shape.dtype), self._devices)
        self._world = self._world._replace(upper_vectors=light)

    def reshape(self, shape: Shape) -> None:
        """Go on with a larger pool or in another type. The next sweep compiles."""
        if shape.pool > self.shape.pool:
            self._archive = archive.with_larger_pool(self._archive, shape.pool, self._devices)
        self.shape, self._scores = shape, None
        self.look()

        def cast(part: Array) -> Array:
            same = part.dtype.kind != "f" or part.dtype == shape.dtype
            return part if same else replicate(np.asarray(part, shape.dtype), self._devices)

        self._world = self._world._replace(light=jax.tree.map(cast, self._world.dynamics))
        self.aim_at(self._upper_vectors)
        self._nothing = replicate(self._stacked([]), self._devices)
        if shape.wide:
            centres = np.array([self._in_use[places].max(axis=0) for places in self._places])
            columns = np.empty((*centres.shape, shape.pool), shape.dtype)
            for block, places in enumerate(self._places):
                columns[block] = (self._in_use[places] - centres[block]).T
            self._scores = Scores(*replicate((columns, centres.astype(shape.dtype)), self._devices))

    def idle(self) -> int:
        """Run a sweep that changes no plan, to compile or to time it. Return its layers."""
        layers = self._run(0, [], 0.0, 0.0)[0]
        jax.block_until_ready(self._report)
        return layers

    def begin_sweep(self, steps: int, given: list[Layer], gap: float, belief_cutoff: float) -> int:
        """Have the device walk, and back up those beliefs and the `given`. Return the number of layers."""
        layers, trail = self._run(steps, given, gap, belief_cutoff)
        self._trails.append(trail.beliefs)
        self.sweeps += 1
        return layers

    def _run(self, steps: int, given: list[Layer], gap: float, belief_cutoff: float) -> tuple[int, Layer]:
        shape, random = self.shape, self._random
        layers = math.ceil((1 + max(steps, len(given))) / shape.stride) * shape.stride
        orders = Orders(
            np.int32(steps),
            np.int32(layers),
            shape.dtype(gap),
            np.float64(settings.MARGIN * gap / self._layout.problem.span if gap else np.inf),
            shape.dtype(belief_cutoff),
            random.random(shape.walkers) < (settings.GUIDED_SHARE if self.sweeps else 1),
            random.random((shape.depth, DRAWS, shape.walkers), np.float32),
            replicate(self._stacked(given), self._devices) if given else self._nothing,
        )
        self._archive, self._scores, trail, self._report = sweep(
            self._world, self._archive, self._scores, orders, shape
        )
        return layers, trail

    def _stacked(self, given: list[Layer]) -> Layer:
        """Put layers under the start's, so that the first of them is backed up first."""
        size, (_, states, _) = (self.shape.depth, self.shape.given), self._layout.shape
        stack = Layer(np.zeros((*size, states), self.shape.dtype), np.zeros(size, np.int32))
        for depth, (beliefs, blocks) in enumerate(reversed(given), 1):
            stack.beliefs[depth, : len(blocks), : self._layout.width] = beliefs
            stack.blocks[depth, : len(blocks)] = blocks
        return stack

    @property
    def is_working(self) -> bool:
        """Whether the device is still at its sweeps."""
        return not self._report.lower.is_ready()

    def end_sweeps(self) -> int:
        """Wait for the device, and return how many plans it has added."""
        value, taken = jax.device_get(self._report)
        added, self._taken, self.value = int(taken) - self._taken, int(taken), float(value)
        self.size += added
        return added

    def look(self) -> None:
        """Free the rows that no plan in use leads to, and copy the plans in use for `values`."""
        pool = np.array(self._archive.pool)
        live = archive.reached(self._archive, np.append(self._pinned, pool))
        self._archive, self.size, self._taken = (
            archive.keeping(self._archive, live, self._devices),
            len(live),
            0,
        )
        self._rows, places = np.unique(pool, return_inverse=True)
        self._in_use, self._places = archive.vectors_of(self._archive, self._rows), places.reshape(pool.shape)

    def values(self, layer: Layer) -> Floats:
        """Return what the plans earned at some beliefs when the host last looked."""
        values = np.empty(len(layer.blocks))
        for block, rows in layer.by_block():
            vectors = self._in_use if len(self._places) == 1 else self._in_use[self._places[block]]
            values[rows] = best_of(vectors[:, : self._layout.width], layer.beliefs[rows])[0]
        return values

    def share_in_use(self, layers: int) -> float:
        """Return the share of the busiest block's pool that has been of use in so many last layers."""
        return float(
            (np.asarray(self._archive.stamps) >= float(self._archive.now) - layers).mean(axis=1).max()
        )

    def in_use(self) -> tuple[Floats, Indices, Floats]:
        """Return the vectors and actions of the plans in use, and the beliefs that the last sweeps met."""
        self.look()
        width, actions = self._layout.width, np.asarray(self._archive.actions)[self._rows]
        met = (np.asarray(trail)[:, :, :width] for trail in self._trails)
        beliefs = np.concatenate([self._layout.starts.beliefs, *(trail[trail.any(axis=2)] for trail in met)])
        return self._in_use[:, :width], self._layout.actions[actions], beliefs

    def replace(self, plans: Plans) -> None:
        """Go on from these plans alone, in a layout of one block."""
        self._archive = archive.holding(plans, np.arange(len(plans.blocks))[None], self.shape, self._devices)
        self._pinned, self.value = (
            np.arange(0),
            self._layout.problem.at_start(plans.vectors[:, : self._layout.width]),
        )
        self.look()

    def plans(self) -> Plans:
        """Fetch the plans in use and all that they lead to, or only the start's best if that is many."""
        if not self.sweeps:
            return self._seed.plans
        layout, pool, self._scores = self._layout, np.array(self._archive.pool), None
        rows = archive.reached(self._archive, np.append(self._pinned, pool))
        if len(rows) * layout.problem.states > settings.MOST_POLICY_CELLS / 2:
            best = []
            for block, own in layout.starts.by_block():
                vectors = archive.vectors_of(self._archive, pool[block])[:, : layout.width]
                best += pool[block, best_of(vectors, layout.starts.beliefs[own])[1]].tolist()
            rows = archive.reached(self._archive, np.append(self._pinned, best))
        return archive.closed_set(self._archive, rows)

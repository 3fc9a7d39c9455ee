"""The sizes of a round, from the model's, the device's and the time limit. Each set of them compiles once."""

import math
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.devices import Devices, memory_of
from pomdpcls.solvers._points.general.layout import Layout
from pomdpcls.solvers._points.general.state import Shape

MAX_POLICY_CELLS = 2**26  # 512 MB of vectors, on a CPU
SPECK, NARROW_SPECK = 1e-12, 1e-3  # a walker drops states less likely than this share of its likeliest
_WIDE = 256  # states in a block
_MOST_DEVICE_CELLS = 2**29  # in one array on an accelerator


class _Wish(NamedTuple):
    """What suits a device, before the model's size has its say."""

    walkers: int
    pool: int
    cells: int  # in the archive
    rough: Any = None
    width: int = 0
    wide: bool = False


def _on_cpu(layout: Layout, seconds: float) -> _Wish:
    (actions, states, signals), in_blocks = layout.shape, len(layout.nexts) > 1
    width, actions = 0 if in_blocks else _narrow_width(layout), actions * layout.branches
    products = max(actions * signals * (width or states), 8000)  # in a backup, for each plan in use
    # Twice the plans cost twice the time for each backup, and pay once there is four times the time.
    pool = 2 ** round(math.log2(math.sqrt(min(seconds, 160) * 1e9 / products)))
    if in_blocks and not layout.problem.horizon and states >= _WIDE:
        cells = int(min(MAX_POLICY_CELLS, max(seconds, 8) * 2**21))
        return _Wish(8, max(32, min(pool // 16, 128)), cells, wide=True)
    pool = pool // 2 if width else pool
    pool = min(pool, 256 if states <= 16 else 128 if in_blocks else 4096)
    cells = int(min(MAX_POLICY_CELLS, max(seconds, 8) * 2**22))
    return _Wish(16 if states <= 256 else 8, pool, cells, width=width)


def _on_accelerator(layout: Layout, memory: int) -> _Wish:
    (actions, states, signals), in_blocks = layout.shape, len(layout.nexts) > 1
    walkers = 128 if states <= 256 else 64
    most = _MOST_DEVICE_CELLS // (walkers * actions * layout.branches * (states if in_blocks else signals))
    cells = min(_MOST_DEVICE_CELLS, max(MAX_POLICY_CELLS, memory // 64))
    return _Wish(walkers, min(most, 512 if in_blocks else 8192), cells, rough=np.float32)


def choose_shape(layout: Layout, devices: Devices, seconds: float, walking: bool, plans: int) -> Shape:
    """Return the sizes, with room for so many first `plans`. Unless `walking`, the host gives all beliefs."""
    problem, (actions, states, signals), blocks = layout.problem, layout.shape, len(layout.nexts)
    signals *= layout.branches
    on_cpu = devices[0].platform == "cpu"
    walkers, pool, cells, rough, width, wide = (
        _on_cpu(layout, seconds) if on_cpu else _on_accelerator(layout, memory_of(devices[0]))
    )
    if problem.horizon:
        depth = 2 ** math.ceil(math.log2(max(problem.horizon, 16)))
    else:
        depth = int(np.clip(round(2.5 * problem.span), 64, 2500))
    pool = max(4, min(pool, cells // (4 * blocks * states)))
    room = cells // (states * max(2 * depth if problem.horizon else 128, 8 * actions * signals))
    walkers = max(1, min(walkers, pool // 2, room)) * len(devices)
    pool = max(pool, 2 * walkers, 2 * int(np.bincount(layout.starts.blocks).max()))
    if not problem.horizon:
        depth = max(2, min(depth, cells // (2 * walkers * states)))
    archive = max(2**16 if states <= 16 else cells // max(states, signals, 256), 2 * blocks * pool, 2 * plans)
    given = min(8, walkers // 2 or 1) if walking else walkers
    shape = Shape(walkers, given, depth, pool, archive, np.float32, rough, width, wide)
    return shape.exact() if states <= 32 else shape


def _narrow_width(layout: Layout) -> int:
    """Return a width that holds most beliefs of some random walks, or 0 if they are wide."""
    problem, random = layout.problem, np.random.default_rng(0)
    beliefs, widths = problem.starts[[0] * 4].toarray(), []
    for _ in range(24 if problem.states > 128 else 0):
        beliefs = problem.sample(beliefs, random.integers(problem.actions, size=len(beliefs)), random)
        beliefs *= beliefs >= NARROW_SPECK * beliefs.max(axis=1, keepdims=True)
        widths += np.count_nonzero(beliefs, axis=1).tolist()
    width = 2 ** math.ceil(math.log2(max(16, np.median(widths or [problem.states]))))
    return width if 4 * width <= problem.states else 0


def step_seconds(layout: Layout, shape: Shape, devices: Devices) -> float:
    """Reckon the time for one layer of a round. It is not measured, so that a seed fixes the result."""
    actions, states, signals = layout.shape
    actions *= layout.branches
    products = shape.walkers * actions * (signals + 8) * ((shape.width or states) + 16) * shape.pool
    if devices[0].platform != "cpu":
        return 3e-4 + products / 5e13
    return 1e-4 + products / 6e10 + shape.walkers * states * (actions + signals) * 3e-9

"""The sizes of a sweep, from the model's, the device's and the time limit. Each set of them compiles once."""

import math

import numpy as np

from pomdpcls._base.devices import Devices, memory_of
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layout
from pomdpcls.solvers._points.general.lower.state import Shape

_BYTES = 8  # every number is reckoned as a float64, which ranking may come to
_RANKING_COPIES = 2  # of the scores, while the highest are found
_FEWEST_LAYERS = 16  # short horizons share one program


def choose_shape(layout: Layout, devices: Devices, seconds: float, walking: bool, plans: int) -> Shape:
    """Return the sizes, with room for so many first `plans`. Unless `walking`, the host gives all beliefs.

    What suits the device is cut until the pools fill at most a quarter of its cells, and a trail half.
    """
    problem, (actions, states, signals), blocks = layout.problem, layout.shape, len(layout.nexts)
    signals *= layout.branches
    on_cpu = devices[0].platform == "cpu"
    wish, cells = _on_cpu(layout, seconds) if on_cpu else _on_accelerator(layout, memory_of(devices[0]))
    if problem.horizon:
        depth = 2 ** math.ceil(math.log2(max(problem.horizon, _FEWEST_LAYERS)))
    else:
        depth = int(np.clip(round(settings.DEPTH_SPANS * problem.span), *settings.DEPTHS))
    most = cells // (4 * blocks * states)
    pool = max(4, min(wish.pool, most))
    layers = depth if problem.horizon else settings.DEPTHS[0]
    room = cells // (states * max(2 * layers, 8 * actions * signals))
    walkers = max(1, min(wish.walkers, pool // 2, room)) * len(devices)
    pool = max(pool, 2 * walkers, 2 * int(np.bincount(layout.starts.blocks).max()))
    if not problem.horizon:
        depth = max(2, min(depth, cells // (2 * walkers * states)))
    growth = min(wish.growth, _power_below(most // pool))
    archive = settings.TINY_ARCHIVE if _is_tiny(layout) else cells // max(states, signals, settings.WIDE)
    shape = wish._replace(
        walkers=walkers,
        given=min(settings.MOST_GIVEN, walkers // 2 or 1) if walking else walkers,
        depth=depth,
        pool=pool,
        archive=max(archive, 2 * blocks * pool * growth, 2 * plans),
        growth=growth,
    )
    return shape.exact() if states <= settings.EXACT_STATES else shape


def _on_cpu(layout: Layout, seconds: float) -> tuple[Shape, int]:
    """Follow the time limit. Return the walkers and pool that suit, and the cells of the archive."""
    (actions, states, signals), in_blocks = layout.shape, len(layout.nexts) > 1
    width = 0 if in_blocks else _narrow_width(layout)
    products = max(actions * layout.branches * signals * (width or states), settings.FEWEST_PRODUCTS)
    pool = 2 ** round(
        math.log2(math.sqrt(min(seconds, settings.POOL_SECONDS) * settings.POOL_WORK / products))
    )
    cells = max(seconds, settings.FEWEST_SECONDS) * settings.ARCHIVE_CELLS
    if in_blocks and not layout.problem.horizon and states >= settings.WIDE:
        pool = int(
            np.clip(pool // settings.WIDE_POOL_DIVISOR, settings.FEWEST_WIDE_POOL, settings.BLOCK_POOL)
        )
        return Shape(settings.WIDE_WALKERS, pool, wide=True), int(min(settings.MOST_POLICY_CELLS, cells / 2))
    most = (
        settings.TINY_POOL if _is_tiny(layout) else settings.BLOCK_POOL if in_blocks else settings.MOST_POOL
    )
    shape = Shape(_walkers(layout), min(pool // 2 if width else pool, most), width=width)
    return shape, int(min(settings.MOST_POLICY_CELLS, cells))


def _on_accelerator(layout: Layout, memory: int) -> tuple[Shape, int]:
    """Follow the bytes that JAX may use."""
    (actions, states, signals), in_blocks = layout.shape, len(layout.nexts) > 1
    memory = memory or settings.USUAL_MEMORY
    # For each plan in use a walker has a score for each outcome and, in blocks, a copy of the plan's vector.
    scores = actions * layout.branches * (signals + states * in_blocks)
    room = min(memory * settings.RANKING_SHARE, settings.MOST_RANKING_BYTES) // (
        _RANKING_COPIES * _BYTES * scores
    )
    walkers = min(settings.GPU_FACTOR * _walkers(layout), _power_below(math.sqrt(room / 2)))
    most = min(_power_below(room // walkers), settings.GPU_BLOCK_POOL if in_blocks else settings.GPU_POOL)
    pool = min(most, _power_below(max(2 * walkers, settings.PLANS_A_STATE * layout.width)))
    cells = int(min(settings.MOST_GPU_CELLS, memory * settings.ARCHIVE_SHARE / _BYTES))
    return Shape(walkers, pool, rough=np.float32, accelerated=True, growth=most // pool), cells


def _walkers(layout: Layout) -> int:
    return settings.WALKERS if layout.shape[1] <= settings.WIDE else settings.WIDE_WALKERS


def _is_tiny(layout: Layout) -> bool:
    return layout.shape[1] <= settings.SMALLEST_SHAPE[1]


def _power_below(number: float) -> int:
    return 2 ** int(math.log2(max(number, 1)))


def _narrow_width(layout: Layout, walks: int = 4, steps: int = 24) -> int:
    """Return a width that holds most beliefs of some random walks, or 0 if they are wide."""
    problem, random = layout.problem, np.random.default_rng(0)
    if problem.states <= settings.FEWEST_STATES_FOR_NARROW:
        return 0
    beliefs, widths = problem.model.starts[1][[0] * walks].toarray(), []
    for _ in range(steps):
        beliefs = problem.sample(beliefs, random.integers(problem.actions, size=walks), random)
        beliefs *= beliefs >= settings.NARROW_CUTOFF * beliefs.max(axis=1, keepdims=True)
        widths += np.count_nonzero(beliefs, axis=1).tolist()
    width = 2 ** math.ceil(math.log2(max(settings.FEWEST_NARROW_STATES, np.median(widths))))
    return width if width <= settings.NARROW_SHARE * problem.states else 0

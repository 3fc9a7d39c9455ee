"""PBVI's expansion of a set of beliefs (Pineau, Gordon and Thrun 2003): each adds its farthest successor."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer, Layout

_SAME = 1e-9  # the distance between beliefs that differ by rounding


def expansions(layout: Layout, clock: Clock, seed: int) -> Iterator[list[Layer]]:
    """Yield the growing set, each time once for every step that is to be backed up, the last step first."""
    problem, random = layout.problem, np.random.default_rng(seed)
    points, actions = problem.model.starts[1].toarray(), np.arange(problem.actions)
    for turn in itertools.count():
        depth = problem.horizon or round(problem.depth(turn))
        yield [layout.locate(points, step) for step in reversed(range(depth))]
        grown, size = np.concatenate([points, points]), len(points)
        for belief in points if grown.size < settings.EXPANSION_CELLS else []:
            successors = problem.sample(np.tile(belief, (len(actions), 1)), actions, random)
            distances = cdist(successors, grown[:size], "cityblock").min(axis=1)
            if distances.max() > _SAME:
                grown[size] = successors[distances.argmax()]
                size += 1
            if clock.expired():
                break
        points = grown[:size]

"""The host's part of a solve: trials that lower the upper bound, and find the beliefs that hold it up."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.layout import Layout
from pomdpcls.solvers._points.general.lower import LowerBound
from pomdpcls.solvers._points.general.state import Layer
from pomdpcls.solvers._points.general.upper import Sawtooth

_STALLED_SHARE = 4  # times as long as the device's rounds, once the policy has stopped gaining
_MOST_CELLS = 2**23  # in the beliefs of PBVI's expansion


class Search:
    """Lowers the upper bound by beams of HSVI's trials (Smith and Simmons 2004), a step at a time."""

    def __init__(self, lower: LowerBound, informed: np.ndarray, clock: Clock, seed: int) -> None:
        self.problem, self.layout, self.lower, self.clock = lower.problem, lower.layout, lower, clock
        self.random, self.upper = np.random.default_rng(seed), Sawtooth(lower.layout, informed)
        self._starts = self.layout.starts
        self.value = self._at_start()
        self._credit, self._steps = 0.0, self._trials()

    def tighten(self, seconds: float) -> None:
        """Work for about so long. The time is reckoned and not measured, so a seed fixes the result."""
        self._credit += seconds * (_STALLED_SHARE if self.lower.stalled > 4 else 1)
        while self._credit > 0 and not self.clock.expired():
            next(self._steps)
            self._credit -= self.upper.spent()
        self.value = min(self.value, self._at_start())

    def _at_start(self) -> float:
        return float(self.problem.chances @ self.upper.values(self._starts))

    def _trials(self) -> Iterator[None]:
        """Yield after each piece of work."""
        for turn in itertools.count():
            gap, upper, trail = self.value - self.lower.value, self.upper, list[np.ndarray]()
            for places in self._beam(turn, gap):
                self._back_up_all(places)
                trail.insert(0, places)
                yield
            for places in trail:
                yield
                upper.back_up(places, upper.bounds[places].argmax(axis=1))
            if not self.problem.horizon:
                self._settle(gap)
            if self.lower.walking and not self.lower.is_busy:
                self.lower.suggest(map(upper.layer, trail))
            yield

    def _beam(self, turn: int, gap: float) -> Iterator[np.ndarray]:
        """Yield the places of the points at each step from the start."""
        problem, layer, reach = self.problem, self._starts, self.problem.chances
        width = int(np.clip(2**14 // self.layout.width, 1, 8 + turn // 4))
        if len(reach) > 1:
            layer, reach = self._drawn(layer, reach, 1.0, 0.0, width)
        depth = min(1.25 * problem.span, 25 + 5 * turn) * (1 + turn // 4)
        seen: set[int] = set()
        for step in itertools.count():
            places = self.upper.add(layer)
            places, reach = places[places >= 0], reach[places >= 0]
            if not len(places):
                return
            yield places
            if step + 1 == problem.horizon if problem.horizon else step > depth:
                return
            seen.update(self.upper.keys(layer).tolist())
            layer, reach = self._successors(places, reach, seen)
            layer, reach = self._drawn(layer, reach, problem.discount ** (step + 1), gap / 2, width)

    def _back_up_all(self, places: np.ndarray) -> None:
        """Back up the most hopeful action, and then those that could still beat it."""
        upper = self.upper
        upper.back_up(places, best := upper.bounds[places].argmax(axis=1))
        rows, rivals = np.nonzero(upper.bounds[places] > upper.bounds[places, best, None])
        upper.back_up(places[rows], rivals)

    def _successors(self, places: np.ndarray, reach: np.ndarray, seen: set[int]) -> tuple[Layer, np.ndarray]:
        """Return the distinct successors of the most hopeful actions, and the chance of reaching each."""
        upper = self.upper
        rows, _, probs, layer = self.layout.outcomes(upper.layer(places), upper.bounds[places].argmax(axis=1))
        keys, first, twins = np.unique(upper.keys(layer), return_index=True, return_inverse=True)
        # Going round a cycle again would add nothing that settling the links does not.
        unseen = [key not in seen for key in keys.tolist()]
        return layer.take(first), np.bincount(twins, reach[rows] * probs) * unseen

    def _drawn(
        self, layer: Layer, reach: np.ndarray, weight: float, enough: float, width: int
    ) -> tuple[Layer, np.ndarray]:
        """Draw beliefs by how much of the gap at the start each explains."""
        weights = reach * ((self.upper.values(layer) - self.lower.values(layer)) * weight - enough)
        drawn = np.argsort(-weights / self.random.exponential(size=len(weights)))[:width]
        drawn = drawn[weights[drawn] > 0]
        return layer.take(drawn), reach[drawn] / reach[drawn].sum()

    def _settle(self, gap: float) -> None:
        """Back up some beliefs that are sure of the state, as all other bounds lean on theirs."""
        upper, states = self.upper, self.problem.states
        if states <= 512 and not self.clock.expired():
            places = upper.add(self.layout.locate(np.eye(states)[self.random.permutation(states)[:32]], 0))
            self._back_up_all(places[places >= 0])
        if upper.size:
            upper.settle(0.01 * gap / self.problem.span, self.clock)


def expansions(layout: Layout, clock: Clock, seed: int) -> Iterator[list[Layer]]:
    """Yield PBVI's sweeps (Pineau, Gordon and Thrun 2003): each belief adds its farthest successor."""
    problem, random = layout.problem, np.random.default_rng(seed)
    points, actions = problem.starts.toarray(), np.arange(problem.actions)
    for turn in itertools.count():
        depth = problem.horizon or round(min(1.25 * problem.span, 25 + 5 * turn))
        yield [layout.locate(points, step) for step in reversed(range(depth))]
        grown, size = np.concatenate([points, points]), len(points)
        for belief in points if grown.size < _MOST_CELLS else []:
            successors = problem.sample(np.tile(belief, (len(actions), 1)), actions, random)
            distances = cdist(successors, grown[:size], "cityblock").min(axis=1)
            if distances.max() > 1e-9:
                grown[size] = successors[distances.argmax()]
                size += 1
            if clock.expired():
                break
        points = grown[:size]

"""The host's part of a solve: trials that lower the upper bound, and find the beliefs that hold it up."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.lower import LowerBound
from pomdpcls.solvers._points.general.pomdp import HostPOMDP
from pomdpcls.solvers._points.general.upper import Sawtooth

_STALLED_SHARE = 4  # times as long as the device's rounds, once the policy has stopped gaining
_MOST_CELLS = 2**23  # in the beliefs of PBVI's expansion


class Search:
    """Lowers the upper bound by beams of HSVI's trials (Smith and Simmons 2004), a step at a time."""

    def __init__(
        self, problem: HostPOMDP, lower: LowerBound, informed: list[np.ndarray], clock: Clock, seed: int
    ) -> None:
        self.problem, self.lower, self.clock = problem, lower, clock
        self.random = np.random.default_rng(seed)
        self.uppers = [Sawtooth(problem, vectors) for vectors in informed]
        for upper, following in zip(
            self.uppers, self.uppers[1:] if problem.horizon else self.uppers, strict=False
        ):
            upper.following = following
        self.value = float((informed[0] @ problem.start).max())
        self._credit, self._steps = 0.0, self._trials()

    def tighten(self, seconds: float) -> None:
        """Work for about so long. The time is reckoned and not measured, so a seed fixes the result."""
        self._credit += seconds * (_STALLED_SHARE if self.lower.stalled > 4 else 1)
        while self._credit > 0 and not self.clock.expired():
            self._credit -= next(self._steps).spent()
        self.value = min(self.value, float(self.uppers[0].values(self.problem.start[None])[0]))

    def _upper(self, step: int) -> Sawtooth:
        return self.uppers[step if self.problem.horizon else 0]

    def _trials(self) -> Iterator[Sawtooth]:
        """Yield each bound that has been worked on."""
        for turn in itertools.count():
            gap = self.value - self.lower.value
            trail: list[tuple[int, np.ndarray]] = []
            for step, places in enumerate(self._beam(turn, gap)):
                self._back_up_all(self._upper(step), places)
                trail.insert(0, (step, places))
                yield self._upper(step)
            for step, places in trail:
                yield (upper := self._upper(step))
                upper.back_up(places, upper.bounds[places].argmax(axis=1))
            if not self.problem.horizon:
                self._settle(gap)
            if self.lower.walking and not self.lower.is_busy:
                self.lower.suggest([(step, self._upper(step).points[places]) for step, places in trail])
            yield self.uppers[0]

    def _beam(self, turn: int, gap: float) -> Iterator[np.ndarray]:
        """Yield the places of the points at each step from the start."""
        problem, beliefs, reach = self.problem, self.problem.start[None], np.ones(1)
        width = int(np.clip(2**14 // problem.states, 1, 8 + turn // 4))
        depth = problem.horizon or min(1.25 / (1 - problem.discount), 25 + 5 * turn) * (1 + turn // 4)
        seen: set[int] = set()
        for step in itertools.count():
            places = self._upper(step).add(beliefs)
            places, reach = places[places >= 0], reach[places >= 0]
            if not len(places):
                return
            yield places
            if self._upper(step).following is None or step > depth:
                return
            if not problem.horizon:
                seen.update(problem.keys(beliefs).tolist())
            beliefs, reach = self._descend(step, places, reach, gap / 2, width, seen)

    def _back_up_all(self, upper: Sawtooth, places: np.ndarray) -> None:
        """Back up the most hopeful action, and then those that could still beat it."""
        best = upper.bounds[places].argmax(axis=1)
        upper.back_up(places, best)
        rows, rivals = np.nonzero(upper.bounds[places] > upper.bounds[places, best, None])
        upper.back_up(places[rows], rivals)

    def _descend(
        self, step: int, places: np.ndarray, reach: np.ndarray, enough: float, width: int, seen: set[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw successors of the most hopeful actions, by how much of the gap at the start each explains."""
        upper = self._upper(step)
        rows, _, probs, beliefs = self.problem.outcomes(upper.points[places], upper.bounds[places].argmax(1))
        keys, first, twins = np.unique(self.problem.keys(beliefs), return_index=True, return_inverse=True)
        beliefs, reach = beliefs[first], np.bincount(twins, reach[rows] * probs)
        gaps = self._upper(step + 1).values(beliefs) - self.lower.values(beliefs, step + 1)
        weights = reach * (gaps * self.problem.discount ** (step + 1) - enough)
        # Going round a cycle again would add nothing that settling the links does not.
        weights[[key in seen for key in keys.tolist()]] = 0
        drawn = np.argsort(-weights / self.random.exponential(size=len(weights)))[:width]
        drawn = drawn[weights[drawn] > 0]
        return beliefs[drawn], reach[drawn] / reach[drawn].sum()

    def _settle(self, gap: float) -> None:
        """Back up some beliefs that are sure of the state, as all other bounds lean on theirs."""
        upper, states = self.uppers[0], self.problem.states
        if states <= 512 and not self.clock.expired():
            places = upper.add(np.eye(states)[self.random.permutation(states)[:32]])
            self._back_up_all(upper, places[places >= 0])
        if upper.size:
            upper.settle(0.01 * gap * (1 - self.problem.discount), self.clock)


def expansions(problem: HostPOMDP, clock: Clock, seed: int) -> Iterator[list[tuple[int, np.ndarray]]]:
    """Yield PBVI's sweeps (Pineau, Gordon and Thrun 2003): each belief adds its farthest successor."""
    points, actions, random = problem.start[None], np.arange(problem.actions), np.random.default_rng(seed)
    for turn in itertools.count():
        depth = problem.horizon or round(min(1.25 / (1 - problem.discount), 25 + 5 * turn))
        yield [(step, points) for step in reversed(range(depth))]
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

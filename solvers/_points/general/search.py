"""Which beliefs to back up: those that the policy meets, those that hold the bounds apart, or PBVI's."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.lower import StationaryPlans
from pomdpcls.solvers._points.general.pomdp import HostPOMDP
from pomdpcls.solvers._points.general.stages import StagedPlans
from pomdpcls.solvers._points.general.upper import Sawtooth

_GUIDED = 0.25  # the share of walkers that follow the informed bound and not the policy
_STRAYING, _GUIDED_STRAYING = 0.05, 0.4  # how often a walker takes an action at random
_UPPER_WORK, _STALLED_UPPER_WORK = 0.05, 1.0  # per unit of the lower bound's, which is about 4 times as cheap
_LONG_WALKS = 8  # one round in so many walks twice as far, to find rewards beyond the usual depth
_MOST_CELLS = 2**23  # in the beliefs of one round


class Search:
    """Each way of searching returns the beliefs that it met at each step from the start."""

    def __init__(
        self,
        problem: HostPOMDP,
        lower: StationaryPlans | StagedPlans,
        informed: list[np.ndarray],
        clock: Clock,
        seed: int,
    ) -> None:
        self.problem, self.lower, self.clock = problem, lower, clock
        self.random = np.random.default_rng(seed)
        self.uppers = [Sawtooth(problem, vectors) for vectors in informed]
        for upper, following in zip(
            self.uppers, self.uppers[1:] if problem.horizon else self.uppers, strict=False
        ):
            upper.following = following
        self._spread = problem.start[None]
        self._credit, self._trials, self._stalled, self._next_attempt, self._wait = -1.0, 0, 0, 4, 4

    def _upper(self, step: int) -> Sawtooth:
        return self.uppers[step if self.problem.horizon else 0]

    def bounds(self) -> tuple[float, float]:
        start = self.problem.start[None]
        return float(self.lower.best(start, 0)[0][0]), float(self.uppers[0].values(start)[0])

    def rounds(self, guided: bool) -> Iterator[None]:
        """Improve one bound or both in each round. Work is counted, not timed, so a seed fixes the result."""
        for turn in itertools.count():
            (lower, upper), work = self.bounds(), self.lower.work
            gap = upper - lower
            disputed = self._tighten_if_due(gap)
            levels = self._merge(self.follow_policy(turn, gap), disputed) if guided else self.spread_out(turn)
            self.lower.improve(levels, gap)
            if guided:
                self._iterate_policy_if_due(turn, gap)
            self._credit_upper(self.lower.work - work, gained=self.bounds()[0] - lower >= 1e-5 * gap)
            yield

    def _tighten_if_due(self, gap: float) -> list[np.ndarray]:
        if self._credit < 0:
            return []
        self._credit += sum(upper.work for upper in self.uppers)
        disputed, self._trials = self.tighten(self._trials, gap), self._trials + 1
        self._credit -= sum(upper.work for upper in self.uppers)
        return disputed

    def _credit_upper(self, work: int, gained: bool) -> None:
        """The upper bound gets most of the work only once the policy has stopped gaining."""
        self._stalled = 0 if gained else self._stalled + 1
        rate = _STALLED_UPPER_WORK if self._stalled > 4 else _UPPER_WORK
        self._credit = min(self._credit, 0) + rate * work

    def _iterate_policy_if_due(self, turn: int, gap: float) -> None:
        """Policy iteration is dear, so each failure doubles the wait for the next attempt."""
        if turn + 1 == self._next_attempt and isinstance(self.lower, StationaryPlans):
            self._wait = 6 + turn // 4 if self.lower.iterate_policy(gap) else 2 * self._wait
            self._next_attempt += self._wait

    def _merge(self, levels: list[np.ndarray], others: list[np.ndarray]) -> list[np.ndarray]:
        pairs = itertools.zip_longest(levels, others, fillvalue=levels[0][:0])
        return [self.problem.distinct(np.concatenate(pair)) for pair in pairs]

    def _depth(self, turn: int) -> int:
        """About the effective horizon, reached gradually where that is long, and now and then twice it."""
        if self.problem.horizon:
            return self.problem.horizon
        depth = round(min(1.25 / (1 - self.problem.discount), 25 + 5 * turn))
        return depth if (turn + 1) % _LONG_WALKS else 2 * depth

    def follow_policy(self, turn: int, gap: float) -> list[np.ndarray]:
        """Simulate the policy so far. A few walkers follow the informed bound, and at first all do."""
        problem, random, depth = self.problem, self.random, self._depth(turn)
        walkers = self.lower.batch * (1 + (turn if problem.horizon else turn // 20))
        walkers = max(1, min(walkers, _MOST_CELLS // (depth * problem.states)))
        beliefs, levels = np.tile(problem.start, (walkers, 1)), []
        guided = random.random(walkers) < (_GUIDED if turn else 1)
        for step in range(depth):
            values, actions = self.lower.best(beliefs, step)
            hopes = beliefs @ self._upper(step).informed.T
            levels.append(problem.distinct(beliefs))
            actions = np.where(guided, hopes.argmax(axis=1), actions)
            # Straying is wasted on an action whose upper bound is below what the policy already earns.
            others = (random.random(hopes.shape) + (hopes >= values[:, None])).argmax(axis=1)
            stray = random.random(len(actions)) < np.where(guided, _GUIDED_STRAYING, _STRAYING)
            actions = np.where(stray, others, actions)
            # With a horizon, plans are rebuilt in each round, so even settled beliefs need their successors.
            going = (hopes.max(axis=1) - values > 1e-3 * gap) | bool(problem.horizon)
            if not going.any() or self.clock.expired():
                break
            beliefs, guided = problem.sample(beliefs[going], actions[going], random), guided[going]
            beliefs[beliefs < 1e-15] = 0  # products with such specks are slow in float32
        return levels

    def spread_out(self, turn: int) -> list[np.ndarray]:
        """Pineau, Gordon and Thrun's expansion: each belief adds its sampled successor farthest from all."""
        problem, points = self.problem, self._spread
        actions = np.arange(problem.actions)
        grown = np.concatenate([points, points])
        size = len(points)
        for belief in points if turn and grown.size < _MOST_CELLS else []:
            successors = problem.sample(np.tile(belief, (len(actions), 1)), actions, self.random)
            distances = cdist(successors, grown[:size], "cityblock").min(axis=1)
            if distances.max() > 1e-9:
                grown[size] = successors[distances.argmax()]
                size += 1
            if self.clock.expired():
                break
        self._spread = grown[:size]
        return [self._spread] * self._depth(turn)

    def tighten(self, turn: int, gap: float) -> list[np.ndarray]:
        """Lower the upper bound by a beam of HSVI's trials (Smith and Simmons 2004)."""
        problem, trail = self.problem, []
        beliefs, reach = problem.start[None], np.ones(1)
        width = int(np.clip(2**14 // problem.states, 1, 8 + turn // 4))
        seen: set[int] = set()
        for step in itertools.count():
            upper = self._upper(step)
            places = upper.add(beliefs)
            places, reach = places[places >= 0], reach[places >= 0]
            if not len(places) or self.clock.expired():
                break
            self._back_up_all(upper, places)
            trail.append((upper, places))
            if upper.following is None or step > self._depth(turn) * (1 + turn // 4):
                break
            if not problem.horizon:
                seen.update(problem.keys(beliefs).tolist())
            beliefs, reach = self._descend(step, places, reach, gap / 2, width, seen)
        for upper, places in trail[::-1]:
            if not self.clock.expired():
                upper.back_up(places, upper.bounds[places].argmax(axis=1))
        if not problem.horizon:
            self._settle(gap)
        return [upper.points[places] for upper, places in trail]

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
        gaps = self._upper(step + 1).values(beliefs) - self.lower.best(beliefs, step + 1)[0]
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

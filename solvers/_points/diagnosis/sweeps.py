"""Planning without repeats: sample beliefs along the current policy, then back up from the deepest."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls._base.devices import Devices
from pomdpcls._policies.alpha import Words, cost_state
from pomdpcls.solvers._points.backup import Backup, Tags, back_up
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace, Level, Prospects
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans, cheapest, dependencies, verdict_plans
from pomdpcls.solvers._points.dynamics import prepare

_EVERY_BELIEF = 32  # every reachable belief is backed up if no depth holds more than this many batches
_MOST_CANDIDATES = 24  # moves tried at a sampled belief
_MOST_DEPTH = 48  # of sampled beliefs; a plan goes deeper only by leading to another
_EXPLORATION = 0.3
_RESUMPTION = 0.5  # the share that goes on testing where the current policy stops


class Visit(NamedTuple):
    """A level, ready for its backup."""

    level: Level
    prices: Floats  # (beliefs, moves) infinite for the moves that are not tried
    incumbents: Indices  # (beliefs,) the cheapest plan so far
    costs: Floats  # (beliefs,) and its cost


class Sweeper:
    """Improves plans, sweep by sweep. The cheapest plan at the root never gets dearer."""

    def __init__(self, space: BeliefSpace, batch: int, devices: Devices) -> None:
        self._space, self._batch = space, batch
        hidden, tariff = space.hidden, space.tariff
        stops = (hidden.labels @ space.outcomes).T
        self.plans = verdict_plans(tariff, stops, hidden.emissions.shape[2])
        self._verdicts, self._dependencies = len(stops), dependencies(tariff)
        self._slack = 1e-12 * np.abs(stops).max()
        # Verdicts are terminal, so they borrow the first column's dynamics, which are never used.
        columns = np.pad(tariff.move_columns, (len(stops), 0))
        still = [sparse.eye_array(len(hidden.start))] * len(columns)
        self._dynamics = prepare(
            still if hidden.transitions is None else hidden.transitions[columns],
            hidden.emissions[columns],
            np.pad(-stops, ((0, len(tariff.moves)), (0, 0))),
            terminal=np.arange(len(columns)) < len(stops),
            dtype=np.float64,
            devices=devices,
        )

    def run(self, sweeps: int, clock: Clock) -> bool:
        """Sweep until the clock expires, though at least once. Tell whether the plans are proved optimal."""
        self._sweep(self._sample(first=True), Clock(None), complete=False)
        if not clock.expired() and (visits := self._enumerate()):
            return self._sweep(visits, clock, complete=True)
        for _ in range(sweeps - 1):
            if not clock.expired():
                self._sweep(self._sample(first=False), clock, complete=False)
        return False

    def _enumerate(self) -> list[Visit]:
        """Return every belief that matters, or nothing if there are too many."""
        visits, level = [], self._space.root()
        while len(level.beliefs):
            if len(level.beliefs) * np.prod(self._dynamics.observations.shape[:2]) > 2**22:
                return []
            prospects = self._space.prospects(level)
            visits.append((level, prospects.prices))
            shares = np.isfinite(prospects.prices).astype(float)
            level, whole = self._space.expand(level, prospects, shares, _EVERY_BELIEF * self._batch)
            if not whole:
                return []
        return [Visit(level, prices, *self._cheapest(level)) for level, prices in visits]

    def _sample(self, *, first: bool) -> list[Visit]:
        visits: list[Visit] = []
        level = self._space.root()
        while len(level.beliefs) and len(visits) < _MOST_DEPTH:
            prospects, (incumbents, costs) = self._space.prospects(level), self._cheapest(level)
            moves = self.plans.actions[incumbents, None] - self._verdicts
            planned = moves == np.arange(prospects.prices.shape[1])
            shares = self._shares(prospects, planned, first)
            tried = (-shares).argsort(axis=1).argsort(axis=1) < _MOST_CANDIDATES
            visits.append(Visit(level, np.where(tried, prospects.prices, np.inf), incumbents, costs))
            level, _ = self._space.expand(level, prospects, shares * tried, self._batch)
        return visits

    def _shares(self, prospects: Prospects, planned: np.ndarray, first: bool) -> Floats:
        """Return how often each move is made: mostly the planned one, otherwise a promising one."""
        # The first sweep has no plan to depart from, so it keeps close to the most promising moves.
        promise = prospects.promise
        promise = promise**8 if first else promise * self._space.random.gamma(0.5, size=planned.shape)
        promise /= np.maximum(promise.sum(axis=1, keepdims=True), 1e-300)
        exploring = np.where(planned.any(axis=1, keepdims=True), _EXPLORATION, _RESUMPTION)
        return (planned + exploring * promise) * np.isfinite(prospects.prices)

    def _cheapest(self, level: Level) -> tuple[Indices, Floats]:
        plans = self.plans
        return cheapest(plans.vectors, plans.mask, plans.want, level.beliefs, self._space.states(level))

    def _sweep(self, visits: list[Visit], clock: Clock, *, complete: bool) -> bool:
        """Back up the levels from the deepest to the root. Tell whether that ended in time."""
        verdicts = np.arange(self._verdicts)
        winners = [verdicts]  # of each level, the nearest first
        for visit in reversed(visits):
            heaviest = visit.incumbents[np.argsort(-visit.level.weights)]
            ranked = [verdicts, winners[0], self.plans.successors[heaviest].ravel(), *winners[1:]]
            pool = _distinct(np.concatenate(ranked[:2] if complete else ranked))
            pool = pool if complete else pool[: self._verdicts + 2 * self._batch]
            found = []
            for start in range(0, len(visit.costs), self._batch):
                if clock.expired():
                    return False
                found.append(self._improve(visit, slice(start, start + self._batch), pool))
            winners.insert(0, _distinct(np.concatenate(found)))
        self.plans = self.plans.closure(np.concatenate(winners))
        return True

    def _improve(self, visit: Visit, rows: slice, pool: Indices) -> Indices:
        """Back up some beliefs, keep the new plans that are cheaper there, and return each one's best."""
        level = visit.level.take(rows)
        backup = self._back_up(level, visit.prices[rows], self.plans.take(pool))
        cheaper = -backup.values < visit.costs[rows] - self._slack
        better = np.flatnonzero(cheaper & (backup.actions >= self._verdicts))
        actions, successors = backup.actions[better].astype(np.intp), pool[backup.successors[better]]
        mask = np.bitwise_or.reduce(self.plans.mask[successors], axis=1)
        mask |= self._dependencies[actions - self._verdicts]
        want = mask & self._space.states(level)[better]
        new = TaggedPlans(-backup.vectors[better], actions, mask, want, successors)
        identities = np.column_stack([actions, successors, new.want])
        _, first, same = np.unique(identities, axis=0, return_index=True, return_inverse=True)
        best = visit.incumbents[rows].copy()
        best[better] = len(self.plans.actions) + same
        self.plans = self.plans.joined(new.take(first))
        return best

    def _back_up(self, level: Level, prices: Floats, pool: TaggedPlans) -> Any:
        """Call the backup, which maximises rewards, on arrays padded to shapes that it has compiled."""
        room = self._verdicts + 2 * self._batch
        while room < len(pool.actions):
            room *= 4
        prices = np.pad(prices, ((0, 0), (self._verdicts, 0)))
        allowed = np.isfinite(prices)
        tags = Tags(padded(pool.mask, room), padded(pool.want, room), padded(self._after(level), self._batch))
        backup = back_up(
            self._dynamics,
            padded(level.beliefs, self._batch),
            padded(-pool.vectors, room),
            count=np.int32(len(pool.actions)),
            allowed=padded(allowed, self._batch),
            tags=tags,
            bonus=padded(np.where(allowed, -prices, 0), self._batch),
        )
        return Backup._make(np.asarray(field)[: len(prices)] for field in backup)

    def _after(self, level: Level) -> Words:
        """Return the cost state after each action: (beliefs, actions, words)."""
        root, moves = self._space.root(), np.arange(len(self._dependencies))
        marks = cost_state(self._space.tariff, *self._space.after(root, np.zeros_like(moves), moves))
        return self._space.states(level)[:, None] | np.pad(marks, ((self._verdicts, 0), (0, 0)))


def _distinct(items: Indices) -> Indices:
    return items[np.sort(np.unique(items, return_index=True)[1])]

"""The upper bound, lowered on the host by beams of HSVI's trials (Smith and Simmons 2004)."""

import itertools
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.upper.sawtooth import Sawtooth
from pomdpcls.solvers._points.general.upper.space import TrialSpace


class Bound(Protocol):
    """What a trial reads of the lower bound."""

    value: float  # at the start

    def values(self, layer: Layer) -> Floats:
        """Return the bound at some beliefs."""


class UpperBound:
    """A sawtooth over the `informed` bound. Its `value` at the start is at most the `known` one."""

    def __init__(
        self, layout: TrialSpace, informed: Floats, known: float, lower: Bound, clock: Clock, seed: int
    ) -> None:
        self._problem, self._layout, self._lower, self._clock = layout.problem, layout, lower, clock
        self._random, self._sawtooth = np.random.default_rng(seed), Sawtooth(layout, informed)
        self.value = min(known, self._at_start())
        self._credit, self.work, self._pieces = 0.0, 0.0, self._trials()

    def tighten(self, seconds: float) -> list[list[Layer]]:
        """Work for about so long, and return the beliefs of the trials that ended, each from its last step.

        The time is reckoned, so that on a CPU a seed fixes the result.
        """
        self._credit, ended = self._credit + seconds, []
        while self._credit > 0 and not self._clock.expired():
            ended += next(self._pieces)
            self._credit -= self._sawtooth.spent()
        self.value = min(self.value, self._at_start())
        return ended

    def try_once(self) -> list[list[Layer]]:
        """Work until a trial ends, and return it as `tighten` does. Its seconds are added to `work`."""
        ended: list[list[Layer]] = []
        while not ended and not self._clock.expired():
            ended = next(self._pieces)
        self.work += self._sawtooth.spent()
        self.value = min(self.value, self._at_start())
        return ended

    def refresh(self, layer: Layer, goal: float, work: float) -> None:
        """Add points, then back up all the actions that matter at all of them, while that pays.

        It ends at a gap of `goal`, or once so much `work` has been done in all. It is for a few points.
        """
        sawtooth, lower = self._sawtooth, self._lower
        sawtooth.add(layer)
        points, highest = sawtooth.layer(np.arange(sawtooth.size)), sawtooth.highest[: sawtooth.size]
        # An action whose bound is below what the policy earns never leads, but at a corner it bounds others.
        earned = np.where(points.beliefs.max(axis=1) < 1, lower.values(points), -np.inf)
        while (gap := self.value - lower.value) > goal and self.work < work and not self._clock.expired():
            before = highest.copy()
            sawtooth.back_up(*np.nonzero(sawtooth.bounds[: len(earned)] >= earned[:, None]))
            sawtooth.settle(settings.SETTLING_TOLERANCE * gap / self._problem.span, self._clock)
            self.value, self.work = min(self.value, self._at_start()), self.work + sawtooth.spent()
            if (before - highest).max() < settings.WORTH_REFRESHING * gap:
                break

    def _at_start(self) -> float:
        return float(self._problem.start_probabilities @ self._sawtooth.values(self._layout.starts))

    def _trials(self) -> Iterator[list[list[Layer]]]:
        """Yield after each piece of work, with the trial if that has ended it."""
        for turn in itertools.count():
            gap, sawtooth, trail = self.value - self._lower.value, self._sawtooth, list[np.ndarray]()
            for places in self._beam(turn, gap):
                self._back_up_all(places)
                trail.insert(0, places)
                yield []
            for places in trail:
                yield []
                sawtooth.back_up(places, sawtooth.bounds[places].argmax(axis=1))
            if not self._problem.horizon:
                self._settle(gap)
            yield [[sawtooth.layer(places) for places in trail]]

    def _beam(self, turn: int, gap: float) -> Iterator[np.ndarray]:
        """Yield the places of the points at each step from the start."""
        problem, layer, reach = self._problem, self._layout.starts, self._problem.start_probabilities
        widenings = turn // settings.TRIALS_A_WIDENING
        width = int(np.clip(settings.BEAM_CELLS // self._layout.width, 1, settings.BEAM + widenings))
        if len(reach) > 1:
            layer, reach = self._drawn(layer, reach, 1.0, 0.0, width)
        depth, seen = problem.horizon or problem.depth(turn) * (1 + widenings) + 1, set[int]()
        for step in itertools.count():
            places = self._sawtooth.add(layer)
            places, reach = places[places >= 0], reach[places >= 0]
            if not len(places):
                return
            yield places
            if step + 1 >= depth:
                return
            seen.update(self._sawtooth.keys(layer).tolist())
            layer, reach = self._successors(places, reach, seen)
            layer, reach = self._drawn(
                layer,
                reach,
                problem.discount ** (step + 1),
                gap * settings.TRIAL_GOALS[turn % len(settings.TRIAL_GOALS)],
                width,
            )

    def _back_up_all(self, places: np.ndarray) -> None:
        """Back up the action with the highest upper bound, and then those that could still beat it."""
        sawtooth = self._sawtooth
        sawtooth.back_up(places, best := sawtooth.bounds[places].argmax(axis=1))
        rows, rivals = np.nonzero(sawtooth.bounds[places] > sawtooth.bounds[places, best, None])
        sawtooth.back_up(places[rows], rivals)

    def _successors(self, places: np.ndarray, reach: np.ndarray, seen: set[int]) -> tuple[Layer, np.ndarray]:
        """Return the distinct successors of the actions whose bounds lead, with their probabilities."""
        sawtooth = self._sawtooth
        rows, _, probs, layer = self._layout.outcomes(
            sawtooth.layer(places), sawtooth.bounds[places].argmax(axis=1)
        )
        keys, first, twins = np.unique(sawtooth.keys(layer), return_index=True, return_inverse=True)
        # Going round a cycle again would add nothing that settling the links does not.
        unseen = [key not in seen for key in keys.tolist()]
        return layer.take(first), np.bincount(twins, reach[rows] * probs) * unseen

    def _drawn(
        self, layer: Layer, reach: np.ndarray, weight: float, enough: float, width: int
    ) -> tuple[Layer, np.ndarray]:
        """Draw beliefs by how much of the gap at the start each explains."""
        weights = reach * ((self._sawtooth.values(layer) - self._lower.values(layer)) * weight - enough)
        drawn = np.argsort(-weights / self._random.exponential(size=len(weights)))[:width]
        drawn = drawn[weights[drawn] > 0]
        return layer.take(drawn), reach[drawn] / reach[drawn].sum()

    def _settle(self, gap: float) -> None:
        """Back up some beliefs that are sure of the state, as all other bounds lean on theirs."""
        sawtooth, states = self._sawtooth, self._problem.states
        if states <= settings.MOST_STATES_FOR_CORNERS and not self._clock.expired():
            corners = np.eye(states)[self._random.permutation(states)[: settings.CORNERS]]
            places = sawtooth.add(self._layout.locate(corners, 0))
            self._back_up_all(places[places >= 0])
        if sawtooth.size:
            sawtooth.settle(settings.SETTLING_TOLERANCE * gap / self._problem.span, self._clock)

"""Policies over alpha vectors: track a belief over hidden states, and follow the cheapest plan there."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.stepper import Fork, State, Stepper
from pomdpcls._tables.bins import MISSING

Words = NDArray[np.uint32]


class TaggedVectors(NamedTuple):
    """A hidden-state model and conditional plans on it.

    A plan may be followed in the cost states (see `cost_state`) for which `state & mask == want`. The mask
    holds the columns that the plan may read and whatever else its prices assume.
    """

    start: Floats  # (states,)
    transitions: Floats | None  # (columns, states, states), or None if the state never moves
    emissions: Floats  # (columns, states, results)
    labels: Floats  # (states, classes)
    vectors: Floats  # (plans, states) each plan's cost from each state, in the terms of the fallback's
    actions: NDArray[np.int64]  # (plans,) a verdict, or the number of verdicts plus a move
    mask: Words  # (plans, words)
    want: Words  # (plans, words)
    max_steps: int  # tests may be repeated, up to this many steps; 0 if they may not


def cost_state(tariff: Tariff, read: Bools, done: Bools) -> Words:
    """Pack the columns `read` (..., columns), the tests `done` (..., tests) and the fees paid into bits."""
    return pack_bits(np.concatenate([read, done, done @ tariff.members], axis=-1))


def move_marks(tariff: Tariff) -> Words:
    """Return what each move adds to the cost state."""
    read, done = np.eye(len(tariff.columns), dtype=bool), np.eye(len(tariff.tests), dtype=bool)
    return cost_state(tariff, read[tariff.move_columns], done[tariff.move_tests])


def pack_bits(bits: Bools) -> Words:
    """Pack the last axis into 32-bit words."""
    padded = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // 32) * 32), dtype=bool)
    padded[..., : bits.shape[-1]] = bits
    return np.packbits(padded, axis=-1, bitorder="little").view("<u4")


def usable(mask: Words, want: Words, state: Words) -> Indices:
    """Return the plans that may be followed in a cost state."""
    return np.flatnonzero((mask & state == want).all(axis=1))


class Place(NamedTuple):
    """Where a case stands in an alpha policy."""

    belief: Floats  # (states,)
    diverted: bool = False  # a result was unavailable or told nothing, which no plan foresaw


class AlphaStepper(Stepper):
    """A policy that takes the first action of the plan that is cheapest at its belief.

    Once a result has been unavailable, it looks one test ahead of the plans that can do without it.
    """

    def __init__(self, tariff: Tariff, fallback: Fallback, alpha: TaggedVectors) -> None:
        super().__init__(tariff, fallback)
        self.alpha, self.repeats = alpha, alpha.max_steps > 0
        self._filter = BayesFilter(alpha.transitions, alpha.emissions)

    def start(self) -> State:
        return State(Place(self.alpha.start), self.alpha.start @ self.alpha.labels)

    def _planned(self, state: State) -> Move | int:
        if state.place.diverted:
            return self._looking_ahead(state)
        if (move := self._wanted_move(state)) < 0 or self._at_cap(state):
            return self.fallback.verdict(state.probabilities)
        return self.tariff.moves[move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[Place, Floats] | None:
        belief = state.place.belief
        joint = self._filter.joint(belief, move.column, code) if code >= 0 else np.zeros(1)
        place = Place(joint / joint.sum(), state.place.diverted) if joint.any() else Place(belief, True)
        if place.diverted and self.repeats:
            return None  # plans that repeat tests cannot be told to avoid one
        return place, place.belief @ self.alpha.labels

    def capped(self, state: State) -> bool:
        return state.place is not None and self._at_cap(state) and self._wanted_move(state) >= 0

    def _at_cap(self, state: State) -> bool:
        return self.repeats and len(state.ordered) >= self.alpha.max_steps

    def _wanted_move(self, state: State) -> int:
        """Return the first move of the cheapest plan, or a negative number if that plan stops."""
        plans = usable(self.alpha.mask, self.alpha.want, self._cost_state(state)[2])
        best = plans[(self.alpha.vectors[plans] @ state.place.belief).argmin()]
        return int(self.alpha.actions[best]) - len(self.tariff.verdicts)

    def _looking_ahead(self, state: State) -> Move | int:
        """Weigh every open move at once, each followed by the best of the plans that it leaves usable."""
        tariff, alpha, (read, done, now) = self.steering, self.alpha, self._cost_state(state)
        bar, prices = self.fallback.bar(state.probabilities), tariff.prices(done)[tariff.move_tests]
        floor = self.fallback.outcomes.min()  # that no plan can beat
        moves = np.flatnonzero(~read[tariff.move_columns] & (prices + floor < bar))
        if len(moves):
            mask, want = self._tags
            plans = np.flatnonzero(~(mask & ~want & now[:, None]).any(axis=0))  # not ruled out for good
            after = (now | self._marks[moves]).T[:, :, None]
            barred = (mask.take(plans, 1)[:, None] & after != want.take(plans, 1)[:, None]).any(axis=0)
            outcomes = self._filter.each_outcome(state.place.belief, tariff.move_columns[moves])
            costs = prices[moves] + _futures(outcomes, self._rough.take(plans, axis=0), barred)
            least, second = np.sort(np.append(costs, bar))[:2]
            if not second - least > 1e-6 * len(alpha.start) * (
                abs(least) - 2 * min(floor, 0)
            ):  # float32 errs less
                costs = prices[moves] + _futures(outcomes, alpha.vectors[plans], barred)
            if costs.min() < bar:
                return tariff.moves[moves[costs.argmin()]]
        return self.fallback.verdict(state.probabilities)

    def _cost_state(self, state: State) -> tuple[Bools, Bools, Words]:
        read, done = np.zeros(len(self.tariff.columns), dtype=bool), self.tariff.mask(state.ordered)
        read[list(state.read)] = True
        return read, done, cost_state(self.steering, read, done)

    @cached_property
    def _tags(self) -> tuple[Words, Words]:
        """`mask` and `want` as (words, plans), in which NumPy compares many times faster."""
        return self.alpha.mask.T.copy(), self.alpha.want.T.copy()

    @cached_property
    def _rough(self) -> NDArray[np.float32]:
        return self.alpha.vectors.clip(-1e30, 1e30).astype(np.float32)

    @cached_property
    def _marks(self) -> Words:
        return move_marks(self.steering)

    def forks(self, state: State, move: Move, codes: Sequence[int], share: float) -> list[Fork]:
        probs = self._filter.outcomes(state.place.belief, move.column).sum(axis=1)
        return [((code,), 0.0 if code == MISSING else share * probs[code]) for code in codes]


def _futures(outcomes: Floats, vectors: NDArray[Any], barred: Bools) -> Floats:
    """Return each move's cost with the best plan after each result, in the type of the `vectors`."""
    costs = outcomes.reshape(-1, outcomes.shape[2]).astype(vectors.dtype) @ vectors.T
    costs = costs.reshape(*outcomes.shape[:2], -1)
    costs += (barred * np.finfo(vectors.dtype).max / 2)[:, None]
    return costs.min(axis=2).sum(axis=1, dtype=np.float64)

"""Policies over alpha vectors: track a belief over hidden states, and follow the cheapest plan there."""

from collections.abc import Sequence
from typing import NamedTuple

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
        plans = self._usable(state.read, state.ordered)
        best = plans[(self.alpha.vectors[plans] @ state.place.belief).argmin()]
        return int(self.alpha.actions[best]) - len(self.tariff.verdicts)

    def _looking_ahead(self, state: State) -> Move | int:
        prices = self.tariff.prices(self.tariff.mask(state.ordered))
        best: Move | int = self.fallback.verdict(state.probabilities)
        least = self.fallback.bar(state.probabilities)
        for move in self.tariff.moves:
            if move.column not in state.read and np.isfinite(prices[move.test]):
                plans = self._usable(state.read | {move.column}, (*state.ordered, move.test))
                futures = self._filter.outcomes(state.place.belief, move.column) @ self.alpha.vectors[plans].T
                if (cost := prices[move.test] + futures.min(axis=1).sum()) < least:
                    best, least = move, cost
        return best

    def _usable(self, columns: frozenset[int], tests: tuple[int, ...]) -> Indices:
        read = np.zeros(len(self.tariff.columns), dtype=bool)
        read[list(columns)] = True
        state = cost_state(self.tariff, read, self.tariff.mask(tests))
        return usable(self.alpha.mask, self.alpha.want, state)

    def forks(self, state: State, move: Move, codes: Sequence[int], share: float) -> list[Fork]:
        probs = self._filter.outcomes(state.place.belief, move.column).sum(axis=1)
        return [((code,), 0.0 if code == MISSING else share * probs[code]) for code in codes]

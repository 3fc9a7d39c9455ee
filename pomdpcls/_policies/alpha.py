"""Policies over alpha vectors: track a belief over hidden states, and follow the cheapest plan there."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.following import STOP, Follower, Histories
from pomdpcls._policies.stepper import Ending, Packed, Renumbering, State, Stepper, Values, present_fields
from pomdpcls._policies.tagged import TaggedVectors, cost_state
from pomdpcls._policies.unrolling import UnrolledSteps, Unroller
from pomdpcls._tables.bins import MISSING, MOST_RESULTS, UNSEEN

_MOST_STEPS = 10_000  # that a file may allow a policy that repeats tests
_BATCH_CELLS = 2**22  # in the beliefs of the cases that are run together
_SAME = 1e-9  # probabilities of a gap that differ by less say nothing of the state


class Place(NamedTuple):
    """Where a case stands in an alpha policy."""

    belief: Floats  # (states,)
    diverted: bool = False  # a result was unavailable or told nothing, which no plan foresaw


class AlphaStepper(Stepper):
    """A policy that takes the first action of the plan that is cheapest at its belief: see `Follower`."""

    def __init__(self, tariff: Tariff, fallback: Fallback, alpha: TaggedVectors) -> None:
        super().__init__(tariff, fallback)
        self.alpha, self.repeats = alpha, alpha.max_steps > 0

    @cached_property
    def follower(self) -> Follower:
        """What runs it."""
        return Follower(self.alpha, self.steering, self.fallback)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "follower"}

    def steps(self) -> UnrolledSteps:
        return UnrolledSteps(Unroller(self))

    def pack(self) -> Packed:
        arrays = present_fields(self.alpha)
        return Packed({"max_steps": int(arrays.pop("max_steps"))}, arrays, 4 if "gaps" in arrays else 1)

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        start, columns = stored.probabilities("start", (None,)), len(tariff.columns)
        states, verdicts = len(start), len(tariff.verdicts)
        emissions = stored.probabilities("emissions", (columns, states, None), axis=None)
        require(emissions.shape[2] >= max(column.size for column in tariff.columns), "too few emissions")
        actions = stored.integers("actions", (None,), 0, verdicts + len(tariff.moves))
        words = len(cost_state(tariff, np.zeros(columns, dtype=bool), tariff.mask(())))
        tags = (stored.integers(name, (len(actions), words), 0, 2**32) for name in ("mask", "want"))
        mask, want = (tag.astype(np.uint32) for tag in tags)
        max_steps = stored.content["max_steps"]
        require(type(max_steps) is int and 0 <= max_steps <= _MOST_STEPS, "max_steps is out of range")
        moving = "transitions" in stored.arrays
        transitions = stored.probabilities("transitions", (columns, states, states), None) if moving else None
        labels = stored.probabilities("labels", (states, len(tariff.classes)))
        vectors = stored.floats("vectors", (len(actions), states))
        gaps = stored.floats("gaps", (columns, states), 0, 1) if "gaps" in stored.arrays else None
        require(gaps is None or not (max_steps or (moving and gaps.any())), "its gaps do not suit it")
        alpha = TaggedVectors(
            start, transitions, emissions, labels, vectors, actions, mask, want, max_steps, gaps
        )
        _require_an_end(alpha, tariff)
        return cls(tariff, fallback, alpha)

    def renumbered(self, back: Renumbering, tariff: Tariff, fallback: Fallback) -> Self:
        alpha, width = self.alpha, self.alpha.emissions.shape[2]
        actions = np.append(back.verdicts, len(tariff.verdicts) + np.arange(len(tariff.moves)))
        emissions = np.array([table[:, back.slots(n, width)] for n, table in enumerate(alpha.emissions)])
        labels = alpha.labels[:, back.classes]
        alpha = alpha._replace(emissions=emissions, labels=labels, actions=actions[alpha.actions])
        return type(self)(tariff, fallback, alpha)

    def start(self) -> State:
        return State(Place(self.alpha.start), self.alpha.start @ self.alpha.labels)

    def _planned(self, state: State) -> Move | int:
        if self._at_cap(state) or (move := self._wanted_move(state)) == STOP:
            return self.fallback.verdict(state.probabilities)
        return self.tariff.moves[move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[Place, Floats] | None:
        after = self.follower.after(
            self._history(state), np.array([self.tariff.moves.index(move)]), np.array([code])
        )
        if after.diverted[0] and self.repeats:
            return None  # plans that repeat tests cannot be told to avoid one
        return Place(after.beliefs[0], bool(after.diverted[0])), after.beliefs[0] @ self.alpha.labels

    def capped(self, state: State) -> bool:
        return state.place is not None and self._at_cap(state) and self._wanted_move(state) != STOP

    def _at_cap(self, state: State) -> bool:
        return self.repeats and len(state.ordered) >= self.alpha.max_steps

    def _wanted_move(self, state: State) -> int:
        return int(self.follower.moves(self._history(state))[0])

    def _history(self, state: State) -> Histories:
        read, done = np.zeros(len(self.tariff.columns), dtype=bool), self.tariff.mask(state.ordered)
        read[list(state.read)] = True
        fields = state.place.belief, read, done, len(state.ordered), state.place.diverted
        return Histories._make(np.asarray(field)[None] for field in fields)

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        if self.repeats:  # a case may pass to the fallback, which goes path by path
            yield from super().endings(rows, values)
            return
        size = max(1, _BATCH_CELLS // max(len(self.alpha.start), len(self.tariff.moves)))
        for first in range(0, rows, size):
            yield from self._run(np.arange(first, min(first + size, rows)), values)

    def _run(self, rows: Indices, values: Values) -> Iterator[Ending]:
        """Take all the cases a step at a time. Those with the same results so far share a history."""
        histories, owners, trails = self.follower.start(), np.zeros_like(rows), np.zeros((1, 0), np.intp)
        while len(rows):
            moves = self.follower.moves(histories)
            ends = moves[owners] == STOP
            yield from self._ended(rows[ends], histories.beliefs[owners[ends]], trails[owners[ends]])
            rows, owners = rows[~ends], owners[~ends]
            columns, codes = self.tariff.move_columns[moves[owners]], np.empty_like(rows)
            for column in np.unique(columns).tolist():
                own = columns == column
                codes[own] = self.tariff.columns[column].codes(values(column, rows[own]))
            keys, owners = np.unique(owners * (MOST_RESULTS - UNSEEN) + codes - UNSEEN, return_inverse=True)
            parents, slots = np.divmod(keys, MOST_RESULTS - UNSEEN)
            before, made = histories.take(parents), moves[parents]
            histories = self.follower.after(before, made, slots + UNSEEN)
            trails = np.column_stack(
                [trails[parents], np.where(histories.charges > before.charges, made, ~made)]
            )

    def _ended(self, rows: Indices, beliefs: Floats, trails: Indices) -> Iterator[Ending]:
        """Group cases by verdict and by their trail of moves, in which one that was free is inverted."""
        probabilities, moves = beliefs @ self.alpha.labels, self.tariff.moves
        keys = np.column_stack([self.fallback.verdicts(probabilities), trails])
        order = np.lexsort(keys.T)
        for own in np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)[: len(rows)]:
            verdict, *trail = keys[own[0]].tolist()
            ordered = tuple(moves[move].test for move in trail if move >= 0)
            read = frozenset(moves[max(move, ~move)].column for move in trail)
            yield Ending(rows[own], State(None, probabilities[own], ordered, read), verdict)

    def result_probabilities(self, state: State, move: Move) -> Floats:
        if state.place is None:
            return super().result_probabilities(state, move)
        return self.follower.filter.outcomes(state.place.belief, move.column).sum(axis=1)[:MISSING]

    def gap_probability(self, state: State, move: Move) -> float:
        gaps = self.alpha.gaps
        return 0.0 if gaps is None else float(gaps[move.column] @ state.place.belief)

    def telling_gaps(self) -> set[int]:
        spreads = np.zeros(0) if self.alpha.gaps is None else np.ptp(self.alpha.gaps, axis=1)
        return {*np.flatnonzero(spreads > _SAME).tolist()} & {*self.tariff.move_columns.tolist()}


def _require_an_end(alpha: TaggedVectors, tariff: Tariff) -> None:
    """Check that some plan can always be followed and that, without a cap, none reads a column twice."""
    require(not (alpha.mask | alpha.want).any(axis=1).all(), "no plan can always be followed")
    moves = alpha.actions - len(tariff.verdicts)
    if alpha.max_steps == 0:
        word, bit = np.divmod(tariff.move_columns[moves[moves >= 0]], 32)
        unread = (alpha.mask & ~alpha.want)[np.flatnonzero(moves >= 0), word]
        require((unread >> bit & 1).all(), "a plan may loop")

"""What runs inside every policy: a stepper that names the next test or the verdict, on NumPy alone."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Codes, Floats, Indices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._tables.bins import MISSING, Column


class State(NamedTuple):
    """Where one case stands. States are never changed, so going back is keeping an old one."""

    place: Any  # the policy's own position in its plan; None once the fallback has taken over
    probabilities: Floats  # (classes,)
    ordered: tuple[int, ...] = ()  # the tests charged, in order, those known from the start included
    read: frozenset[int] = frozenset()  # the columns read, or found to have no result


class Ending(NamedTuple):
    """The cases that took one path, and how it ended. The state may hold probabilities for each of them."""

    rows: Indices
    state: State
    verdict: int


Fork = tuple[tuple[int, ...], float]  # results that lead one way, and the share of all cases that they take


class Stepper(ABC):
    """A plan, with the fallback that takes over where a case leaves it. Each form of policy is a subclass."""

    repeats = False  # whether reading a column again orders, and pays for, its test again
    reason = ""  # why no test is ordered, if the solver knows better than the costs tell
    layout: tuple[str, ...] = ()  # the columns of the table that an estimator learned it from

    def __init__(self, tariff: Tariff, fallback: Fallback) -> None:
        self.tariff, self.fallback = tariff, fallback

    def with_costs(self, costs: CostSpec) -> Self:
        """Return the same plan, to be scored under other outcome costs."""
        stepper = copy.copy(self)
        stepper.tariff = Tariff(costs, self.tariff.columns, self.tariff.classes)
        return stepper

    def charges(self, state: State, move: Move) -> bool:
        """Tell whether the move orders its test, or only reads what has been paid for."""
        return self.repeats or move.test not in state.ordered

    def forks(self, state: State, move: Move, codes: Sequence[int], share: float) -> list[Fork]:
        """Group results by where they lead, and divide the state's `share` of cases among them."""
        raise InputError("this policy cannot be shown")

    @abstractmethod
    def start(self) -> State:
        """Return the state before any test."""

    def next_action(self, state: State) -> Move | int:
        """Return the next move, or the index of the verdict."""
        if state.place is not None:
            return self._planned(state)
        tariff = self.tariff
        unread = np.ones(len(tariff.columns), dtype=bool)
        unread[list(state.read)] = False
        done = tariff.mask(state.ordered)
        return self.fallback.choose(tariff, state.probabilities, done, unread[tariff.move_columns])

    def observe(self, state: State, move: Move, code: int) -> State:
        """Return the state after `move` gave the result `code`, which may be MISSING or UNSEEN."""
        reached = None if state.place is None else self._advance(state, move, code)
        if reached is None:
            probabilities = state.probabilities
            if code >= 0 and move.column not in state.read:
                probabilities = self.fallback.update(probabilities, move.column, code)
            reached = None, probabilities
        return self._paid(state, move, code)._replace(place=reached[0], probabilities=reached[1])

    def column(self, state: State, move: Move) -> Column:
        """Return the bins under which the move's result is read."""
        return self.tariff.columns[move.column]

    def endings(self, rows: int, values: Callable[[int, Indices], Floats]) -> Iterator[Ending]:
        """Run many cases, a step for each distinct path. `values(column, rows)` buys results."""
        pending = [(self.start(), np.arange(rows))]
        while pending:
            state, here = pending.pop()
            step = self.next_action(state)
            if not isinstance(step, Move):
                yield Ending(here, state, step)
                continue
            results = self._branches(state, self.column(state, step).codes(values(step.column, here)))
            for code in np.flatnonzero(np.bincount(results + 2)) - 2:
                pending.append((self.observe(state, step, int(code)), here[results == code]))

    def capped(self, state: State) -> bool:
        """Tell whether the verdict in this state is forced by a cap on steps."""
        return False

    def telling_gaps(self) -> set[int]:
        """Return the columns in which having no result is taken as evidence."""
        return set()

    @abstractmethod
    def _planned(self, state: State) -> Move | int:
        """Return the plan's next move, or the index of its verdict."""

    @abstractmethod
    def _advance(self, state: State, move: Move, code: int) -> tuple[Any, Floats] | None:
        """Return the place and class probabilities after a result, or None if the plan ends there."""

    def _paid(self, state: State, move: Move, code: int) -> State:
        """Return the state with the move on its bill, unless it had no result."""
        charged = code != MISSING and self.charges(state, move)
        ordered = (*state.ordered, move.test) if charged else state.ordered
        return state._replace(ordered=ordered, read=state.read | {move.column})

    def _allowed(self, move: int, ordered: tuple[int, ...]) -> bool:
        tariff = self.tariff
        return not tariff.features or tariff.prices(tariff.mask(ordered))[tariff.move_tests[move]] < np.inf

    def _branches(self, state: State, codes: Codes) -> Codes:
        """Map results that lead to one state to one of them, so that their cases stay together."""
        return codes

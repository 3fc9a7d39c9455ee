"""What runs inside every policy: a stepper that names the next test or the verdict, on NumPy alone."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Codes, Floats, Indices
from pomdpcls._base.container import Stored
from pomdpcls._costs.repricing import repriced
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.steps import Steps
from pomdpcls._tables.bins import MISSING, UNSEEN, Column
from pomdpcls._tables.columns import cell


class State(NamedTuple):
    """Where one case stands. States are never changed, so going back is keeping an old one."""

    place: Any  # the policy's own position in its plan; None once the fallback has taken over
    probabilities: Floats  # (classes,)
    ordered: tuple[int, ...] = ()  # the tests charged, in order, those known from the start included
    read: frozenset[int] = frozenset()  # the columns read, or found to have no result
    rounds: tuple[tuple[int, ...], ...] = ()  # the tests that were ordered together, charged or not
    due: tuple[Move, ...] = ()  # the results of the last round that have not come in yet


class Ending(NamedTuple):
    """The cases that took one path, and how it ended. The state may hold probabilities for each of them."""

    rows: Indices
    state: State
    verdict: int


Values = Callable[[int, Indices], Floats]  # buys a column's values for some rows


class Packed(NamedTuple):
    """A plan as a policy file holds it."""

    content: dict[str, Any]  # as JSON
    arrays: dict[str, Any]
    version: int  # the oldest format that has room for it


class Renumbering(NamedTuple):
    """From the order in which a solver saw things to that of the model."""

    classes: Indices  # the solver's position of each of the model's classes
    verdicts: Indices  # the model's position of each of the solver's verdicts
    slots: Callable[[int, int], Indices]  # like `classes`, given a column and the length of its axis


class Stranded(InputError):
    """Some cases have come to a point at which the policy does not say what to do."""

    def __init__(self, message: str, rows: Sequence[int] | Indices = ()) -> None:
        super().__init__(message)
        self.rows = rows


class Stepper(ABC):
    """A plan, with the fallback that takes over where a case leaves it. Each form of policy is a subclass.

    Where the plan orders a round, all its results come in first. The plan then reads them at no charge.
    """

    repeats = False  # whether reading a column again orders, and pays for, its test again
    own_bins = False  # whether it cuts columns otherwise than its tariff does
    reason = ""  # why no test is ordered, if the solver knows better than the costs tell
    assumption = ""  # what its model takes for granted, if a reader must know
    layout: tuple[str, ...] = ()  # the columns of the table that an estimator learned it from
    learned = True  # if not, it was written by hand, and need not list every result
    former: Tariff | None = None  # the costs that it was planned for, if it is billed at others

    def __init__(self, tariff: Tariff, fallback: Fallback) -> None:
        self.tariff, self.fallback = tariff, fallback

    def with_costs(self, costs: CostSpec) -> Self:
        """Return the same plan, to be scored under other outcome costs."""
        stepper = copy.copy(self)
        stepper.tariff = Tariff(costs, self.tariff.columns, self.tariff.classes)
        return stepper

    def billed_at(self, costs: CostSpec) -> Self:
        """Return the policy that does exactly the same, at other costs of any kind."""
        stepper = copy.copy(self)
        if costs != self.tariff.costs:
            stepper.tariff = repriced(self.tariff, costs, {move.test for move in self.planned_moves()})
            stepper.former = self.steering
        return stepper

    def steps(self) -> Steps:
        """Return what is shown and exported. `UnrolledSteps` finds that for any plan by following it."""
        raise InputError("this policy cannot be shown")

    def pack(self) -> Packed:
        """Return what a file must hold besides the tariff and the fallback."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        """Undo `pack`, checking whatever the plan relies on, so that no file can crash it or make it loop."""
        raise NotImplementedError

    def renumbered(self, back: Renumbering, tariff: Tariff, fallback: Fallback) -> Self:
        """Return the same plan for a tariff that lists classes, verdicts and categories in another order."""
        raise NotImplementedError

    @property
    def informed(self) -> bool:
        """Whether it knows the classes' probabilities."""
        return True

    def require_informed(self) -> None:
        """Raise unless it knows the classes' probabilities."""
        if not self.informed:
            raise InputError(
                "a written protocol has no probabilities; give it past cases, with --data or with_cases"
            )

    @property
    def steering(self) -> Tariff:
        """The costs by which it decides."""
        return self.former or self.tariff

    def planned_moves(self) -> set[Move]:
        """Return the moves that its plan may make."""
        return set(self.tariff.moves)

    def charges(self, state: State, move: Move) -> bool:
        """Tell whether the move orders its test, or only reads what has been paid for."""
        return self.repeats or move.test not in state.ordered

    def result_probabilities(self, state: State, move: Move) -> Floats:
        """Return the probability of each of the move's results."""
        return self.fallback.likelihoods[move.column] @ state.probabilities

    def gap_probability(self, state: State, move: Move) -> float:
        """Return the probability that the move has no result, if the plan reckons with that."""
        return 0.0

    @abstractmethod
    def start(self) -> State:
        """Return the state before any test."""

    def next_action(self, state: State) -> Move | int:
        """Return the next move, or the index of the verdict."""
        if due := self._due(state):
            return due[0]
        if state.place is not None:
            return self._planned(state)
        tariff = self.steering
        unread = np.ones(len(tariff.columns), dtype=bool)
        unread[list(state.read)] = False
        done = tariff.mask(state.ordered)
        return self.fallback.choose(tariff, state.probabilities, done, unread[tariff.move_columns])

    def observe(self, state: State, move: Move, code: int) -> State:
        """Return the state after `move` gave the result `code`, which may be MISSING or UNSEEN."""
        if self._due(state):
            return self._received(state, code)
        reached = None if state.place is None else self._advance(state, move, code)
        if reached is None:
            probabilities = state.probabilities
            if code >= 0 and move.column not in state.read:
                probabilities = self.fallback.update(probabilities, move.column, code)
            reached = None, probabilities
        return self._paid(state, move, code)._replace(place=reached[0], probabilities=reached[1])

    def take(self, state: State, move: Move, value: float) -> State:
        """Return `observe` for a value as `Column.values` gives it."""
        column = self.tariff.columns[move.column] if self._due(state) else self.column(state, move)
        return self.observe(state, move, int(column.codes(np.array([value]))[0]))

    def new_round(self, state: State) -> tuple[int, ...]:
        """Return the tests to order together now, if there is a round. None is asked for twice."""
        if state.place is None or state.due or not (tests := self._round(state)):
            return ()
        asked = {*state.ordered, *(test for tests in state.rounds for test in tests)}
        unread = (move.test for move in self.tariff.moves_of(tests) if move.column not in state.read)
        return tuple(test for test in dict.fromkeys(unread) if test not in asked)

    def assuming(self, state: State) -> State:
        """Return the state once any new round is in, on the assumption that every test gave a result."""
        tests = self.new_round(state)
        return state._replace(ordered=state.ordered + tests, rounds=state.rounds + (tests,) * bool(tests))

    def column(self, state: State, move: Move) -> Column:
        """Return the bins under which the move's result is read."""
        return self.tariff.columns[move.column]

    def buying(self, values: Callable[[int], Floats]) -> Values:
        """Return what buys results from whole columns. An impossible one is refused once it is bought."""

        def buy(position: int, rows: Indices) -> Floats:
            column, bought = self.tariff.columns[position], values(position)[rows]
            if (wrong := column.impossible(bought)).any():
                raise Stranded(column.meaning.refusal(bought[wrong][0], column.name), rows[wrong][:1])
            return bought

        return buy

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        """Run many cases, a step for each distinct path."""
        pending = [(self.start(), np.arange(rows))]
        while pending:
            state, here = pending.pop()
            if self._due(state):
                pending += self._rounds_in(state, here, values)
                continue
            step = self.next_action(state)
            if not isinstance(step, Move):
                yield Ending(here, state, step)
                continue
            results = self._branches(state, self.column(state, step).codes(values(step.column, here)))
            for code in np.flatnonzero(np.bincount(results + 2)) - 2:
                pending.append((self.observe(state, step, int(code)), here[results == code]))

    def strangers(self, column: Column, series: pd.Series, values: Floats) -> str:
        """Say that a column of text holds a result that the policy may misread, if so."""
        unseen = values == UNSEEN
        return (
            f"{cell(series, unseen)}: {column.unseen(series.iloc[unseen.argmax()])}" if unseen.any() else ""
        )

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

    def _round(self, state: State) -> tuple[int, ...]:
        """Return the tests that the plan orders together before its next move."""
        return ()

    def _due(self, state: State) -> tuple[Move, ...]:
        return state.due or self.tariff.moves_of(self.new_round(state))

    def _received(self, state: State, code: int) -> State:
        """Return the state once the next result of a round has come in."""
        move, *rest = self._due(state)
        rounds = state.rounds if state.due else (*state.rounds, self.new_round(state))
        return self._paid(state, move, code)._replace(read=state.read, rounds=rounds, due=tuple(rest))

    def _rounds_in(self, state: State, rows: Indices, values: Values) -> Iterator[tuple[State, Indices]]:
        """Divide cases by which results of a round they have."""
        if not (due := self._due(state)):
            yield state, rows
            return
        for code, part in by_presence(values(due[0].column, rows), rows):
            yield from self._rounds_in(self._received(state, code), part, values)

    def _paid(self, state: State, move: Move, code: int) -> State:
        """Return the state with the move on its bill, unless it had no result."""
        charged = code != MISSING and self.charges(state, move)
        ordered = (*state.ordered, move.test) if charged else state.ordered
        return state._replace(ordered=ordered, read=state.read | {move.column})

    def _allowed(self, tests: Sequence[int], ordered: tuple[int, ...]) -> bool:
        return self.steering.allows(self.steering.mask(ordered), tests)

    def _branches(self, state: State, codes: Codes) -> Codes:
        """Map results that lead to one state to one of them, so that their cases stay together."""
        return codes


def present_fields(parts: Any) -> dict[str, Any]:
    """Return the fields of a named tuple that are not None."""
    return {name: part for name, part in parts._asdict().items() if part is not None}


def by_presence(values: Floats, rows: Indices) -> list[tuple[int, Indices]]:
    """Return the rows that have a result and those that lack one, if any, each with a code that says so."""
    parts = (0, rows[~np.isnan(values)]), (MISSING, rows[np.isnan(values)])
    return [(code, part) for code, part in parts if len(part)]

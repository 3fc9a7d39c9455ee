"""One case led through a policy, a result at a time."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, warn
from pomdpcls._costs.net import net_costs
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.stepper import State, Stepper


class _Answer(NamedTuple):
    column: int
    given: Any
    value: float  # as Column.values gives it


class _Point(NamedTuple):
    state: State
    action: Move | int
    answers: tuple[_Answer, ...]


class _Stepping(Protocol):
    stepper: Stepper


class Session:
    """One case on its way through a policy. `Policy.session` starts one.

    Until it is `done`, order `test` at `price` and hand the result in `column` to `observe`.
    """

    def __init__(self, policy: _Stepping) -> None:
        self._policy, self._tariff = policy, policy.stepper.tariff
        self._trail = [self._settled(policy.stepper.start(), ())]

    @property
    def done(self) -> bool:
        """Whether the verdict has been reached."""
        return self._move is None

    @property
    def test(self) -> str | None:
        """The test to order now, or None when done."""
        return None if self._move is None else self._tariff.tests[self._move.test]

    @property
    def round(self) -> tuple[str, ...]:
        """The tests that are ordered together with `test`, itself included, while their results come in."""
        state = self._trail[-1].state
        tests = state.rounds[-1] if state.due else self._policy.stepper.new_round(state)
        return tuple(self._tariff.tests[test] for test in tests) or (self.test,) * (not self.done)  # type: ignore

    @property
    def column(self) -> str | None:
        """The result that is wanted now: the test's own name, unless it is a panel."""
        return None if self._move is None else self._tariff.columns[self._move.column].name

    @property
    def price(self) -> float:
        """What the wanted result costs, with any group fee but before any `extra`; 0 if it is paid for."""
        move, state = self._move, self._trail[-1].state
        if move is None or not self._policy.stepper.charges(state, move):
            return 0.0
        return float(self._tariff.bill([*state.ordered, move.test])[-1])

    @property
    def probabilities(self) -> dict[Any, float]:
        """Each class's probability, given the results so far. NaN for a written protocol without cases."""
        return dict(zip(self._tariff.classes, self._trail[-1].state.probabilities.tolist(), strict=True))

    @property
    def results(self) -> list[tuple[str, Any]]:
        """The results so far, as (column, result) in the order given."""
        return [(self._tariff.columns[column].name, given) for column, given, _ in self._trail[-1].answers]

    @property
    def spent(self) -> float:
        """The cost of the tests so far. A price that depends on the class counts at its expectation."""
        tariff, (state, _, answers) = self._tariff, self._trail[-1]
        values = np.full((len(tariff.columns), 1), np.nan)
        values[[answer.column for answer in answers], 0] = [answer.value for answer in answers]
        path, labels = tariff.bought(state.ordered), np.nan_to_num(state.probabilities[None], nan=1.0)
        return float(
            tariff.spent([path], np.zeros(1, np.intp), values.__getitem__, labels, tariff.classes)[0]
        )

    @property
    def waited(self) -> float:
        """The time spent waiting for the results so far."""
        state = self._trail[-1].state
        return self._tariff.wait(state.ordered, state.rounds)

    @property
    def verdict_costs(self) -> dict[Any, float]:
        """What each verdict would cost now, on average; with effects, what it loses in money and health."""
        costs = self._trail[-1].state.probabilities @ self._outlook.outcomes
        return dict(zip(self._tariff.verdicts, costs.tolist(), strict=True))

    @property
    def options(self) -> pd.DataFrame:
        """Each `test` and `column` that may come next, with its `price` and `saving`; the best buy first.

        The price includes waiting and any harm. The saving is in the cost of the best verdict after that one
        result, and is rough: it takes results to be independent given the class.
        """
        tariff, outlook, (state, _, answers) = self._tariff, self._outlook, self._trail[-1]
        stop = (state.probabilities @ outlook.outcomes).min()
        prices = self._net.prices(tariff.mask(state.ordered))
        savings = stop - outlook.after(state.probabilities)
        savings[savings < 1e-9 * np.abs(outlook.outcomes).max()] = 0.0
        read = {answer.column for answer in answers}
        moves = [
            (test, column) for test, column in tariff.moves if column not in read and prices[test] < np.inf
        ]
        moves.sort(key=lambda move: (not savings[move[1]], prices[move[0]] - savings[move[1]]))
        rows = [(tariff.tests[t], tariff.columns[c].name, prices[t], savings[c]) for t, c in moves]
        return pd.DataFrame(rows, columns=["test", "column", "price", "saving"])

    @property
    def verdict(self) -> Any:
        """The verdict, or None until it is reached."""
        action = self._trail[-1].action
        return None if isinstance(action, Move) else self._tariff.verdicts[action]

    def observe(self, result: Any) -> None:
        """Take the wanted result. None means that the test is unavailable, and it is not charged.

        So does a code for no result. A label stands for its code, and an impossible result is refused. A
        number far outside all those in training is taken, with a warning.
        """
        move, (state, _, answers) = self._move, self._trail[-1]
        if move is None:
            raise InputError("the verdict has been reached, so no result is wanted")
        column = self._tariff.columns[move.column]
        value = column.value(result, self._policy.stepper.learned)[0]
        if doubt := column.doubt(value):
            warn(doubt)
        answers = (*answers, _Answer(move.column, result, value))
        self._trail.append(self._settled(self._policy.stepper.take(state, move, value), answers))

    def back(self) -> None:
        """Take back the last result."""
        if len(self._trail) == 1:
            raise InputError("there is no result to take back")
        self._trail.pop()

    def __repr__(self) -> str:
        status = f"verdict={self.verdict!r}" if self.done else f"test={self.test!r}, price={self.price:g}"
        return f"<Session {status}, spent={self.spent:g}>"

    @property
    def _move(self) -> Move | None:
        action = self._trail[-1].action
        return action if isinstance(action, Move) else None

    @property
    def _outlook(self) -> Fallback:
        """The fallback at the costs as they are billed. Where those differ by case, it has typical ones."""
        stepper, tariff = self._policy.stepper, self._tariff
        stepper.require_informed()
        if tariff.costs.amount_columns:
            return stepper.fallback
        outcomes = self._net.outcome_matrix()
        if tariff.costs.effects:  # health that no verdict can change would swamp the figures
            outcomes = outcomes - outcomes.min(axis=1, keepdims=True)
        return stepper.fallback._replace(outcomes=outcomes)

    @property
    def _net(self) -> Tariff:
        tariff = self._tariff
        return (
            Tariff(net_costs(tariff.costs), tariff.columns, tariff.classes)
            if tariff.costs.effects
            else tariff
        )

    def _settled(self, state: State, answers: tuple[_Answer, ...]) -> _Point:
        """Go on to the next question; a second look at a result already given needs none."""
        stepper = self._policy.stepper
        values = {} if stepper.repeats else {answer.column: answer.value for answer in answers}
        while isinstance(action := stepper.next_action(state), Move) and action.column in values:
            state = stepper.take(state, action, values[action.column])
        return _Point(state, action, answers)

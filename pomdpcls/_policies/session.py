"""One case led through a policy, a result at a time."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._costs.tariff import Move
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
        """Each class's probability, given the results so far."""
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
        path, taken, labels = tariff.bought(state.ordered), np.zeros(1, np.intp), state.probabilities[None]
        return float(tariff.spent([path], taken, values.__getitem__, labels, tariff.classes)[0])

    @property
    def verdict(self) -> Any:
        """The verdict, or None until it is reached."""
        action = self._trail[-1].action
        return None if isinstance(action, Move) else self._tariff.verdicts[action]

    def observe(self, result: Any) -> None:
        """Take the wanted result. None means that the test is unavailable, and it is not charged."""
        move, (state, _, answers) = self._move, self._trail[-1]
        if move is None:
            raise InputError("the verdict has been reached, so no result is wanted")
        column = self._tariff.columns[move.column]
        try:
            value = column.value(result)[0]
        except InputError:
            raise InputError(f"{column.name} must be a finite number, not {result!r}") from None
        answers = (*answers, _Answer(move.column, result, value))
        self._trail.append(self._settled(self._after(state, move, value), answers))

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

    def _after(self, state: State, move: Move, value: float) -> State:
        stepper = self._policy.stepper
        return stepper.observe(state, move, int(stepper.column(state, move).codes(np.array([value]))[0]))

    def _settled(self, state: State, answers: tuple[_Answer, ...]) -> _Point:
        """Go on to the next question; a second look at a result already given needs none."""
        stepper = self._policy.stepper
        values = {} if stepper.repeats else {answer.column: answer.value for answer in answers}
        while isinstance(action := stepper.next_action(state), Move) and action.column in values:
            state = self._after(state, action, values[action.column])
        return _Point(state, action, answers)

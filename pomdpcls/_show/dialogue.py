"""A session in words: where a case stands, what to do next, and what a typed answer means."""

from typing import Any

from pomdpcls._base import InputError, fold, likeliest, money, printable
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.session import Session
from pomdpcls._show.cards import Scorecard
from pomdpcls._show.outline import price_in_words
from pomdpcls._tables.bins import Column
from pomdpcls._tables.numerals import readings
from pomdpcls._tables.spellings import MISSING_SPELLINGS, positions

GUIDE = 'Type each result, or "unavailable" to do without a test, "back" to change an answer, "quit" to stop.'


class Dialogue(Session):
    """A session that talks. All but `standing` are for one that is not yet done."""

    def standing(self) -> str:
        """Say how likely each class is, and what has been spent."""
        classes = likeliest(self._tariff.classes, self.probabilities.values())
        if isinstance(stepper := self._policy.stepper, ScoreStepper):
            classes += f"; {Scorecard(stepper).totals(self._trail[-1].state.place.totals)}"
        return f"{classes}; spent so far {money(self.spent)}"

    def request(self) -> str:
        """Say what to order."""
        tariff, move, state, name = self._tariff, self._move, self._trail[-1].state, printable(self.test)
        assert move is not None
        if tariff.known[move.test]:
            return f"Check {name}, which is known from the start."
        if not self._policy.stepper.charges(state, move):
            return f"Read more of {name}, which is paid for."
        verb = "Repeat" if move.test in state.ordered else "Order"
        return f"{verb} {name}, which costs {price_in_words(tariff, state.ordered, move.test)}."

    def prompt(self) -> str:
        """Name the wanted result, with its choices."""
        column = self._wanted
        choices = column.categories or [f"{level:.10g}" for level in column.levels]
        return printable(f"{column.name} ({' / '.join(choices)}): " if choices else f"{column.name}: ")

    def answer(self, typed: str) -> bool:
        """Move on or back, or raise with what to type instead. Return False if the user quits."""
        command = fold(typed) if positions([typed], self._wanted.categories) == [None] else None
        if command == "back":
            self.back()
        elif command != "quit":
            self.observe(_result(typed, self._wanted))
        return command != "quit"

    @property
    def _wanted(self) -> Column:
        assert self._move is not None
        return self._tariff.columns[self._move.column]


def _result(typed: str, column: Column) -> Any:
    """Return what a user's answer means. A slip of the keys must not pass for a result."""
    if fold(typed) in ("", "?", "help"):
        raise InputError(GUIDE)
    if positions([typed], column.categories) != [None]:
        return typed
    if fold(typed) in MISSING_SPELLINGS:
        return None
    if column.categories:
        if fold(typed) == "other":
            return typed
        raise InputError(
            f'{typed!r} is none of the choices; type one, or "other" for a result that is not listed'
        )
    numeral = readings(typed)
    if numeral.ambiguous and "," in typed:
        raise InputError(f"{typed} may be {numeral.comma:.10g} or {numeral.point:.10g}; type one of those")
    if numeral.value(".") is None:
        raise InputError(f'{typed!r} is not a number; type one, or "unavailable"')
    return numeral.value(".")

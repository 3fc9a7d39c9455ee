"""A session in words: where a case stands, what to do next, and what a typed answer means."""

import textwrap
import warnings
from functools import cached_property
from typing import Any

from pomdpcls._base import DataWarning, InputError, aligned, fold, likeliest, money, printable
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.session import Session
from pomdpcls._policies.wording import order_in_words
from pomdpcls._show.fields import BEYOND_LIMIT, Field, fields_of
from pomdpcls._show.grounds import grounds
from pomdpcls._tables.bins import Column
from pomdpcls._tables.meaning import written
from pomdpcls._tables.numerals import readings
from pomdpcls._tables.spellings import MISSING_SPELLINGS, is_slip, positions

GUIDE = (
    'Type each result, or "unavailable" to do without a test, "why" to see what is at stake,\n'
    '"back" to change an answer, "quit" to stop.'
)
_MOST_OPTIONS = 5


class Dialogue(Session):
    """A session that talks. All but `standing`, `why` and `cautions` are for one that is not yet done."""

    _questioned = ""  # the doubt that the last answer raised
    _overridden: tuple[str, ...] = ()  # for each answer, the doubt in spite of which it was taken, or ""

    def standing(self) -> str:
        """Say how likely each class is, and what has been spent."""
        stepper, state = self._policy.stepper, self._trail[-1].state
        parts = [
            likeliest(self._tariff.classes, state.probabilities) if stepper.informed else "",
            stepper.steps().totals(state.place),
            f"spent so far {money(self.spent)}",
            f"waited {self.waited:g}" if self.waited else "",
        ]
        if waiting := self.waited * self._tariff.waiting:
            parts[-1] += f", which costs {money(waiting)}; {money(self.spent + waiting)} in all"
        return "; ".join(filter(None, parts))

    def cautions(self) -> list[str]:
        """Say what must be known of the verdict: that results were missing, or were taken in doubt."""
        state, _, answers = self._trail[-1]
        values = {answer.column: answer.value for answer in answers}
        overridden = [printable(f"Overridden: {doubt}.") for doubt in self._overridden if doubt]
        return grounds(self._policy.stepper, values, state.probabilities) + overridden

    def request(self) -> str:
        """Say what to order, unless that has been said with the rest of its round."""
        tariff, move, state, name = self._tariff, self._move, self._trail[-1].state, printable(self.test)
        assert move is not None
        if state.due:
            return ""
        if len(tests := self._policy.stepper.new_round(state)) > 1:
            return "Order {}, which cost {}.".format(*order_in_words(tariff, state.ordered, tests))
        if tariff.known[move.test]:
            return f"Check {name}, which is known from the start."
        if not self._policy.stepper.charges(state, move):
            return f"Read more of {name}, which is paid for."
        if move.test not in state.ordered and move.test in self._asked:
            return f"Read more of {name}, which was ordered earlier and is paid for once it gives a result."
        verb = "Repeat" if move.test in state.ordered else "Order"
        return f"{verb} {name}, which costs {order_in_words(tariff, state.ordered, [move.test])[1]}."

    def why(self) -> str:
        """Say what each verdict would cost now, and what the best tests would save."""
        verdicts = sorted(self.verdict_costs.items(), key=lambda pair: pair[1])[:_MOST_OPTIONS]
        lines = [aligned([["deciding now", "would cost"], *([name, money(cost)] for name, cost in verdicts)])]
        options, rows = self.options, [["one more result", "costs", "would save", ""]]
        for rank, (test, column, price, saving) in enumerate(options.itertuples(index=False)):
            wanted = test in self.round and (len(self.round) > 1 or column == self.column)
            if wanted or (saving and rank < _MOST_OPTIONS):
                name = test if fold(test) == fold(column) else f"{column} (from {test})"
                rows.append([name, money(price), money(saving), "the next step" * wanted])
        lines += ["", aligned(rows, (0, 3))] if len(rows) > 1 else []
        note = "No one result would change the cheapest verdict. " * (not options["saving"].any())
        note += (
            "Savings are rough: each is for deciding after that one result, as if results were independent "
        )
        note += "given the class. The protocol may order a test that pays only with later ones."
        if self._tariff.costs.effects:
            note += " Costs are what is lost in money and in the worth of health."
        note += " Costs include the wait." * bool(self._tariff.delays.any())
        note += " The figures leave out results that the protocol has not read." * bool(
            self._trail[-1].state.rounds
        )
        return "\n".join([*lines, *textwrap.wrap(note, 96)])

    def prompt(self) -> str:
        """Name the wanted result, with its choices, or its unit and usual range."""
        field, column = self._field, self._wanted
        unlisted = bool(column.categories) and not (self._policy.stepper.learned or column.meaning.is_closed)
        choices = [*field.choices, *["other"] * unlisted, *["another number"] * bool(field.codes)]
        hint = "; ".join(filter(None, [" / ".join(choices), field.hint]))
        return printable(f"{column.name} ({hint}): " if hint else f"{column.name}: ")

    def command(self, typed: str) -> str | None:
        """Return the command that an answer is, unless it is a result of that name."""
        is_command = fold(typed) in ("back", "quit", "why") and not _is_named(typed, self._wanted)
        return fold(typed) if is_command else None

    def answer(self, typed: str) -> None:
        """Take a result, or raise with what to type instead. A doubtful one must be typed twice."""
        column, before = self._wanted, self._questioned
        result = _result(typed, column, self._policy.stepper.learned)
        self._questioned = self._field.question(column.value(result, closed=False)[0]) or _slip(
            result, column
        )
        if self._questioned not in ("", before):
            raise InputError(f"{self._questioned}. Correct it, or type it again if it is right.")
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            self.observe(result)
        self._overridden, self._questioned = (*self._overridden, self._questioned), ""

    def back(self) -> None:
        super().back()
        self._overridden, self._questioned = self._overridden[:-1], ""

    @property
    def _asked(self) -> set[int]:
        """The tests that have been asked for, whether or not they gave a result."""
        return {point.action.test for point in self._trail[:-1] if isinstance(point.action, Move)}

    @cached_property
    def _fields(self) -> list[Field]:
        return fields_of(self._policy.stepper)

    @property
    def _field(self) -> Field:
        assert self._move is not None
        return self._fields[self._move.column]

    @property
    def _wanted(self) -> Column:
        return self._field.column


def _is_named(typed: str, column: Column) -> bool:
    """Tell whether an answer is one of a column's words: a category, a label, or a code."""
    meaning = column.meaning
    codes = list(map(written, (*meaning.codes, *meaning.missing)))
    return any(
        positions([typed], words) != [None] for words in (column.categories, meaning.labels, codes) if words
    )


def _slip(result: Any, column: Column) -> str:
    if not isinstance(result, str) or _is_named(result, column):
        return ""
    near = [word for word in column.categories if is_slip(result, word)]
    return f"{result!r} is not {near[0]!r}" if near else ""


def _result(typed: str, column: Column, closed: bool) -> Any:
    """Return what a user's answer means. If the choices are `closed`, no other word may pass for a result."""
    if fold(typed) in ("", "?", "help"):
        raise InputError(GUIDE)
    if _is_named(typed, column):
        return typed
    if fold(typed) in MISSING_SPELLINGS:
        return None
    if column.categories or not (closed or column.kind == "number"):
        if fold(typed) == "other" or not closed:
            return typed
        raise InputError(
            f'{typed!r} is none of the choices; type one, or "other" for a result that is not listed'
        )
    if typed[0] in "<>≤≥":
        raise InputError(f"{typed} is not a number. {BEYOND_LIMIT}")
    numeral = readings(typed)
    if numeral.ambiguous and "," in typed:
        raise InputError(f"{typed} may be {numeral.comma:.10g} or {numeral.point:.10g}; type one of those")
    if numeral.value(".") is None and column.meaning.is_closed:
        raise InputError(column.meaning.refusal(typed, column.name))
    if numeral.value(".") is None:
        raise InputError(f'{typed!r} is not a number; type one, or "unavailable"')
    return numeral.value(".")

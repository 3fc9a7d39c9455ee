"""Asking a person for a result: what to offer and to question. exports/fields.js does so on the page."""

from typing import NamedTuple

import numpy as np

from pomdpcls._policies.protocol import Rule
from pomdpcls._policies.stepper import Stepper
from pomdpcls._tables.bins import Column

BEYOND_LIMIT = (
    "A result beyond the laboratory's limit is still a result: type a number just beyond that limit, such as "
    "0.009 for <0.01 or 101 for >100. If the protocol has a cut further out, get the exact number."
)


class Field(NamedTuple):
    """A column, with what the rules of a written protocol suggest where no cases or labels say more."""

    column: Column
    codes: tuple[float, ...] = ()  # the whole numbers that its rules name, if they set no bound
    positive: bool = False  # whether every number in its rules is above 0

    @property
    def choices(self) -> dict[str, float]:
        """The results to offer, by name."""
        return self.column.choices or {f"{code:.10g}": code for code in self.codes}

    @property
    def hint(self) -> str:
        """The unit and the range to expect, in words."""
        column, meaning = self.column, self.column.meaning
        if self.choices:
            return meaning.unit
        if column.usual:  # which is no normal range: the ill are among those cases
            return f"usual in past cases: {meaning.between(*column.usual)}"
        if column.span:
            return f"past results ran from {meaning.between(*column.span)}"
        return f"can be {meaning.possible}" if meaning.range else meaning.unit

    def question(self, value: float) -> str:
        """Say that a possible value, as `Column.values` gives it, may be a slip, if so."""
        column, known = self.column, self.choices
        if (
            column.kind != "number"
            or np.isnan(value)
            or column.meaning.label(value)
            or value in known.values()
        ):
            return ""
        if column.levels or (self.codes and value % 1):
            return f"{value:.10g} is none of the known results of {column.name} ({', '.join(known)})"
        if self.positive and value < 0:
            return (
                f"{value:.10g} is negative, though the protocol's numbers for {column.name} are all positive"
            )
        return column.question(value)


def fields_of(stepper: Stepper) -> list[Field]:
    """Return a field for each of a policy's columns."""
    rules: dict[str, list[Rule]] = {}
    for step in () if stepper.learned else stepper.steps().protocol().steps.values():
        for rule in step.on_results:
            rules.setdefault(rule.when, []).append(rule)
    return [_field(column, rules.get(column.name, [])) for column in stepper.tariff.columns]


def _field(column: Column, rules: list[Rule]) -> Field:
    if column.kind != "number" or column.span or column.choices:
        return Field(column)
    listed = sorted({float(result) for rule in rules for result in rule.listed})
    bounds = [bound for rule in rules for bound in rule.bounds.values()]
    coded = not bounds and all(result.is_integer() for result in listed)
    positive = min([*listed, *bounds], default=0) > 0 and not column.meaning.range
    return Field(column, tuple(listed) if coded else (), positive)

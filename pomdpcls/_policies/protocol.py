"""What a written protocol says, and the same as the plain tables of its file."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pomdpcls._base import fold
from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._tables.bins import Column
from pomdpcls._tables.spellings import positions

BOUNDS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
EXITS = ("otherwise", "unavailable", "ruled_out")
OTHERWISE, UNAVAILABLE, RULED_OUT = -3, -2, -1  # their positions in `WrittenStep.exits`
MOST_STEPS = 20_000
TOTAL = "total"  # the one total of a protocol that names none
SLACK = 1e-9  # a total that misses a bound by no more than this is taken to be on it

T = TypeVar("T")


class Rule(NamedTuple):
    """A condition, with where it leads or what it adds."""

    when: str  # a column or a total
    terms: Mapping[
        str, Any
    ]  # some of BOUNDS; a list that it `equals` or is `other_than`; `unavailable`; `by`
    then: str = ""
    add: Mapping[str, float] = {}
    on_total: bool = False

    @property
    def listed(self) -> Sequence[Any]:
        """The results that it names."""
        return self.terms.get("equals", self.terms.get("other_than", ()))

    @property
    def takes_gaps(self) -> bool:
        """Whether it is for having no result."""
        return bool(self.terms.get("unavailable"))

    @property
    def bounds(self) -> dict[str, float]:
        """Its bounds. Those of a total are moved so that rounding in a sum cannot cross them."""
        slack = {"above": 1, "at_least": -1, "below": -1, "at_most": 1}
        return {
            key: self.terms[key] + slack[key] * SLACK * self.on_total for key in BOUNDS if key in self.terms
        }

    def leads(self, totals: Sequence[str]) -> dict[str, float]:
        """Return the least lead over each other total that `by` asks for. Of equals, the first is higher."""
        own = totals.index(self.when)
        least = (max(self.terms["by"] - SLACK, SLACK if n < own else -SLACK) for n in range(len(totals)))
        return {name: lead for name, lead in zip(totals, least, strict=True) if name != self.when}

    def fits(self, values: Floats, categories: Sequence[str] = ()) -> Bools:
        """Tell which values, as `Column.values` gives them, meet the condition."""
        if self.takes_gaps:
            return np.isnan(values)
        fits = ~np.isnan(values)
        if self.listed:
            listed = positions(self.listed, categories) if categories else self.listed
            fits &= np.isin(values, [value for value in listed if value is not None]) == (
                "equals" in self.terms
            )
        for key, bound in self.bounds.items():
            fits &= BOUNDS[key](values, bound)
        return fits

    def table(self, implied: str | None, one_total: bool) -> dict[str, Any]:
        """Return the rule as it is written where `when` is `implied`."""
        own = self.when == implied and not self.on_total
        subject = {} if own else {"leader" if "by" in self.terms else "when": self.when}
        add = next(iter(self.add.values())) if one_total and self.add else self.add
        return _plain(subject | dict(self.terms) | ({"then": self.then} if self.then else {"add": add}))


class Figures(NamedTuple):
    """What is known of the cases that leave a step one way.

    With `per_point`, the probabilities follow the totals, and hold until another exit has such figures.
    """

    probabilities: Floats  # (classes,) at totals of 0
    counts: Floats | None = None  # (classes,) the real cases
    per_point: Mapping[
        str, Floats
    ] = {}  # for every total or none, what a point adds to each class's log odds


@dataclass(eq=False)
class Fork:
    """Figures that depend on a case's results: those of the first condition that fits.

    Paths that go on alike share their steps, so an exit alone cannot tell their figures apart.
    """

    ways: list[tuple[Rule, "Figures | Fork"]] = field(default_factory=list)


class WrittenStep(NamedTuple):
    """Order tests, add points for their results, and go where the first rule that fits leads."""

    order: tuple[str, ...] = ()
    points: tuple[Rule, ...] = ()
    rules: tuple[Rule, ...] = ()
    otherwise: str = ""  # each of these three is a step, a verdict, or empty if the step does not say
    unavailable: str = ""
    ruled_out: str = ""  # if the costs do not allow its tests
    figures: Mapping[int, Figures | Fork] = {}  # by position in `exits`; no file holds them

    @property
    def exits(self) -> tuple[str, ...]:
        """Where each rule leads, and then each of EXITS."""
        return (*(rule.then for rule in self.rules), self.otherwise, self.unavailable, self.ruled_out)

    @property
    def on_results(self) -> list[Rule]:
        """The points and rules that read a column."""
        return [rule for rule in (*self.points, *self.rules) if not rule.on_total]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads, each once."""
        return list(dict.fromkeys(rule.when for rule in self.on_results))

    def leading(self, targets: Mapping[str, str]) -> "WrittenStep":
        """Return the step with other `targets` in place of some."""
        rules = tuple(rule._replace(then=targets.get(rule.then, rule.then)) for rule in self.rules)
        exits: dict[str, Any] = {key: targets.get(getattr(self, key), getattr(self, key)) for key in EXITS}
        return self._replace(rules=rules, **exits)

    def needs(self, column: str) -> bool:
        """Tell whether a case that meets a rule on this column without a result is `unavailable`."""
        return not any(rule.when == column and rule.takes_gaps for rule in self.rules)

    def scored(self) -> Iterator[tuple[str, list[Rule], bool]]:
        """Yield each column that adds points, its entries, and whether they allow for having no result."""
        for name in dict.fromkeys(rule.when for rule in self.points):
            entries = [rule for rule in self.points if rule.when == name]
            yield name, entries, any(rule.takes_gaps for rule in entries)


class Protocol(NamedTuple):
    """Steps by name, of which the first is the start, and the totals before any points."""

    steps: Mapping[str, WrittenStep]
    start: Mapping[str, float] = {TOTAL: 0.0}

    @property
    def first(self) -> str:
        """The name of the first step."""
        return next(iter(self.steps))

    @property
    def keeps_totals(self) -> bool:
        """Whether any step adds points or looks at a total."""
        steps = self.steps.values()
        return any(step.points or any(rule.on_total for rule in step.rules) for step in steps)

    def tables(self) -> dict[str, dict[str, Any]]:
        """Return the tables of its file, as a person would write them."""
        tables, one_total = {}, len(self.start) == 1
        for name, step in self.steps.items():
            implied = step.order[0] if len(step.order) == 1 else None
            tables[name] = {
                "start": _plain(self.start) if name == self.first and self.keeps_totals else {},
                "order": implied or list(step.order),
                "points": [rule.table(implied, one_total) for rule in step.points],
                "rules": [rule.table(implied, one_total) for rule in step.rules],
                **{key: getattr(step, key) for key in EXITS},
            }
        return {name: {key: part for key, part in table.items() if part} for name, table in tables.items()}


def conditions(column: Column, effects: Mapping[int, T]) -> Iterator[tuple[Rule, T]]:
    """Yield a condition for the results that share each effect; among numbers, for each run of them."""
    if column.categories:
        for effect in dict.fromkeys(effects.values()):
            words = [column.categories[code] for code, own in effects.items() if own == effect]
            yield Rule(column.name, {"equals": words}), effect
        return
    runs = [(effect, list(codes)) for effect, codes in groupby(sorted(effects), effects.__getitem__)]
    for number, (effect, codes) in enumerate(runs):
        terms = {"above": column.edges[codes[0] - 1]} if number else {}
        terms |= {"at_most": column.edges[codes[-1]]} if number < len(runs) - 1 else {}
        yield Rule(column.name, terms or {"unavailable": False}), effect


def namer(verdicts: Iterable[str]) -> Callable[[str], str]:
    """Return a function that makes of a stem a step's name, unlike any verdict or earlier name."""
    taken = Counter(map(fold, verdicts))

    def new_name(stem: str) -> str:
        name = stem
        while taken[fold(name)]:
            taken[fold(stem)] += 1
            name = f"{stem}_{taken[fold(stem)]}"
        taken[fold(name)] += 1
        return name

    return new_name


def _plain(value: Any) -> Any:
    """Return a value as a person types it: 6 for 6.0, and no list around one item."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return _plain(value[0]) if len(value) == 1 else list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value

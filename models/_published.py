"""A model from published figures alone: how common each class is, and how each test behaves in it."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from pomdpcls._base import InputError, and_list, find, fold, is_number, warn
from pomdpcls._base.arrays import ROUNDING, Floats, Indices
from pomdpcls._base.entries import named, options, probability, spelled
from pomdpcls._costs.spec import CostSpec
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.frequencies import EXACT
from pomdpcls.models._base import Model
from pomdpcls.models._forms import HiddenStates

ASSUMPTION = (
    "The tests are taken to be independent given the class. Tests that err together, such as two that "
    "measure one thing, tell less than these figures say."
)
MOST_COMBINATIONS = 2**18  # of results, where they must be listed
_RATES = ("sensitivity", "specificity")
_COUNTS = ("tp", "fn", "fp", "tn")


class Share(NamedTuple):
    """One entry of a distribution: of the classes, which is number 0, or of a test's results in a class."""

    distribution: int
    position: int
    now: float
    counts: Floats | None  # of all the distribution's entries, if a study's were given
    names: tuple[str, ...]  # the class; a test and one of its two rates; or a test, class and result
    title: str
    whole: str  # the distribution's title
    is_complement: bool  # it is one of two, and the other is the one to speak of


def class_shares(
    classes: Sequence[str], prior: Floats, counts: Floats | None, spoken: int | None = None
) -> list[Share]:
    """Return the shares of the classes. Of two, the rarer is `spoken` of by default."""
    spoken = int(prior.argmin()) if spoken is None else spoken
    shares = []
    for position, (name, now) in enumerate(zip(classes, prior.tolist(), strict=True)):
        is_complement = len(prior) < 3 and (position != spoken or now == 1)
        title = f"prevalence of {name}"
        shares.append(Share(0, position, now, counts, (name,), title, "prevalence", is_complement))
    return shares


class PublishedModel(Model):
    """The tables of an accuracy file, for the tests and classes that the costs list.

    It offers every combination of results as a case if it is to be `listed`, and otherwise hidden states.
    """

    listed = False

    def __init__(self, content: Mapping[str, Any], costs: CostSpec) -> None:
        given = options(content, ("condition", "prevalence", "tests"), "the accuracy")
        for needed in ("prevalence", "tests"):
            if needed not in given:
                raise InputError(f"the accuracy gives no {needed}")
        self.classes_, self._condition = tuple(sorted(costs.outcomes)), None
        if "condition" in given:
            self._condition = spelled(given["condition"], self.classes_, "the costs have no class")
        self.prior, counts = self._prior(given["prevalence"])
        spoken = None if self._condition is None else self.classes_.index(self._condition)
        self.shares = class_shares(self.classes_, self.prior, counts, spoken)
        tests = named(given["tests"], "tests")
        if unpriced := [name for name in tests if find(name, costs.result_columns) is None]:
            warn(f"the costs have no price for {', '.join(unpriced)}, so that is left out")
        entries = (
            tests[spelled(name, tests, "the accuracy is missing for")] for name in costs.result_columns
        )
        self.columns_, self._tables = zip(*map(self._test, costs.result_columns, entries), strict=True)

    @property
    def combinations(self) -> int:
        """The number of ways in which all the tests may turn out."""
        return math.prod(column.size for column in self.columns_)

    def with_shares(self, values: Floats) -> Self:
        """Return the model with other values for its `shares`."""
        model, sizes = copy.copy(self), np.cumsum([self.prior.size, *(table.size for table in self._tables)])
        vars(model).pop("_cases", None)
        model.prior, *tables = np.split(values, sizes[:-1])
        model.shares = [
            share._replace(now=now) for share, now in zip(self.shares, values.tolist(), strict=True)
        ]
        model._tables = tuple(table.reshape(len(self.prior), -1) for table in tables)  # noqa: SLF001
        return model

    def places(self, columns: Sequence[int], codes: Floats, classes: Indices) -> Indices:
        """Return the `shares` whose product is the chance of each row's class and results."""
        firsts = np.cumsum([self.prior.size, *(table.size for table in self._tables)])[list(columns)]
        sizes = np.array([self.columns_[column].size for column in columns], np.intp)
        return np.column_stack([classes, firsts + classes[:, None] * sizes + codes]).astype(np.intp)

    def as_cases(self) -> Cases | None:
        return self._cases if self.listed else None

    def as_hidden_states(self) -> HiddenStates:
        width = max(column.size for column in self.columns_)
        emissions = [np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in self._tables]
        return HiddenStates(self.prior, None, np.array(emissions), np.eye(len(self.prior)))

    def joint(self, columns: Sequence[int]) -> tuple[Floats, Floats]:
        """Return every combination of some columns' results, and its chance together with each class."""
        sizes = [self.columns_[column].size for column in columns]
        if math.prod(sizes) > MOST_COMBINATIONS:
            raise InputError(
                f"this needs all {math.prod(sizes):,} combinations of the tests' results, and the limit is "
                f"{MOST_COMBINATIONS:,}; leave some tests out"
            )
        codes = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
        probabilities = np.tile(self.prior, (codes.shape[1], 1))
        for column, results in zip(columns, codes, strict=True):
            probabilities *= self._tables[column].T[results]
        possible = probabilities.any(axis=1)
        return codes.T[possible].astype(float), probabilities[possible]

    @cached_property
    def _cases(self) -> Cases:
        values, probabilities = self.joint(range(len(self.columns_)))
        weights = probabilities.sum(axis=1)
        return Cases(self.columns_, self.classes_, values, probabilities / weights[:, None], EXACT * weights)

    def _prior(self, given: Any) -> tuple[Floats, Floats | None]:
        if isinstance(given, Mapping):
            prior, counts = _distribution(
                options(given, self.classes_, "prevalence"), self.classes_, "the prevalence"
            )
        else:
            share, counts = probability(given, "the prevalence"), None
            prior = np.where(self._affected("a prevalence that is a single number"), share, 1 - share)
        if not prior.all():
            raise InputError(f"the prevalence leaves no share to {self.classes_[prior.argmin()]!r}")
        return prior, counts

    def _affected(self, what: str) -> Any:
        if self._condition is None or len(self.classes_) != 2:
            raise InputError(
                f'{what} needs costs with two classes, and condition = "one of them"; otherwise give a table '
                f"with a line for each class ({', '.join(self.classes_)})"
            )
        return np.array(self.classes_) == self._condition

    def _test(self, name: str, entry: Any) -> tuple[Column, Floats]:
        """Return a test's results, and their chances in each class, which are added to the `shares`."""
        where, results = f"test {name!r}", cast(tuple[str, ...], ("negative", "positive"))
        if two_way := not any(isinstance(part, Mapping) for part in named(entry, where).values()):
            affected, (ill, well) = self._affected(f"the sensitivity of {where}"), _two_way(entry, where)
            rows = [ill if own else well for own in affected]
        else:
            given = options(entry, self.classes_, where)
            tables = {
                label: named(given.get(label), f"{where} in class {label!r}") for label in self.classes_
            }
            results = tuple({fold(result): result for row in tables.values() for result in row}.values())
            if len(results) > MOST_RESULTS:
                raise InputError(f"{where} has {len(results)} results, and the limit is {MOST_RESULTS}")
            rows = [
                _distribution(
                    options(row, results, where), results, f"the chance, for {where} in class {label!r},"
                )
                for label, row in tables.items()
            ]
        for label, (chances, counts) in zip(self.classes_, rows, strict=True):
            number, rate = self.shares[-1].distribution + 1, _RATES[label != self._condition]
            for position, (result, now) in enumerate(zip(results, chances.tolist(), strict=True)):
                spoken = position == (label == self._condition if two_way else 1) or len(results) > 2
                names: tuple[str, ...] = name, label, result
                title = f"share of {label} with {name} {result}"
                if two_way and spoken:
                    names, title = (name, rate), f"{rate} of {name}"
                whole = f"results of {name} in {label}"
                self.shares.append(Share(number, position, now, counts, names, title, whole, not spoken))
        return Column(name, categories=results), np.array([chances for chances, _ in rows])


def _two_way(entry: Mapping[str, Any], where: str) -> list[tuple[Floats, Floats | None]]:
    """Return the chances of a negative and a positive result with the condition, and without."""
    given = options(entry, _RATES + _COUNTS, where)
    if not given.keys() & _COUNTS:
        found, cleared = (probability(given.get(rate), f"the {rate} of {where}") for rate in _RATES)
        return [(np.array([1 - positive, positive]), None) for positive in (found, 1 - cleared)]
    if given.keys() != set(_COUNTS):
        raise InputError(f"{where} needs all of tp, fn, fp and tn, or else a sensitivity and a specificity")
    return [_counted({key: given[key] for key in keys}, where) for keys in (("fn", "tp"), ("tn", "fp"))]


def _counted(given: Mapping[str, Any], where: str) -> tuple[Floats, Floats]:
    for name, count in given.items():
        if not (is_number(count) and 0 <= count < 1e15 and count % 1 == 0):
            raise InputError(
                f"{where}: the count {name!r} must be a whole number of at least 0, not {count!r}"
            )
    if not (counts := np.array([*given.values()], float)).any():
        raise InputError(f"{where}: {and_list([*given])} count no case")
    return counts / counts.sum(), counts


def _distribution(given: Mapping[str, Any], names: Sequence[str], what: str) -> tuple[Floats, Floats | None]:
    """Return shares, and the counts if those were given: whole numbers that sum to more than 1."""
    if missing := [name for name in names if name not in given]:
        raise InputError(f"{what} of {missing[0]!r} is missing; check the spelling, or write 0")
    if (
        all(is_number(given[name]) and given[name] % 1 == 0 for name in names)
        and sum(map(abs, given.values())) > 1
    ):
        return _counted({name: given[name] for name in names}, what.rstrip(","))
    shares = np.array([probability(given[name], f"{what} of {name!r}") for name in names])
    if abs(shares.sum() - 1) > 10 * ROUNDING:  # papers round to whole percentages
        raise InputError(f"{what} of {', '.join(names)} must sum to 1, and sums to {shares.sum():g}")
    return shares / shares.sum(), None

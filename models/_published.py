"""A model from published figures alone: how common each class is, and how each test behaves in it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pomdpcls._base import InputError, find, fold, warn
from pomdpcls._base.arrays import ROUNDING, Floats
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
        self.prior = self._prior(given["prevalence"])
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

    def _prior(self, given: Any) -> Floats:
        if isinstance(given, Mapping):
            prior = _distribution(
                options(given, self.classes_, "prevalence"), self.classes_, "the prevalence"
            )
        else:
            share = probability(given, "the prevalence")
            prior = np.where(self._affected("a prevalence that is a single number"), share, 1 - share)
        if not prior.all():
            raise InputError(f"the prevalence leaves no share to {self.classes_[prior.argmin()]!r}")
        return prior

    def _affected(self, what: str) -> Any:
        if self._condition is None or len(self.classes_) != 2:
            raise InputError(
                f'{what} needs costs with two classes, and condition = "one of them"; otherwise give a table '
                f"with a line for each class ({', '.join(self.classes_)})"
            )
        return np.array(self.classes_) == self._condition

    def _test(self, name: str, entry: Any) -> tuple[Column, Floats]:
        """Return a test's results, and their chances in each class."""
        where = f"test {name!r}"
        if not any(isinstance(part, Mapping) for part in named(entry, where).values()):
            rates = options(entry, _RATES, where)
            found, cleared = (probability(rates.get(rate), f"the {rate} of {where}") for rate in _RATES)
            positive = np.where(self._affected(f"the sensitivity of {where}"), found, 1 - cleared)
            return Column(name, categories=("negative", "positive")), np.column_stack(
                [1 - positive, positive]
            )
        given = options(entry, self.classes_, where)
        rows = {label: named(given.get(label), f"{where} in class {label!r}") for label in self.classes_}
        results = tuple({fold(result): result for row in rows.values() for result in row}.values())
        if len(results) > MOST_RESULTS:
            raise InputError(f"{where} has {len(results)} results, and the limit is {MOST_RESULTS}")
        table = [
            _distribution(
                options(row, results, where), results, f"the chance, for {where} in class {label!r},"
            )
            for label, row in rows.items()
        ]
        return Column(name, categories=results), np.array(table)


def _distribution(given: Mapping[str, Any], names: Sequence[str], what: str) -> Floats:
    if missing := [name for name in names if name not in given]:
        raise InputError(f"{what} of {missing[0]!r} is missing; check the spelling, or write 0")
    shares = np.array([probability(given[name], f"{what} of {name!r}") for name in names])
    if abs(shares.sum() - 1) > 10 * ROUNDING:  # papers round to whole percentages
        raise InputError(f"{what} of {', '.join(names)} must sum to 1, and sums to {shares.sum():g}")
    return shares / shares.sum()

"""Running a policy on cases, and billing what it ordered."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base import InputError, warn
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._policies.stepper import Stepper, Stranded
from pomdpcls._tables.bins import UNSEEN, Column
from pomdpcls._tables.columns import as_table, assuming, column_of, has_names

if TYPE_CHECKING:  # learning bins loads scipy, which running a policy does without
    from pomdpcls._tables.cases import Cases

_TIE = 1e-10  # solvers take costs that differ by less to be equal


class Walk:
    """The path that each case took through a policy."""

    def __init__(self, stepper: Stepper, index: pd.Index, values: Callable[[int], Floats]) -> None:
        """Run the cases. `values(column)` gives a column's values, and is called only once it is bought."""
        self.tariff, self.index, self._values = stepper.tariff, index, values
        self._learned, self._asked = stepper.learned, dict[int, list[Indices]]()
        buy = stepper.buying(values)

        def ask(column: int, rows: Indices) -> Floats:
            self._asked.setdefault(column, []).append(rows)
            return buy(column, rows)

        try:
            self.endings = list(stepper.endings(len(index), ask))
        except Stranded as error:
            raise InputError(f"row {index[min(error.rows, default=0)]}: {error}") from None
        self.paths = np.empty(len(index), dtype=np.intp)
        for path, ending in enumerate(self.endings):
            self.paths[ending.rows] = path
        self.verdicts = np.array([ending.verdict for ending in self.endings], dtype=np.intp)[self.paths]
        self.bought = [self.tariff.bought(ending.state.ordered) for ending in self.endings]

    def predictions(self) -> NDArray[Any]:
        """Return each case's verdict."""
        verdicts = self.tariff.verdicts
        plain = len({type(verdict) for verdict in verdicts}) == 1
        return np.array(verdicts, dtype=None if plain else object)[self.verdicts]

    def probabilities(self) -> Floats:
        """Return each case's class probabilities at its verdict."""
        probabilities = np.empty((len(self.paths), len(self.tariff.classes)))
        for ending in self.endings:
            probabilities[ending.rows] = ending.state.probabilities
        return probabilities

    def probabilities_without_ties(self) -> Floats:
        """Return `probabilities` in which a verdict that ties for the likeliest class leads by the last bit.

        `argmax` gives a tie to the first name, as no policy does, and scikit-learn wants the two to agree.
        """
        probabilities, rows = self.probabilities(), np.flatnonzero(self.verdicts < len(self.tariff.classes))
        tops = probabilities[rows].max(axis=1)
        near = probabilities[rows] >= tops[:, None] * (1 - _TIE)
        tied = near[np.arange(len(rows)), self.verdicts[rows]] & (near.sum(axis=1) > 1)
        probabilities[rows[tied], self.verdicts[rows[tied]]] = np.nextafter(tops[tied], 1)
        return probabilities

    def test_costs(self, labels: Floats, classes: Sequence[Any]) -> Floats:
        """Return what each case's tests cost, given its class probabilities."""
        return self.tariff.spent(self.bought, self.paths, self._values, labels, classes)

    def waits(self) -> Floats:
        """Return how long each case waited for its results."""
        states = (ending.state for ending in self.endings)
        return np.array([self.tariff.wait(state.ordered, state.rounds) for state in states])[self.paths]

    def outcome_costs(self, labels: Floats, classes: Sequence[Any], amounts: Mapping[str, Floats]) -> Floats:
        """Return what each case's verdict costs."""
        return self.tariff.outcome_costs(labels, classes, amounts)[np.arange(len(labels)), self.verdicts]

    def gaps(self) -> pd.DataFrame:
        """Return how many of the results that each case was asked for it had, and how many it lacked."""
        results, gaps = np.zeros((2, len(self.index)), dtype=np.int64)
        for column, parts in self._asked.items():
            rows = np.unique(np.concatenate(parts))
            lacking = is_gap(self.tariff.columns[column], self._values(column)[rows], self._learned)
            results[rows] += ~lacking
            gaps[rows] += lacking
        return pd.DataFrame({"results": results, "gaps": gaps}, self.index)

    def diagnoses(self) -> pd.DataFrame:
        """Return the table of `Policy.diagnose`.

        A price that depends on the class is its expectation, or is charged in full if none is known.
        """
        names = np.empty(len(self.bought), dtype=object)
        for path, tests in enumerate(self.bought):
            names[path] = tuple(self.tariff.tests[test] for test in tests)
        costs = self.test_costs(np.nan_to_num(self.probabilities(), nan=1.0), self.tariff.classes)
        columns = {"prediction": self.predictions(), "tests": names[self.paths], "test_cost": costs}
        return pd.DataFrame(columns | ({"wait": self.waits()} if self.tariff.waits.any() else {}), self.index)


def is_gap(column: Column, values: Floats, learned: bool) -> Bools:
    """Tell which values told nothing: they are missing, or are words that a `learned` policy never met."""
    return np.isnan(values) | ((values == UNSEEN) & (learned and bool(column.categories)))


def table_for(stepper: Stepper, X: Any) -> pd.DataFrame:
    """Return `X` as a table.

    An array stands as the training table did. One of another width has the policy's columns, and then
    perhaps the per-case outcome costs.
    """
    names, width = [column.name for column in stepper.tariff.columns], 0
    if not has_names(X) and np.ndim(X) == 2:
        width = np.shape(X)[1]
    if width and width == len(stepper.layout):
        return assuming(as_table(X), stepper.layout, "they did in fit")
    return as_table(X, names + stepper.tariff.costs.amount_columns if width > len(names) else names)


def walk_table(stepper: Stepper, X: Any, new_results: bool = False) -> Walk:
    """Run a policy on a table. Every test's column is checked, whether or not it is bought.

    A result that training never met gets a warning, unless `new_results` are expected.
    """
    tariff, table, values = stepper.tariff, table_for(stepper, X), {}
    for position in dict.fromkeys(tariff.move_columns.tolist()):
        column = tariff.columns[position]
        values[position] = column.values(series := column_of(table, column.name))
        if (
            column.categories
            and not new_results
            and (news := stepper.strangers(column, series, values[position]))
        ):
            warn(news)
    if not len(table):
        raise InputError("the table has no cases")
    return Walk(stepper, table.index, values.__getitem__)


def walk_case(stepper: Stepper, fetch: Callable[[str], Any]) -> Walk:
    """Run a policy on one case whose results are fetched, each once, as they are ordered."""

    @cache
    def values(position: int) -> Floats:
        column = stepper.tariff.columns[position]
        return column.value(fetch(column.name), stepper.learned)

    return Walk(stepper, pd.RangeIndex(1), values)


def mean_cost(stepper: Stepper, cases: "Cases") -> float:
    """Return the mean total cost of `cases`, which have the policy's columns."""
    walk = Walk(stepper, pd.RangeIndex(len(cases)), lambda column: cases.values[:, column])
    outcomes = walk.outcome_costs(cases.labels, cases.classes, cases.amounts)
    spent = walk.test_costs(cases.labels, cases.classes) + stepper.tariff.waiting * walk.waits()
    return float(np.average(spent + outcomes, weights=cases.weights))

"""Running a policy on cases, and billing what it ordered."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._costs.spec import amount_columns
from pomdpcls._policies.policy import Policy
from pomdpcls._tables.bins import Floats
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.columns import as_table, column_of


class Walk:
    """The path that each case took through a policy."""

    def __init__(self, policy: Policy, index: pd.Index, values: Callable[[int], Floats]) -> None:
        """Run the cases. `values(column)` gives a column's values, and is called only once it is bought."""
        self.policy, self.tariff, self.index, self._values = policy, policy._tariff, index, values
        columns = self.tariff.columns
        self.endings = list(policy._endings(len(index), lambda c, rows: columns[c].codes(values(c)[rows])))
        self.paths = np.empty(len(index), dtype=np.intp)
        for path, ending in enumerate(self.endings):
            self.paths[ending.rows] = path
        self.verdicts = np.array([ending.verdict for ending in self.endings], dtype=np.intp)[self.paths]
        self.bought = [  # per path, the tests that count: not those known from the start
            [test for test in ending.state.ordered if not self.tariff.known[test]] for ending in self.endings
        ]

    def predictions(self) -> NDArray[Any]:
        """Return each case's verdict."""
        verdicts = self.tariff.verdicts
        plain = len({type(verdict) for verdict in verdicts}) == 1
        return np.array(verdicts, dtype=None if plain else object)[self.verdicts]

    def probabilities(self) -> Floats:
        """Return each case's class probabilities at its verdict."""
        return np.array([ending.state.probabilities for ending in self.endings])[self.paths]

    def test_costs(self, labels: Floats, classes: Sequence[Any]) -> Floats:
        """Return what each case's tests cost, given its class probabilities."""
        costs = np.array([self.tariff.bill(tests).sum() for tests in self.bought])[self.paths]
        if not self.tariff.extras:
            return costs
        charged = np.array([self.tariff.charged_extras(tests) for tests in self.bought])[self.paths]
        needed = {
            extra.column for extra, count in zip(self.tariff.extras, charged.T, strict=True) if count.any()
        }
        amounts = self.tariff.extra_amounts(
            lambda column: self._values(column) if column in needed else np.zeros(len(costs)), labels, classes
        )
        return costs + (charged * amounts).sum(axis=1)

    def total_costs(self, labels: Floats, classes: Sequence[Any], amounts: Mapping[str, Floats]) -> Floats:
        """Return what each case's tests and verdict cost together."""
        return self.test_costs(labels, classes) + self.outcome_costs(labels, classes, amounts)

    def outcome_costs(self, labels: Floats, classes: Sequence[Any], amounts: Mapping[str, Floats]) -> Floats:
        """Return what each case's verdict costs."""
        return self.tariff.outcome_costs(labels, classes, amounts)[np.arange(len(labels)), self.verdicts]

    def diagnoses(self) -> pd.DataFrame:
        """Return the table of `Policy.diagnose`. A price that depends on the class is its expectation."""
        names = np.empty(len(self.bought), dtype=object)
        for path, tests in enumerate(self.bought):
            names[path] = tuple(self.tariff.tests[test] for test in tests)
        costs = self.test_costs(self.probabilities(), self.tariff.classes)
        return pd.DataFrame(
            {"prediction": self.predictions(), "tests": names[self.paths], "test_cost": costs},
            index=self.index,
        )


def table_for(policy: Policy, X: Any) -> pd.DataFrame:
    """Return `X` as a table; an array has the policy's columns, then any per-case outcome costs."""
    names = [column.name for column in policy._tariff.columns]
    if not isinstance(X, pd.DataFrame) and np.ndim(X) == 2 and np.shape(X)[1] > len(names):
        names += amount_columns(policy.costs)
    return as_table(X, names)


def walk_table(policy: Policy, X: Any) -> Walk:
    """Run a policy on a table. Every test's column is checked, whether or not it is bought."""
    tariff, table = policy._tariff, table_for(policy, X)
    values = {
        position: tariff.columns[position].values(column_of(table, tariff.columns[position].name))
        for position in dict.fromkeys(tariff.move_columns.tolist())
    }
    if not len(table):
        raise InputError("the table has no cases")
    return Walk(policy, table.index, values.__getitem__)


def walk_case(policy: Policy, fetch: Callable[[str], Any]) -> Walk:
    """Run a policy on one case whose results are fetched, each once, as they are ordered."""

    @cache
    def values(position: int) -> Floats:
        column = policy._tariff.columns[position]
        return column.values(pd.Series([fetch(column.name)], name=column.name, dtype=object))

    return Walk(policy, pd.RangeIndex(1), values)


def case_costs(policy: Policy, cases: Cases) -> Floats:
    """Return the total cost of each of `cases`, which have the policy's columns."""
    walk = Walk(policy, pd.RangeIndex(len(cases)), lambda column: cases.values[:, column])
    return walk.total_costs(cases.labels, cases.classes, cases.amounts)


def mean_cost(policy: Policy, cases: Cases) -> float:
    """Return the weighted mean of `case_costs`."""
    return float(np.average(case_costs(policy, cases), weights=cases.weights))

"""Past cases in the form that models learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Codes, Floats, Indices, sum_by
from pomdpcls._tables.bins import MOST_COLUMNS, Column
from pomdpcls._tables.columns import as_table, column_of, position_of
from pomdpcls._tables.cuts import learn_column
from pomdpcls._tables.frequencies import as_counts
from pomdpcls._tables.kinds import settled
from pomdpcls._tables.labels import read_amounts, read_labels, read_partly_labelled, read_weights
from pomdpcls._tables.meaning import Meaning
from pomdpcls._tables.spellings import priced_results
from pomdpcls._tables.usual import with_usual


class Priced(Protocol):
    """What cases need to know of a `CostSpec`."""

    tests: dict[str, Any]

    @property
    def rules(self) -> Mapping[str, Any]: ...
    @property
    def columns(self) -> Mapping[str, Mapping[str, Any]]: ...
    @property
    def result_columns(self) -> list[str]: ...
    @property
    def amount_columns(self) -> list[str]: ...
    def priced_class(self, label: Any) -> str: ...


@dataclass(frozen=True)
class Cases:
    """Rows of binned results, each with a weight and a probability for every class.

    Build them with `Cases.from_table`. The weights sum to the real sample size, on which the Laplace
    correction and statistical pruning rely, however many rows there are.
    """

    columns: tuple[Column, ...]
    classes: tuple[Any, ...]
    values: Floats  # (rows, columns) as Column.values gives them
    labels: Floats  # (rows, classes)
    weights: Floats  # (rows,)
    amounts: Mapping[str, Floats] = field(default_factory=dict)  # per-case outcome costs, by column
    codes: Codes = field(init=False, repr=False)  # (rows, columns)

    def __post_init__(self) -> None:
        codes = [column.codes(values) for column, values in zip(self.columns, self.values.T, strict=True)]
        object.__setattr__(self, "codes", np.stack(codes, axis=1))

    @classmethod
    def from_table(
        cls,
        X: Any,
        y: Any,
        costs: Priced | None = None,
        *,
        bins: str = "infogain:3",
        sample_weight: Any = None,
    ) -> "Cases":
        """Learn bins from the table `X` and its classes `y`, and apply them.

        With `costs`, only the columns that it names are read. `y` may be a DataFrame of
        probabilities with a column for each class. Whole-number weights count as repeated rows;
        other weights are relative, unless they are the shares of a table that lists every combination once.
        """
        table = as_table(X, [*costs.result_columns, *costs.amount_columns] if costs else ())
        classes, labels = read_labels(y, _sized(table, costs).index)
        table, weights = prepared(table, labels.argmax(axis=1), costs, sample_weight)
        return binned(table, classes, labels, weights, costs, bins)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def masses(self) -> Floats:
        """Each row's weight in each class: (rows, classes)."""
        return self.labels * self.weights[:, None]

    @property
    def typical_amounts(self) -> dict[str, float]:
        """The mean of each per-case outcome cost."""
        return {name: float(np.average(part, weights=self.weights)) for name, part in self.amounts.items()}

    def take(self, rows: Any) -> Self:
        """Return some rows, under the same bins."""
        amounts = {name: amount[rows] for name, amount in self.amounts.items()}
        parts = {name: getattr(self, name)[rows] for name in ("values", "labels", "weights")}
        return replace(self, amounts=amounts, **parts)

    def merged(self) -> Self:
        """Return the cases in a canonical order, with identical rows merged into their weights."""
        rows = np.column_stack([self.values, self.labels, *self.amounts.values()])
        rows = np.where(np.isnan(rows), np.inf, rows)
        _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return replace(self.take(first), weights=sum_by(inverse, self.weights[:, None])[:, 0])


def _result_names(table: pd.DataFrame, costs: Priced | None) -> list[str]:
    """Return the columns that are tests' results."""
    return costs.result_columns if costs else [str(name) for name in table.columns]


def results_of(table: pd.DataFrame, costs: Priced | None) -> pd.DataFrame:
    """Return a table's tests' results alone."""
    return table.iloc[:, [position_of(table, name) for name in _result_names(table, costs)]]


def _sized(table: pd.DataFrame, costs: Priced | None) -> pd.DataFrame:
    if not len(table) or not (count := len(_result_names(table, costs))):
        raise InputError(f"the table is empty: it has {len(table)} rows and {table.shape[1]} columns")
    if count > MOST_COLUMNS:
        raise InputError(f"there are {count} test columns and the limit is {MOST_COLUMNS}")
    return table


def prepared(
    table: pd.DataFrame, classes: Indices, costs: Priced | None, weights: Any
) -> tuple[pd.DataFrame, Floats | None]:
    """Settle what belongs to the whole table: each column's kind, and what the weights mean."""
    table = settled(
        _sized(table, costs), _result_names(table, costs), classes, costs.columns if costs else {}
    )
    if weights is None:
        return table, None
    read_weights(weights, len(table))
    return table, as_counts(np.array(weights, dtype=np.float64), results_of(table, costs), classes)


def binned(
    table: pd.DataFrame,
    classes: tuple[Any, ...],
    labels: Floats,
    weights: Any,
    costs: Priced | None,
    bins: str,
) -> Cases:
    """Learn bins from some rows of a `prepared` table, and apply them."""
    weights = read_weights(weights, len(table))
    if (present := weights @ labels > 0).sum() < 2:
        raise InputError(f"the cases hold one class only, {classes[present.argmax()]!r}; two are needed")
    if costs:
        for label in classes:
            costs.priced_class(label)
    return _cut(table, classes, labels, weights, costs, bins)


def partly_labelled(X: Any, y: Any, bins: str, weights: Any) -> Cases:
    """Return `Cases.from_table` for any number of classes. A row with no label has no mass in any."""
    table = _sized(as_table(X), None)
    classes, labels = read_partly_labelled(y, table.index)
    table, weights = prepared(table, labels.argmax(axis=1), None, weights)
    cases = _cut(table, classes, labels, read_weights(weights, len(table)), None, bins)
    return replace(cases, labels=cases.labels[:, :-1])


def _cut(
    table: pd.DataFrame,
    classes: tuple[Any, ...],
    labels: Floats,
    weights: Floats,
    costs: Priced | None,
    bins: str,
) -> Cases:
    if not weights.all():
        table, labels, weights = table[weights > 0], labels[weights > 0], weights[weights > 0]
    names, priced = _result_names(table, costs), priced_results(costs.tests if costs else {})
    for flag in costs.rules.get("never", ()) if costs else ():
        priced.setdefault(flag["when"], []).extend(flag.get("equals", ()))
    masses, columns, values = labels * weights[:, None], [], []
    for name in names:
        series, meaning = column_of(table, name), Meaning.of(costs.columns.get(name, {}) if costs else {})
        column = learn_column(name, series, masses, bins, meaning.coded(priced.get(name, ())))
        values.append(column.values(series))
        columns.append(with_usual(column, values[-1], weights).with_meaning(meaning))
    amounts = read_amounts(table, costs.amount_columns if costs else [])
    return Cases(tuple(columns), classes, np.stack(values, axis=1), labels, weights, amounts)


def binned_like(cases: Cases, table: pd.DataFrame, y: Any) -> Cases:
    """Return other cases under the bins of `cases`."""
    classes, labels = read_labels(y, table.index)
    values = np.stack([column.values(column_of(table, column.name)) for column in cases.columns], axis=1)
    amounts = read_amounts(table, list(cases.amounts))
    return Cases(cases.columns, classes, values, labels, np.ones(len(table)), amounts)

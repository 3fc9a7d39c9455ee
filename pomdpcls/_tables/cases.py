"""Past cases in the form that models learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import fold, locate
from pomdpcls._costs.spec import CostSpec, amount_columns, priced_class, result_columns
from pomdpcls._tables.bins import Column, Floats, learn_column, sum_by
from pomdpcls._tables.columns import as_table, cell, column_of, numbers, words

MOST_CLASSES = 100
MOST_COLUMNS = 1000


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
    codes: NDArray[np.int8] = field(init=False, repr=False)  # (rows, columns)

    def __post_init__(self) -> None:
        codes = [column.codes(values) for column, values in zip(self.columns, self.values.T, strict=True)]
        object.__setattr__(self, "codes", np.stack(codes, axis=1))

    @classmethod
    def from_table(
        cls,
        X: Any,
        y: Any,
        costs: CostSpec | None = None,
        *,
        bins: str = "infogain:3",
        sample_weight: Any = None,
    ) -> Self:
        """Learn bins from the table `X` and its classes `y`, and apply them.

        With `costs`, only the columns that it names are read. `y` may be a DataFrame of
        probabilities with a column for each class. Whole-number weights count as repeated rows;
        other weights are relative.
        """
        table = as_table(X, [*result_columns(costs), *amount_columns(costs)] if costs else ())
        names = result_columns(costs) if costs else [str(name) for name in table.columns]
        if not len(table) or not names:
            raise InputError(f"the table is empty: it has {len(table)} rows and {len(names)} columns")
        if len(names) > MOST_COLUMNS:
            raise InputError(f"there are {len(names)} test columns and the limit is {MOST_COLUMNS}")
        if len(y) != len(table):
            raise InputError(f"there are {len(table)} cases but {len(y)} classes")
        weights = read_weights(sample_weight, len(table))
        classes, labels = _read_labels(y, table.index)
        if not weights.all():
            table, labels, weights = table[weights > 0], labels[weights > 0], weights[weights > 0]
        if (present := labels.any(axis=0)).sum() < 2:
            raise InputError(f"the cases hold one class only, {classes[present.argmax()]!r}; two are needed")
        for label in classes if costs else ():
            priced_class(costs, label)  # type: ignore[arg-type]
        series, masses = [column_of(table, name) for name in names], labels * weights[:, None]
        columns = tuple(learn_column(*pair, masses, bins) for pair in zip(names, series, strict=True))
        values = np.stack([column.values(cells) for column, cells in zip(columns, series, strict=True)], 1)
        return cls(columns, classes, values, labels, weights, read_amounts(table, costs) if costs else {})

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def masses(self) -> Floats:
        """Each row's weight in each class: (rows, classes)."""
        return self.labels * self.weights[:, None]

    def _apply(self, table: pd.DataFrame, y: Any, costs: CostSpec) -> Self:
        """Return other cases under these bins."""
        classes, labels = _read_labels(y, table.index)
        values = np.stack([column.values(column_of(table, column.name)) for column in self.columns], axis=1)
        return type(self)(
            self.columns, classes, values, labels, np.ones(len(table)), read_amounts(table, costs)
        )

    def take(self, rows: Any) -> Self:
        """Return some rows, under the same bins."""
        amounts = {name: amount[rows] for name, amount in self.amounts.items()}
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[rows],
            weights=self.weights[rows],
            amounts=amounts,
        )

    def merged(self) -> Self:
        """Return the cases in a canonical order, with identical rows merged into their weights."""
        rows = np.column_stack([self.values, self.labels, *self.amounts.values()])
        rows = np.where(np.isnan(rows), np.inf, rows)
        _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return replace(self.take(first), weights=sum_by(inverse, self.weights[:, None])[:, 0])


def read_classes(y: Any, index: pd.Index | None = None) -> tuple[tuple[Any, ...], NDArray[np.intp]]:
    """Return the sorted classes of `y`, each in its commonest spelling, and every row's class."""
    if np.ndim(y) != 1:
        raise InputError(f"the classes must be one column, not of shape {np.shape(y)}")
    series = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, list) else np.asarray(y), index)
    series = series.rename("class") if series.name is None else series
    indices, spellings = words(series)
    if (indices < 0).any():
        raise InputError(f"{cell(series, int(np.argmax(indices < 0)))}: the class is missing (NaN or empty)")
    commonest: dict[str, Any] = {}
    for position in np.argsort(-np.bincount(indices), kind="stable"):
        label = spellings[position]
        commonest.setdefault(fold(label), label.item() if isinstance(label, np.generic) else label)
    if len(commonest) > MOST_CLASSES:
        raise InputError(
            f"column {series.name!r} has {len(commonest)} classes and the limit is {MOST_CLASSES}; "
            "is it the right column?"
        )
    classes = tuple(sorted(commonest.values(), key=lambda label: (isinstance(label, str), label)))
    positions = {fold(label): position for position, label in enumerate(classes)}
    return classes, np.array([positions[fold(word)] for word in spellings], dtype=np.intp)[indices]


def read_weights(sample_weight: Any, rows: int) -> Floats:
    """Return weights that sum to the sample size."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; {rows} cases need ({rows},)")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must be finite and not negative, and not all weights may be zero")
    return weights * (np.count_nonzero(weights) / weights.sum()) if (weights % 1).any() else weights


def read_amounts(table: pd.DataFrame, costs: CostSpec) -> dict[str, Floats]:
    """Return the columns that hold outcome costs per case."""
    amounts = {}
    for name in amount_columns(costs):
        locate(name, table.columns, f"the outcome cost {name!r} is neither a number nor a column")
        series = column_of(table, name)
        amounts[name] = numbers(series)
        if np.isnan(amounts[name]).any():
            raise InputError(f"{cell(series, int(np.argmax(np.isnan(amounts[name]))))}: the cost is missing")
    return amounts


def read_prevalence(prevalence: Mapping[Any, float], classes: Sequence[Any], current: Floats) -> Floats:
    """Return every class's share. Classes left out share the rest as they do in `current`."""
    shares = np.full(len(classes), np.nan)
    for label, share in prevalence.items():
        if not 0 < share < 1:
            raise InputError(f"the prevalence of {label!r} must lie between 0 and 1, not {share}")
        shares[locate(label, classes, f"the prevalence names no such class as {label!r}")] = share
    rest, left = np.isnan(shares), 1 - np.nansum(shares)
    if left <= 0 if rest.any() else abs(left) > 1e-6:
        raise InputError(f"the prevalences sum to {1 - left:g}; with all classes they must sum to 1")
    if rest.any():
        shares[rest] = left * current[rest] / current[rest].sum()
    return shares


def _read_labels(y: Any, index: pd.Index) -> tuple[tuple[Any, ...], Floats]:
    if isinstance(y, pd.DataFrame) and y.shape[1] > 1:
        labels = y.to_numpy(dtype=np.float64)
        if (bad := (labels < 0).any(axis=1) | ~(np.abs(labels.sum(axis=1) - 1) < 1e-6)).any():
            raise InputError(f"row {y.index[bad.argmax()]}: the class probabilities must sum to 1")
        return tuple(y.columns.tolist()), labels
    classes, indices = read_classes(y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y, index)
    return classes, np.eye(len(classes))[indices]

"""What an RDBC is trained on: the rows of a table, or logs. Both answer the same questions.

A reading is a result's number, or the value itself in a Gaussian column. A gap is NaN.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._tables.bins import Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.cuts import learn_column
from pomdpcls._tables.labels import read_partly_labelled, read_weights
from pomdpcls.models._base import History
from pomdpcls.models._em.blocks import Blocks, case_blocks, logged_blocks


class Table(NamedTuple):
    """Rows of results."""

    readings: Floats  # (rows, columns)
    masses: Floats  # (rows, classes + 1) the last is for having no class

    @classmethod
    def of(cls, cases: Cases) -> Self:
        """Return the cases, with the readings that `Column.values` gives."""
        return cls(cases.values, np.column_stack([cases.masses, cases.weights * ~cases.labels.any(axis=1)]))

    def column(self, position: int) -> tuple[Floats, Floats]:
        """Return a column's readings, without its gaps, and their masses."""
        present = ~np.isnan(self.readings[:, position])
        return self.readings[present, position], self.masses[present]

    def mapped(self, functions: Mapping[int, Any]) -> Self:
        """Return the table with a function applied to each of some columns."""
        readings = self.readings.copy()
        for position, function in functions.items():
            readings[:, position] = function(readings[:, position])
        return self._replace(readings=readings)

    def examples(self, weights: Floats, columns: Collection[int], count: int, random: Any) -> Floats:
        """Draw rows by their `weights`: (count, columns)."""
        return self.readings[
            np.ix_(random.choice(len(weights), count, p=weights / weights.sum()), [*columns])
        ]

    def distinct(self, dtype: Any) -> Self:
        """Return the distinct rows, sorted, so that whole weights are the same as repeated rows."""
        filled = np.nan_to_num(self.readings, nan=-np.inf)
        _, firsts, rows = np.unique(filled, axis=0, return_index=True, return_inverse=True)
        return self._replace(readings=self.readings[firsts].astype(dtype), masses=sum_by(rows, self.masses))

    def blocks(self, masses: Floats, orders: int | None, random: np.random.Generator) -> Blocks:
        """Return the rows in `orders` random orders of the columns, or in their own."""
        return case_blocks(self.readings, masses, orders, random)


class Logs(NamedTuple):
    """Tests as they happened, one log after another, with no gaps."""

    owners: Indices  # (events,) the log
    columns: Indices  # (events,)
    readings: Floats  # (events,)
    masses: Floats  # (logs, classes + 1)

    @property
    def starts(self) -> Indices:
        """Where each log begins, and where the last ends."""
        return np.searchsorted(self.owners, np.arange(len(self.masses) + 1))

    def column(self, position: int) -> tuple[Floats, Floats]:
        own = self.columns == position
        return self.readings[own], self.masses[self.owners[own]]

    def mapped(self, functions: Mapping[int, Any]) -> Self:
        readings = self.readings.copy()
        for position, function in functions.items():
            readings[self.columns == position] = function(readings[self.columns == position])
        return self._replace(readings=readings)

    def examples(self, weights: Floats, columns: Collection[int], count: int, random: Any) -> Floats:
        """Draw each column on its own, since a log has no one value for it."""
        drawn = np.empty((count, len(columns)))
        for values, own in zip(drawn.T, (self.columns == position for position in columns), strict=True):
            chances = weights[self.owners[own]] + 1e-12
            values[:] = random.choice(self.readings[own], count, p=chances / chances.sum())
        return drawn

    def distinct(self, dtype: Any) -> Self:
        return self._replace(readings=self.readings.astype(dtype))

    def blocks(self, masses: Floats, orders: int | None, random: np.random.Generator) -> Blocks:
        """Return the logs, each in its own order."""
        events, starts = list(zip(self.columns.tolist(), self.readings.tolist(), strict=True)), self.starts
        return logged_blocks(
            [events[first:end] for first, end in zip(starts, starts[1:], strict=False)], masses
        )


def read_logs(
    sequences: Iterable[History], y: Any, bins: str, sample_weight: Any
) -> tuple[tuple[Column, ...], tuple[Any, ...], Logs]:
    """Learn each test's bins from all its logged results. The readings are as `Column.values` gives them."""
    logs = [list(log.items() if hasattr(log, "items") else log) for log in sequences]
    if y is not None and len(logs) != len(y):
        raise InputError(f"there are {len(logs)} sequences but {len(y)} classes")
    for row, log in enumerate(logs):
        if not all(isinstance(event, tuple | list) and len(event) == 2 for event in log):
            raise InputError(f"sequence {row} must hold (test, result) pairs")
    triples = [(row, *event) for row, log in enumerate(logs) for event in log]
    events = pd.DataFrame(triples, columns=["row", "test", "result"], dtype=object)
    if events["result"].isna().all():
        raise InputError("the sequences hold no result")
    classes, labels = read_partly_labelled(y, pd.RangeIndex(len(logs)))
    masses = labels * read_weights(sample_weight, len(logs))[:, None]
    rows, (tests, _) = events["row"].to_numpy(int), pd.factorize(events["test"].map(fold))
    columns, values = [], np.empty(len(events))
    for _, group in events.groupby(tests):
        name = str(group["test"].iloc[0]).strip()
        results = pd.Series(group["result"].to_numpy(), rows[group.index], name=name).infer_objects()
        columns.append(learn_column(name, results, masses[rows[group.index]], bins))
        values[group.index] = columns[-1].values(results)
    present = ~np.isnan(values)
    return tuple(columns), classes, Logs(rows[present], tests[present], values[present], masses)

"""From a command's DATA and options to cases, classes and costs."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pomdpcls import data as bundled
from pomdpcls._base import InputError, find, fold, locate, naming, warn
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._tables.columns import cell, column_of, filled_words, numbers, words
from pomdpcls._tables.labels import read_classes
from pomdpcls._tables.reading import read_table


class Source(NamedTuple):
    """DATA, with the options that say how to read it."""

    name: str
    target: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    categories: dict[str, list[str]] | None = None  # by column, as policies know them

    @property
    def is_bundled(self) -> bool:
        """Whether it names bundled data. A file of the same name comes first."""
        return not os.path.isfile(self.name) and find(self.name, bundled.NAMES) is not None

    @property
    def is_accuracy(self) -> bool:
        """Whether it names published accuracy, and no cases."""
        return self.name.lower().endswith(".toml")

    def costs(self, path: Path | None) -> CostSpec:
        """Return the costs in a file, or else those that bundled data bring."""
        if path is not None:
            return CostSpec.read(path)
        if self.is_bundled:
            return bundled.load(self.name).costs
        self._require_file()
        raise InputError(
            f"give a cost file with --costs; `pomdpcls costs {self.name} -o costs.toml` writes one"
        )

    def table(self, costs: CostSpec | None) -> pd.DataFrame:
        """Return the whole table, which must have the columns that the costs name."""
        needed = costs.result_columns if costs else []
        if self.is_bundled:
            table = pd.concat(bundled.load(self.name)[:2], axis=1)
        else:
            self._require_file()
            expected = [*needed, *costs.amount_columns] if costs else []
            table = read_table(
                self.name,
                columns=expected,
                sheet=self.sheet,
                decimal=self.decimal,
                categories=self.categories,
            )
        for name in needed:
            locate(name, table.columns, f"{self.name}: there is no column for the test {name!r}")
        return table

    def cases(self, costs: CostSpec | None) -> tuple[pd.DataFrame, pd.Series]:
        """Return the table without its class column, and that column."""
        table = self.table(costs)
        if self.target is not None:
            position = locate(self.target, table.columns, f"{self.name}: there is no column {self.target!r}")
        else:
            position = self._class_position(table, costs) if costs else table.shape[1] - 1
        y = table.iloc[:, position]
        if costs:
            self._check_classes(y, costs)
        return table.iloc[:, np.arange(table.shape[1]) != position], y

    def _require_file(self) -> None:
        if not os.path.exists(self.name):
            locate(self.name, bundled.NAMES, f"there is no file or bundled data set called {self.name!r}")

    def _class_position(self, table: pd.DataFrame, costs: CostSpec) -> int:
        """Return the last column or, where that plainly holds no classes, the only one that does."""
        tests, priced = set(map(fold, costs.result_columns)), set(map(fold, costs.outcomes))
        counts = [0 if fold(name) in tests else _count_among(cells, priced) for name, cells in table.items()]
        holders = [position for position, count in enumerate(counts) if 2 * count > len(table)]
        last = table.shape[1] - 1
        if last in holders or (not holders and fold(table.columns[last]) not in tests):
            return last
        if len(holders) != 1:
            raise InputError(
                f"{self.name}: the last column, {table.columns[last]!r}, does not hold the classes "
                f"({', '.join(costs.outcomes)}); name their column with --target"
            )
        warn(
            f"{self.name}: the classes are read from column {table.columns[holders[0]]!r}, not from the last"
        )
        return holders[0]

    def _check_classes(self, y: pd.Series, costs: CostSpec) -> None:
        if find(y.name, costs.result_columns) is not None:
            raise InputError(f"{y.name!r} is the class column, so the costs must not list it as a test")
        with naming(self.name):
            indices, spellings = filled_words(y, "the class is missing; fill it in or delete the row")
            for index, label in enumerate(spellings):
                place = cell(y, indices == index)
                locate(label, costs.outcomes, f"{place}: class {str(label)!r} has no outcome costs")

    def study(self, cost_file: Path | None) -> bundled.Dataset:
        """Return what a policy is learned from. A stray word among numbers is reported here, by file."""
        costs = self.costs(cost_file)
        from pomdpcls._tables.kinds import settled  # only here, since running a policy does without scipy

        X, y = self.cases(costs)
        with naming(self.name):
            X = settled(X, costs.result_columns, read_classes(y)[1], costs.columns)
        return bundled.Dataset(X, y, costs)

    def weights(self, table: pd.DataFrame, name: str | None) -> Floats | None:
        """Return the column that has each row's weight."""
        if name is None:
            return None
        with naming(self.name):
            weights = numbers(series := column_of(table, name))
            if (faulty := ~(weights >= 0)).any():
                raise InputError(f"{cell(series, faulty)}: a weight must be a number of at least 0")
        return weights

    def groups(self, table: pd.DataFrame, name: str | None) -> pd.Series | None:
        """Return the column that says which rows belong together, in one spelling for each group."""
        if name is None:
            return None
        with naming(self.name):
            series = column_of(table, name)
            filled_words(series, "the group is missing")
        return series.map(fold)


def _count_among(series: pd.Series, names: set[str]) -> int:
    indices, spellings = words(series)
    return int(np.isin(indices, [index for index, word in enumerate(spellings) if fold(word) in names]).sum())

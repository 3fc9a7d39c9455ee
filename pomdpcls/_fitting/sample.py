"""A user's table and classes, before any bins: what is split into folds, and what is scored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pomdpcls._base import InputError, is_number
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import Evaluation, summarised
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.record import record
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases, binned, prepared, results_of
from pomdpcls._tables.columns import as_table
from pomdpcls._tables.frequencies import dealt, lists_combinations
from pomdpcls._tables.labels import read_classes, read_labels, stratified_folds

_ENOUGH_HELD_OUT = 5000  # cross-validation runs no more folds than it takes to score this many cases


class Sample(NamedTuple):
    """A table of cases with their classes, each in one spelling."""

    table: pd.DataFrame
    labels: pd.Series
    weights: Floats | None = None

    @classmethod
    def of(cls, X: Any, y: Any, costs: CostSpec | None, weights: Any = None) -> "Sample":
        """Check and align what the user passed."""
        if not isinstance(costs, CostSpec | None):
            raise InputError(f"costs must be a CostSpec, such as CostSpec.read('costs.toml'), not {costs!r}")
        table = as_table(X, [*costs.result_columns, *costs.amount_columns] if costs else ())
        classes, indices = read_classes(y, table.index)
        labels = pd.Series(pd.Index(classes)[indices], table.index, name=getattr(y, "name", None))
        table, weights = prepared(table, indices, costs, weights)
        return cls(table, labels, weights)

    def take(self, rows: Indices) -> "Sample":
        """Return some rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.table.iloc[rows], self.labels.iloc[rows], weights)

    def cases(self, costs: CostSpec | None, bins: str) -> Cases:
        """Learn bins from these rows and apply them."""
        return binned(self.table, *read_labels(self.labels, self.table.index), self.weights, costs, bins)

    def score(self, policy: Policy) -> Evaluation:
        """Score a policy on held-out rows, among which a rare result may well be new."""
        return summarised(record(policy.stepper, *self, new_results=True))

    def folds(
        self, count: Any, random_state: int | None, costs: CostSpec
    ) -> Iterator[tuple["Sample", "Sample"]]:
        """Yield the training and held-out parts of `count` stratified folds, or of a splitter's."""
        if not is_number(count):
            splits = count.split(self.table, self.labels) if hasattr(count, "split") else count
            yield from ((self.take(training), self.take(held_out)) for training, held_out in splits)
            return
        classes, random = pd.factorize(self.labels)[0], np.random.default_rng(random_state)
        weights = self.weights
        if (
            weights is not None
            and weights.max() > 1
            and not (weights % 1).any()
            and lists_combinations(results_of(self.table, costs), classes)
        ):
            for part in dealt(weights, classes, count, random):  # a row is no case, but many
                yield self._replace(weights=weights - part), self._replace(weights=part)
            return
        rows = np.arange(len(self.table)) if weights is None else np.flatnonzero(weights)
        folds = stratified_folds(classes[rows], count, random)
        if not folds:
            raise InputError("cross-validation needs a class with at least two cases")
        for fold in folds[: -(-_ENOUGH_HELD_OUT * count // sum(map(len, folds)))]:
            yield self.take(np.delete(rows, fold)), self.take(np.sort(rows[fold]))


def bias_warning(cases: Cases) -> str:
    """Say where having no result goes with the class (chi-squared, 5% over all columns together)."""
    gaps = cases.codes == MISSING
    tested = np.flatnonzero((gaps.sum(axis=0) >= 5) & ((~gaps).sum(axis=0) >= 5))
    if not len(tested):
        return ""
    masses = cases.masses[:, cases.masses.any(axis=0)]
    missing, sizes = gaps[:, tested].T @ masses, masses.sum(axis=0)
    rate = missing.sum(axis=1, keepdims=True) / sizes.sum()
    statistic = ((missing - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum(axis=1)
    telling = tested[chdtrc(len(sizes) - 1, statistic) < 0.05 / len(tested)]
    names = ", ".join(cases.columns[column].name for column in telling)
    return names and (
        f"being missing goes with the class in {names}: whoever ordered these tests knew more than the "
        "table shows, so the estimated costs are biased and may not hold under a new protocol"
    )

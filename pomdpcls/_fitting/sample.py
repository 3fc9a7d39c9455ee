"""A user's table and classes, before any bins: what is split into folds, and what is scored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pomdpcls._base import InputError, is_number
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.columns import as_table
from pomdpcls._tables.labels import read_classes, stratified_folds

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
        return cls(table, labels, None if weights is None else np.array(weights, dtype=np.float64))

    def take(self, rows: Indices) -> "Sample":
        """Return some rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.table.iloc[rows], self.labels.iloc[rows], weights)

    def cases(self, costs: CostSpec | None, bins: str) -> Cases:
        """Learn bins from these rows and apply them."""
        return Cases.from_table(self.table, self.labels, costs, bins=bins, sample_weight=self.weights)

    def score(self, policy: Policy) -> Evaluation:
        """Score a policy on these rows."""
        return policy.evaluate(*self)

    def folds(self, count: Any, random_state: int | None) -> Iterator[tuple["Sample", "Sample"]]:
        """Yield the training and held-out parts of `count` stratified folds, or of a splitter's."""
        if not is_number(count):
            splits = count.split(self.table, self.labels) if hasattr(count, "split") else count
            yield from ((self.take(training), self.take(held_out)) for training, held_out in splits)
            return
        rows = np.arange(len(self.table)) if self.weights is None else np.flatnonzero(self.weights)
        folds = stratified_folds(
            pd.factorize(self.labels)[0][rows], count, np.random.default_rng(random_state)
        )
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

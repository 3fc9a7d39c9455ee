"""From a table to a policy by a named method: the steps that fitting, comparing and tuning share."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from pomdpcls._base.errors import DataWarning, InputError
from pomdpcls._base.interrupts import all_or_nothing
from pomdpcls._base.names import is_number
from pomdpcls._costs.spec import CostSpec, amount_columns, priced_class, result_columns
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.methods import METHODS, Settings
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases, read_classes
from pomdpcls._tables.columns import as_table

_ENOUGH_HELD_OUT = 5000  # cross-validation runs no more folds than it takes to score this many cases


class Sample(NamedTuple):
    """A table of cases with their classes, each in one spelling."""

    table: pd.DataFrame
    labels: pd.Series
    weights: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, X: Any, y: Any, costs: CostSpec | None, weights: Any = None) -> "Sample":
        """Check and align what the user passed."""
        if not isinstance(costs, CostSpec | None):
            raise InputError(f"costs must be a CostSpec, such as CostSpec.read('costs.toml'), not {costs!r}")
        table = as_table(X, [*result_columns(costs), *amount_columns(costs)] if costs else ())
        if len(y) != len(table):
            raise InputError(f"there are {len(table)} cases but {len(y)} classes")
        classes, indices = read_classes(y, table.index)
        labels = pd.Series(pd.Index(classes)[indices], table.index, name=getattr(y, "name", None))
        return cls(table, labels, None if weights is None else np.array(weights, dtype=np.float64))

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        """Return some rows."""
        return Sample(
            self.table.iloc[rows],
            self.labels.iloc[rows],
            None if self.weights is None else self.weights[rows],
        )

    def cases(self, costs: CostSpec, bins: str) -> Cases:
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
        rows = np.random.default_rng(random_state).permutation(len(self.table))
        rows = rows if self.weights is None else rows[self.weights[rows] > 0]
        classes = pd.factorize(self.labels)[0]
        rows = rows[np.argsort(classes[rows], kind="stable")]
        trained = rows[np.bincount(classes[rows])[classes[rows]] > 1]  # a class's only case is never held out
        if not len(trained):
            raise InputError("cross-validation needs a class with at least two cases")
        for fold in range(min(count, len(trained), -(-_ENOUGH_HELD_OUT * count // len(trained)))):
            held_out = trained[fold::count]
            yield self.take(np.setdiff1d(rows, held_out)), self.take(np.sort(held_out))


@dataclass(frozen=True)
class Learner:
    """A method with its options."""

    method: str
    chosen_bins: str | None = None
    settings: Settings = Settings()

    @property
    def bins(self) -> str:
        """The bins in force."""
        return METHODS[self.method].bins if self.chosen_bins is None else self.chosen_bins

    def fit(self, cases: Cases) -> Any:
        """Fit the method's model."""
        return METHODS[self.method].model(self.settings).fit(cases)

    def solve(self, model: Any, costs: CostSpec) -> Solution:
        """Run the method's solver."""
        return METHODS[self.method].solver(self.settings).solve(model, costs)

    def learn(self, sample: Sample, costs: CostSpec) -> Policy:
        """Learn bins, a model and a policy from `sample`."""
        with all_or_nothing():
            return self.solve(self.fit(sample.cases(costs, self.bins)), costs).policy

    def solve_scaled(self, model: Any, costs: CostSpec, factor: float, only: Any = None) -> Solution:
        """Plan as if errors (of class `only`, or of all) cost `factor` times more. Scoring keeps `costs`."""
        with all_or_nothing():
            solution = self.solve(model, scale_errors(costs, factor, only))
        policy = copy.copy(solution.policy)
        policy._tariff = Tariff(costs, policy._tariff.columns, policy.classes)
        return replace(solution, policy=policy)


def scale_errors(costs: CostSpec, factor: float, only: Any = None) -> CostSpec:
    """Multiply what wrong verdicts cost beyond the right one, for the class `only` or for all."""
    content = costs.to_dict()
    for true in costs.outcomes if only is None else [priced_class(costs, only)]:
        row = content["outcomes"][true]
        if any(isinstance(cost, str) for cost in row.values()):
            raise InputError("a search over error costs cannot honour per-case outcome costs")
        right = row.get(true, 0.0)
        content["outcomes"][true] = {
            verdict: right + factor * (cost - right) for verdict, cost in row.items()
        }
    return CostSpec.from_dict(content)


def warn_of_telling_gaps(cases: Cases) -> None:
    """Warn where having no result goes with the class (chi-squared, 5% over all columns together)."""
    gaps = cases.codes == MISSING
    tested = np.flatnonzero((gaps.sum(axis=0) >= 5) & ((~gaps).sum(axis=0) >= 5))
    if not len(tested):
        return
    masses = cases.masses[:, cases.masses.any(axis=0)]
    missing, sizes = gaps[:, tested].T @ masses, masses.sum(axis=0)
    rate = missing.sum(axis=1, keepdims=True) / sizes.sum()
    statistic = ((missing - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum(axis=1)
    telling = tested[chdtrc(len(sizes) - 1, statistic) < 0.05 / len(tested)]
    if len(telling):
        names = ", ".join(cases.columns[column].name for column in telling)
        warnings.warn(
            f"being missing goes with the class in {names}: whoever ordered these tests knew more than the "
            "table shows, so the estimated costs are biased and may not hold under a new protocol",
            DataWarning,
            stacklevel=3,
        )

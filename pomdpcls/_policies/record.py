"""What happened to each case under a policy, and what it cost."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, find, warn
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.intervals import mean_interval
from pomdpcls._policies.ruled.breaches import breaches
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import Walk, table_for, walk_table
from pomdpcls._tables.columns import column_of, position_of
from pomdpcls._tables.frequencies import as_counts, is_exact
from pomdpcls._tables.labels import read_amounts, read_classes, read_weights, reweighed


class Record(NamedTuple):
    """A table of cases whose classes are known, after a policy has been run on it."""

    tariff: Tariff
    classes: list[Any]  # the policy's, and then any others among the cases
    bought: list[list[int]]  # the tests of each path
    capped: Bools  # (paths,)
    rows: pd.Index  # this and all that follows is by case
    truth: Indices
    verdicts: Indices
    paths: Indices
    probabilities: Floats
    test_costs: Floats
    outcome_costs: Floats
    waits: Floats
    weights: Floats
    copies: Floats  # the cases that a row counts for in an interval; inf if the weights are exact shares
    strata: Indices  # the class, if the classes' shares are given and not sampled
    breaches: pd.DataFrame | None = None  # by rule, whether the case breaks it
    effects: Floats | None = None  # on health, if the costs have any

    @property
    def money(self) -> Floats:
        """What each case's tests, waits and outcome cost."""
        return self.test_costs + self.outcome_costs + self.tariff.waiting * self.waits

    @property
    def costs(self) -> Floats:
        """Each case's total cost, less what its effect is worth."""
        return (
            self.money
            if self.effects is None
            else self.money - self.tariff.costs.effects["worth"] * self.effects
        )

    @property
    def squares(self) -> Floats:
        """What each row adds to the sum of the cases' squared weights."""
        return self.weights**2 / np.maximum(self.copies, 1)

    def less(self, other: "Record") -> Floats:
        """Return each case's cost less its cost in another record of the same cases."""
        own, others = self.costs, other.costs
        return np.where(np.isclose(own, others, rtol=1e-12, atol=0), 0.0, own - others)

    def take(self, rows: Any) -> "Record":
        """Return some of the cases."""
        first = self._fields.index("rows")
        by_case: Any = self[first:]
        return Record._make([*self[:first], *(None if part is None else part[rows] for part in by_case)])

    def interval(self, values: Floats) -> tuple[float, float]:
        """Return the 95% interval for the mean of a figure that each case has."""
        return mean_interval(values, self.weights, self.copies, self.strata)

    def at_prevalence(self, prevalence: Mapping[Any, float]) -> "Record":
        """Return the cases weighted to other class shares."""
        counts = np.bincount(self.truth, self.weights, len(self.classes))
        for label in prevalence:
            if (position := find(label, self.classes)) is not None and not counts[position]:
                raise InputError(f"there is no case of {label!r}, so its prevalence cannot be changed")
        if len(prevalence) < len(counts) and np.count_nonzero(counts) <= len(prevalence):
            raise InputError("the prevalence leaves a share to classes of which there is no case")
        weights = reweighed(np.eye(len(counts))[self.truth], self.weights, prevalence, self.classes)[1]
        return self._replace(weights=weights, strata=self.truth)


def record(stepper: Stepper, X: Any, y: Any, sample_weight: Any = None, new_results: bool = False) -> Record:
    """Run a policy on the table `X`, and price what it did against the classes `y`.

    Where `new_results` are expected, in the folds of a study, only costs count and no rule is checked.
    """
    table, tariff = table_for(stepper, X), stepper.tariff
    walk, (found, indices) = walk_table(stepper, table, new_results), read_classes(y, table.index)
    classes = [*tariff.classes, *(label for label in found if find(label, tariff.classes) is None)]
    truth = np.array([find(label, classes) for label in found])[indices]
    labels, weights = np.eye(len(classes))[truth], read_weights(sample_weight, len(table))
    copies = weights if sample_weight is None else _copies(sample_weight, table, truth, tariff)
    if stepper.former is not None:
        _warn_of_breaches(walk)
    by_path, by_verdict = tariff.effects(walk.bought, classes)
    return Record(
        tariff,
        classes,
        walk.bought,
        np.array([stepper.capped(ending.state) for ending in walk.endings]),
        table.index,
        truth,
        walk.verdicts,
        walk.paths,
        walk.probabilities(),
        walk.test_costs(labels, classes),
        walk.outcome_costs(labels, classes, read_amounts(table, tariff.costs.amount_columns)),
        walk.waits(),
        weights,
        copies,
        np.zeros_like(truth),
        None if new_results or not tariff.costs.rules else _broken_rules(stepper, walk, table),
        by_path[walk.paths] + by_verdict[truth, walk.verdicts] if tariff.costs.effects else None,
    )


def _broken_rules(stepper: Stepper, walk: Walk, table: pd.DataFrame) -> pd.DataFrame:
    read = cache(lambda column: column.values(column_of(table, column.name)))
    return pd.DataFrame(breaches(stepper, walk.endings, read), pd.RangeIndex(len(table)), dtype=bool)


def _copies(sample_weight: Any, table: pd.DataFrame, truth: Indices, tariff: Tariff) -> Floats:
    """Read weights as fitting does: as counts, as exact probabilities, or as relative."""
    results = table.iloc[
        :, [position_of(table, tariff.columns[n].name) for n in np.unique(tariff.move_columns)]
    ]
    counts = as_counts(np.asarray(sample_weight, float), results, truth)
    if (counts % 1).any():
        return np.sign(counts)
    return np.where(counts > 0, np.inf, 0.0) if is_exact(counts.sum()) else counts


def _warn_of_breaches(walk: Walk) -> None:
    tariff = walk.tariff
    kept = [
        all(tariff.allows(tariff.mask(tests[:n]), [t]) for n, t in enumerate(tests)) for tests in walk.bought
    ]
    if breaches := np.count_nonzero(~np.array(kept)[walk.paths]):
        warn(
            f"the policy was made for other costs, and breaks a limit or a prerequisite of these in "
            f"{breaches} of {len(walk.paths)} cases"
        )

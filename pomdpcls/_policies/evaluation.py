"""Scoring a policy on cases whose classes are known."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import find
from pomdpcls._base.arrays import Floats
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import table_for, walk_table
from pomdpcls._tables.labels import read_amounts, read_classes, read_weights

MEANS = ("total_cost", "test_cost", "outcome_cost", "accuracy", "tests", "repetition")
_Z = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Means per case, and the detail behind them."""

    total_cost: float
    test_cost: float
    outcome_cost: float
    accuracy: float  # a verdict that is no class, such as "refer", is not correct
    tests: float
    repetition: float  # the share of a case's tests that were repeats
    capped: float  # the share of cases whose verdict was forced by a cap on steps
    case_costs: Floats = field(repr=False)  # each case's total cost
    confusion: pd.DataFrame = field(repr=False)  # cases by true class (rows) and verdict (columns)
    usage: pd.Series = field(repr=False)  # the share of cases for which each test was ordered
    _squares: Floats | None = field(default=None, repr=False)  # of relative weights, summed as in `confusion`

    @property
    def error_rate(self) -> float:
        """The share of cases whose verdict is not their class."""
        return 1 - self.accuracy

    @property
    def rates(self) -> pd.DataFrame:
        """Each class's sensitivity, specificity, `ppv` and `npv`, with 95% Wilson intervals.

        The interval of `sensitivity` is `sensitivity_low` to `sensitivity_high`, and so on. Under relative
        weights it is that of the effective number of cases (Kish).
        """
        return class_rates(self.confusion, self._squares)

    def to_dict(self) -> dict[str, float]:
        """Return the six means."""
        return {name: getattr(self, name) for name in MEANS}


def evaluate(
    stepper: Stepper, X: Any, y: Any, sample_weight: Any = None, new_results: bool = False
) -> Evaluation:
    """Run `policy` on the table `X` and score it against the classes `y`."""
    table, tariff = table_for(stepper, X), stepper.tariff
    walk, (found, indices) = walk_table(stepper, table, new_results), read_classes(y, table.index)
    classes = [*tariff.classes, *(label for label in found if find(label, tariff.classes) is None)]
    truth = np.array([find(label, classes) for label in found])[indices]
    labels, weights = np.eye(len(classes))[truth], read_weights(sample_weight, len(table))
    test_costs = walk.test_costs(labels, classes)
    outcome_costs = walk.outcome_costs(labels, classes, read_amounts(table, tariff.costs.amount_columns))
    relative = sample_weight is not None and (np.asarray(sample_weight, float) % 1).any()
    cells, shape = truth * len(tariff.verdicts) + walk.verdicts, (len(classes), len(tariff.verdicts))
    confusion, squares = (np.bincount(cells, weights**n, math.prod(shape)).reshape(shape) for n in (1, 2))
    shares = weights / weights.sum()
    path_shares = np.bincount(walk.paths, shares)
    axes = pd.Index(classes, name="class"), pd.Index(tariff.verdicts, name="verdict")
    usage = pd.Series(path_shares @ [tariff.mask(tests) for tests in walk.bought], tariff.tests)
    repeats = [1 - len(set(tests)) / len(tests) if tests else 0 for tests in walk.bought]
    return Evaluation(
        total_cost=float(shares @ (test_costs + outcome_costs)),
        test_cost=float(shares @ test_costs),
        outcome_cost=float(shares @ outcome_costs),
        accuracy=float(confusion.diagonal()[: len(tariff.classes)].sum() / weights.sum()),
        tests=float(path_shares @ [len(tests) for tests in walk.bought]),
        repetition=float(path_shares @ repeats),
        capped=float(path_shares @ [stepper.capped(ending.state) for ending in walk.endings]),
        case_costs=test_costs + outcome_costs,
        confusion=pd.DataFrame(confusion, *axes),
        usage=usage[~tariff.known],
        _squares=squares.astype(float) if relative else None,
    )


def class_rates(confusion: pd.DataFrame, squares: Floats | None = None) -> pd.DataFrame:
    """Return each class's rates against all the others, with their intervals."""
    counts, columns = confusion.to_numpy(), dict[str, Floats]()
    called = confusion.index.to_numpy()[:, None] == confusion.columns.to_numpy()  # (classes, verdicts)
    actual, said = np.eye(len(counts), dtype=bool)[:, :, None], called[:, None]
    trials = {"sensitivity": actual, "specificity": ~actual, "ppv": said, "npv": ~said}
    for name, among in trials.items():
        right, wrong = (
            (counts * (among & ((actual == said) == kind))).sum(axis=(1, 2)) for kind in (True, False)
        )
        spread = ((counts if squares is None else squares) * among).sum(axis=(1, 2))
        with np.errstate(invalid="ignore"):
            share, cases = right / (right + wrong), (right + wrong) ** 2 / spread
        columns |= {
            name: share,
            f"{name}_low": _wilson(share, cases),
            f"{name}_high": 1 - _wilson(1 - share, cases),
        }
    return pd.DataFrame(columns, confusion.index)


def _wilson(share: Floats, cases: Floats) -> Floats:
    """Return the lower end of Wilson's 95% interval, in a form that is exactly 0 for a share of 0."""
    reach = _Z**2 / (2 * cases)
    return share**2 / (share + reach + np.sqrt(reach * (reach + 2 * share * (1 - share))))

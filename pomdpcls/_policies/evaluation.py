"""Scoring a policy on cases whose classes are known."""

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

    @property
    def error_rate(self) -> float:
        """The share of cases whose verdict is not their class."""
        return 1 - self.accuracy

    @property
    def rates(self) -> pd.DataFrame:
        """Each class's sensitivity, specificity, `ppv` and `npv`, with 95% Wilson intervals.

        The interval of `sensitivity` is `sensitivity_low` to `sensitivity_high`, and so on.
        """
        return class_rates(self.confusion)

    def to_dict(self) -> dict[str, float]:
        """Return the six means."""
        return {name: getattr(self, name) for name in MEANS}


def evaluate(stepper: Stepper, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    """Run `policy` on the table `X` and score it against the classes `y`."""
    table, tariff = table_for(stepper, X), stepper.tariff
    walk, (found, indices) = walk_table(stepper, table), read_classes(y, table.index)
    classes = [*tariff.classes, *(label for label in found if find(label, tariff.classes) is None)]
    truth = np.array([find(label, classes) for label in found])[indices]
    labels, weights = np.eye(len(classes))[truth], read_weights(sample_weight, len(table))
    test_costs = walk.test_costs(labels, classes)
    outcome_costs = walk.outcome_costs(labels, classes, read_amounts(table, tariff.costs.amount_columns))
    confusion = np.zeros((len(classes), len(tariff.verdicts)))
    np.add.at(confusion, (truth, walk.verdicts), weights)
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
    )


def class_rates(confusion: pd.DataFrame) -> pd.DataFrame:
    """Return each class's rates against all the others, with their intervals."""
    total, actual = confusion.to_numpy().sum(), confusion.sum(axis=1).to_numpy()
    called = confusion.reindex(columns=confusion.index, fill_value=0.0).to_numpy()
    hits, claimed = called.diagonal(), called.sum(axis=0)
    rejections = total - actual - claimed + hits
    ratios = {
        "sensitivity": (hits, actual),
        "specificity": (rejections, total - actual),
        "ppv": (hits, claimed),
        "npv": (rejections, total - claimed),
    }
    rates = np.hstack([list(map(_rate, *counts)) for counts in ratios.values()])
    names = [name + part for name in ratios for part in ("", "_low", "_high")]
    return pd.DataFrame(rates, confusion.index, names)


def _rate(successes: float, trials: float) -> tuple[float, ...]:
    """Return a share and its Wilson interval, for which weighted counts are rounded to whole cases."""
    from scipy.stats import binomtest  # only here, since running a policy does without scipy

    if trials < 1e-9:
        return (np.nan,) * 3
    share, cases = min(max(successes / trials, 0.0), 1.0), max(1, round(trials))
    return share, *binomtest(round(share * cases), cases).proportion_ci(method="wilson")

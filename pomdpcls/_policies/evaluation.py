"""Scoring a policy on cases whose classes are known."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Floats, sum_by
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.intervals import class_rates, rate
from pomdpcls._policies.record import Record
from pomdpcls._policies.validation import decision_curve, validation
from pomdpcls._tables.columns import merged_words

MEANS = ("total_cost", "test_cost", "outcome_cost", "accuracy", "tests", "repetition")
WAITS = ("wait", "waiting_cost")
EFFECTS = ("money", "effect")
MOST_SUBGROUPS = 50
_BANDS = np.array([0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1])  # of probability, for calibration


class Contrast(NamedTuple):
    """One policy against another on the same cases."""

    difference: float  # in the mean total cost: the first's less the second's
    interval: tuple[float, float]  # its 95% interval, from each case's own difference
    parted: pd.DataFrame  # the cases whose verdicts differ: `class`, `first`, `second` and `difference`


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Means per case, and the detail behind them.

    If the costs have effects, `total_cost` is `money` less worth × `effect`.
    """

    total_cost: float
    test_cost: float
    outcome_cost: float
    accuracy: float  # a verdict that is no class, such as "refer", is not correct
    tests: float
    repetition: float  # the share of a case's tests that were repeats
    capped: float  # the share of cases whose verdict was forced by a cap on steps
    case_costs: Floats = field(repr=False)  # each case's total cost
    confusion: pd.DataFrame = field(repr=False)  # cases by true class (rows) and verdict (columns)
    usage: pd.Series = field(repr=False)  # the share of cases for which each test was obtained
    _squares: Floats | None = field(default=None, repr=False)  # of the weights, summed as in `confusion`
    wait: float = 0.0  # the time until the verdict
    waiting_cost: float = 0.0  # which is part of `total_cost`
    _record: Record | None = field(default=None, repr=False)
    effect: float = field(default=0.0, repr=False)  # on health, if the costs have effects

    @property
    def money(self) -> float:
        """What the tests, the waiting and the outcomes cost."""
        return self.test_cost + self.waiting_cost + self.outcome_cost

    @property
    def money_interval(self) -> tuple[float, float]:
        """The 95% interval of `money`."""
        return self._cases.interval(self._cases.money)

    @property
    def effect_interval(self) -> tuple[float, float]:
        """The 95% interval of `effect`."""
        return (0.0, 0.0) if self._cases.effects is None else self._cases.interval(self._cases.effects)

    @property
    def error_rate(self) -> float:
        """The share of cases whose verdict is not their class."""
        return 1 - self.accuracy

    @property
    def total_cost_interval(self) -> tuple[float, float]:
        """The 95% interval of `total_cost`, with cases taken to be independent."""
        return self._cases.interval(self.case_costs)

    @property
    def class_sizes(self) -> pd.Series:
        """The number of cases in each class, whatever prevalence they are weighted to."""
        cases = self._cases
        return pd.Series(np.bincount(cases.truth, cases.copies, len(cases.classes)), self.confusion.index)

    @property
    def breaches(self) -> pd.DataFrame:
        """For each case, whether it breaks each of the costs' rules. Without rules there are no columns."""
        cases = self._cases
        return (
            pd.DataFrame(index=cases.rows) if cases.breaches is None else cases.breaches.set_axis(cases.rows)
        )

    @property
    def rates(self) -> pd.DataFrame:
        """Each class's sensitivity, specificity, `ppv` and `npv`, with 95% Wilson intervals.

        The interval of `sensitivity` is `sensitivity_low` to `sensitivity_high`, and so on. Under relative
        weights it is that of the effective number of cases (Kish).
        """
        return class_rates(self.confusion, self._squares)

    @property
    def calibration(self) -> pd.DataFrame:
        """By `class` and band of probability: the `cases`, the mean `predicted`, and the share `observed`.

        It has no rows if the policy gives no probabilities.
        """
        cases, tables = self._cases, []
        for label, probs in enumerate(np.nan_to_num(cases.probabilities.T, nan=-1.0)):
            parts = (
                np.column_stack([np.ones(len(probs)), probs, cases.truth == label]) * cases.weights[:, None]
            )
            bands, parts = np.searchsorted(_BANDS[1:-1], probs), np.column_stack([parts, cases.squares])
            weights, predicted, hits, squares = sum_by(
                bands, parts * (probs >= 0)[:, None], len(_BANDS) - 1
            ).T
            columns = {
                "class": [cases.classes[label]] * len(hits),
                "above": _BANDS[:-1],
                "at_most": _BANDS[1:],
            }
            columns |= {"cases": weights, "predicted": predicted / np.maximum(weights, 1e-300)}
            tables.append(pd.DataFrame(columns | rate("observed", hits, weights, squares))[weights > 0])
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def validation(self) -> pd.DataFrame:
        """Each class's `auc`, `brier` score and calibration `slope`, with 95% intervals such as `auc_low`.

        They are NaN without probabilities. So is the slope, where those part the classes perfectly.
        """
        return validation(self._cases)

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        """By `class` and `threshold`, the net benefit of treating by the `verdicts`, `all` and `none`.

        `probabilities` is that of treating where the class's probability reaches the threshold. It and
        `verdicts` have 95% intervals. The unit is true positives a case; tests are not charged.
        """
        return decision_curve(self._cases)

    def against(self, other: "Evaluation") -> Contrast:
        """Compare with another policy's evaluation on the same cases, case by case."""
        first, second = self._cases, other._cases  # noqa: SLF001
        truths = [np.array(list(map(fold, cases.classes)))[cases.truth] for cases in (first, second)]
        if not first.rows.equals(second.rows) or not np.array_equal(truths[0], truths[1]):
            raise InputError("two policies can only be compared on the same cases")
        if not np.allclose(first.weights, second.weights):
            raise InputError("two policies can only be compared with the same weights and prevalence")
        differences = first.less(second)
        said = [np.array(list(map(fold, cases.tariff.verdicts)))[cases.verdicts] for cases in (first, second)]
        columns = {
            "class": np.array(first.classes, dtype=object)[first.truth],
            "first": np.array(first.tariff.verdicts, dtype=object)[first.verdicts],
            "second": np.array(second.tariff.verdicts, dtype=object)[second.verdicts],
        }
        parted = pd.DataFrame(columns | {"difference": differences}, first.rows)[said[0] != said[1]]
        mean = float(np.average(differences, weights=first.weights))
        return Contrast(mean, first.interval(differences), parted)

    def by(self, subgroups: Any) -> dict[str | None, "Evaluation"]:
        """Split by a column that has a value for each case. Cases without one come last, under None."""
        cases, series = self._cases, pd.Series(subgroups)
        if len(series) != len(cases.rows):
            raise InputError(f"there are {len(cases.rows)} cases but {len(series)} subgroup labels")
        indices, names = merged_words(series.convert_dtypes())
        if len(names) > MOST_SUBGROUPS:
            raise InputError(
                f"column {series.name!r} has {len(names)} different values, and the limit for subgroups is "
                f"{MOST_SUBGROUPS}; add a column of bands, such as under 60 and over"
            )
        members: list[tuple[str | None, Any]] = [
            (name, indices == names.index(name)) for name in sorted(names)
        ]
        members.append((None, indices < 0))
        return {name: summarised(cases.take(rows)) for name, rows in members if cases.weights[rows].any()}

    def to_dict(self) -> dict[str, float]:
        """Return the six means."""
        return {name: getattr(self, name) for name in MEANS}

    @property
    def _cases(self) -> Record:
        if self._record is None:
            raise InputError("this evaluation was stored without its cases; evaluate again")
        return self._record


def figures_under(costs: CostSpec) -> tuple[str, ...]:
    """Return the means that are worth reporting: those of waiting and of effects only where there are any."""
    waits = WAITS if any(test.get("wait") for test in costs.tests.values()) else ()
    return MEANS + waits + (EFFECTS if costs.effects else ())


def summarised(cases: Record) -> Evaluation:
    """Return the means of a record."""
    tariff, weights, shares = cases.tariff, cases.weights, cases.weights / cases.weights.sum()
    cells, shape = (
        cases.truth * len(tariff.verdicts) + cases.verdicts,
        (len(cases.classes), len(tariff.verdicts)),
    )
    confusion, squares = (
        np.bincount(cells, w, math.prod(shape)).reshape(shape) for w in (weights, cases.squares)
    )
    path_shares = np.bincount(cases.paths, shares, len(cases.bought))
    axes = pd.Index(cases.classes, name="class"), pd.Index(tariff.verdicts, name="verdict")
    usage = pd.Series(path_shares @ [tariff.mask(tests) for tests in cases.bought], tariff.tests)
    repeats = [1 - len(set(tests)) / len(tests) if tests else 0 for tests in cases.bought]
    return Evaluation(
        total_cost=float(shares @ cases.costs),
        test_cost=float(shares @ cases.test_costs),
        outcome_cost=float(shares @ cases.outcome_costs),
        accuracy=float(confusion.diagonal()[: len(tariff.classes)].sum() / weights.sum()),
        tests=float(path_shares @ [len(tests) for tests in cases.bought]),
        repetition=float(path_shares @ repeats),
        capped=float(path_shares @ cases.capped),
        case_costs=cases.costs,
        confusion=pd.DataFrame(confusion, *axes),
        usage=usage[~tariff.known],
        _squares=squares.astype(float),
        wait=float(shares @ cases.waits),
        waiting_cost=float(shares @ cases.waits) * tariff.waiting,
        _record=cases,
        effect=0.0 if cases.effects is None else float(shares @ cases.effects),
    )

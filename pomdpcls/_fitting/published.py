"""Planning without patient data, from the published accuracy of each test."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls import solvers
from pomdpcls._base import InputError, PathLike, find, fold, naming
from pomdpcls._base.arrays import Indices
from pomdpcls._costs.features import CostFeature
from pomdpcls._costs.file import read_toml
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls.models._published import ASSUMPTION, PublishedModel

_FEW_COMBINATIONS = 2**11  # up to which a search over them all ends before value iteration has compiled

Accuracy = PathLike | Mapping[str, Any]


def plan(accuracy: Accuracy, costs: CostSpec, *, time_limit: float | None = None) -> Solution:
    """Return the optimal protocol for a prevalence and tests of known accuracy: a TOML file, or its tables.

    The tests are taken to be independent given the class.
    """
    return solved(published(accuracy, costs), costs, time_limit)


def solved(model: PublishedModel, costs: CostSpec, time_limit: float | None) -> Solution:
    """Plan with the fastest exact solver that takes the costs and the size, if there is one."""
    features = Tariff(costs, model.columns_, model.classes_).features
    if CostFeature.PER_CASE in features:
        raise InputError("without cases there are no per-case outcome costs; give each verdict a number")
    few, waiting = model.combinations <= _FEW_COMBINATIONS, CostFeature.WAITING in features
    model.listed = few or waiting or CostFeature.EXTRAS in features
    # Only Rollout is not exact. The first of two refuses at once what is too large for it.
    first, second = ("AOStar", "Rollout") if model.listed else ("ValueIteration", "AOStar")
    try:
        solution: Solution = getattr(solvers, first)(time_limit=time_limit).solve(model, costs)
    except InputError:
        solution = getattr(solvers, second)(time_limit=time_limit).solve(model, costs)
    for policy in (solution.policy, *(solution.mixture.policies if solution.mixture else ())):
        policy.stepper.assumption = ASSUMPTION
    return solution


def published(accuracy: Accuracy, costs: CostSpec) -> PublishedModel:
    """Read the accuracy of the tests that the costs list."""
    if not isinstance(accuracy, str | os.PathLike):
        return PublishedModel(accuracy, costs)
    with naming(accuracy):
        return PublishedModel(read_toml(accuracy), costs)


def is_accuracy(source: Any, y: Any) -> bool:
    """Tell whether published accuracy, or its file, was given in place of cases with their classes `y`."""
    if y is None and not isinstance(source, str | os.PathLike | Mapping):
        raise InputError("give the cases' classes, y, or else published accuracy in place of the cases")
    return y is None


def combinations(
    model: PublishedModel, policies: Sequence[Policy], doubtful: bool = False
) -> tuple[pd.DataFrame, Any, Indices]:
    """Return every combination of the results that policies may read, with each class, and its `places`.

    Those that the figures rule out are left out, unless the figures are `doubtful`.
    """
    names, steppers = [column.name for column in model.columns_], [policy.stepper for policy in policies]
    read = (
        find(own.tariff.columns[move.column].name, names) for own in steppers for move in own.planned_moves()
    )
    columns = sorted({column for column in read if column is not None})
    codes, probabilities = (model.with_shares(np.ones(len(model.shares))) if doubtful else model).joint(
        columns
    )
    rows, classes = np.nonzero(probabilities)
    others = {
        fold(c.name): c.name for own in steppers for c in own.tariff.columns if find(c.name, names) is None
    }
    table = pd.DataFrame(None, pd.RangeIndex(len(rows)), [*names, *others.values()])
    for column, results in zip(columns, codes[rows].T.astype(int), strict=True):
        table[names[column]] = pd.Categorical.from_codes(results, model.columns_[column].categories)
    return table, np.array(model.classes_)[classes], model.places(columns, codes[rows], classes)


def expectations(model: PublishedModel, policy: Policy) -> Evaluation:
    """Score a policy on every combination of the results that it may read. Its means are exact."""
    table, classes, places = combinations(model, [policy])
    probabilities = np.array([share.now for share in model.shares])[places].prod(axis=1)
    return policy.evaluate(table, classes, np.round(probabilities * 2**52))  # so many stand for exact shares

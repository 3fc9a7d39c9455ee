"""Watching AO* overfit: its policy's cost on training and test cases as the search goes on (5.2)."""

from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.sample import Sample
from pomdpcls._tables.cases import Cases, binned_like
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._trees.aostar.best_first import IMPROVED, BestFirst
from pomdpcls.solvers._trees.aostar.solver import AO_STAR_FEATURES


def anytime_curve(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    costs: CostSpec,
    *,
    laplace: bool = False,
    bins: str = "infogain:3",
    memory_limit: float = 100,
) -> pd.DataFrame:
    """Run the dissertation's AO* and record each improvement of its realistic policy.

    A row holds the `iteration`, the `lower_bound` and `expected_cost` under the model, and the mean
    total cost on the `training` and on the `test` cases. `memory_limit` is in megabytes.
    """
    training, test = Sample.of(X, y, costs).cases(costs, bins), Sample.of(X_test, y_test, costs)
    return curve_of_cases(training, binned_like(training, *test[:2]), costs, laplace, memory_limit)


def curve_of_cases(
    training: Cases, test: Cases, costs: CostSpec, laplace: bool, memory_limit: float
) -> pd.DataFrame:
    """Return `anytime_curve` for cases that share their bins."""
    problem = problem_of(EmpiricalModel(laplace).fit(training), costs, "AO*", AO_STAR_FEATURES).counted("AO*")

    def trace(watched: Cases) -> np.ndarray:
        search = BestFirst(problem, memory_limit * 1e6, watched=problem.ledger_of(watched))
        floor = np.average(watched.labels @ problem.floors, weights=watched.weights)
        rows, ended = [(0, *search.bounds, search.watched_cost + floor)], False
        while not ended:
            ended = search.advance(10_000, record=np.inf)
            if search.status == IMPROVED or (ended and search.iterations > rows[-1][0]):
                rows.append((search.iterations, *search.bounds, search.watched_cost + floor))
        return np.array(rows)

    curve = pd.DataFrame(trace(training), columns=["iteration", "lower_bound", "expected_cost", "training"])
    return curve.assign(test=trace(test)[:, -1]).astype({"iteration": int})

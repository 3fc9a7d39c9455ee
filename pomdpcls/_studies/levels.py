"""Choosing error costs that make testing worthwhile to five different degrees (dissertation 5.1.2)."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from pomdpcls._base import InputError, locate
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.labels import read_classes
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._trees.greedy import GREEDY_FEATURES, most_promising
from pomdpcls.solvers._trees.plan import grow

_LARGE = 1e5  # times the price of all tests: errors so dear that dearer ones change nothing


def balanced_costs(costs: CostSpec, y: Any, healthy: Any, false_positive: float) -> CostSpec:
    """Return `costs` with a false negative priced so that both verdicts cost the same before any test."""
    classes, indices = read_classes(y)
    if len(classes) != 2:
        raise InputError(f"cost levels need two classes, not {len(classes)}")
    well = locate(healthy, classes, f"there is no class {healthy!r}")
    false_negative = false_positive * np.sum(indices == well) / np.sum(indices != well)
    healthy, sick = str(classes[well]), str(classes[1 - well])
    outcomes = {healthy: {sick: false_positive}, sick: {healthy: false_negative}}
    return CostSpec.from_dict(costs.to_dict() | {"outcomes": {str(c): outcomes[str(c)] for c in classes}})


def cost_levels(X: Any, y: Any, costs: CostSpec, healthy: Any, *, bins: str = "infogain:3") -> list[int]:
    """Return five whole false-positive costs, from one that buys no test to one that buys the most.

    A greedy tree is grown with very dear errors and pruned as they cheapen. The middle levels are
    those at which it spends nearest to a quarter, a half and three quarters of the most. Only the
    test prices of `costs` are used; `balanced_costs` turns a level into a specification.
    """
    large = int(_LARGE * max(1.0, sum(test["cost"] for test in costs.tests.values())))
    costs = balanced_costs(costs, y, healthy, large)
    model = EmpiricalModel().fit(Cases.from_table(X, y, costs, bins=bins))
    problem = problem_of(model, costs, "cost_levels", GREEDY_FEATURES)
    plan = grow(problem, lambda handle, options: (most_promising(problem, options()), None))

    def spending(level: int) -> float:
        pruned = plan.stopping(plan.back_up(plan.stops * level / large, plan.prices, plan.probs, 1e-9))
        return float((plan.tree.shares * plan.prices)[pruned.reached() & (pruned.tree.moves != LEAF)].sum())

    most = spending(large)
    if not most:
        raise InputError("no test is worth its price however dear errors are, so there are no levels")
    middle = []
    for target in (most / 4, most / 2, 3 * most / 4):
        above = _first(lambda level: spending(level) >= target, large)  # noqa: B023
        middle.append(above if spending(above) - target < target - spending(above - 1) else above - 1)
    lowest = _first(lambda level: spending(level) > 0, large) - 1
    return [lowest, *middle, _first(lambda level: spending(level) >= most, large)]


def _first(holds: Callable[[int], bool], top: int) -> int:
    return bisect_left(range(top + 1), True, key=holds)

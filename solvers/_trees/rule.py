"""A tree from a user's own rule: the way to write a solver from public names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls.models._base import Model
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._terms import on_terms
from pomdpcls.solvers._trees.greedy import GREEDY_FEATURES
from pomdpcls.solvers._trees.plan import Options, grow, solution_of


class Option(NamedTuple):
    """A column that may be read next."""

    test: str
    column: str
    price: float  # expected, with any fee and extras; 0 if the test is paid for or known
    saving: float  # what deciding after its result saves on average over deciding now
    result_probabilities: Floats  # (results,) the last is for "unavailable"
    class_probabilities: Floats  # (results, classes) after each result


def grow_tree(
    model: Model, costs: CostSpec, rule: Callable[[Floats, list[Option]], Option | None]
) -> Solution:
    """Return the policy that takes `rule(class_probabilities, options)` at every step.

    The rule returns one of the options, or None for the cheapest verdict. The costs allow every option.
    """
    return on_terms(partial(_grown, rule), model, costs)


def _grown(rule: Callable[[Floats, list[Option]], Option | None], model: Model, costs: CostSpec) -> Solution:
    clock, problem = Clock(None), problem_of(model, costs, "grow_tree", GREEDY_FEATURES)
    tariff = problem.tariff

    def choose(handle: None, options: Callable[[], Options]) -> tuple[int, None]:
        totals, tallies, probs, prices = options()
        savings = problem.stop_cost(totals) - (probs * problem.stop_cost(tallies)).sum(axis=1)
        after, offered = problem.means(tallies)[..., problem.classes], {}
        for move in np.flatnonzero(np.isfinite(prices)).tolist():
            test, column = tariff.moves[move]
            slots = [*range(tariff.columns[column].size), -1]
            figures = prices[move], savings[move], probs[move, slots], after[move, slots]
            offered[move] = Option(tariff.tests[test], tariff.columns[column].name, *figures)
        chosen = rule(problem.means(totals)[problem.classes], list(offered.values())) if offered else None
        move = next((move for move, option in offered.items() if option is chosen), LEAF)
        if move == LEAF and chosen is not None:
            raise InputError(f"a rule must return one of its options or None, not {chosen!r}")
        return move, None

    return solution_of(problem, grow(problem, choose), clock, "a rule")

"""The solver behind `auto`: a small tree that is nearly the best for a smooth model."""

import math
from dataclasses import dataclass

import numpy as np

from pomdpcls._base import Clock, InputError, require_whole
from pomdpcls._costs.features import BY_CASE, BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
from pomdpcls._policies.walk import mean_cost
from pomdpcls.models._base import Model
from pomdpcls.solvers._trees.aostar.depth_first import DepthFirst
from pomdpcls.solvers._trees.plan import Plan, following
from pomdpcls.solvers._trees.problem import Problem, problem_of
from pomdpcls.solvers._trees.rollout.look_ahead import LookAhead
from pomdpcls.solvers._trees.rollout.trim import Subtrees

_FEATURES = BY_TESTS_DONE | BY_CASE | {CostFeature.PANELS}
_EXACT_STATES, _EXACT_RESULTS = 20_000, 4  # exact planning is quick, and its many-way steps are readable
_LEAF_COST = 2e-4  # what a leaf must save, as a share of the total cost
_SLACK = 3e-3  # the share of the total cost given up for a smaller tree
_RARE = 0.02  # the share of cases below which a branch for an unavailable test may be pruned unfairly


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """Plan on an empirical or smoothed model, and prune to the smallest tree of nearly the same cost.

    A small problem is solved exactly. Otherwise each step is chosen by look-ahead: the promising
    tests are each tried with a greedy tree below them, and the cheapest wins. A step cuts a column in
    two at a threshold of its own, and a column already bought may be cut again for free (2.5.6).
    """

    max_leaves: int | None = None
    time_limit: float | None = None

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the policy."""
        if self.max_leaves is not None:
            require_whole("max_leaves", self.max_leaves, 1)
        clock = Clock(self.time_limit)
        problem = problem_of(model, costs, "Rollout", _FEATURES).counted("Rollout")
        if problem.laplace:
            raise InputError("Rollout cannot honour the Laplace correction; give it a smoothed model")
        lower, plan, planner = None, None, "exact search"
        with clock.listening():
            if (exact := _exact_plan(problem, clock)) is not None:
                lower, plan = exact.cost() + problem.shift, _trimmed(exact, None)
            if plan is None or plan.finished().leaves > (self.max_leaves or math.inf):
                plan, planner = self._look_ahead(LookAhead(problem, clock)), "look-ahead"
        policy = problem.policy(_without_rare_dead_ends(plan.finished()))
        cost = mean_cost(policy.stepper, problem.cases)
        optimal = lower is not None and bool(cost <= lower + problem.tolerance)
        lower = None if lower is None else min(lower, cost)
        return Solution(policy, cost, lower, optimal, clock.seconds, planner)

    def _look_ahead(self, planner: LookAhead) -> Plan:
        plan, most = planner.plan(_LEAF_COST * planner.rough_cost()), self.max_leaves
        best = _trimmed(plan, most)
        if most and 1 < most < len(costs := Subtrees(plan).costs) - 1:
            # A tree planned with leaves at their marginal worth spends its few leaves better.
            worth = (costs[most // 2 + 1] - costs[most + 1]) / (most - most // 2)
            best = min(best, _trimmed(planner.plan(worth), most), key=Plan.cost)
        return best


def _trimmed(plan: Plan, max_leaves: int | None) -> Plan:
    return Subtrees(plan).smallest(_SLACK * plan.cost(), max_leaves)


def _exact_plan(problem: Problem, clock: Clock) -> Plan | None:
    results = problem.possible.sum(axis=1).tolist()
    if max(results) > _EXACT_RESULTS or math.prod(size + 1 for size in results) > _EXACT_STATES:
        return None
    with clock.compiling():
        search = DepthFirst(problem, 2e8)
    clock.run(search.advance, clock.limit / 2)
    return following(problem, *search.rule()) if search.solved else None


def _without_rare_dead_ends(tree: Tree) -> Tree:
    """Hand a rarely unavailable test to the fallback: its branch is a leaf only because few cases take it."""
    children = tree.children.copy()
    unavailable = children[:, -1]
    children[(tree.moves[unavailable] == LEAF) & (tree.shares[unavailable] < _RARE), -1] = OFF_PLAN
    return tree._replace(children=children).pruned(np.equal(tree.moves, LEAF))

"""The solver behind `auto`: a small policy that is nearly the best for a smooth model."""

import math
from dataclasses import dataclass

from pomdpcls._base import Clock, InputError, locate, require_whole, tuned
from pomdpcls._costs.features import BY_CASE, BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stages import MOST_CLASSES
from pomdpcls._policies.walk import mean_cost
from pomdpcls.models._base import Model
from pomdpcls.solvers._impartial import impartially
from pomdpcls.solvers._problem import CaseProblem, problem_of
from pomdpcls.solvers._trees.aostar.depth_first import DepthFirst
from pomdpcls.solvers._trees.evidence import Evidence
from pomdpcls.solvers._trees.plan import Plan, following
from pomdpcls.solvers._trees.rollout.choice import prefers_score
from pomdpcls.solvers._trees.rollout.monotone import monotone
from pomdpcls.solvers._trees.rollout.nodes import Node, as_tree
from pomdpcls.solvers._trees.rollout.trees import TreePlanner
from pomdpcls.solvers._trees.rounds import RoundSearch
from pomdpcls.solvers._trees.score.chains import ScorePlanner

_FORMS = ("auto", "tree", "score")
_FEATURES = BY_TESTS_DONE | BY_CASE | {CostFeature.PANELS, CostFeature.WAITING, CostFeature.DIRECTIONS}


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """Plan a small policy on an empirical or smoothed model, with a plan for each test being unavailable.

    The `form` is "tree", "score", or "auto" for the cheaper on held-out cases. `max_leaves` implies a tree.

    A small tree is solved exactly. Otherwise each step is chosen by look-ahead: the promising
    tests are each tried with a greedy tree below them, and the cheapest wins. A step cuts a column in
    two at a threshold of its own, and a column already bought may be cut again for free (2.5.6).

    In a score each result adds points, and after each the total says decide or go on.

    Where waiting has a cost, either form orders tests together in rounds.
    """

    max_leaves: int | None = None
    time_limit: float | None = None
    form: str = "tree"

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the policy."""
        return impartially(self._solve, model, costs)

    def _solve(self, model: Model, costs: CostSpec) -> Solution:
        clock = Clock(self.time_limit)
        problem = problem_of(model, costs, "Rollout", _FEATURES).counted("Rollout")
        if problem.laplace:
            raise InputError("Rollout cannot honour the Laplace correction; give it a smoothed model")
        form = self._form(len(problem.tariff.classes))
        with clock.listening():
            exact = None if form == "score" else _exact_plan(problem, clock)
            trees = TreePlanner(Evidence(problem, model.origin_), clock)
            policy, planner = self._plan(form, trees, exact)
        cost, lower = mean_cost(policy.stepper, problem.cases), None
        if exact is not None and not policy.stepper.own_bins:
            lower = min(_cost_of(problem, exact), cost)
        optimal = lower is not None and bool(cost <= lower + problem.tolerance + 1e-13 * abs(problem.shift))
        return Solution(policy, cost, lower, optimal, clock.seconds, planner)

    def _form(self, classes: int) -> str:
        form = _FORMS[locate(self.form, _FORMS, f"no form of policy is called {self.form!r}")]
        if self.max_leaves is not None:
            require_whole("max_leaves", self.max_leaves, 1)
        if form == "score" and self.max_leaves:
            raise InputError("a score has no leaves; leave out either max_leaves or the form")
        if form == "score" and classes > MOST_CLASSES:
            raise InputError(f"a score takes at most {MOST_CLASSES} classes, not {classes}; use a tree")
        return "tree" if self.max_leaves or classes > MOST_CLASSES else form

    def _plan(self, form: str, trees: TreePlanner, exact: Plan | None) -> tuple[Policy, str]:
        evidence, problem, found = trees.evidence, trees.evidence.problem, dict[str, Node]()
        # With fewer real cases than combinations of results, the exact tree's many branches fit their noise.
        if exact is not None and (evidence.exact or evidence.mass >= problem.possible.sum(axis=1).prod()):
            found["exact search"] = trees.adopt(exact)
        if form != "score" and not (found and evidence.exact):  # real cases may not bear the exact tree out
            found["look-ahead"] = trees.main(evidence.everyone)
        planner = min(found, key=lambda way: trees.charged(found[way]), default="")
        if form == "score" or (form == "auto" and not trees.clock.expired()):
            scores = ScorePlanner(evidence, trees.clock, trees.rough_cost)
            chain = scores.main(evidence.everyone)
            if form == "score" or prefers_score(trees, found[planner], scores, chain):
                stepper = ScoreStepper(problem.tariff, problem.fallback, scores.finish(chain))
                return Policy(stepper), "staged score"
        largest, most, reason = found[planner], self.max_leaves, ""
        if trees.clock.expired():
            reason = "the search was cut short before it found one that pays"
        tree = monotone(trees.limited(largest, most) if most else trees.with_spares(largest))
        if most and most < largest.leaves:
            planner = "look-ahead"
            if largest.orders:
                reason = f"no tree within the limit of {most} leaves pays; one with {largest.leaves} does"
        policy = problem.policy(as_tree(tree))
        policy.stepper.reason = "" if tree.orders else reason
        return policy, planner


def _cost_of(problem: CaseProblem, plan: Plan) -> float:
    if plan.tree.rounds is None:
        return plan.cost() + problem.shift
    return mean_cost(problem.policy(plan.finished()).stepper, problem.cases)


def _exact_plan(problem: CaseProblem, clock: Clock) -> Plan | None:
    results = problem.possible.sum(axis=1).tolist()
    if max(results) > tuned.EXACT_RESULTS or math.prod(size + 1 for size in results) > tuned.EXACT_STATES:
        return None
    if problem.tariff.delays.any():
        rounds = RoundSearch(problem)
        return (
            rounds.solve(lambda: clock.interrupted or clock.seconds > clock.limit / 2)
            if rounds.fits(2e8)
            else None
        )
    with clock.compiling():
        search = DepthFirst(problem, 2e8)
    clock.run(search.advance, clock.limit / 2)
    return following(problem, *search.rule()) if search.solved else None

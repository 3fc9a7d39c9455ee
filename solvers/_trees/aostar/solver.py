"""AO* and its regularisers (dissertation chapter 4)."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from pomdpcls._base.clock import Clock
from pomdpcls._base.errors import InputError
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls._policies.walk import mean_cost
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._trees.aostar.best_first import IMPROVED, SOLVED, BestFirst
from pomdpcls.solvers._trees.aostar.depth_first import DepthFirst
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.plan import Plan, following, grow
from pomdpcls.solvers._trees.problem import Problem

_QUICK = 0.3  # seconds of depth-first search before anything is prepared for an unfinished one
_DEPTH_FIRST_SHARE = 0.75  # of the time and memory limits


@dataclass(frozen=True, kw_only=True)
class AOStar:
    """Search the AND/OR graph for the policy of least expected cost.

    At `time_limit` seconds, at `memory_limit` megabytes or on Ctrl-C it returns its best policy and
    both bounds. The regularisers are those of dissertation 4.3; `confidence` is the level of both
    kinds of pruning, `start` a known policy to begin from, and `dynamic` decides on half the cases
    whether to use the Laplace correction, which is otherwise the model's.

    Where nothing depends on the order of expansion, the optimum is sought depth-first, which is much
    faster and gives the same policy. `best_first` insists on the dissertation's order.
    """

    time_limit: float | None = None
    memory_limit: float = 800
    statistical_pruning: bool = False
    post_pruning: bool = False
    early_stopping: bool = False
    dynamic: bool = False
    confidence: float = 0.95
    start: Policy | None = None
    best_first: bool = False
    random_state: int | None = 0

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the best policy found."""
        if not 0 < self.memory_limit <= 16_000 or not 0 < self.confidence < 1:
            raise InputError("memory_limit must be up to 16000 megabytes, and confidence between 0 and 1")
        with (clock := Clock(self.time_limit)).listening():
            return self._solve(Problem(model, costs, "AO*"), clock, 1.0)

    @property
    def _z(self) -> float:
        return NormalDist().inv_cdf((1 + self.confidence) / 2)

    def _solve(self, problem: Problem, clock: Clock, share: float) -> Solution:
        """Solve within `share` of the clock's limit."""
        if self.statistical_pruning or self.post_pruning:
            problem.require_cases("pruning by confidence intervals")
        if self.dynamic:
            return self._solve_dynamically(problem, clock)
        if self.early_stopping:
            problem, plan = self._stop_early(problem, clock, share)
            lower, proved, planner = None, False, "AO*, stopped early"
        elif self.best_first or self.statistical_pruning or self.start or problem.hidden is not None:
            search = self._search(problem, clock)
            clock.run(search.advance, share * clock.limit)
            plan, lower, proved = (
                _plan(problem, search.realistic_rule()),
                search.bounds[0],
                search.status == SOLVED,
            )
            planner = "AO*, best-first"
        else:
            plan, lower, proved = self._prove(problem, clock, share)
            planner = "AO*, depth-first"
        if self.post_pruning:
            plan, proved = post_prune(problem, plan, self._z), False
        if self.statistical_pruning:
            lower, proved = None, False
        cost = plan.cost() + problem.shift
        lower = cost if proved else None if lower is None else min(float(lower), cost)
        return Solution(problem.policy(plan.finished()), cost, lower, proved, clock.seconds, planner)

    def _post_pruned(self, policy: Policy, model: Model) -> Policy:
        """Return what `post_pruning` makes of a policy already found."""
        problem = Problem(model, policy.costs, "AO*")
        return problem.policy(post_prune(problem, _unrolled(problem, policy), self._z).finished())

    def _search(
        self, problem: Problem, clock: Clock, watched: Cases | None = None, share: float = 1.0
    ) -> BestFirst:
        z = self._z if self.statistical_pruning else None
        ledger = None if watched is None else problem.ledger_of(watched)
        with clock.compiling():
            search = BestFirst(problem, share * self.memory_limit * 1e6, z, ledger)
        if self.start:
            known = _unrolled(problem, self.start).tree
            search.adopt(known.moves, known.children, clock.expired)
        return search

    def _prove(self, problem: Problem, clock: Clock, share: float) -> tuple[Plan, float | None, bool]:
        """Search depth-first. If that does not finish, AO* improves on greedy trees and gives the bound."""
        with clock.compiling():
            proof = DepthFirst(problem, _DEPTH_FIRST_SHARE * self.memory_limit * 1e6)
        clock.run(proof.advance, min(clock.seconds + _QUICK, _DEPTH_FIRST_SHARE * share * clock.limit))
        if proof.solved:
            return _plan(problem, proof.rule()), None, True
        plans = [greedy_plan(problem, "voi", clock), greedy_plan(problem, "mc-nunez", clock)]
        clock.run(proof.advance, _DEPTH_FIRST_SHARE * share * clock.limit)
        if proof.solved:
            return _plan(problem, proof.rule()), None, True
        plans.append(_plan(problem, proof.rule()))
        if clock.expired():
            return min(plans, key=Plan.cost), proof.lower_bound, False
        search = self._search(problem, clock, share=1 - _DEPTH_FIRST_SHARE)
        for tree in (plan.finished() for plan in plans):
            search.adopt(tree.moves, tree.children, clock.expired)
        clock.run(search.advance, share * clock.limit)
        plans.append(_plan(problem, search.realistic_rule()))
        return min(plans, key=Plan.cost), max(search.bounds[0], proof.lower_bound), search.status == SOLVED

    def _stop_early(self, problem: Problem, clock: Clock, share: float) -> tuple[Problem, Plan]:
        """Search half the cases and keep the realistic policy that does best on the rest (4.3.5)."""
        training, holdout = halves(problem.require_cases("early stopping"), self.random_state)
        problem = Problem(EmpiricalModel(problem.laplace).fit(training), problem.tariff.costs, problem.solver)
        search = self._search(problem, clock, holdout)
        best = [search.watched_cost, search.realistic_rule()]

        def advance(iterations: int) -> bool:
            ended = search.advance(iterations, record=best[0] - problem.tolerance)
            if search.status == IMPROVED:
                best[:] = search.watched_cost, search.realistic_rule()
            return ended

        clock.run(advance, share * clock.limit)
        return problem, _plan(problem, best[1])

    def _solve_dynamically(self, problem: Problem, clock: Clock) -> Solution:
        """Section 4.3.6."""
        cases, plain = problem.require_cases("the dynamic method"), replace(self, dynamic=False)
        training, holdout = halves(cases, self.random_state)

        def solve(rows: Cases, laplace: bool, share: float) -> Solution:
            model = EmpiricalModel(laplace).fit(rows)
            return plain._solve(Problem(model, problem.tariff.costs, problem.solver), clock, share)

        scores = [
            mean_cost(solve(training, laplace, share).policy, holdout)
            for laplace, share in ((False, 0.25), (True, 0.5))
        ]
        laplace = scores[1] < scores[0]
        solution = solve(cases, laplace, 1.0)
        return replace(solution, planner=f"{solution.planner}, {'with' if laplace else 'without'} Laplace")


def halves(cases: Cases, random_state: int | None) -> tuple[Cases, Cases]:
    """Split cases at random into two halves with the same mix of classes."""
    order = np.random.default_rng(random_state).permutation(len(cases))
    order = order[np.argsort(cases.labels.argmax(axis=1)[order], kind="stable")]
    return cases.take(order[::2]), cases.take(order[1::2])


def post_prune(problem: Problem, plan: Plan, z: float) -> Plan:
    """Prune by the upper confidence bound of each verdict's cost (Table 4.8)."""
    totals, nodes = plan.totals + problem.laplace * problem.imagined, np.arange(len(plan.totals))
    sizes = problem.masses(totals)
    squares = problem.means(plan.totals)[nodes, problem.squares.start + plan.tree.verdicts]
    errors = np.sqrt(np.maximum(squares - plan.stops**2, 0) / np.maximum(sizes - 1, 1e-300))
    feared = np.where(sizes > 1, plan.stops + z * errors, math.inf)
    return plan.stopping(plan.back_up(feared, plan.prices, plan.chances, problem.tolerance))


def _plan(problem: Problem, rule: Any) -> Plan:
    return grow(problem, following(*rule), 0)


def _unrolled(problem: Problem, policy: Policy) -> Plan:
    """Unroll a known policy over the problem's states."""
    tariff = problem.tariff
    if (policy._tariff.columns, policy._tariff.moves) != (tariff.columns, tariff.moves):
        raise InputError("the policy to start from must have the same tests and bins as the model")

    def choose(handle: Any, options: Any) -> tuple[int, Any]:
        state, seen = handle
        while isinstance(step := policy._next(state), Move) and step.column in seen:
            state = policy._observe(state, step, seen[step.column])
        if not isinstance(step, Move) or math.isinf(options().prices[tariff.moves.index(step)]):
            return LEAF, None
        codes = {code: code for code in range(tariff.columns[step.column].size)} | {problem.missing: MISSING}
        after = {
            slot: (policy._observe(state, step, code), seen | {step.column: code})
            for slot, code in codes.items()
        }
        return tariff.moves.index(step), after

    return grow(problem, choose, (policy._start(), {}))

"""AO* and its regularisers (dissertation chapter 4)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from pomdpcls._base import Clock, InputError
from pomdpcls._costs.features import BY_CASE, BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.walk import mean_cost
from pomdpcls.models._base import Model
from pomdpcls.solvers._appraisal import cost_under
from pomdpcls.solvers._impartial import impartially
from pomdpcls.solvers._problem import CaseProblem, Problem, problem_of
from pomdpcls.solvers._terms import on_terms
from pomdpcls.solvers._trees.aostar.regularisers import halves, post_prune, stop_early, z_score
from pomdpcls.solvers._trees.aostar.searches import Limits, finish, prove, start_search
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.plan import solution_of
from pomdpcls.solvers._trees.rounds import RoundSearch

AO_STAR_FEATURES = BY_TESTS_DONE | BY_CASE | {CostFeature.PANELS}


@dataclass(frozen=True, kw_only=True)
class AOStar:
    """Search the AND/OR graph for the policy of least expected cost.

    At `time_limit` seconds, at `memory_limit` megabytes or on Ctrl-C it returns its best policy and
    both bounds. The regularisers are those of dissertation 4.3; `confidence` is the level of both
    kinds of pruning, `start` a known policy to begin from, and `dynamic` decides on half the cases
    whether to use the Laplace correction, which is otherwise the model's.

    Where nothing depends on the order of expansion, the optimum is sought depth-first, which is much
    faster and gives the same policy. `best_first` insists on the dissertation's order.

    Where waiting has a cost, it finds the best tests to order together, on plain counts.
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
    form: ClassVar[str] = "tree"

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the best policy found."""
        if not 0 < self.memory_limit <= 16_000 or not 0 < self.confidence < 1:
            raise InputError("memory_limit must be up to 16000 megabytes, and confidence between 0 and 1")
        # A policy to start from is in the model's own order.
        return (on_terms if self.start else impartially)(self._search, model, costs)

    def _search(self, model: Model, costs: CostSpec) -> Solution:
        with Clock(self.time_limit).listening() as clock:
            problem = problem_of(model, costs, "AO*", AO_STAR_FEATURES | {CostFeature.WAITING})
            if problem.tariff.delays.any():
                return self._solve_in_rounds(problem.counted("planning rounds"), clock)
            if self.dynamic:
                return self._solve_dynamically(problem.counted("the dynamic method"), clock)
            return self._solve(problem, clock, 1.0)

    def _solve(self, problem: Problem, clock: Clock, share: float) -> Solution:
        """Choose the algorithm, and run it within `share` of the clock's limit."""
        if self.statistical_pruning or self.post_pruning:
            problem.counted("pruning by confidence intervals")
        limits, z = Limits(clock, share, self.memory_limit * 1e6), z_score(self.confidence)
        z_while_searching = z if self.statistical_pruning else None
        new_search = partial(start_search, start=self.start, z=z_while_searching)
        if self.early_stopping:
            found = stop_early(problem.counted("early stopping"), limits, new_search, self.random_state)
        elif isinstance(problem, CaseProblem) and not (self.best_first or self.start or z_while_searching):
            found = prove(problem, limits)
        else:
            found = finish(new_search(problem, limits), limits)
        plan = post_prune(found.problem, found.plan, z) if self.post_pruning else found.plan
        solution = solution_of(found.problem, plan, clock, found.planner)
        if found.problem is not problem:
            return _appraised(solution, problem)
        if self.statistical_pruning or found.lower_bound is None:
            return solution
        if found.solved and not self.post_pruning:
            return replace(solution, lower_bound=solution.expected_cost, optimal=True)
        return replace(solution, lower_bound=min(float(found.lower_bound), solution.expected_cost))

    def _solve_in_rounds(self, problem: CaseProblem, clock: Clock) -> Solution:
        regularisers = self.statistical_pruning, self.post_pruning, self.early_stopping, self.dynamic
        if problem.laplace or self.start or self.best_first or any(regularisers):
            problem.tariff.require("AO* with Laplace, a regulariser or an order of search", AO_STAR_FEATURES)
        if not (search := RoundSearch(problem)).fits(self.memory_limit * 1e6):
            raise InputError(
                "AO* weighs every set of tests that may be ordered together, and "
                f"{(~problem.tariff.known).sum()} tests on {len(problem.cases):,} cases are past its limit; "
                "use auto, or fewer tests"
            )
        plan = search.solve(clock.expired)
        policy = problem.policy((plan or greedy_plan(problem, "voi", lambda: False)).finished())
        cost = mean_cost(policy.stepper, problem.cases)
        if plan is None:
            return Solution(
                policy, cost, seconds=clock.seconds, planner="greedy, since time ran out for rounds"
            )
        return Solution(policy, cost, cost, True, clock.seconds, "exact search over rounds")

    def _solve_dynamically(self, problem: CaseProblem, clock: Clock) -> Solution:
        """Section 4.3.6."""
        training, holdout = halves(problem.cases, self.random_state)
        plain, corrected = (
            mean_cost(self._solve(problem.on(training, laplace), clock, share).policy.stepper, holdout)
            for laplace, share in ((False, 0.25), (True, 0.5))
        )
        laplace = corrected < plain
        solution = self._solve(problem.on(problem.cases, laplace), clock, 1.0)
        solution = solution if laplace == problem.laplace else _appraised(solution, problem)
        return replace(solution, planner=f"{solution.planner}, {'with' if laplace else 'without'} Laplace")


def _appraised(solution: Solution, problem: Problem) -> Solution:
    """Return a solution that was found on other counts, with figures that hold for `problem`."""
    cost = cost_under(problem, solution.policy.stepper)
    return replace(solution, expected_cost=cost, lower_bound=None, optimal=False)

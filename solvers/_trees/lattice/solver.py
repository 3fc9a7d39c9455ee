"""Exact value iteration over every state of the acyclic MDP (dissertation 2.3)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import Clock, InputError, is_number, require_whole
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import choose_devices, memory_of
from pomdpcls._costs.features import BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls.models._base import Model
from pomdpcls.models._mdp import MDP
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._impartial import impartially
from pomdpcls.solvers._mdp.solution import MDPSolution
from pomdpcls.solvers._mdp.solver import solve_mdp
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.lattice.backup import Axes, solve_lattice
from pomdpcls.solvers._trees.plan import Chooser, Options, grow, solution_of
from pomdpcls.solvers._trees.problem import Problem, problem_of

MOST_STATES = 60_000_000  # on a CPU; an accelerator takes as many as its memory holds
_BYTES_A_STATE = 48
MOST_TESTS = 18  # prices are tabulated for every set of tests


@dataclass(frozen=True, kw_only=True)
class ValueIteration:
    """Value iteration, for an `MDP` or for a diagnosis. `device` is "cpu", "gpu", "gpu:1" and so on.

    An MDP is solved to within `precision`, for ever or for `horizon` steps, on all devices of the kind. A
    horizon may end in `terminal_values`, one for each state. At `time_limit` or on Ctrl-C the values so far
    are returned, with their error.

    For a diagnosis it backs up every combination of results, whether or not a case has it, and the policy is
    optimal. The work is the product over the tests of their results plus one. The start state is solved
    last, so at `time_limit` (compiling aside) or on Ctrl-C a greedy policy is returned instead.
    """

    device: str | None = None
    time_limit: float | None = None
    precision: float = 1e-6
    horizon: int | None = None
    terminal_values: ArrayLike | None = None
    form: ClassVar[str] = "tree"

    @overload
    def solve(self, model: MDP) -> MDPSolution: ...

    @overload
    def solve(self, model: Model, costs: CostSpec) -> Solution: ...

    def solve(self, model: Model | MDP, costs: CostSpec | None = None) -> Solution | MDPSolution:
        """Return the optimal policy. Ties go to the first action; in a diagnosis, to stopping."""
        if isinstance(model, MDP) == (costs is not None):
            raise InputError(
                "ValueIteration solves an MDP alone, or a fitted model with its costs; "
                "for a POMDP use PointBased"
            )
        if not isinstance(model, MDP):
            assert costs is not None
            return impartially(self._diagnose, model, costs)
        if not (is_number(self.precision) and self.precision >= 0):
            raise InputError(f"the precision must be at least 0, not {self.precision}")
        if self.horizon is not None:
            require_whole("the horizon", self.horizon, 1)
        given = self.terminal_values
        ends = None if given is None else end_values(given, model.shape[1], self.horizon)
        with Clock(self.time_limit).listening() as clock:
            return solve_mdp(model, self.precision, self.horizon, choose_devices(self.device), clock, ends)

    def _diagnose(self, model: Model, costs: CostSpec) -> Solution:
        if self.horizon is not None or self.terminal_values is not None:
            raise InputError(
                "a horizon is for an MDP; to limit the tests of a diagnosis, put max_tests in the costs"
            )
        device = choose_devices(self.device)[0]
        with Clock(self.time_limit).listening() as clock:
            problem = problem_of(model, costs, "value iteration", BY_TESTS_DONE | {CostFeature.PER_CASE})
            if not problem.order_invariant:
                raise InputError(
                    "value iteration needs a model in which the order of tests does not matter: "
                    'fit the RDBC with form="mixture", or solve it by PBVI or AO*'
                )
            axes = _axes(problem, max(MOST_STATES, memory_of(device) // _BYTES_A_STATE))
            amounts = np.vstack([problem.masses(problem.amounts), problem.amounts[:, problem.costs].T])
            tables = problem.cross_tabulate(amounts, problem.tariff.move_columns)
            imagined = axes.laplace * np.append(len(problem.tariff.classes), problem.imagined[problem.costs])
            values = solve_lattice(tables, imagined, axes, device, clock)
        if values is None:
            plan = greedy_plan(problem, "voi", lambda: False)
            return solution_of(problem, plan, clock, "greedy, by voi, since value iteration was cut short")
        plan = grow(problem, _reading(values, problem, axes), len(values) - 1)
        solution = solution_of(problem, plan, clock, f"value iteration over {len(values):,} states")
        return replace(solution, lower_bound=solution.expected_cost, optimal=True)


def _axes(problem: Problem, most: int) -> Axes:
    possible = problem.possible[problem.tariff.move_columns]
    tests, states = len(possible), prod((possible.sum(axis=1) + 1).tolist())
    # Many verdicts make the tables of fully measured states larger than the lattice itself.
    cells = prod(possible.sum(axis=1).tolist()) * len(problem.tariff.verdicts) // 2
    if max(states, cells) > most or tests > MOST_TESTS:
        size = f"{states:,}" if states < 10**15 else f"about 10^{len(str(states)) - 1}"
        raise InputError(
            f"the lattice of these {tests} tests has {size} states, and value iteration takes at most "
            f"{MOST_TESTS} tests and {most:,} states on this device (fewer with many classes): use ao-star, "
            "which visits only the states that matter, or auto"
        )
    sets = (np.arange(2**tests)[:, None] >> np.arange(tests) & 1).astype(bool)
    prices = problem.tariff.prices(sets).T
    return Axes(prices, possible[:, :-1].sum(axis=1), possible[:, -1], float(problem.laplace))


def _reading(values: Floats, problem: Problem, axes: Axes) -> Chooser:
    """Return the rule that reads the best move off the values. A state's handle is its place among them."""
    outcomes = (axes.results + axes.gaps)[:, None]
    strides = len(values) // (outcomes + 1).cumprod(axis=0)
    offsets = (np.minimum(np.arange(problem.missing + 1), axes.results[:, None]) - outcomes) * strides

    def choose(state: int, options: Callable[[], Options]) -> tuple[int, Any]:
        here = options()
        children = np.where(np.isfinite(here.prices)[:, None], state + offsets, state)
        cases = problem.masses(here.tallies) + axes.laplace
        futures = values[children] / np.where(cases > 0, cases, 1)
        stop = problem.stop_cost(here.totals)
        move = problem.cheapest(np.append(stop, here.prices + (here.probs * futures).sum(axis=1))) - 1
        return (LEAF, None) if move < 0 else (move, children[move])

    return choose

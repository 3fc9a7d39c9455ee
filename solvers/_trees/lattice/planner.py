"""Exact value iteration over every state of the acyclic MDP (dissertation 2.3)."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import memory_of
from pomdpcls._costs.features import BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls.models._base import Model
from pomdpcls.solvers._problem import Problem, problem_of
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.lattice.backup import Axes, solve_lattice
from pomdpcls.solvers._trees.plan import Chooser, Options, grow, solution_of

MOST_STATES = 60_000_000  # on a CPU; an accelerator takes as many as its memory holds
_BYTES_A_STATE = 48
MOST_TESTS = 18  # prices are tabulated for every set of tests


def plan_diagnosis(device: Any, time_limit: float | None, model: Model, costs: CostSpec) -> Solution:
    """Return the optimal policy, or a greedy one if the solve is cut short."""
    with Clock(time_limit).listening() as clock:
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

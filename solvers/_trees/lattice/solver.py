"""Exact value iteration over every state of the acyclic MDP (dissertation 2.3)."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from pomdpcls._base.devices import choose_devices
from pomdpcls._base.errors import InputError
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.bins import Floats
from pomdpcls.models._base import Model
from pomdpcls.solvers._trees.lattice.backup import Rules, solve_lattice, split
from pomdpcls.solvers._trees.plan import Chooser, Options, grow
from pomdpcls.solvers._trees.problem import Problem

MOST_STATES = 60_000_000
MOST_TESTS = 18  # prices are tabulated for every set of tests


@dataclass(frozen=True, kw_only=True)
class ValueIteration:
    """Back up every combination of results, whether or not a case has it. The policy is optimal.

    The work is the product over the tests of their results plus one, whatever the costs and the number of
    cases. `device` is "cpu", "gpu", "gpu:1" and so on; by default JAX's first.
    """

    device: str | None = None

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the optimal policy. Ties go to stopping, and then to the first test."""
        started = time.perf_counter()
        problem = Problem(model, costs, "value iteration")
        problem.tariff.refuse("value iteration", "panels", "prices that depend on a result or the class")
        if not model.order_invariant:
            raise InputError(
                "value iteration needs a model in which the order of tests does not matter: "
                'fit the RDBC with form="mixture", or solve it by PBVI or AO*'
            )
        rules = _rules(problem)
        tables = _tables(problem, rules)
        classes, verdicts = problem.imagined[problem.classes], problem.imagined[problem.costs]
        imagined = rules.laplace * np.append(classes.sum(), verdicts)
        values = solve_lattice(tables[0], tables[1:], imagined, rules, choose_devices(self.device)[0])
        plan = grow(problem, _reading(values, problem, rules), len(values) - 1)
        cost, policy = plan.cost() + problem.shift, problem.policy(plan.finished())
        planner = f"value iteration over {len(values):,} states"
        return Solution(policy, cost, cost, True, time.perf_counter() - started, planner)


def _rules(problem: Problem) -> Rules:
    possible = problem.possible[problem.tariff.move_columns]
    tests, states = len(possible), prod((possible.sum(axis=1) + 1).tolist())
    # Many verdicts make the tables of fully measured states larger than the lattice itself.
    cells = prod(possible.sum(axis=1).tolist()) * len(problem.tariff.verdicts) // 2
    if max(states, cells) > MOST_STATES or tests > MOST_TESTS:
        size = f"{states:,}" if states < 10**15 else f"about 10^{len(str(states)) - 1}"
        raise InputError(
            f"the lattice of these {tests} tests has {size} states, and value iteration takes at most "
            f"{MOST_TESTS} tests and {MOST_STATES:,} states (fewer with many classes): use ao-star, which "
            "visits only the states that matter, or auto"
        )
    sets = (np.arange(2**tests)[:, None] >> np.arange(tests) & 1).astype(bool)
    prices = problem.tariff.prices(sets).T
    return Rules(prices, possible[:, :-1].sum(axis=1), possible[:, -1], float(problem.laplace))


def _tables(problem: Problem, rules: Rules) -> Floats:
    """Return the cases, and then each verdict's total cost, in every fully measured state."""
    columns, outcomes = problem.tariff.move_columns, rules.results + rules.gaps
    amounts = np.vstack([problem.masses(problem.amounts), problem.amounts[:, problem.costs].T])
    if problem.hidden is None:
        slots = np.minimum(problem.ledger.slots[:, columns], rules.results)
        cells = np.ravel_multi_index(tuple(slots.T), outcomes)
        return np.stack([np.bincount(cells, amount, outcomes.prod()) for amount in amounts])
    start, middle = problem.hidden.start, split(outcomes.tolist())
    factors = [problem.hidden.emissions[c, :, :size].T for c, size in zip(columns, outcomes, strict=True)]
    first, second = (
        reduce(
            lambda table, factor: (table[:, None] * factor).reshape(-1, len(start)), half, start[None] ** 0
        )
        for half in (factors[:middle], factors[middle:])
    )
    return np.stack([((first * (start * amount)) @ second.T).ravel() for amount in amounts])


def _reading(values: Floats, problem: Problem, rules: Rules) -> Chooser:
    """Return the rule that reads the best move off the values. A state's handle is its place among them."""
    outcomes = (rules.results + rules.gaps)[:, None]
    strides = len(values) // (outcomes + 1).cumprod(axis=0)
    offsets = (np.minimum(np.arange(problem.missing + 1), rules.results[:, None]) - outcomes) * strides

    def choose(state: int, options: Callable[[], Options]) -> tuple[int, Any]:
        here = options()
        children = np.where(np.isfinite(here.prices)[:, None], state + offsets, state)
        cases = problem.masses(here.tallies) + rules.laplace
        futures = values[children] / np.where(cases > 0, cases, 1)
        stop = problem.means(here.totals)[problem.costs].min()
        move = problem.cheapest(np.append(stop, here.prices + (here.chances * futures).sum(axis=1))) - 1
        return (LEAF, None) if move < 0 else (move, children[move])

    return choose

"""The planner behind `auto`: a small tree that is nearly the best for a smooth model."""

import heapq
import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from pomdpcls._costs import CostSpec
from pomdpcls._errors import InputError
from pomdpcls._policy import Solution
from pomdpcls._tree import LEAF, OFF_PLAN
from pomdpcls.models._model import Model
from pomdpcls.solvers._clock import Clock
from pomdpcls.solvers._cuts import MOST_DEPTH, UNAVAILABLE, Taste, new_bench, roll_out
from pomdpcls.solvers._depth_first import DepthFirst
from pomdpcls.solvers._plan import Plan, annotate, following, grow
from pomdpcls.solvers._problem import Problem
from pomdpcls.solvers._trim import Subtrees

_EXACT_STATES, _EXACT_RESULTS = 20_000, 4  # exact planning is quick, and its many-way steps are readable
_LEAF_COST = 2e-4  # what a leaf must save, as a share of the total cost
_SLACK = 3e-3  # the share of the total cost given up for a smaller tree
_ROLLOUT_ROWS, _ROLLOUT_MOVES = 3000, 24
_CANDIDATES = 5
_THRIFTS = (0.5,)
_NOISE = 4.0
_MARGIN = 1.0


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
        if self.max_leaves is not None and not (
            isinstance(self.max_leaves, Integral) and self.max_leaves >= 1
        ):
            raise InputError(f"max_leaves must be a whole number of at least 1, not {self.max_leaves!r}")
        clock, problem = Clock(self.time_limit), Problem(model, costs, "Rollout")
        problem.require_cases("Rollout")
        if problem.laplace:
            raise InputError("Rollout cannot honour the Laplace correction; give it a smoothed model")
        lower, plan, planner = None, None, "exact search"
        if (exact := _exact_plan(problem, clock)) is not None:
            lower, plan = exact.cost() + problem.shift, _trimmed(exact, None)
        if plan is None or plan.finished().leaves > (self.max_leaves or math.inf):
            plan, planner = self._look_ahead(problem, clock), "look-ahead"
        cost = plan.cost() + problem.shift
        optimal = lower is not None and cost <= lower + problem.tolerance
        return Solution(
            problem.policy(plan.finished()), cost, lower and min(lower, cost), optimal, clock.seconds, planner
        )

    def _look_ahead(self, problem: Problem, clock: Clock) -> Plan:
        planner = _Planner(problem, clock)
        plan = planner.plan(_LEAF_COST * planner.greedy_cost())
        best = _trimmed(plan, self.max_leaves)
        if self.max_leaves and 1 < self.max_leaves < len(costs := Subtrees(plan).costs) - 1:
            # A tree planned with leaves at their marginal worth spends its few leaves better.
            worth = (costs[self.max_leaves // 2 + 1] - costs[self.max_leaves + 1]) / (self.max_leaves + 1) * 2
            if math.isfinite(worth):
                best = min(best, _trimmed(planner.plan(worth), self.max_leaves), key=Plan.cost)
        return best


def _trimmed(plan: Plan, max_leaves: int | None) -> Plan:
    return Subtrees(plan).smallest(_SLACK * plan.cost(), max_leaves)


def _exact_plan(problem: Problem, clock: Clock) -> Plan | None:
    results = problem.possible.sum(axis=1).tolist()
    if max(results) > _EXACT_RESULTS or math.prod(size + 1 for size in results) > _EXACT_STATES:
        return None
    search = DepthFirst(problem, 2e8)
    with clock.compiling():
        search.advance(0)
    clock.run(search.advance, clock.limit / 2)
    return grow(problem, following(*search.rule()), 0) if search.solved else None


class _Planner:
    """Grows a tree from the top, the steps that most cases reach first."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem, self.clock, self.bench = problem, clock, new_bench(problem)
        self.moves = np.arange(len(problem.tariff.moves))
        self.unlocks = problem.tariff.requires.any(axis=0)[problem.tariff.move_tests]
        self.rows = np.random.default_rng(0).permutation(len(problem.amounts))  # any prefix is a sample
        self.nothing = problem.tariff.mask([])
        self.total_mass = problem.ledger.weights.sum()
        self.grain = self.bench.amounts[:, 1 : 1 + self.bench.verdicts].sum(axis=0).min() / len(self.rows)
        with clock.compiling():
            roll_out(self.bench, Taste(self.moves, 0.0, 0.0), self.rows[:1].copy(), self.nothing, -1)

    def greedy_cost(self) -> float:
        """Return a rough cost per case of a good policy, as the scale for what a leaf must save."""
        ledger = self.problem.ledger
        floor = np.average(ledger.costs.min(axis=1), weights=ledger.weights)
        stop = np.average(ledger.costs, axis=0, weights=ledger.weights).min()
        return floor + self._choose(self.rows, self.nothing, _LEAF_COST * stop)[2]

    def plan(self, leaf_cost: float) -> Plan:
        """Grow a tree in which each leaf saves about `leaf_cost` per case or more."""
        problem, tariff = self.problem, self.problem.tariff
        totals, parents, chances = [problem.total(self.rows)], [0], [1.0]
        steps: dict[int, tuple[int, float, Any]] = {}
        pending = [(0.0, 0, 0, self.rows, self.nothing)]
        try:
            while pending and not (steps and self.clock.expired()):
                _, node, depth, rows, done = heapq.heappop(pending)
                move, sides, _, spend = self._choose(rows, done, leaf_cost)
                if move == LEAF or depth == MOST_DEPTH:
                    continue
                (test, column), mass = tariff.moves[move], problem.masses(totals[node])
                taken, children = sides[problem.ledger.slots[rows, column]], np.full(len(sides), OFF_PLAN)
                for side in np.unique(taken):
                    part, child = rows[taken == side], len(totals)
                    children[(sides == side) & problem.possible[column]] = child
                    totals.append(problem.total(part))
                    parents.append(node)
                    chances.append(problem.masses(totals[child]) / mass)
                    after = done if side == UNAVAILABLE else done | tariff.mask([test])
                    heapq.heappush(pending, (-problem.masses(totals[child]), child, depth + 1, part, after))
                steps[node] = move, spend / mass, children
        except KeyboardInterrupt:
            self.clock.interrupted = True
        leaf, nodes = (
            (LEAF, 0.0, np.full(problem.missing + 1, OFF_PLAN)),
            min(map(len, (totals, parents, chances))),
        )
        moves, prices, children = map(
            np.array, zip(*(steps.get(node, leaf) for node in range(nodes)), strict=True)
        )
        return annotate(
            problem,
            moves,
            children,
            np.array(totals[:nodes]),
            prices,
            np.array(chances[:nodes]),
            np.array(parents[:nodes]),
        )

    def _choose(self, rows: Any, done: Any, leaf_cost: float) -> tuple[int, Any, float, float]:
        """Return the best move or LEAF, its sides, its regret and price per case, and its total price."""
        bench, weights = self.bench, self.problem.ledger.weights
        mass = weights[rows].sum()
        stop = roll_out(bench, Taste(self.moves, 0.0, 0.0), rows, done, -1)
        gains, spends, sides = bench.scores.copy(), bench.spends.copy(), bench.sides.copy()
        unpaid = ~done[self.problem.tariff.move_tests]
        affordable = spends + leaf_cost * self.total_mass < stop
        gains[
            ~(affordable & ((gains > 1e-9 * stop) | (self.unlocks & unpaid & np.isfinite(gains))))
        ] = -np.inf
        sample = rows[:_ROLLOUT_ROWS].copy()
        scale = weights[sample].sum() / mass
        best, least = LEAF, roll_out(bench, Taste(self.moves[:0], 0.0, 0.0), sample, done, -1)
        candidates, usable = self._shortlists(gains, spends, mass / self.total_mass)
        leaf = max(leaf_cost * self.total_mass * scale, _NOISE * self.grain)
        for move in candidates:
            for thrift in _THRIFTS:
                value = roll_out(bench, Taste(np.union1d(usable, [move]), leaf, thrift), sample, done, move)
                if value < least - (best != LEAF) * _MARGIN * leaf:
                    best, least = int(move), value
        return best, sides[best], least / scale / mass, spends[best]

    def _shortlists(self, gains: Any, spends: Any, share: float) -> tuple[Any, Any]:
        """Return the moves to try first, and those that roll-outs may use. Busy steps try more."""
        orders = [np.argsort(thrift * spends - gains, kind="stable") for thrift in (_THRIFTS[0], 0.0, 1e3)]
        ranks = np.min([np.argsort(order) + tie / 4 for tie, order in enumerate(orders)], axis=0)
        ranked = np.argsort(np.where(self.unlocks, -1, ranks), kind="stable")
        hopeful = ranked[np.isfinite(gains[ranked])]
        return hopeful[: max(_CANDIDATES, int(_ROLLOUT_MOVES * share))], ranked[:_ROLLOUT_MOVES]

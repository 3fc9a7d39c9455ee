"""Growing a tree by look-ahead: each promising move is tried with a greedy tree below it."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._policies.tree import LEAF, OFF_PLAN
from pomdpcls.solvers._trees.plan import Plan, annotate
from pomdpcls.solvers._trees.problem import Problem
from pomdpcls.solvers._trees.rollout.cuts import (
    MOST_DEPTH,
    UNAVAILABLE,
    BasePolicy,
    new_workspace,
    roll_out,
    score_moves,
)

_ROLLOUT_ROWS, _ROLLOUT_MOVES = 6000, 24
_CANDIDATES = 5  # at the least; the root tries _ROLLOUT_MOVES
_PRICE_WEIGHT = 0.5
_LEAST_ROWS_SAVED = 4.0  # a roll-out's leaf must save this many rows' mean regret, or it would fit noise


class Split(NamedTuple):
    """The choice at one node."""

    move: int  # or LEAF
    sides: Any  # (slots,)
    spend: float  # its price, summed over the rows
    value: float  # regrets and prices from here on, per case


class LookAhead:
    """Plans on an empirical problem. The nodes that most cases reach come first, in case time runs out."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem, self.clock, self._work = problem, clock, new_workspace(problem)
        self._moves = np.arange(len(problem.tariff.moves))
        self._unlocks = problem.tariff.requires[:, problem.tariff.move_tests].sum(axis=0) > 0
        self._rows = np.random.default_rng(0).permutation(len(problem.amounts))  # any prefix is a sample
        self._mass, nothing = problem.ledger.weights.sum(), problem.tariff.mask([])
        with clock.compiling():
            plain = BasePolicy(self._moves, 0.0, 0.0)
            roll_out(self._work, plain, self._rows[:1].copy(), nothing, self._moves[:1])
            regret = score_moves(self._work, BasePolicy(self._moves[:0], 0.0, 0.0), self._rows, nothing)
        self._least_saving = _LEAST_ROWS_SAVED * regret / len(self._rows)

    def rough_cost(self) -> float:
        """Return the shifted cost per case of the best greedy tree."""
        ledger = self.problem.ledger
        floor = np.average(ledger.costs.min(axis=1), weights=ledger.weights)
        return floor + self._choose(self._rows, self.problem.tariff.mask([]), 0.0).value

    def plan(self, leaf_cost: float) -> Plan:
        """Grow a tree in which each leaf saves about `leaf_cost` per case or more."""
        problem, tariff = self.problem, self.problem.tariff
        nodes = [(problem.total(self._rows), 1.0, 0)]  # totals, chance and parent
        steps: dict[int, tuple[int, float, Any]] = {}  # move, price and children
        pending = [(-self._mass, 0, 0, self._rows, tariff.mask([]))]
        while pending and not (steps and self.clock.expired()):
            minus_mass, node, depth, rows, done = heapq.heappop(pending)
            step = self._choose(rows, done, leaf_cost * self._mass)
            if step.move == LEAF or depth == MOST_DEPTH:
                continue
            test, column = tariff.moves[step.move]
            taken = step.sides[problem.ledger.slots[rows, column]]
            children = np.full(len(step.sides), OFF_PLAN)
            for side in np.unique(taken):
                part, after = rows[taken == side], done if side == UNAVAILABLE else done | tariff.mask([test])
                mass = problem.ledger.weights[part].sum()
                children[(step.sides == side) & problem.possible[column]] = len(nodes)
                heapq.heappush(pending, (-mass, len(nodes), depth + 1, part, after))
                nodes.append((problem.total(part), mass / -minus_mass, node))
            steps[node] = step.move, step.spend / -minus_mass, children
        leaf = LEAF, 0.0, np.full(problem.missing + 1, OFF_PLAN)
        chosen = (steps.get(node, leaf) for node in range(len(nodes)))
        moves, prices, children = map(np.array, zip(*chosen, strict=True))
        totals, probs, parents = map(np.array, zip(*nodes, strict=True))
        return annotate(problem, moves, children, totals, prices, probs, parents)

    def _choose(self, rows: Any, done: Any, leaf_cost: float) -> Split:
        work, weights = self._work, self.problem.ledger.weights
        stop = score_moves(work, BasePolicy(self._moves, 0.0, 0.0), rows, done)
        gains, spends, sides = work.scores.copy(), work.spends.copy(), work.sides.copy()
        opens_a_door = self._unlocks & ~done[self.problem.tariff.move_tests] & np.isfinite(gains)
        hopeful = (spends + leaf_cost < stop) & ((gains > 1e-9 * stop) | opens_a_door)
        ranked, sample, mass = self._ranked(gains, spends), rows[:_ROLLOUT_ROWS].copy(), weights[rows].sum()
        sampled = weights[sample].sum()
        least_saving = max(leaf_cost * sampled / mass, self._least_saving)
        base = BasePolicy(ranked[:_ROLLOUT_MOVES], least_saving, _PRICE_WEIGHT)
        best, least = LEAF, score_moves(work, base._replace(moves=ranked[:0]), sample, done)
        for move in ranked[hopeful[ranked]][: max(_CANDIDATES, int(_ROLLOUT_MOVES * mass / self._mass))]:
            value = roll_out(work, base, sample, done, np.array([move]))
            if value < least - (best != LEAF) * base.leaf_cost:  # a near tie goes to the better-ranked move
                best, least = int(move), value
        return Split(best, sides[best], spends[best], least / sampled)

    def _ranked(self, gains: Any, spends: Any) -> Any:
        """Order the moves: prerequisites, then in turn the best value, the most telling and the cheapest."""
        orders = [np.argsort(weight * spends - gains, kind="stable") for weight in (_PRICE_WEIGHT, 0.0, 1e3)]
        ranks = np.min([np.argsort(order) + turn / 3 for turn, order in enumerate(orders)], axis=0)
        return np.argsort(np.where(self._unlocks, -1, ranks), kind="stable")

"""Growing a tree from the top by any rule, and pruning it from the bottom by any measure."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
from pomdpcls._tables.bins import MISSING
from pomdpcls.solvers._problem import Problem

MOST_NODES = 1_000_000


class Options(NamedTuple):
    """The moves of one state."""

    totals: Floats  # (totals,) of the state itself
    tallies: Floats  # (moves, slots, totals)
    probs: Floats  # (moves, slots)
    prices: Floats  # (moves,) infinite for a move that is not open


class Plan(NamedTuple):
    """A tree with what pruning needs to know of each node."""

    tree: Tree
    totals: Floats  # (nodes, totals)
    stops: Floats  # (nodes,) the expected cost of the verdict, shifted
    prices: Floats  # (nodes,) the expected price of the move
    probs: Floats  # (nodes,) the probability of the node given its parent
    parents: NDArray[np.int64]

    def back_up(self, stops: Floats, prices: Any, probs: Any, tolerance: float) -> Bools:
        """Return the nodes at which `stops` is no worse than the best that can be had below them."""
        below = np.where(self.tree.moves == LEAF, np.inf, prices).tolist()
        weights = np.broadcast_to(probs, stops.shape).tolist()
        stop = np.zeros(len(stops), dtype=bool)
        for node in reversed(range(len(stops))):
            stop[node] = stops[node] <= below[node] + tolerance
            if node and weights[node]:
                below[self.parents[node]] += weights[node] * (stops[node] if stop[node] else below[node])
        return stop

    def stopping(self, stop: Bools) -> "Plan":
        """Return the plan that stops at the nodes in `stop`. What lay below stays, out of reach."""
        return self._replace(tree=self.tree._replace(moves=np.where(stop, LEAF, self.tree.moves)))

    def reached(self) -> Bools:
        """Return the nodes that the plan can reach."""
        reached, goes_on = [True], (self.tree.moves != LEAF).tolist()
        for parent in self.parents[1:].tolist():
            reached.append(reached[parent] and goes_on[parent])
        return np.array(reached)

    def cost(self) -> float:
        """Return the expected total cost, shifted."""
        paid = np.where(self.tree.moves == LEAF, self.stops, self.prices)
        return float((self.tree.shares * paid)[self.reached()].sum())

    def finished(self) -> Tree:
        """Return the tree without the nodes that are out of reach."""
        return self.tree.pruned(self.tree.moves == LEAF)


# Given a state's handle and a function for its options: the move or LEAF, and the children's handles.
Chooser = Callable[[Any, Callable[[], Options]], tuple[int, Any]]


def grow(problem: Problem, choose: Chooser, root: Any = None) -> Plan:
    """Grow a tree in which each move branches on every result (dissertation Table 3.1)."""
    tariff = problem.tariff
    nothing = np.zeros(len(tariff.tests), dtype=bool), np.zeros(len(tariff.columns), dtype=bool)
    pending: list[Any] = [(root, problem.everything, *nothing)]
    totals, parents, probs = [problem.total(problem.everything)], [0], [1.0]
    moves, prices, children = [], [], []
    for node, (handle, subset, done, read) in enumerate(pending):
        pending[node] = None
        options = cache(partial(_options, problem, subset, totals[node], done, read))  # leaves need none
        move, handles = choose(handle, options) if totals[node].any() else (LEAF, None)
        moves.append(move)
        prices.append(0.0 if move == LEAF else options().prices[move])
        children.append([OFF_PLAN] * (problem.missing + 1))
        if move == LEAF:
            continue
        test, column = tariff.moves[move]
        paid, read = done.copy(), read.copy()
        paid[test] = read[column] = True
        for slot in np.flatnonzero(problem.possible[column]).tolist():
            children[node][slot] = len(pending)
            after = done if slot == problem.missing else paid
            handle = None if handles is None else handles[slot]
            pending.append((handle, problem.part(subset, column, slot), after, read))
            totals.append(options().tallies[move, slot].copy())
            probs.append(options().probs[move, slot])
            parents.append(node)
        if len(pending) > MOST_NODES:
            raise InputError(f"the tree of {problem.solver} has over {MOST_NODES:,} nodes; use auto")
    return annotate(problem, *map(np.array, (moves, children, totals, prices, probs, parents)))


def annotate(
    problem: Problem, moves: Any, children: Any, totals: Floats, prices: Floats, probs: Floats, parents: Any
) -> Plan:
    """Give each node its verdict, class probabilities and share of cases."""
    empty = problem.masses(totals) == 0
    # A branch that no case took inherits its parent's verdict, unless Laplace speaks for it (3.5).
    means = problem.means(totals)[np.where(empty & (not problem.laplace), parents, np.arange(len(totals)))]
    costs = means[:, problem.costs]
    verdicts = np.argmax(costs <= costs.min(axis=1, keepdims=True) + problem.tolerance, axis=1)
    shares = probs.tolist()
    for node, parent in enumerate(parents.tolist()):
        shares[node] *= shares[parent]
    unavailable = children[:, -1]
    children[(unavailable != OFF_PLAN) & empty[unavailable], -1] = OFF_PLAN
    tree = Tree(moves, verdicts, children, means[:, problem.classes], np.array(shares))
    return Plan(tree, totals, costs.min(axis=1), prices, probs, parents)


def following(problem: Problem, moves: Any, children: Any) -> Plan:
    """Grow the tree that has these moves and children, from node 0."""
    return grow(problem, lambda at, _: (LEAF, None) if at == OFF_PLAN else (int(moves[at]), children[at]), 0)


def unrolled(problem: Problem, policy: Policy) -> Plan:
    """Unroll a known policy over the problem's states."""
    tariff, stepper = problem.tariff, policy.stepper
    if stepper.own_bins:
        raise InputError(
            'the policy to start from is a score, which has bins of its own; give it form="tree"'
        )
    if (stepper.tariff.columns, stepper.tariff.moves) != (tariff.columns, tariff.moves):
        raise InputError("the policy to start from must have the same tests and bins as the model")

    def choose(handle: Any, options: Any) -> tuple[int, Any]:
        state, seen = handle
        while isinstance(step := stepper.next_action(state), Move) and step.column in seen:
            state = stepper.observe(state, step, seen[step.column])
        if not isinstance(step, Move) or math.isinf(options().prices[tariff.moves.index(step)]):
            return LEAF, None
        codes = {code: code for code in range(tariff.columns[step.column].size)} | {problem.missing: MISSING}
        after = {s: (stepper.observe(state, step, c), seen | {step.column: c}) for s, c in codes.items()}
        return tariff.moves.index(step), after

    return grow(problem, choose, (stepper.start(), {}))


def solution_of(problem: Problem, plan: Plan, clock: Clock, planner: str) -> Solution:
    """Return a plan's policy and cost, with no claim of a bound."""
    cost = plan.cost() + problem.shift
    return Solution(problem.policy(plan.finished()), cost, seconds=clock.seconds, planner=planner)


def _options(problem: Problem, subset: Any, totals: Floats, done: Bools, read: Bools) -> Options:
    columns = problem.tariff.move_columns
    tallies = problem.tally(subset)[columns]
    probs = problem.probs(tallies, columns)
    prices = np.where(read[columns], np.inf, problem.prices(tallies, probs, done))
    return Options(totals, tallies, probs, prices)

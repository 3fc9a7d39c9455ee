"""Growing a tree from the top by any rule, and pruning it from the bottom by any measure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._costs.tariff import Bools
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
from pomdpcls._tables.bins import Floats
from pomdpcls.solvers._trees.problem import Problem

MOST_NODES = 1_000_000


class Options(NamedTuple):
    """The moves of one state."""

    totals: Floats  # (totals,) of the state itself
    tallies: Floats  # (moves, slots, totals)
    chances: Floats  # (moves, slots)
    prices: Floats  # (moves,) infinite for a move that is not open
    done: Bools  # (tests,)


class Plan(NamedTuple):
    """A tree with what pruning needs to know of each node."""

    tree: Tree
    totals: Floats  # (nodes, totals)
    stops: Floats  # (nodes,) the expected cost of the verdict, shifted
    prices: Floats  # (nodes,) the expected price of the move
    chances: Floats  # (nodes,) the probability of the node given its parent
    parents: NDArray[np.int64]

    def back_up(self, stops: Floats, prices: Any, chances: Any, tolerance: float) -> Bools:
        """Return the nodes at which `stops` is no worse than the best that can be had below them."""
        below = np.where(self.tree.moves == LEAF, np.inf, prices).tolist()
        weights = np.broadcast_to(chances, stops.shape).tolist()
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
    totals, parents, chances = [problem.total(problem.everything)], [0], [1.0]
    moves, prices, children = [], [], []
    for node, (handle, subset, done, read) in enumerate(pending):
        pending[node] = None
        options = _Lazy(problem, subset, totals[node], done, read)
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
            pending.append(
                (None if handles is None else handles[slot], problem.part(subset, column, slot), after, read)
            )
            totals.append(options().tallies[move, slot].copy())
            chances.append(options().chances[move, slot])
            parents.append(node)
        if len(pending) > MOST_NODES:
            raise InputError(
                f"the tree of {problem.solver} passed the limit of {MOST_NODES:,} nodes; use auto"
            )
    return annotate(problem, *map(np.array, (moves, children, totals, prices, chances, parents)))


def annotate(
    problem: Problem, moves: Any, children: Any, totals: Floats, prices: Floats, chances: Floats, parents: Any
) -> Plan:
    """Give each node its verdict, class probabilities and share of cases."""
    empty = problem.masses(totals) == 0
    # A branch that no case took inherits its parent's verdict, unless Laplace speaks for it (3.5).
    means = problem.means(totals)[np.where(empty & (not problem.laplace), parents, np.arange(len(totals)))]
    costs = means[:, problem.costs]
    verdicts = np.argmax(costs <= costs.min(axis=1, keepdims=True) + problem.tolerance, axis=1)
    shares = chances.tolist()
    for node, parent in enumerate(parents.tolist()):
        shares[node] *= shares[parent]
    unavailable = children[:, -1]
    children[(unavailable != OFF_PLAN) & empty[unavailable], -1] = OFF_PLAN
    tree = Tree(moves, verdicts, children, means[:, problem.classes], np.array(shares))
    return Plan(tree, totals, costs.min(axis=1), prices, chances, parents)


def following(moves: Any, children: Any) -> Chooser:
    """Return the rule that follows a tree given by its moves and children, from handle 0."""
    return lambda node, options: (LEAF, None) if node == OFF_PLAN else (int(moves[node]), children[node])


class _Lazy:
    """A state's options, worked out on first use, since leaves need none."""

    def __init__(self, problem: Problem, subset: Any, totals: Floats, done: Bools, read: Bools) -> None:
        self._state = problem, subset, totals, done, read
        self._options: Options | None = None

    def __call__(self) -> Options:
        if self._options is None:
            problem, subset, totals, done, read = self._state
            columns = problem.tariff.move_columns
            tallies = problem.tally(subset)[columns]
            chances = problem.chances(tallies, columns)
            prices = np.where(read[columns], np.inf, problem.prices(tallies, chances, done))
            self._options = Options(totals, tallies, chances, prices, done)
        return self._options

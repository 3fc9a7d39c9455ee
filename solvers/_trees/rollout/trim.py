"""The smallest subtree of nearly the same cost, or the best one within a number of leaves."""

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls._policies.tree import LEAF
from pomdpcls.solvers._trees.plan import Plan


class Subtrees:
    """The least cost of a plan's prunings, for each number of leaves, by dynamic programming."""

    def __init__(self, plan: Plan) -> None:
        self._plan, tree = plan, plan.tree
        self._costs: dict[int, Floats] = {}  # by node: the least cost with exactly i leaves, at index i
        self._before: dict[int, Floats] = {}  # by node: the same for its parent's move and its elder siblings
        for node in reversed(np.flatnonzero(plan.reached()).tolist()):
            costs = np.full(2, np.inf)
            if tree.moves[node] != LEAF:
                costs = np.array([tree.shares[node] * plan.prices[node]])
                for child in tree.branches(node):
                    self._before[child], costs = costs, _combine(costs, self._costs[child])
            costs = np.append(costs, np.inf) if len(costs) < 2 else costs
            costs[1] = min(costs[1], tree.shares[node] * plan.stops[node])
            self._costs[node] = costs

    @property
    def costs(self) -> Floats:
        """The least cost with at most i leaves, at index i."""
        return np.minimum.accumulate(self._costs[0])

    def smallest(self, slack: float, max_leaves: int | None) -> Plan:
        """Return the smallest pruning within `slack` of the best that `max_leaves` allows."""
        costs = self.costs[: None if max_leaves is None else max_leaves + 1]
        plan, tree = self._plan, self._plan.tree
        stop = np.zeros(len(tree.moves), dtype=bool)
        pending = [(0, int(np.argmax(costs <= costs[-1] + slack)))]
        while pending:
            node, leaves = pending.pop()
            stop[node] = leaves == 1 and self._costs[node][1] >= tree.shares[node] * plan.stops[node]
            for child in () if stop[node] else reversed(tree.branches(node)):
                before, own = self._before[child], self._costs[child]
                shares = np.arange(max(1, leaves - len(before) + 1), min(len(own), leaves + 1))
                share = int(shares[np.argmin(own[shares] + before[leaves - shares])])
                pending.append((child, share))
                leaves -= share
        return plan.stopping(stop)


def _combine(first: Floats, second: Floats) -> Floats:
    """Return the least sum of one entry of each, for each sum of their indices."""
    short, long = sorted((first, second), key=len)
    sums = np.full(len(first) + len(second) - 1, np.inf)
    for offset, cost in enumerate(short):
        window = sums[offset : offset + len(long)]
        np.minimum(window, long + cost, out=window)
    return sums

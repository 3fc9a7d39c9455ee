"""Making a grown tree better and smaller."""

from dataclasses import replace

import numpy as np

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.solvers._trees.rollout.nodes import Node, merged


def polished(node: Node, leaf_cost: float) -> Node:
    """Move each cut to where it costs least, given what follows on its two sides, or drop it."""
    if node.kids and node.sides[:-1].max() == 1:
        model, column = node.evidence.model, node.evidence.tariff.columns[node.column]
        rows = node.group.rows[model.slots[node.group.rows, node.column] < column.size]
        dearer = node.kids[0].paid(model, rows) - node.kids[1].paid(model, rows)
        extra = np.bincount(model.slots[rows, node.column], model.weights[rows] * dearer, column.size)
        now, first = node.sides[: column.size], node.sides[0]
        free = [now, np.where(extra == 0, now, extra > 0)] if column.categories else [now]
        cuts = np.arange(column.size + 1)[:: column.size if column.categories else 1]
        options = np.vstack([free, (np.arange(column.size) >= cuts[:, None]) != first])
        sizes = (options == 0).any(axis=1) * node.kids[0].leaves + options.any(axis=1) * node.kids[1].leaves
        costs = (options == 0) @ extra + leaf_cost * sizes
        if costs.min() < costs[0] - 1e-9 * node.stop:
            ties = np.flatnonzero(costs == costs.min())
            node = _with_sides(node, np.append(options[ties[len(ties) // 2]], node.sides[column.size :]))
    return replace(node, kids=tuple(polished(kid, leaf_cost) for kid in node.kids))


def supported(node: Node) -> Node:
    """Give each branch without a real case to its neighbour, and stop where going on saves them nothing."""
    if not node.kids:
        return node
    evidence, real, sides = node.evidence, node.group.real, np.unique(node.sides[:-1])
    kept = sides[[evidence.supports(node.kids[side].group.real) for side in sides]]
    if len(kept) < len(sides):
        return supported(_with_sides(node, merged(node.sides, kept))) if len(kept) else node.stopped()
    node = replace(node, kids=tuple(map(supported, node.kids)))
    savings = evidence.real.costs[real, node.verdict] - node.paid(evidence.real, real)
    return node if node.stop > node.cost and evidence.convinces(real, savings) else node.stopped()


def without_exceptions(node: Node) -> Node:
    """Treat all cases as most are treated, wherever a free look at their history does not clearly pay."""
    node = replace(node, kids=tuple(map(without_exceptions, node.kids)))
    evidence, real = node.evidence, node.group.real
    if not node.kids or not evidence.tariff.known[evidence.tariff.move_tests[node.move]]:
        return node
    plain = supported(node.like(max(node.kids, key=lambda kid: len(kid.group.rows))))
    savings = plain.paid(evidence.real, real) - node.paid(evidence.real, real)
    return (
        node
        if evidence.real.weights[real] @ savings > tuned.EXCEPTION * evidence.noise(real, savings)
        else plain
    )


def _with_sides(node: Node, sides: Indices) -> Node:
    return node.like(replace(node, sides=sides))


class Prunings:
    """A tree's cheapest pruning for each number of leaves, by dynamic programming."""

    def __init__(self, node: Node) -> None:
        self._node, self._kids = node, [Prunings(kid) for kid in node.kids]
        self._before = [np.array([node.spend])]  # the least costs of the move with its first few kids
        for kid in self._kids:
            self._before.append(_combine(self._before[-1], kid.costs))
        self.costs: Floats = self._before.pop() if node.kids else np.full(2, np.inf)  # by number of leaves
        self.costs[1] = min(self.costs[1], node.stop)

    def of(self, leaves: int) -> Node:
        """Return the cheapest pruning with exactly this many leaves."""
        if leaves == 1 and self.costs[1] >= self._node.stop:
            return self._node.stopped()
        kids = []
        for kid, before in zip(self._kids[::-1], self._before[::-1], strict=True):
            shares = np.arange(max(1, leaves - len(before) + 1), min(len(kid.costs), leaves + 1))
            share = int(shares[np.argmin(kid.costs[shares] + before[leaves - shares])])
            kids.append(kid.of(share))
            leaves -= share
        return replace(self._node, kids=tuple(kids[::-1]))

    def at(self, leaf_cost: float) -> Node:
        """Return the cheapest pruning if each leaf costs this much."""
        return self.of(int(np.argmin(self.costs + leaf_cost * np.arange(len(self.costs)))))


def _combine(first: Floats, second: Floats) -> Floats:
    """Return the least sum of one entry of each, for each sum of their indices."""
    short, long = sorted((first, second), key=len)
    sums = np.full(len(first) + len(second) - 1, np.inf)
    for offset, cost in enumerate(short):
        window = sums[offset : offset + len(long)]
        np.minimum(window, long + cost, out=window)
    return sums

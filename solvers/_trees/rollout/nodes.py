"""Trees under construction. A node holds the cases that reach it, so that any part can be planned again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
from pomdpcls.solvers._trees.evidence import CaseTable, Evidence, Group


@dataclass(eq=False)
class Node:
    """A point in a tree. Its costs are totals over the model's cases there, not means."""

    evidence: Evidence
    group: Group
    verdict: int
    stop: float  # the cost of the verdict
    move: int = LEAF
    spend: float = 0.0  # the cost of the move
    sides: Any = None  # (slots,) the kid that each result leads to, or OFF_PLAN
    kids: tuple["Node", ...] = ()
    spare: "Node | None" = None  # the plan for an unavailable test that has no kid, made for all these cases
    round: tuple[int, ...] = ()  # the tests that are ordered together here, the move's own among them

    @classmethod
    def leaf(cls, evidence: Evidence, group: Group) -> "Node":
        """Return the best verdict for a group."""
        costs = evidence.model.weights[group.rows] @ evidence.model.costs[group.rows]
        verdict = int(np.argmax(costs <= costs.min() * (1 + 1e-11)))
        return cls(evidence, group, verdict, float(costs[verdict]))

    @property
    def column(self) -> int:
        """The column that is read here."""
        return self.evidence.tariff.moves[self.move].column

    @property
    def leaves(self) -> int:
        """The number of leaves, without those of spares."""
        return sum(kid.leaves for kid in self.kids) or 1

    @property
    def cost(self) -> float:
        """The cost from here on."""
        return self.spend + sum(kid.cost for kid in self.kids) if self.kids else self.stop

    @property
    def orders(self) -> bool:
        """Whether any test is ordered from here on, beyond those known from the start."""
        tariff = self.evidence.tariff
        return any(not tariff.known[tariff.move_tests[node.move]] for node in self.below() if node.kids)

    def below(self) -> Iterator["Node"]:
        """Yield this node and those below it, but no spare."""
        yield self
        for kid in self.kids:
            yield from kid.below()

    def stopped(self) -> "Node":
        """Return the node as a leaf."""
        return Node(self.evidence, self.group, self.verdict, self.stop)

    def split(
        self, move: int, sides: Any, kids: tuple["Node", ...] = (), round: Sequence[int] = ()
    ) -> "Node":
        """Return the node with a move, followed by leaves or by the moves of `kids`.

        A side that none of the model's cases takes is handed to its neighbour.
        """
        evidence, group, column = self.evidence, self.group, self.evidence.tariff.moves[move].column
        slots = evidence.model.slots[group.rows, column]
        taken = np.unique(sides[slots[slots != len(sides) - 1]])
        if not len(taken) or not evidence.allows(group, move):
            return self.stopped()
        gaps, round = (slots == len(sides) - 1).any(), round and evidence.together(group, move, round)
        gap_kid, sides = sides[-1], np.searchsorted(taken, merged(sides, taken))
        sides[-1] = len(taken) if gaps else OFF_PLAN
        parts, real, grown = sides[slots], sides[evidence.real.slots[group.real, column]], []
        for side, old in enumerate([*taken, gap_kid][: len(taken) + gaps]):
            after = (evidence.after if side < len(taken) else evidence.lacking)(group, move, round)
            kid = Node.leaf(
                evidence, after._replace(rows=group.rows[parts == side], real=group.real[real == side])
            )
            grown.append(kid.like(kids[old]) if 0 <= old < len(kids) else kid)
        spend = evidence.model.weights[group.rows] @ evidence.model.prices(
            move, group.rows, group.done, round
        )
        return replace(
            self, move=move, spend=float(spend), sides=sides, kids=tuple(grown), round=tuple(round)
        )

    def like(self, other: "Node") -> "Node":
        """Return the node with the moves of another tree, less those that divide nothing and open nothing."""
        if not other.kids:
            return self.stopped()
        node, tariff = self.split(other.move, other.sides, other.kids, other.round), self.evidence.tariff
        if len(node.kids) != 1:
            return node
        test = tariff.move_tests[node.move]
        needed = any(tariff.requires[tariff.move_tests[n.move], test] for n in node.below() if n.kids)
        return node if needed and not self.group.done[test] else self.like(node.kids[0])

    def paid(self, table: CaseTable, rows: Indices) -> Floats:
        """Return what any rows would cost from here on."""
        costs = table.costs[rows, self.verdict]
        if self.kids:
            sides = self.sides[table.slots[rows, self.column]]
            for side, kid in [*enumerate(self.kids), (OFF_PLAN, self.spare)]:
                if kid and (here := sides == side).any():
                    costs[here] = kid.paid(table, rows[here])
            costs += table.prices(self.move, rows, self.group.done, self.round)
        return costs


def merged(sides: Any, kept: Any) -> Any:
    """Return `sides` with each result that is on none of the `kept` ones sent where its nearest goes."""
    results, sound = np.arange(len(sides) - 1), np.flatnonzero(np.isin(sides[:-1], kept))
    return np.append(sides[sound[np.abs(results[:, None] - sound).argmin(axis=1)]], sides[-1])


def as_tree(root: Node) -> Tree:
    """Return the finished tree. A spare's figures are those of all the cases that it was planned for."""
    evidence, nodes, children = root.evidence, [root], []
    for node in nodes:
        children.append(np.full(evidence.problem.missing + 1, OFF_PLAN))
        if node.kids:
            open_ = np.append(evidence.problem.possible[node.column, :-1], node.sides[-1] != OFF_PLAN)
            children[-1][open_] = len(nodes) + node.sides[open_]
            nodes += node.kids
            if node.spare:
                children[-1][-1] = len(nodes)
                nodes.append(node.spare)
    masses = np.array([evidence.model.counts[node.group.rows].sum(axis=0) for node in nodes])
    counts = np.array([evidence.real.counts[node.group.real].sum(axis=0) for node in nodes])
    moves, verdicts = np.array([(node.move, node.verdict) for node in nodes]).T
    mixes, spares = masses / masses.sum(axis=1, keepdims=True), np.array([bool(node.spare) for node in nodes])
    tree = Tree(moves, verdicts, np.array(children), mixes, evidence.shares(counts), counts, spares)
    rounds = np.array([evidence.tariff.mask(node.round) for node in nodes])
    return tree._replace(rounds=rounds) if rounds.any() else tree

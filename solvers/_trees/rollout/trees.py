"""From a grown tree to one that can be handed over: small, borne out, and ready for unavailable tests.

A split stays only if real cases take every branch and it saves cost on them. A plan for an unavailable test
looks at results that are known from the start only if that saves two standard errors on the real cases, so
that a lost sample does not end in a verdict from the history alone on slight grounds.
"""

from dataclasses import replace

import numpy as np

from pomdpcls._base import Clock, tuned
from pomdpcls._policies.tree import LEAF, OFF_PLAN
from pomdpcls.solvers._trees.evidence import Evidence, Group
from pomdpcls.solvers._trees.plan import Plan
from pomdpcls.solvers._trees.rollout.look_ahead import QUICK, THOROUGH, Effort, LookAhead
from pomdpcls.solvers._trees.rollout.monotone import monotone
from pomdpcls.solvers._trees.rollout.nodes import Node
from pomdpcls.solvers._trees.rollout.regrouping import regrouped
from pomdpcls.solvers._trees.rollout.trim import Prunings, polished, supported, without_exceptions


class TreePlanner:
    """Plans trees on one body of evidence."""

    def __init__(self, evidence: Evidence, clock: Clock) -> None:
        self.evidence, self.clock, self._look = evidence, clock, LookAhead(evidence, clock)
        self.rough_cost = self._look.rough_cost()  # per case
        self._looks = [self._look]
        if evidence.tariff.delays.any():
            self._looks.append(LookAhead(evidence, clock, tuned.TREE_WAIT))
        self.leaf_cost = tuned.LEAF_COST * self.rough_cost * evidence.mass

    def main(self, group: Group, effort: Effort = THOROUGH) -> Node:
        """Return the best tree found for a group, without its spares."""
        return self.directed(self._grown(group, self._share(group) * self.leaf_cost, effort))

    def directed(self, tree: Node) -> Node:
        """Return the pruning that is best once it keeps to the directions. A larger one may break more."""
        if not self.evidence.directions.any():
            return tree
        prunings = Prunings(tree)
        sizes = np.flatnonzero(np.isfinite(prunings.costs))
        tried = sizes[np.geomspace(1, len(sizes), tuned.DIRECTED_SIZES).round().astype(int) - 1]
        return min((monotone(prunings.of(leaves)) for leaves in np.unique(tried)), key=self.charged)

    def charged(self, tree: Node) -> float:
        """Return a tree's cost with a charge for each leaf."""
        return tree.cost + self.leaf_cost * tree.leaves

    def adopt(self, plan: Plan) -> Node:
        """Return another planner's tree as nodes, held to the same tests as one's own."""
        tree, root = plan.finished(), Node.leaf(self.evidence, self.evidence.everyone)

        def shape(node: int) -> Node:
            if tree.moves[node] == LEAF:
                return root
            kids = tree.branches(node)
            sides = np.array(
                [OFF_PLAN if kid == OFF_PLAN else kids.index(kid) for kid in tree.children[node]]
            )
            return replace(
                root, move=tree.moves[node], sides=sides, kids=tuple(map(shape, kids)), round=tree.round(node)
            )

        return self.directed(_pruned(root.like(shape(0)), self.leaf_cost))

    def limited(self, largest: Node, most: int) -> Node:
        """Return the best tree of at most so many leaves, with its spares.

        Each size must beat the best smaller one both under the model and on the real cases, and no candidate
        depends on `most`, so that a higher limit never costs more.
        """
        group, real, saving = largest.group, self.evidence.real, largest.stop - largest.cost
        grown = (self._grown(group, max(share * saving, self.leaf_cost), THOROUGH) for share in tuned.LADDER)
        pool, gaps = [Prunings(tree) for tree in (largest, *grown)], np.isnan(real.values).any()
        best, least = largest.stopped(), real.weights @ largest.stopped().paid(real, group.real)
        for leaves in range(2, min(most, max(largest.leaves, 2)) + 1):
            trees = [prunings.of(leaves) for prunings in pool if leaves < len(prunings.costs)]
            trees = [regrouped(tree) for tree in trees if tree.leaves <= leaves]
            if leaves <= tuned.MOST_POLISHED and not self.clock.expired():
                trees = [supported(polished(tree, 0.0)) for tree in trees]
            for tree in sorted(trees, key=lambda tree: tree.cost):
                if tree.cost >= best.cost:
                    break
                tree = self.with_spares(tree) if gaps else tree
                if (cost := real.weights @ tree.paid(real, group.real)) <= least:
                    best, least = tree, cost
        return best if gaps else self.with_spares(best)

    def with_spares(self, node: Node, chance: float = 1.0) -> Node:
        """Plan for each test being unavailable, over all the cases that reach it.

        The less `chance` that a plan is needed, the more each of its leaves must save.
        """
        if not node.kids:
            return node
        absent = node.kids[-1]
        if node.sides[-1] != OFF_PLAN and not absent.kids and self._share(absent.group) < tuned.RARE_GAP:
            node = replace(node, sides=np.append(node.sides[:-1], OFF_PLAN), kids=node.kids[:-1])
        node = replace(node, kids=tuple(self.with_spares(kid, chance) for kid in node.kids))
        if node.column in node.group.read or node.sides[-1] != OFF_PLAN:
            return node
        group = self.evidence.lacking(node.group, node.move, node.round)
        chance *= self.evidence.absence(node.column)
        spare = without_exceptions(self._grown(group, self.leaf_cost / chance, QUICK))
        return replace(node, spare=self.with_spares(spare, chance))

    def _share(self, group: Group) -> float:
        return float(self.evidence.model.weights[group.rows].sum()) / self.evidence.mass

    def _grown(self, group: Group, leaf_cost: float, effort: Effort) -> Node:
        trees = [
            self._trimmed(regrouped(look.grow(group, leaf_cost, effort)), leaf_cost) for look in self._looks
        ]
        return min(trees, key=lambda tree: tree.cost + leaf_cost * tree.leaves)

    def _trimmed(self, tree: Node, leaf_cost: float) -> Node:
        if not self.clock.expired():
            tree = polished(Prunings(tree).at(leaf_cost / 2), leaf_cost / 2)
        return _pruned(tree, leaf_cost)


def _pruned(tree: Node, leaf_cost: float) -> Node:
    """Return a tree without the branches that real cases do not bear out, or that save too little."""
    return regrouped(Prunings(supported(tree)).at(leaf_cost))

"""Policies that are decision trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Bools, Codes, Floats, reachable
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.stepper import Fork, State, Stepper
from pomdpcls._tables.bins import MISSING, UNSEEN

LEAF = -1
OFF_PLAN = -1


class Tree(NamedTuple):
    """A tree as flat arrays. Node 0 is the root, and a child comes after its parent.

    Several results may share a child, and a node may read again, at no charge, a column that was
    bought above it. A spare is a child for MISSING that was planned over all of its parent's cases, as if
    none had a result; its figures are those of them all.
    """

    moves: NDArray[np.int64]  # (nodes,) index into the tariff's moves, or LEAF
    verdicts: NDArray[np.int64]  # (nodes,) the verdict on stopping here
    children: NDArray[np.int64]  # (nodes, results + 1) or OFF_PLAN; the last is for MISSING
    probabilities: Floats  # (nodes, classes)
    shares: Floats  # (nodes,) the probability of reaching the node, under the model
    counts: Floats | None = None  # (nodes, classes) the real cases that reach the node
    spares: Bools | None = None  # (nodes,) whether the node has a spare
    rounds: Bools | None = None  # (nodes, tests) those that are ordered together before the node's move

    @property
    def leaves(self) -> int:
        """The number of leaves, without those of spares."""
        children = self.children.copy()
        if self.spares is not None:
            children[self.spares, MISSING] = OFF_PLAN
        return int((self.moves == LEAF)[reachable(children, np.array([0]))].sum())

    def has_spare(self, node: int) -> bool:
        """Tell whether a node's child for MISSING is a spare."""
        return self.spares is not None and bool(self.spares[node])

    def round(self, node: int) -> tuple[int, ...]:
        """Return the tests that are ordered together at a node, if any."""
        if self.rounds is None or self.moves[node] == LEAF:
            return ()
        return tuple(np.flatnonzero(self.rounds[node]).tolist())

    def branches(self, node: int) -> list[int]:
        """Return a node's distinct children, in the order of its results."""
        return [child for child in dict.fromkeys(self.children[node].tolist()) if child != OFF_PLAN]

    def pruned(self, stop: Bools) -> "Tree":
        """Return the tree with the nodes in `stop` made leaves."""
        children = np.where(stop[:, None], OFF_PLAN, self.children)
        kept = reachable(children, np.array([0]))
        children = np.where(children == OFF_PLAN, OFF_PLAN, (np.cumsum(kept) - 1)[children])
        tree = self._replace(moves=np.where(stop, LEAF, self.moves), children=children)
        return Tree._make(None if field is None else field[kept] for field in tree)


class TreeStepper(Stepper):
    """A policy that follows a decision tree."""

    def __init__(self, tariff: Tariff, fallback: Fallback, tree: Tree) -> None:
        super().__init__(tariff, fallback)
        self.tree = tree

    def start(self) -> State:
        return State(0, self.tree.probabilities[0])

    def planned_moves(self) -> set[Move]:
        tree, nodes = self.tree, np.flatnonzero(self.tree.moves != LEAF).tolist()
        together = {test for node in nodes for test in tree.round(node)}
        return {*(self.tariff.moves[move] for move in tree.moves[nodes]), *self.tariff.moves_of([*together])}

    def _planned(self, state: State) -> Move | int:
        if self._stops(state):
            return int(self.tree.verdicts[state.place])
        return self.tariff.moves[self.tree.moves[state.place]]

    def _round(self, state: State) -> tuple[int, ...]:
        return () if self.tree.rounds is None or self._stops(state) else self.tree.round(state.place)

    def _stops(self, state: State) -> bool:
        tree, tariff, node = self.tree, self.tariff, state.place
        if tree.moves[node] == LEAF or (tree.spares is None and tree.rounds is None):
            return bool(tree.moves[node] == LEAF)
        # An unseen result is paid for and leads to a spare, which may then be beyond the budget. And a
        # prerequisite that was ordered in a round may have given no result.
        tests = tree.round(node) or [tariff.moves[tree.moves[node]].test]
        unasked = [test for test in tests if not any(test in earlier for earlier in state.rounds)]
        return not self._allowed(unasked, state.ordered)

    def telling_gaps(self) -> set[int]:
        """Absence tells if it alone turns the verdict, or halves the risk of it."""
        tree, outcomes, found = self.tree, self.fallback.outcomes, set()
        risks = tree.probabilities @ (outcomes - outcomes.min(axis=1, keepdims=True))
        for node in np.flatnonzero((tree.moves != LEAF) & (tree.children[:, MISSING] != OFF_PLAN)):
            child = tree.children[node, MISSING]
            verdict = tree.verdicts[child]
            if verdict != tree.verdicts[node] or 2 * risks[child, verdict] < risks[node, verdict]:
                found.add(self.tariff.moves[tree.moves[node]].column)
        return found

    def _advance(self, state: State, move: Move, code: int) -> tuple[int, Floats] | None:
        planned = code != UNSEEN or self.tree.has_spare(state.place)
        child = int(self.tree.children[state.place, max(code, MISSING)]) if planned else OFF_PLAN
        return None if child == OFF_PLAN else (child, self.tree.probabilities[child])

    def _branches(self, state: State, codes: Codes) -> Codes:
        if state.place is None:
            return codes
        children = self.tree.children[state.place, :-1].tolist()
        firsts = [code if child == OFF_PLAN else children.index(child) for code, child in enumerate(children)]
        return np.array([*firsts, UNSEEN, MISSING], dtype=np.int8)[codes]

    def forks(self, state: State, move: Move, codes: Sequence[int], share: float) -> list[Fork]:
        tree, groups = self.tree, dict[tuple[int, int], list[int]]()
        for code in codes:
            child = int(tree.children[state.place, code])
            # A missing result is not charged, and the fallback weighs each result for itself.
            apart = code if code == MISSING or child == OFF_PLAN else len(tree.children[0])
            groups.setdefault((child, apart), []).append(code)
        counted, shared = {OFF_PLAN}, []
        for (child, _), group in groups.items():
            shared.append((tuple(group), 0.0 if child in counted else float(tree.shares[child])))
            counted.add(child)
        return shared

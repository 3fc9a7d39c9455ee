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
    bought above it.
    """

    moves: NDArray[np.int64]  # (nodes,) index into the tariff's moves, or LEAF
    verdicts: NDArray[np.int64]  # (nodes,) the verdict on stopping here
    children: NDArray[np.int64]  # (nodes, results + 1) or OFF_PLAN; the last is for MISSING
    probabilities: Floats  # (nodes, classes)
    shares: Floats  # (nodes,) the probability of reaching the node, under the model

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return int((self.moves == LEAF).sum())

    def branches(self, node: int) -> list[int]:
        """Return a node's distinct children, in the order of its results."""
        return [child for child in dict.fromkeys(self.children[node].tolist()) if child != OFF_PLAN]

    def pruned(self, stop: Bools) -> "Tree":
        """Return the tree with the nodes in `stop` made leaves."""
        children = np.where(stop[:, None], OFF_PLAN, self.children)
        kept = reachable(children, np.array([0]))
        children = np.where(children == OFF_PLAN, OFF_PLAN, (np.cumsum(kept) - 1)[children])
        tree = self._replace(moves=np.where(stop, LEAF, self.moves), children=children)
        return Tree._make(field[kept] for field in tree)


class TreeStepper(Stepper):
    """A policy that follows a decision tree."""

    def __init__(self, tariff: Tariff, fallback: Fallback, tree: Tree) -> None:
        super().__init__(tariff, fallback)
        self.tree = tree

    def start(self) -> State:
        return State(0, self.tree.probabilities[0])

    def _planned(self, state: State) -> Move | int:
        move = self.tree.moves[state.place]
        return int(self.tree.verdicts[state.place]) if move == LEAF else self.tariff.moves[move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[int, Floats] | None:
        child = OFF_PLAN if code == UNSEEN else int(self.tree.children[state.place, code])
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
            if child != OFF_PLAN or code != MISSING or len(codes) == 1:
                # A missing result is not charged, and the fallback weighs each result for itself.
                apart = code if code == MISSING or child == OFF_PLAN else len(tree.children[0])
                groups.setdefault((child, apart), []).append(code)
        counted, shared = {OFF_PLAN}, []
        for (child, _), group in groups.items():
            shared.append((tuple(group), 0.0 if child in counted else float(tree.shares[child])))
            counted.add(child)
        return shared

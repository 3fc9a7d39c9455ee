"""Policies that are decision trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.policy import Policy, State
from pomdpcls._tables.bins import MISSING, UNSEEN, Floats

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

    def pruned(self, stop: NDArray[np.bool_]) -> "Tree":
        """Return the tree with the nodes in `stop` made leaves."""
        moves = np.where(stop, LEAF, self.moves)
        children = np.where(stop[:, None], OFF_PLAN, self.children)
        reached = np.zeros(len(moves) + 1, dtype=bool)  # the spare slot takes OFF_PLAN
        level = np.array([0])
        while len(level):
            reached[level] = True
            level = np.unique(children[level])
            level = level[level != OFF_PLAN]
        numbers = np.where(reached, np.cumsum(reached) - 1, OFF_PLAN)
        kept = reached[:-1]
        return Tree(
            moves[kept],
            self.verdicts[kept],
            numbers[children[kept]],
            self.probabilities[kept],
            self.shares[kept],
        )


class TreePolicy(Policy):
    """A policy that follows a decision tree."""

    def __init__(self, tariff: Tariff, fallback: Fallback, tree: Tree) -> None:
        super().__init__(tariff, fallback)
        self._tree = tree

    def _start(self) -> State:
        return State(0, self._tree.probabilities[0])

    def _planned(self, state: State) -> Move | int:
        move = self._tree.moves[state.place]
        return int(self._tree.verdicts[state.place]) if move == LEAF else self._tariff.moves[move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[int, Floats] | None:
        child = OFF_PLAN if code == UNSEEN else int(self._tree.children[state.place, code])
        return None if child == OFF_PLAN else (child, self._tree.probabilities[child])

    def _branches(self, state: State, codes: NDArray[np.int8]) -> NDArray[np.int8]:
        if state.place is None:
            return codes
        children = self._tree.children[state.place, :-1].tolist()
        firsts = [code if child == OFF_PLAN else children.index(child) for code, child in enumerate(children)]
        return np.array([*firsts, UNSEEN, MISSING], dtype=np.int8)[codes]

"""Policies that are decision trees."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Bools, Codes, Floats, Indices, reachable
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.features import BARS
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.stepper import Packed, Renumbering, State, Stepper, present_fields
from pomdpcls._policies.unrolling import Question, UnrolledSteps, Unroller, Waypoint
from pomdpcls._tables.bins import MISSING, MOST_RESULTS, UNSEEN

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

    def steps(self) -> UnrolledSteps:
        return UnrolledSteps(_TreeUnroller(self))

    def pack(self) -> Packed:
        tree = self.tree
        return Packed(
            {}, present_fields(tree), 3 if tree.rounds is not None else 1 if tree.counts is None else 2
        )

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        moves = stored.integers("moves", (None,), LEAF, len(tariff.moves))
        nodes = len(moves)
        require(nodes, "the tree is empty")
        children = stored.integers("children", (nodes, None), OFF_PLAN, nodes)
        sizes = np.array([tariff.columns[move.column].size for move in tariff.moves])
        needed = sizes[moves[moves != LEAF]].max(initial=0)
        require(needed < children.shape[1] <= MOST_RESULTS + 1, "the tree has the wrong number of branches")
        require(
            ((children == OFF_PLAN) | (children > np.arange(nodes)[:, None])).all(), "the tree has a loop"
        )
        verdicts = stored.integers("verdicts", (nodes,), 0, len(tariff.verdicts))
        probabilities = stored.probabilities("probabilities", (nodes, len(tariff.classes)))
        tree = Tree(
            moves, verdicts, children, probabilities, stored.probabilities("shares", (nodes,), axis=None)
        )
        if "counts" in stored.arrays:
            spares = stored.array("spares", "b", (nodes,))
            require((children[spares, MISSING] != OFF_PLAN).all(), "a spare is missing")
            tree = tree._replace(counts=stored.floats("counts", probabilities.shape, 0.0), spares=spares)
        return cls(tariff, fallback, tree._replace(rounds=stored_rounds(stored, tariff, moves)))

    def renumbered(self, back: Renumbering, tariff: Tariff, fallback: Fallback) -> Self:
        tree = self.tree
        children, columns = tree.children.copy(), tariff.move_columns[tree.moves]
        for column in np.unique(columns[tree.moves != LEAF]).tolist():
            nodes = (columns == column) & (tree.moves != LEAF)
            children[nodes] = children[nodes][:, back.slots(column, children.shape[1])]
        tree = tree._replace(
            verdicts=back.verdicts[tree.verdicts],
            children=children,
            probabilities=tree.probabilities[:, back.classes],
            counts=None if tree.counts is None else tree.counts[:, back.classes],
        )
        return type(self)(tariff, fallback, tree)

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


class _TreeUnroller(Unroller):
    """A tree has an end, and its own figures."""

    finite = True

    def __init__(self, stepper: TreeStepper) -> None:
        super().__init__(stepper)
        self._tree = stepper.tree

    def figures(self, point: Waypoint) -> tuple[float, Floats | None]:
        tree, node = self._tree, point.state.place
        if node is None:
            return 0.0, None
        return float(tree.shares[node]), None if tree.counts is None else tree.counts[node]

    def has_spare(self, state: State) -> bool:
        return self._tree.has_spare(state.place)

    def question(self, point: Waypoint) -> Question | int:
        tree, tariff, state, asked = self._tree, self.tariff, point.state, super().question(point)
        if (node := state.place) is None or tree.moves[node] == LEAF:
            return asked
        move, tests = tariff.moves[tree.moves[node]], tree.round(node)
        if not (state.rounds and tariff.features & BARS):
            return asked._replace(tests=tests or asked.tests) if isinstance(asked, Question) else asked
        # What is allowed depends on which results came in, so the step must check it.
        if any(move.test in earlier for earlier in state.rounds):
            return Question(move, tests or self.to_order(state, move))
        return Question(move, tests or (move.test,), int(tree.verdicts[node]))


def stored_rounds(stored: Stored, tariff: Tariff, moves: Indices) -> Bools | None:
    """Return the tests that are ordered together before each of the moves, if a file has any."""
    if "rounds" not in stored.arrays:
        return None
    rounds = stored.array("rounds", "b", (len(moves), len(tariff.tests))) & (moves != LEAF)[:, None]
    own = rounds[np.arange(len(moves)), tariff.move_tests[moves]]
    require((own == rounds.any(axis=1)).all(), "a round lacks its own test")
    return rounds

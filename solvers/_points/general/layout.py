"""How a model's states lie on the device: all together, once for each step of a horizon, or in blocks."""

from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls.solvers._points.dynamics import SparseTransitions
from pomdpcls.solvers._points.general.blocks import Partition, find_blocks
from pomdpcls.solvers._points.general.policy import AlphaVectors, SparseAlphaVectors
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans

_SMALLEST = (4, 16, 8)  # actions, states, observations: small models share one compiled shape


class Layout:
    """One block of all the states. Padding adds copies of the last action, and things that never happen."""

    def __init__(self, problem: HostPOMDP) -> None:
        self.problem, shape = problem, problem.observations.shape
        self.shape = tuple(np.maximum(shape, _SMALLEST).tolist()) if problem.states <= _SMALLEST[1] else shape
        self._actions = np.arange(self.shape[0]).clip(max=problem.actions - 1)
        self.nexts = np.zeros((1, self.shape[0]), np.intp)  # (blocks, actions)

    def tables(self) -> tuple[Any, Floats, Floats]:
        """Return the transitions, observations and rewards."""
        problem, (actions, states, _) = self.problem, self.shape
        moves: Any = [problem.moves[action] for action in self._actions]
        if states != problem.states or not problem.is_sparse:
            moves = np.array([problem.transitions[action].toarray() for action in self._actions])
            moves = padded(moves, (actions, states, states))
        rewards = padded(problem.rewards[self._actions], (actions, states))
        return moves, padded(problem.observations[self._actions], self.shape), rewards

    def by_block(self, stages: list[Floats]) -> Floats:
        """Lay out values (A, S), which are given for each step of a horizon, as (blocks, actions, states)."""
        return padded(np.array(stages)[:, self._actions], (len(self.nexts), *self.shape[:2]))

    def locate(self, beliefs: Floats, step: int) -> tuple[Floats, Indices]:
        """Return beliefs over their blocks' states, and the blocks."""
        return padded(beliefs, (len(beliefs), self.shape[1])), np.zeros(len(beliefs), np.intp)

    def unpadded(self, plans: Plans) -> Plans:
        """Return plans in the model's own sizes."""
        problem, (vectors, actions, successors) = self.problem, plans
        return Plans(vectors[:, : problem.states], self._actions[actions], successors[:, : problem.signals])

    def policy(self, plans: Plans, blocks: Indices, blind: list[Floats]) -> AlphaVectors:
        """Return a closed set of plans, in the order of their `blocks`, as a policy for the model."""
        return AlphaVectors(*self.unpadded(plans))


class StagedLayout(Layout):
    """A block for each step of the horizon, and a last one in which nothing is left to earn."""

    def __init__(self, problem: HostPOMDP, horizon: int) -> None:
        super().__init__(problem)
        self.nexts = self.nexts + np.arange(1, horizon + 2).clip(max=horizon)[:, None]

    def locate(self, beliefs: Floats, step: int) -> tuple[Floats, Indices]:
        beliefs, blocks = super().locate(beliefs, step)
        return beliefs, blocks + step

    def policy(self, plans: Plans, blocks: Indices, blind: list[Floats]) -> AlphaVectors:
        count = np.searchsorted(blocks, self.problem.horizon or 0)
        vectors, actions, successors = (field[:count] for field in self.unpadded(plans))
        return AlphaVectors(vectors, actions, np.where(successors < count, successors, -1), blocks[:count])


class BlockLayout(Layout):
    """Beliefs and vectors over one block of states each."""

    def __init__(self, problem: HostPOMDP, blocks: Partition) -> None:
        super().__init__(problem)
        self.nexts, self._members = blocks.nexts, blocks.members
        width = max(map(len, blocks.members))
        self.shape = (problem.actions, width, problem.signals)
        self._states = np.array([padded(states, width) for states in blocks.members])
        self._real = np.array([np.arange(width) < len(states) for states in blocks.members])
        self._owners, self._places = np.zeros((2, problem.states), np.intp)
        self._owners[self._states[self._real]], self._places[self._states[self._real]] = self._real.nonzero()

    def tables(self) -> tuple[Any, Floats, Floats]:
        problem, width = self.problem, self.shape[1]

        def within(matrix: sparse.csr_array) -> sparse.csr_array:
            parts = matrix.data, self._places[matrix.indices], matrix.indptr
            return sparse.csr_array(parts, (matrix.shape[0], width))

        moves = [[within(matrix[states]) for matrix in problem.transitions] for states in self._members]
        shown = problem.observations[self._actions[:, None], self._states[self.nexts]]
        return SparseTransitions.of(moves), shown, self.by_block([problem.rewards])

    def by_block(self, stages: list[Floats]) -> Floats:
        return (stages[0][:, self._states] * self._real).swapaxes(0, 1)

    def locate(self, beliefs: Floats, step: int) -> tuple[Floats, Indices]:
        blocks = self._owners[beliefs.argmax(axis=1)]
        return np.take_along_axis(beliefs, self._states[blocks], axis=1) * self._real[blocks], blocks

    def policy(self, plans: Plans, blocks: Indices, blind: list[Floats]) -> AlphaVectors:
        """Outside its block a plan promises the least that any earns. The blind plans come last."""
        problem, real = self.problem, self._real[blocks]
        floor = problem.rewards.min() / (1 - problem.discount)
        parts = (
            plans.vectors[real] - floor,
            self._states[blocks][real],
            np.append(0, real.sum(axis=1).cumsum()),
        )
        excess = sparse.csr_array(parts, (len(blocks), problem.states))
        repeating = len(blocks) + np.indices((problem.actions, problem.signals))[0]
        return SparseAlphaVectors(
            sparse.vstack([excess, sparse.csr_array(blind[0] - floor)], format="csr"),
            floor,
            np.append(plans.actions, self._actions),
            np.vstack([plans.successors, repeating]),
        )


def lay_out(problem: HostPOMDP) -> Layout:
    """Choose the layout."""
    if problem.horizon:
        return StagedLayout(problem, problem.horizon)
    blocks = find_blocks(problem.transitions, problem.start)
    return Layout(problem) if blocks is None else BlockLayout(problem, blocks)

"""How a model's states lie for the solver: all together, or once for each step of a horizon."""

from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls.solvers._points.general.opening import Opening
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans
from pomdpcls.solvers._points.general.state import Layer

_SMALLEST = (4, 16, 8)  # actions, states, observations: small models share one compiled shape


class Layout:
    """One block of all the states. Padding adds copies of the last action, and things that never happen.

    The host's beliefs have `width` states and `slots` outcomes; the device's have the padded `shape`.
    """

    branches = 1  # the most blocks that one action may lead to

    def __init__(self, problem: HostPOMDP) -> None:
        self.problem, shape = problem, problem.observations.shape
        self.shape = tuple(np.maximum(shape, _SMALLEST).tolist()) if problem.states <= _SMALLEST[1] else shape
        self.width, self.slots = shape[1:]
        self._actions = np.arange(self.shape[0]).clip(max=problem.actions - 1)
        self.nexts = np.zeros((1, self.shape[0]), np.intp)  # (blocks, actions × branches)

    @property
    def starts(self) -> Layer:
        """The beliefs in which a run may begin."""
        return self.locate(self.problem.starts, 0)

    def tables(self) -> tuple[Any, Floats, Floats]:
        """Return the transitions, observations and rewards for the device."""
        problem, (actions, states, _) = self.problem, self.shape
        moves: Any = [problem.moves[action] for action in self._actions]
        if states != problem.states or not problem.is_sparse:
            moves = np.array([problem.transitions[action].toarray() for action in self._actions])
            moves = padded(moves, (actions, states, states))
        rewards = padded((problem.rewards - problem.toll)[self._actions], (actions, states))
        return moves, padded(problem.observations[self._actions], self.shape), rewards

    def by_block(self, stages: list[Floats]) -> Floats:
        """Lay out values (A, S), which are given for each step of a horizon, as (blocks, actions, states)."""
        return padded(np.array(stages)[:, self._actions], (len(self.nexts), *self.shape[:2]))

    def locate(self, beliefs: Any, step: int) -> Layer:
        """Return beliefs, dense or sparse, over their blocks' states. Any that no block holds is dropped."""
        dense = beliefs.toarray() if sparse.issparse(beliefs) else beliefs
        return Layer(dense, np.zeros(len(dense), np.intp))

    def rewards_at(self, layer: Layer, actions: Indices) -> Floats:
        """Return what each belief's action earns at once."""
        return (layer.beliefs * self.problem.rewards[actions]).sum(axis=1)

    def outcomes(self, layer: Layer, actions: Indices) -> tuple[Indices, Indices, Floats, Layer]:
        """Return the row, slot, chance and next belief of everything that can follow."""
        rows, seen, chances, beliefs = self.problem.outcomes(layer.beliefs, actions)
        return rows, seen, chances, Layer(beliefs, self.nexts[layer.blocks[rows], 0])

    def unpadded(self, plans: Plans) -> Plans:
        """Return plans in the model's own sizes."""
        problem, (vectors, actions, successors) = self.problem, plans
        return Plans(vectors[:, : problem.states], self._actions[actions], successors[:, : problem.signals])

    def policy(self, plans: Plans, blocks: Indices, opening: Opening) -> AlphaVectors:
        """Return a closed set of plans, in the order of their `blocks`, as a policy for the model."""
        vectors, actions, successors = self.unpadded(plans)
        graph = None if opening.follows is None else successors
        return AlphaVectors(vectors, actions, graph, allowed=self.problem.model.allowed)

    def plans_of(self, policy: AlphaVectors) -> tuple[Plans, Indices] | None:
        """Undo `policy`. A successor that is not known is negative."""
        if type(policy) is not AlphaVectors:
            return None
        count, (_, states, signals) = len(policy.actions), self.shape
        successors = np.full((count, 1), -1) if policy.successors is None else policy.successors
        successors = np.pad(successors, ((0, 0), (0, signals - successors.shape[1])), mode="edge")
        blocks = np.zeros(count, np.intp) if policy.steps is None else policy.steps
        return Plans(padded(policy.vectors, (count, states)), policy.actions, successors), blocks


class StagedLayout(Layout):
    """A block for each step of the horizon, and a last one that holds the terminal values."""

    def __init__(self, problem: HostPOMDP, horizon: int) -> None:
        super().__init__(problem)
        self.nexts = self.nexts + np.arange(1, horizon + 2).clip(max=horizon)[:, None]

    def locate(self, beliefs: Any, step: int) -> Layer:
        beliefs, blocks = super().locate(beliefs, step)
        return Layer(beliefs, blocks + step)

    def policy(self, plans: Plans, blocks: Indices, opening: Opening) -> AlphaVectors:
        count = np.searchsorted(blocks, self.problem.horizon or 0)
        vectors, actions, successors = (field[:count] for field in self.unpadded(plans))
        graph = None if opening.follows is None else np.where(successors < count, successors, -1)
        return AlphaVectors(vectors, actions, graph, blocks[:count], self.problem.model.allowed)

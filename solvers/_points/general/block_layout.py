"""Beliefs and vectors over one block of states each.

An action may lead to several blocks, which the observation tells apart. Each is a branch, with transitions of
its own and with only the observations that it can show.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.dynamics import SparseTransitions
from pomdpcls.solvers._points.general.blocks import find_blocks
from pomdpcls.solvers._points.general.layout import Layout, StagedLayout
from pomdpcls.solvers._points.general.opening import Opening
from pomdpcls.solvers._points.general.policy import NO_PROMISE, AlphaVectors, BlockVectors
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans
from pomdpcls.solvers._points.general.state import Layer


def lay_out(problem: HostPOMDP) -> Layout:
    """Choose the layout."""
    if problem.horizon:
        return StagedLayout(problem, problem.horizon)
    if (owners := find_blocks(problem.model)) is None:
        return Layout(problem)
    blocks = BlockLayout(problem, owners)
    cells = blocks.nexts.size * max(blocks.entries, blocks.width)
    return blocks if cells <= 2 * MAX_CELLS else Layout(problem)


class _Ways(NamedTuple):
    """One action's branches, in the order of their blocks."""

    blocks: Indices
    ranks: Indices  # among those of the same block
    targets: Indices
    sizes: Indices  # the transitions of each


class BlockLayout(Layout):
    """The blocks of `find_blocks`."""

    def __init__(self, problem: HostPOMDP, owners: Indices) -> None:
        super().__init__(problem)
        order, sizes = owners.argsort(kind="stable"), np.bincount(owners[owners >= 0])
        self._owners, self._members = owners, np.split(order[(owners < 0).sum() :], sizes.cumsum()[:-1])
        self.width = int(sizes.max())
        self._states = np.array([padded(states, self.width) for states in self._members])
        self._real, self._places = np.arange(self.width) < sizes[:, None], np.zeros(problem.states, np.int32)
        self._places[self._states[self._real]] = self._real.nonzero()[1]
        self._ways, shown = zip(*map(self._branches_of, range(problem.actions)), strict=True)
        self.branches = 1 + max(int(ways.ranks.max()) for ways in self._ways)
        self.entries = max(int(ways.sizes.max()) for ways in self._ways)
        signals = max(int(part.sum(axis=1).max()) for part in shown)
        self.shape, self.slots = (problem.actions, self.width, signals), self.branches * signals
        size = len(sizes), problem.actions * self.branches
        self.nexts, self._signals = np.indices(size)[0], np.full((*size, signals), -1)
        for action, (ways, possible) in enumerate(zip(self._ways, shown, strict=True)):
            at = ways.blocks, action * self.branches + ways.ranks
            first = np.argsort(~possible, kind="stable")
            self.nexts[at] = ways.targets
            self._signals[at] = np.where(np.take_along_axis(possible, first, 1), first, -1)[:, :signals]

    def _moves_of(self, action: int) -> tuple[Indices, Indices, Floats, Indices]:
        """Return an action's transitions from the blocks, branch by branch, and their branches' keys."""
        moves = self.problem.transitions[action].tocoo()
        keys = self._owners[moves.row] * len(self._members) + self._owners[moves.col]
        order = keys.argsort(kind="stable")
        order = order[self._owners[moves.row[order]] >= 0]
        return moves.row[order], moves.col[order], moves.data[order], keys[order]

    def _branches_of(self, action: int) -> tuple[_Ways, Any]:
        """Return an action's branches, and which observations each can show."""
        _, targets, _, keys = self._moves_of(action)
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        blocks, nexts = np.divmod(keys[firsts], len(self._members))
        ranks = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
        parts = np.ones(len(keys)), targets, np.append(firsts, len(keys))
        arrivals = sparse.csr_array(parts, (len(firsts), self.problem.states))
        shown = arrivals @ self.problem.observations[action] > 0
        return _Ways(blocks, ranks, nexts, np.diff(parts[2])), shown

    @cached_property
    def _moves(self) -> SparseTransitions:
        size = (*self.nexts.shape, self.entries)
        moves = SparseTransitions(np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size))
        for action, (blocks, ranks, _, sizes) in enumerate(self._ways):
            sources, targets, chances, _ = self._moves_of(action)
            within = np.arange(len(sources)) - (sizes.cumsum() - sizes).repeat(sizes)
            at = blocks.repeat(sizes), action * self.branches + ranks.repeat(sizes), within
            parts = self._places[sources], self._places[targets], chances
            for table, part in zip(moves, parts, strict=True):
                table[at] = part
        return moves

    def _shown(self, blocks: Any, ways: Any) -> Floats:
        """Return the chance (..., states, observations) of each observation in some branches."""
        states, signals = self._states[self.nexts[blocks, ways], :, None], self._signals[blocks, ways, None]
        actions = (ways // self.branches)[..., None, None]
        return self.problem.observations[actions, states, signals] * (signals >= 0)

    def tables(self) -> tuple[Any, Floats, Floats]:
        shown = np.empty((*self.nexts.shape, self.shape[2], self.width)).swapaxes(2, 3)
        for block, table in enumerate(shown):
            table[:] = self._shown(block, np.arange(len(table)))
        return self._moves, shown, self.by_block([self.problem.rewards - self.problem.toll])

    def by_block(self, stages: list[Floats]) -> Floats:
        return np.array(
            [stages[0][:, states] * real for states, real in zip(self._states, self._real, strict=True)]
        )

    def locate(self, beliefs: Any, step: int) -> Layer:
        rows = sparse.coo_array(beliefs)
        blocks, placed = np.zeros(rows.shape[0], np.intp), np.zeros((rows.shape[0], self.width))
        blocks[rows.row], placed[rows.row, self._places[rows.col]] = self._owners[rows.col], rows.data
        return Layer(placed[blocks >= 0], blocks[blocks >= 0])

    def rewards_at(self, layer: Layer, actions: Indices) -> Floats:
        rewards = self.problem.rewards[actions[:, None], self._states[layer.blocks]]
        return (layer.beliefs * rewards).sum(axis=1)

    def outcomes(self, layer: Layer, actions: Indices) -> tuple[Indices, Indices, Floats, Layer]:
        blocks, ways = layer.blocks[:, None], actions[:, None] * self.branches + np.arange(self.branches)
        sources, targets, chances = (table[blocks, ways] for table in self._moves)
        sent = layer.beliefs[np.arange(len(ways))[:, None, None], sources] * chances
        cells = targets + self.width * np.arange(ways.size).reshape(*ways.shape, 1)
        predicted = np.bincount(cells.ravel(), sent.ravel(), ways.size * self.width)
        predicted = predicted.reshape(*ways.shape, -1, 1)
        joint = (predicted * self._shown(blocks, ways)).swapaxes(2, 3).reshape(len(ways), self.slots, -1)
        rows, slots = np.nonzero((totals := joint.sum(axis=2)) > 1e-300)
        nexts = self.nexts[blocks, ways][rows, slots // self.shape[2]]
        return rows, slots, totals[rows, slots], Layer(joint[rows, slots] / totals[rows, slots, None], nexts)

    def _signals_of(self, blocks: Indices, actions: Indices) -> Indices:
        return self._signals.reshape(len(self._members), self.problem.actions, self.slots)[blocks, actions]

    def policy(self, plans: Plans, blocks: Indices, opening: Opening) -> AlphaVectors:
        """Outside its block a plan promises the least that any earns. The opening's plans come last."""
        problem, count, graph = self.problem, len(blocks), None
        actions = np.append(plans.actions, self._actions)
        parts = np.split(plans.vectors, np.searchsorted(blocks, range(1, len(self._members))))
        if opening.follows is not None:
            graph = np.tile(count + opening.follows[actions, None], problem.signals)
            rows, slots = np.nonzero((signals := self._signals_of(blocks, plans.actions)) >= 0)
            graph[rows, signals[rows, slots]] = plans.successors[rows, slots]
        tables = (part[:, : len(states)] for part, states in zip(parts, self._members, strict=True))
        return BlockVectors(
            [*self._members, np.arange(problem.states)],
            [*tables, opening.values[0]],
            problem.rewards.min() / (1 - problem.discount) if problem.discount < 1 else NO_PROMISE,
            problem.states,
            actions,
            graph,
            allowed=problem.model.allowed,
        )

    def plans_of(self, policy: AlphaVectors) -> tuple[Plans, Indices] | None:
        if not isinstance(policy, BlockVectors) or len(policy.members) != len(self._members) + 1:
            return None
        if not all(map(np.array_equal, policy.members, self._members)):
            return None
        blocks = np.arange(len(self._members)).repeat([len(table) for table in policy.tables[:-1]])
        vectors = np.concatenate([padded(table, (len(table), self.width)) for table in policy.tables[:-1]])
        successors = signals = self._signals_of(blocks, actions := policy.actions[: len(blocks)])
        if policy.successors is not None:
            successors = np.take_along_axis(policy.successors[: len(blocks)], signals, axis=1)
        known = (signals >= 0) & (successors < len(blocks)) & (policy.successors is not None)
        return Plans(vectors, actions, np.where(known, successors, -1)), blocks

"""How states lie for the two bounds: in blocks, of which no belief spans two.

Most models are one block. A horizon has one for each step, and a last for the terminal values. A MOMDP (Ong,
Png, Hsu and Lee 2010) has one for each *region*, the states that share a value of the observed variable. An
action may then lead to several, which the observation tells apart. Each is a *branch*, with transitions of
its own and with only the observations that it can show.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem

Flow = Callable[[Floats], Floats]


class Layer(NamedTuple):
    """Beliefs that are backed up together, each over its block's states. One of zeros stands for none."""

    beliefs: Any  # (N, S)
    blocks: Any  # (N,)

    def take(self, rows: Any) -> "Layer":
        """Return some of the beliefs."""
        return Layer(self.beliefs[rows], self.blocks[rows])

    def by_block(self) -> Iterator[tuple[int, Indices]]:
        """Yield each block with its rows, on the host."""
        return ((block, np.flatnonzero(self.blocks == block)) for block in np.unique(self.blocks).tolist())


class _Branch(NamedTuple):
    target: int  # a region
    moves: sparse.csr_array  # (width, width)
    signals: Indices  # the observations that it can show


def lay_out(problem: PlainProblem, regions: Indices | None = None) -> "Layout":
    """Return the layout by `regions`, unless their padded tables would pass the size limit."""
    if regions is not None and (layout := Layout(problem, regions)).cells <= 2 * MAX_CELLS:
        return layout
    return Layout(problem, np.zeros(problem.states, np.intp))


class Layout:
    """The host's beliefs have `width` states and `slots` outcomes; the device's have the padded `shape`.

    Padding adds copies of the last action, and things that never happen.
    """

    def __init__(self, problem: PlainProblem, regions: Indices) -> None:
        """`regions` has -1 for a state that is never reached. With a horizon there is one region."""
        order, sizes = regions.argsort(kind="stable"), np.bincount(regions[regions >= 0])
        self.problem, self._regions, self.width = problem, regions, int(sizes.max())
        self.members = np.split(order[(regions < 0).sum() :], sizes.cumsum()[:-1])
        self._states = np.array([padded(states, self.width) for states in self.members])
        self._real, self._places = np.arange(self.width) < sizes[:, None], np.zeros(problem.states, np.int32)
        self._places[self._states[self._real]] = self._real.nonzero()[1]

        ways = [
            [self._branches(states, action) for action in range(problem.actions)] for states in self.members
        ]
        self.branches = max(len(branches) for region in ways for branches in region)
        signals = max(len(branch.signals) for region in ways for branches in region for branch in branches)
        self.shape, self.slots = (problem.actions, self.width, signals), self.branches * signals
        if len(sizes) == 1 and self.width <= settings.SMALLEST_SHAPE[1]:
            self.shape = tuple(np.maximum(self.shape, settings.SMALLEST_SHAPE).tolist())
        self.actions = np.arange(self.shape[0]).clip(max=problem.actions - 1)  # the model's, for the device's

        none, self._ways = sparse.csr_array((self.width, self.width)), list[list[_Branch]]()
        for number, region in enumerate(ways):  # each action gets equally many branches
            spare = [_Branch(number, none, np.arange(0))] * self.branches
            self._ways.append([way for a in self.actions for way in (region[a] + spare)[: self.branches]])
        # (regions, ways, signals) the model's observation in each place, or -1
        self.signals = np.array([[padded(way.signals + 1, signals) - 1 for way in own] for own in self._ways])
        self._targets = np.array([[way.target for way in own] for own in self._ways])
        horizon = problem.horizon or 0
        # (blocks, ways) the block to which each branch of each action leads
        self.nexts = np.concatenate([self._targets + min(step + 1, horizon) for step in range(horizon + 1)])

    def _branches(self, states: Indices, action: int) -> list[_Branch]:
        rows, model, found = self.problem.model.transitions[action][states], self.problem.model, []
        sources, regions = np.arange(len(states)).repeat(np.diff(rows.indptr)), self._regions[rows.indices]
        for target in np.unique(regions).tolist():
            ends = rows.indices[own := regions == target]
            firsts = np.searchsorted(sources[own], np.arange(self.width + 1))
            moves = sparse.csr_array((rows.data[own], self._places[ends], firsts), (self.width, self.width))
            # One region keeps the model's own numbers for observations, as its policy graph does.
            shown = model.observations[action, np.unique(ends)].any(axis=0) | (len(self.members) == 1)
            found.append(_Branch(target, moves, np.flatnonzero(shown)))
        return found

    @property
    def cells(self) -> int:
        """The size of the device's largest table."""
        return self._targets.size * max(self.width, *(way.moves.nnz for own in self._ways for way in own))

    @cached_property
    def starts(self) -> Layer:
        """The beliefs in which a run may begin."""
        return self.locate(self.problem.model.starts[1], 0)

    @cached_property
    def _shown(self) -> Floats:
        """The probability (regions, ways, width, signals) of each observation."""
        shown = np.empty((*self.signals.shape, self.width)).swapaxes(2, 3)  # the device's order in memory
        actions = self.actions.repeat(self.branches)[:, None, None]
        for table, targets, signals in zip(shown, self._targets, self.signals[:, :, None], strict=True):
            table[:] = self.problem.model.observations[actions, self._states[targets, :, None], signals]
            table *= signals >= 0
        return shown

    @cached_property
    def _filter(self) -> BayesFilter:
        """Its actions are the branches of all the regions."""
        dense = self.problem.is_dense and len(self.members) == 1
        moves = [way.moves.toarray() if dense else way.moves for own in self._ways for way in own]
        return BayesFilter(moves, self._shown.reshape(len(moves), *self._shown.shape[2:]))

    def tables(self) -> tuple[Any, Floats, Floats]:
        """Return the transitions, observations and rewards for the device."""
        problem, (actions, states, _) = self.problem, self.shape
        moves, rewards = (
            [[way.moves for way in own] for own in self._ways],
            problem.rewards - problem.step_penalty,
        )
        if len(moves) > 1 or not (problem.is_dense or states <= settings.SMALLEST_SHAPE[1]):
            return moves, self._shown, self.by_block([rewards])
        dense = padded(np.array([matrix.toarray() for matrix in moves[0]]), (actions, states, states))
        return dense, padded(self._shown, (1, *self.shape)), self.by_block([rewards])

    def by_block(self, stages: list[Floats]) -> Floats:
        """Lay out values (A, S), which are given for each step of a horizon, as (blocks, actions, states)."""
        regions = list(zip(self._states, self._real, strict=True))
        blocks = [
            values[self.actions[:, None], states] * real for values in stages for states, real in regions
        ]
        return padded(np.array(blocks), (len(blocks), *self.shape[:2]))

    def locate(self, beliefs: Any, step: int) -> Layer:
        """Return beliefs, dense or sparse, over their blocks' states. Any that no block holds is dropped."""
        rows = sparse.coo_array(beliefs)
        blocks, placed = np.zeros(rows.shape[0], np.intp), np.zeros((rows.shape[0], self.width))
        blocks[rows.row], placed[rows.row, self._places[rows.col]] = self._regions[rows.col], rows.data
        return Layer(placed[blocks >= 0], blocks[blocks >= 0] + (step if self.problem.horizon else 0))

    def rewards_at(self, layer: Layer, actions: Indices) -> Floats:
        """Return what each belief's action earns at once."""
        states = self._states[layer.blocks % len(self.members)]
        return (layer.beliefs * self.problem.rewards[actions[:, None], states]).sum(axis=1)

    def outcomes(
        self,
        layer: Layer,
        actions: Indices,
        sample: Callable[[Indices, Floats], tuple[Indices, Floats]] | None = None,
    ) -> tuple[Indices, Indices, Floats, Layer]:
        """Return the row, slot, probability and next belief of everything that can follow.

        `sample` may choose among them as `thin` does, given their rows and probabilities.
        """
        rows, branches = np.indices((len(actions), self.branches)).reshape(2, -1)
        blocks, ways = layer.blocks[rows], actions[rows] * self.branches + branches
        taken = blocks % len(self.members) * self.nexts.shape[1] + ways
        predicted = self._filter.predict(layer.beliefs[rows], taken)
        probabilities = self._filter.evidence(predicted, taken)
        at, seen = np.nonzero(probabilities > 1e-300)
        if sample is not None:
            kept, odds = sample(rows[at], probabilities[at, seen])
            at, seen = at[kept], seen[kept]
            probabilities[at, seen] /= odds
        after = Layer(self._filter.correct(predicted[at], taken[at], seen), self.nexts[blocks[at], ways[at]])
        return rows[at], branches[at] * probabilities.shape[1] + seen, probabilities[at, seen], after

    def controller(self, blocks: Indices, actions: Indices, successors: Indices) -> tuple[Floats, Flow, Flow]:
        """Return what a controller's nodes earn at once (N, S), and two maps from such arrays to flat ones.

        One takes values a discounted step back, and the other takes chances a step forth.
        """
        ways = (actions[:, None] * self.branches + np.arange(self.branches)).ravel()
        places = list(zip(blocks.repeat(self.branches).tolist(), ways.tolist(), strict=True))
        tables = {place: sparse.csr_array(self._shown[place]) for place in set(places)}
        shown = _diagonal([tables[place] for place in places])  # its columns are each branch's observations
        cells = successors.ravel()[shown.indices] * self.width + (
            np.arange(shown.shape[0]) % self.width
        ).repeat(np.diff(shown.indptr))
        seen = sparse.csr_array(
            (shown.data, cells.astype(shown.indices.dtype), shown.indptr),
            (shown.shape[0], len(blocks) * self.width),
        )
        moves = self.problem.discount * _diagonal([self._ways[block][way].moves for block, way in places])

        def back(values: Floats) -> Floats:
            return (
                (moves @ (seen @ values.ravel())).reshape(len(blocks), self.branches, -1).sum(axis=1).ravel()
            )

        def forth(masses: Floats) -> Floats:
            return seen.T @ (moves.T @ masses.repeat(self.branches, axis=0).ravel())

        return self.problem.rewards[actions[:, None], self._states[blocks]] * self._real[blocks], back, forth


def _diagonal(matrices: list[sparse.csr_array]) -> sparse.csr_array:
    """Return `sparse.block_diag` of matrices of one shape, which is slow for thousands."""
    (height, width), sizes = matrices[0].shape, [matrix.nnz for matrix in matrices]
    columns = np.concatenate([matrix.indices for matrix in matrices]) + width * np.arange(
        len(sizes), dtype=np.int32
    ).repeat(sizes)
    ends = np.diff([matrix.indptr for matrix in matrices]).cumsum(dtype=np.int32)
    parts = np.concatenate([matrix.data for matrix in matrices]), columns, np.insert(ends, 0, 0)
    return sparse.csr_array(parts, (len(sizes) * height, len(sizes) * width))

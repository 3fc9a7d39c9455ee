"""A model in which the state also says which states the belief holds possible: the belief's support."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError, and_list
from pomdpcls._base.arrays import Bools, Floats, Indices, padded
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS, MAX_NAMES
from pomdpcls.solvers._points.general.policy import NO_PROMISE, AlphaVectors, BlockVectors


class Copy(NamedTuple):
    """A model whose states are copies of another's. No belief spans two nodes."""

    model: POMDP
    origins: Indices  # the state that each copies
    nodes: Indices  # within which no state is copied twice
    depths: Indices  # the first step at which each can be met, or less; sooner, its plans would not hold


class _Support(NamedTuple):
    states: Indices
    signals: Bools  # the observations by which it is entered
    first: int  # its first copy
    depth: int
    way: str  # how it is first reached, in words


def by_supports(pomdp: POMDP, horizon: int | None, most: int) -> Copy:
    """Return the model with a node for each support. Refuse too many, and one in which no action is open."""
    return _Supports(pomdp, most).copy(horizon)


def restricted(copy: Copy, open_: Bools, kept: Bools) -> Copy:
    """Return the copy with these actions open, and with the `kept` states alone."""
    model, states = copy.model, np.flatnonzero(kept)
    moves = [matrix[states][:, states] for matrix in model.transitions]
    starts = model.starts[1][:, states]
    chosen = _like(model, states, moves, model.observations[:, states], open_[:, states], starts)
    return Copy(chosen, *(part[states] for part in copy[1:]))


def for_originals(policy: AlphaVectors, copy: Copy, pomdp: POMDP) -> AlphaVectors:
    """Return a copy's policy as the model's own: each plan, for each node in which it may begin."""
    parts: list[tuple[int, Indices, Floats, Indices]] = []
    open_ = np.ones(copy.model.shape[:2], bool) if copy.model.allowed is None else copy.model.allowed
    depths = copy.depths * (policy.steps is not None)
    for members, table, rows in list(policy.parts())[: -1 if isinstance(policy, BlockVectors) else None]:
        steps = np.zeros_like(rows) if policy.steps is None else policy.steps[rows]
        for places in _groups(copy.nodes[members]):
            actions, states = policy.actions[rows], members[places]
            usable = np.flatnonzero(open_[actions, states[0]] & (steps >= depths[states[0]]))
            for own in (usable[group] for group in _groups(steps[usable])):
                parts.append((steps[own[0]], copy.origins[states], table[own[:, None], places], actions[own]))
    # At a belief that no run from the start meets, any open action will do.
    spare = np.arange(0), np.zeros((pomdp.shape[0], 0)), np.arange(pomdp.shape[0])
    parts += [(step, *spare) for step in range(policy.horizon or 1)]
    when, sets, tables, firsts = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
    stages = None if policy.steps is None else np.repeat(when, list(map(len, firsts)))
    return BlockVectors(
        sets, tables, NO_PROMISE, pomdp.shape[1], np.concatenate(firsts), None, stages, pomdp.allowed
    )


def _groups(labels: Indices) -> list[Indices]:
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def _rows_of(matrix: sparse.csr_array, rows: Indices) -> tuple[Indices, Indices, Floats]:
    """Return the entries of `matrix[rows]`, without the overhead of building it."""
    counts = matrix.indptr[rows + 1] - (firsts := matrix.indptr[rows])
    entries = np.arange(counts.sum()) + (firsts - counts.cumsum() + counts).repeat(counts)
    return np.arange(len(rows)).repeat(counts), matrix.indices[entries], matrix.data[entries]


def _like(
    pomdp: POMDP, origins: Indices, moves: list, shown: np.ndarray, allowed: Bools, starts: sparse.csr_array
) -> POMDP:
    model = POMDP(
        moves, shown, pomdp.rewards[:, origins], pomdp.discount, allowed=allowed, values=pomdp.values
    )
    model.starts = pomdp.starts[0], starts
    model.start = pomdp.starts[0] @ starts
    model.state_names, model.action_names = tuple(pomdp.state_names[s] for s in origins), pomdp.action_names
    return model


class _Supports:
    def __init__(self, pomdp: POMDP, most: int) -> None:
        self._pomdp, self._most, self._size = pomdp, most, 0
        self._allowed = np.ones(pomdp.shape[:2], bool) if pomdp.allowed is None else pomdp.allowed
        self._nodes, self._known = list[_Support](), dict[bytes, _Support]()
        self._entries: list[list[tuple[Indices, ...]]] = [[] for _ in pomdp.transitions]
        self._count = 0  # of those entries

    def copy(self, horizon: int | None) -> Copy:
        pomdp, starts, opens = self._pomdp, self._pomdp.starts[1].copy(), []
        for first, end in zip(starts.indptr[:-1], starts.indptr[1:], strict=True):
            node = self._node(starts.indices[first:end], np.ones(pomdp.shape[2], bool), 0, "")
            starts.indices[first:end] = node.first + np.arange(end - first)
        for node in self._nodes:  # which grow meanwhile, the nearest first
            opens.append(self._follow(node) if node.depth != horizon else self._stay(node))
        origins = np.concatenate([node.states for node in self._nodes])
        nodes = np.arange(len(self._nodes)).repeat([len(node.states) for node in self._nodes])
        shown = pomdp.observations[:, origins] * np.array([node.signals for node in self._nodes])[nodes]
        shown /= shown.sum(axis=2, keepdims=True).clip(1e-300)
        shown[..., 0] += ~shown.any(axis=2)
        moves = [self._matrix(entries) for entries in self._entries]
        starts.resize((starts.shape[0], self._size))
        model = _like(pomdp, origins, moves, shown, np.array(opens)[nodes].T, starts)
        return Copy(model, origins, nodes, np.array([node.depth for node in self._nodes])[nodes])

    def _node(self, states: Indices, signals: Bools, depth: int, way: str) -> _Support:
        key = signals.tobytes() + (states := states.astype(np.intp)).tobytes()
        if key not in self._known:
            self._nodes.append(self._known.setdefault(key, _Support(states, signals, self._size, depth, way)))
            self._size += len(states)
        actions, _, width = self._pomdp.shape
        cells = max(self._count, self._size * actions * width)
        if len(self._nodes) > self._most or self._size > MAX_NAMES or cells > MAX_CELLS:
            raise InputError(
                "which actions are open, or safe, depends on hidden states here, so the solver must list "
                "every set of states that a belief may hold possible; those are past the size limit of "
                f"{self._most:,} sets and {MAX_CELLS:,} entries. Give barred actions a large cost "
                "instead, and a discount below 1"
            )
        return self._known[key]

    def _follow(self, node: _Support) -> Bools:
        pomdp, open_ = self._pomdp, self._allowed[:, node.states].all(axis=1)
        if not open_.any():
            names = [repr(pomdp.state_names[state]) for state in node.states[:6]]
            where = f"after {node.way}" if node.way else "at the start"
            raise InputError(
                f"no action is open at the belief {where}: none is allowed in all of its states, "
                + and_list(names + ["others"] * (len(node.states) > 6))
            )
        for action in np.flatnonzero(open_).tolist():
            sources, ends, shares = _rows_of(pomdp.transitions[action], node.states)
            targets, places = np.unique(ends, return_inverse=True)
            shown, groups = pomdp.observations[action, targets], dict[bytes, list[int]]()
            for signal in np.flatnonzero(shown.any(axis=0)).tolist():
                groups.setdefault((shown[:, signal] > 0).tobytes(), []).append(signal)
            for group in groups.values():
                probabilities, signals = shown[:, group].sum(axis=1), np.zeros(pomdp.shape[2], bool)
                signals[group] = True
                way = f"{pomdp.action_names[action]!r} shows {pomdp.observation_names[group[0]]!r}"
                way = f"{node.way[-300:]}, then {way}" if node.way else way
                after = self._node(
                    targets[probabilities > 0], signals | (len(groups) == 1), node.depth + 1, way
                )
                used, copies = probabilities[places] > 0, after.first + np.cumsum(probabilities > 0) - 1
                entries = node.first + sources, copies[places], shares * probabilities[places]
                self._add(action, *(part[used] for part in entries))
        return np.asarray(open_)

    def _stay(self, node: _Support) -> Bools:
        """Nothing is done where the horizon has ended."""
        copies = node.first + np.arange(len(node.states))
        self._add(0, copies, copies, np.ones(len(copies)))
        return padded(np.ones(1, bool), self._pomdp.shape[0])

    def _add(self, action: int, *entries: np.ndarray) -> None:
        self._entries[action].append(entries)
        self._count += len(entries[0])

    def _matrix(self, entries: list[tuple[Indices, ...]]) -> sparse.csr_array:
        if not entries:
            return sparse.csr_array((self._size, self._size))
        sources, targets, probabilities = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((probabilities, (sources, targets)), (self._size, self._size))

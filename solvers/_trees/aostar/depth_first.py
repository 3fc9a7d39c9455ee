"""Proving an optimum quickly: the same states and heuristic as AO*, searched depth-first with bounds.

Each state is searched only for a value below what would make its parent's move the best. The memo
keeps, for each state, its value or else a lower bound. Without Laplace, rows with the same results
put a floor under every cost, states with the same cases and fees paid are one, and a state is worth
at least what any move's children are, since a free test cannot hurt.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._costs.features import CostFeature
from pomdpcls._policies.tree import LEAF, OFF_PLAN
from pomdpcls.solvers._problem import Problem
from pomdpcls.solvers._trees.aostar.index import ABSENT, Index, add, bytes_per_key, look_up, new_index, used
from pomdpcls.solvers._trees.aostar.look import bound_of, descend, look_ahead
from pomdpcls.solvers._trees.aostar.space import MoveValues, Space, new_move_values, pack
from pomdpcls.solvers._trees.jit import inlined, inner, kernel, lowest_bit

_BOUND_ONLY = -2  # in place of a state's best move
_HARMLESS = {CostFeature.GROUP_FEES, CostFeature.KNOWN, CostFeature.PER_CASE}
_FRAME = np.dtype(
    [(name, "f8") for name in ("stop", "limit", "low", "failed", "value", "target")]
    + [(name, "i8") for name in ("state", "best", "untried", "move", "slot")]
)


class Memo(NamedTuple):
    """What is known of each state, and the path being searched."""

    states: Index
    values: Any
    moves: Any  # the best move, LEAF, or _BOUND_ONLY
    loose: bool  # only the cases and the fees paid tell states apart
    frames: Any  # `limit` is the value to beat; `value` and `target` belong to the `move` being tried
    keys: Any  # (frames, words) the path's states
    bounds: Any  # (frames, moves)
    children: Any  # (frames, slots) the states after the move being tried
    name: Any  # scratch: a key as the index knows it
    depth: Any


class DepthFirst:
    """One search of an empirical model, which can be run a little at a time."""

    def __init__(self, problem: Problem, memory: float) -> None:
        self.problem, self._space = problem, pack(problem, floors=not problem.laplace)
        words, moves = len(self._space.root), len(self._space.tariff.tests)
        capacity, frames = min(int(memory // (bytes_per_key(words) + 9)), 2**30) + 1, moves + 2
        self._ahead = new_move_values(self._space, frames)
        self._memo = memo = Memo(
            new_index(capacity, words),
            np.empty(capacity),
            np.empty(capacity, np.int8),
            not problem.laplace and problem.tariff.features <= _HARMLESS,
            np.zeros(frames, _FRAME),
            np.zeros((frames, words), np.int64),
            np.zeros((frames, moves)),
            np.zeros((frames, problem.missing + 1), np.int64),
            np.zeros(words, np.int64),
            np.zeros(1, np.int64),
        )
        root = memo.frames[0]
        memo.keys[0], root["state"], root["limit"] = self._space.root, ABSENT, np.inf
        root["stop"] = problem.stop_cost(problem.total(problem.everything))
        self.advance(0)  # compiles
        self.rule()

    @property
    def solved(self) -> bool:
        """Whether the optimum is proved."""
        return bool(self._memo.depth[0] < 0)

    @property
    def lower_bound(self) -> float:
        """What the search has shown so far of the optimum."""
        root = self._memo.frames[0]
        return float(max(root["low"], min(root["stop"], self._memo.bounds[0].min())) + self.problem.shift)

    def advance(self, states: int) -> bool:
        """Search some more states. True once the search is solved or out of memory."""
        return _search(self._space, self._memo, self._ahead, states)

    def rule(self) -> Any:
        """Return the moves and children of the best policy under the first tests searched to the end."""
        size = 1024
        while True:
            moves, children = np.empty(size, np.int64), np.empty((size, self.problem.missing + 1), np.int64)
            keys = np.empty((size, len(self._space.root)), np.int64)
            if _unroll(self._space, self._memo, keys, moves, children):
                return moves, children
            size *= 8


@kernel
def _search(space: Space, memo: Memo, ahead: MoveValues, states: int) -> bool:
    depth = memo.depth[0]
    entering = True
    while depth >= 0:
        frame = memo.frames[depth]
        if entering:
            if not states or used(memo.states) == len(memo.values):
                break
            states -= 1
            _enter(space, memo, ahead, depth)
        entering = _next_child(space, memo, ahead, depth)
        if entering:
            depth += 1
            continue
        solved = frame.best != _BOUND_ONLY
        value = frame.limit if solved else max(frame.failed, frame.low)
        memo.values[frame.state], memo.moves[frame.state] = value, frame.best
        depth -= 1
        if depth >= 0:
            _absorb_child(ahead, memo.frames[depth], depth, value, solved)
    memo.depth[0] = depth
    return depth < 0 or states > 0


@inlined
def _enter(space: Space, memo: Memo, ahead: MoveValues, depth: int) -> None:
    """Bound every move of a state whose frame has its `stop`, `limit`, `low` and `state`."""
    frame, key, tolerance = memo.frames[depth], memo.keys[depth], space.model.tolerance
    if frame.state == ABSENT:
        _canonical_key(space, memo, key)
        frame.state = add(memo.states, memo.name, True)
        memo.values[frame.state], memo.moves[frame.state] = frame.low, _BOUND_ONLY
    frame.best, frame.failed, frame.untried, frame.move = _BOUND_ONLY, frame.stop, 0, ABSENT
    if frame.stop < frame.limit:
        frame.best, frame.limit = LEAF, frame.stop
    look_ahead(space.model, space.tariff, key, space.start, ahead, depth)
    for move in range(memo.bounds.shape[1]):
        bound = memo.bounds[depth, move] = bound_of(ahead, depth, move)
        if bound == math.inf or (memo.loose and not _splits(ahead, depth, move)):
            continue
        if memo.loose:
            frame.low = max(frame.low, bound - ahead.prices[depth, move])
        if bound < frame.limit + tolerance:
            frame.untried |= 1 << move
        else:
            frame.failed = min(frame.failed, bound)


@inlined
def _next_child(space: Space, memo: Memo, ahead: MoveValues, depth: int) -> bool:
    """Set up the frame of the next child that needs a search, or return False if the state is finished."""
    frame, tolerance = memo.frames[depth], space.model.tolerance
    while True:
        if frame.move == ABSENT:
            if frame.low > frame.limit + tolerance:
                frame.failed = 0.0
                return False
            if not frame.untried:
                return False
            _start_move(space, memo, ahead, depth)
        move, slot = frame.move, _most_open(ahead, depth, frame.move)
        if frame.value < frame.target and slot != ABSENT:
            frame.slot, below = slot, memo.frames[depth + 1]
            descend(space.model, space.tariff, memo.keys[depth], move, slot, memo.keys[depth + 1])
            below.state = memo.children[depth, slot]
            below.stop, below.low = ahead.stops[depth, move, slot], ahead.lows[depth, move, slot]
            below.limit = below.low + (frame.target - frame.value) / ahead.probs[depth, move, slot]
            return True
        if frame.value < frame.target:
            frame.best, frame.limit = move, frame.value
        frame.failed = min(frame.failed, frame.value)
        if memo.loose:
            frame.low = max(frame.low, frame.value - ahead.prices[depth, move])
        frame.move = ABSENT


@inlined
def _start_move(space: Space, memo: Memo, ahead: MoveValues, depth: int) -> None:
    """Start on the most promising move left, with what the memo knows of its children."""
    frame, tolerance = memo.frames[depth], space.model.tolerance
    move, rest = lowest_bit(frame.untried), frame.untried
    while rest:
        other = lowest_bit(rest)
        rest &= rest - 1
        if ahead.guesses[depth, other] < ahead.guesses[depth, move]:
            move = other
    frame.untried ^= 1 << move
    frame.move, frame.value, frame.target = move, memo.bounds[depth, move], frame.limit
    if frame.best != _BOUND_ONLY:  # a tie goes to the verdict, then to the lowest move
        frame.target += tolerance if move < frame.best else -tolerance
    for slot in range(memo.children.shape[1]):
        low = ahead.lows[depth, move, slot]
        if low < ahead.stops[depth, move, slot] and frame.value < frame.target:
            descend(space.model, space.tariff, memo.keys[depth], move, slot, memo.name)
            _canonical_key(space, memo, memo.name)
            child = memo.children[depth, slot] = look_up(memo.states, memo.name)
            if child != ABSENT:
                frame.slot = slot
                _raise_bound(ahead, frame, depth, memo.values[child], memo.moves[child] != _BOUND_ONLY)


@inner
def _raise_bound(ahead: MoveValues, frame: Any, depth: int, value: float, solved: bool) -> None:
    """Raise a child's bound. A solved child's `stops` entry becomes its value, which closes it."""
    move, slot = frame.move, frame.slot
    value = value if solved else max(value, ahead.lows[depth, move, slot])
    frame.value += ahead.probs[depth, move, slot] * (value - ahead.lows[depth, move, slot])
    ahead.lows[depth, move, slot] = value
    if solved:
        ahead.stops[depth, move, slot] = value


@inlined
def _absorb_child(ahead: MoveValues, frame: Any, depth: int, value: float, solved: bool) -> None:
    """Take in the result of a child's search. A child that missed its limit ends the move."""
    _raise_bound(ahead, frame, depth, value, solved)
    if not solved:
        frame.value = max(frame.value, frame.target)


@inlined
def _most_open(ahead: MoveValues, depth: int, move: int) -> int:
    best, widest = ABSENT, 0.0
    for slot in range(ahead.lows.shape[2]):
        gap = ahead.stops[depth, move, slot] - ahead.lows[depth, move, slot]
        gap *= ahead.probs[depth, move, slot]
        if gap > widest:
            best, widest = slot, gap
    return best


@inlined
def _splits(ahead: MoveValues, depth: int, move: int) -> bool:
    results = 0
    for slot in range(ahead.probs.shape[2]):
        results += ahead.probs[depth, move, slot] > 0
    return results > 1


@inner
def _canonical_key(space: Space, memo: Memo, key: Any) -> None:
    for word in range(len(key)):
        memo.name[word] = key[word]
    if memo.loose:
        paid, rest = 0, key[-2]
        while rest:
            group = space.tariff.groups[lowest_bit(rest)]
            paid |= 1 << group if space.tariff.fees[group] else 0
            rest &= rest - 1
        memo.name[-2], memo.name[-1] = paid, 0


@kernel
def _unroll(space: Space, memo: Memo, keys: Any, moves: Any, children: Any) -> bool:
    """Write the best policy known as a tree, or return False if it needs more room."""
    for word in range(len(space.root)):
        keys[0, word] = space.root[word]
    size = 1
    for written in range(len(moves)):
        if written == size:
            return True
        _canonical_key(space, memo, keys[written])
        state = look_up(memo.states, memo.name)
        best = LEAF if state == ABSENT else memo.moves[state] if written else memo.frames[0].best
        move = moves[written] = max(best, LEAF)
        if size + children.shape[1] >= len(moves):
            return False
        for slot in range(children.shape[1]):
            children[written, slot] = OFF_PLAN if move == LEAF else size
            if move != LEAF:
                descend(space.model, space.tariff, keys[written], move, slot, keys[size])
                size += 1
    return False

"""Two-way cuts on fine bins, and the greedy tree that a roll-out grows from them.

Values here are totals over rows, not means, and verdict costs are regrets: what a verdict costs a row
beyond that row's best one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pomdpcls.solvers._problem import Problem
from pomdpcls.solvers._trees.jit import inlined, inner, kernel, outlined
from pomdpcls.solvers._trees.prices import PackedTariff, extra_applies, pack_tariff, quote

MOST_DEPTH = 48
UNAVAILABLE = 2  # the third side of every cut
_FRAME = np.dtype(
    [("stop", "f8"), ("value", "f8"), ("ends", "i8", (4,)), ("side", "i8"), ("bought", "i8")], align=True
)


class Workspace(NamedTuple):
    """The rows, and room to work."""

    slots: Any  # (rows, columns)
    amounts: Any  # (rows, 1 + verdicts + extras): weight, regrets and extra prices, all times the weight
    verdicts: int
    sizes: Any  # (columns,)
    ordered: Any  # (columns,) numeric, so that a cut is a threshold
    tariff: PackedTariff
    scores: Any  # (moves,) how promising each move's best cut is
    spends: Any  # (moves,) what it costs on these rows
    sides: Any  # (moves, slots) the side that each result takes
    prices: Any  # scratch from here on
    tallies: Any
    sums: Any
    order: Any
    keys: Any
    frames: Any


class BasePolicy(NamedTuple):
    """The greedy rule that a roll-out follows."""

    moves: Any  # those that it may use
    leaf_cost: float  # charged for each cut
    price_weight: float  # the weight of prices against gains in purity


def new_workspace(problem: Problem) -> Workspace:
    """Lay out an empirical problem."""
    ledger, tariff, slots = problem.ledger, problem.tariff, problem.missing + 1
    regrets = ledger.costs - ledger.costs.min(axis=1, keepdims=True)
    amounts = np.column_stack([np.ones(len(regrets)), regrets, ledger.extras]) * ledger.weights[:, None]
    moves, width = len(tariff.moves), amounts.shape[1]
    return Workspace(
        slots=ledger.slots,
        amounts=amounts,
        verdicts=regrets.shape[1],
        sizes=np.array([column.size for column in tariff.columns]),
        ordered=np.array([not column.categories for column in tariff.columns]),
        tariff=pack_tariff(tariff),
        scores=np.zeros(moves),
        spends=np.zeros(moves),
        sides=np.zeros((moves, slots), np.int64),
        prices=np.zeros(moves),
        tallies=np.zeros((slots, width)),
        sums=np.zeros((4, width)),
        order=np.zeros(slots, np.int64),
        keys=np.zeros(slots),
        frames=np.zeros(MOST_DEPTH + 2, _FRAME),
    )


@kernel
def score_moves(work: Workspace, base: BasePolicy, rows: Any, done: Any) -> float:
    """Fill in the moves' scores, spends and sides, and return the cost of the best verdict."""
    stop = _stop_cost(work, rows)
    _best_move(work, base, base.moves, rows, done, stop)
    return stop


@kernel
def roll_out(work: Workspace, base: BasePolicy, rows: Any, done: Any, first: Any) -> float:
    """Return the value of the move `first[0]`, followed by the greedy tree with its useless cuts pruned.

    `rows` get reordered.
    """
    frames, depth = work.frames, 0
    frames[0].ends[0], frames[0].ends[3] = 0, len(rows)
    while True:
        frame = frames[depth]
        here = rows[frame.ends[0] : frame.ends[3]]
        frame.stop, move = _stop_cost(work, here), -1
        frame.value, frame.side, frame.bought = math.inf, UNAVAILABLE, -1
        if not depth or (depth < MOST_DEPTH and frame.stop > base.leaf_cost):
            greedy = _best_move(work, base, base.moves if depth else first, here, done, frame.stop)
            move = greedy if depth else first[0]
        if move >= 0:
            frame.value, frame.side = work.spends[move] + base.leaf_cost, -1
            frame.bought = -1 if done[work.tariff.tests[move]] else work.tariff.tests[move]
            _partition(work, rows, frame.ends, move)
        while not _next_side(frames[depth], frames[depth + 1], done):
            if not depth:
                return frames[0].value
            depth -= 1
            frames[depth].value += min(frames[depth + 1].value, frames[depth + 1].stop)
            if depth and frames[depth].value >= frames[depth].stop:  # it will be pruned: skip its other sides
                frames[depth].side = UNAVAILABLE
        depth += 1


@inner
def _next_side(frame: Any, below: Any, done: Any) -> bool:
    """Move on to a cut's next side that has rows, keeping `done` true to that side."""
    frame.side += 1
    while frame.side <= UNAVAILABLE and frame.ends[frame.side] == frame.ends[frame.side + 1]:
        frame.side += 1
    if frame.bought >= 0:
        done[frame.bought] = frame.side < UNAVAILABLE
    if frame.side > UNAVAILABLE:
        return False
    below.ends[0], below.ends[3] = frame.ends[frame.side], frame.ends[frame.side + 1]
    return True


@inner
def _partition(work: Workspace, rows: Any, ends: Any, move: int) -> None:
    """Sort a range of rows by side, in place, and note where the sides meet."""
    column, low, middle, high = work.tariff.columns[move], ends[0], ends[0], ends[3]
    while middle < high:
        row = rows[middle]
        side = work.sides[move, work.slots[row, column]]
        if side == UNAVAILABLE:
            high -= 1
            rows[middle], rows[high] = rows[high], row
            continue
        if side == 0:
            rows[middle], rows[low] = rows[low], row
            low += 1
        middle += 1
    ends[1], ends[2] = low, high


@inner
def _stop_cost(work: Workspace, rows: Any) -> float:
    """Return the cost of the best verdict, leaving the rows' totals in `sums[0]`."""
    totals, least = work.sums[0], math.inf
    for part in range(len(totals)):
        total = 0.0
        for row in rows:
            total += work.amounts[row, part]
        totals[part] = total
        if 0 < part <= work.verdicts:
            least = min(least, total)
    return least


@outlined
def _best_move(work: Workspace, base: BasePolicy, moves: Any, rows: Any, done: Any, stop: float) -> int:
    """Find each move's best cut. Return the best move that gains and costs less than `stop`, or -1."""
    tariff, tallies, best = work.tariff, work.tallies, -1
    quote(tariff, done, work.prices)
    before = _impurity(work.sums[0], work.verdicts)
    for move in moves:
        work.scores[move] = -math.inf
        if work.prices[move] == math.inf:
            continue
        column, test = tariff.columns[move], tariff.tests[move]
        for slot in range(len(tallies)):
            for part in range(tallies.shape[1]):
                tallies[slot, part] = 0.0
        for row in rows:
            slot = work.slots[row, column]
            for part in range(tallies.shape[1]):
                tallies[slot, part] += work.amounts[row, part]
        present = work.sums[1]
        for part in range(len(present)):
            present[part] = work.sums[0, part] - tallies[-1, part]
        spend = work.prices[move] * present[0]
        for extra in range(len(tariff.extra_tests)):
            spend += extra_applies(tariff, extra, done, test) * present[1 + work.verdicts + extra]
        gain = before - _impurity(tallies[-1], work.verdicts) - _best_cut(work, move)
        work.spends[move], work.scores[move] = spend, gain - base.price_weight * spend
        worthwhile = gain > 1e-9 * before and spend + base.leaf_cost < stop
        if worthwhile and (best < 0 or work.scores[move] > work.scores[best]):
            best = move
    return best


@inlined
def _best_cut(work: Workspace, move: int) -> float:
    """Write a move's best sides and return their impurity. Results that no row gave take the nearer side."""
    column, tallies = work.tariff.columns[move], work.tallies
    present, left, right = work.sums[1], work.sums[2], work.sums[3]
    size = work.sizes[column]
    _arrange(work, column)
    for part in range(len(left)):
        left[part] = 0.0
    least, cut, previous = _impurity(present, work.verdicts), size, -1
    for position in range(size):
        slot = work.order[position]
        if tallies[slot, 0] > 0:
            if previous >= 0:
                impurity = _impurity(left, work.verdicts) + _impurity(right, work.verdicts)
                if impurity < least:
                    least, cut = impurity, (previous + position + 1) // 2
            previous = position
            for part in range(1, 1 + work.verdicts):
                left[part] += tallies[slot, part]
                right[part] = present[part] - left[part]
    for position in range(size):
        work.sides[move, work.order[position]] = position >= cut
    work.sides[move, -1] = UNAVAILABLE
    return least


@inlined
def _arrange(work: Workspace, column: int) -> None:
    """Order a column's results: numbers as they are, categories by how they favour the leading verdict."""
    leader = 1
    for part in range(2, 1 + work.verdicts):
        leader = part if work.sums[1, part] < work.sums[1, leader] else leader
    for slot in range(work.sizes[column]):
        position = slot
        if not work.ordered[column]:
            total = 1e-300
            for part in range(1, 1 + work.verdicts):
                total += work.tallies[slot, part]
            work.keys[slot] = work.tallies[slot, leader] / total
            while position and work.keys[work.order[position - 1]] > work.keys[slot]:
                work.order[position] = work.order[position - 1]
                position -= 1
        work.order[position] = slot


@inner
def _impurity(totals: Any, verdicts: int) -> float:
    """Return a smooth, concave minimum of the verdicts' costs; for two it is Gini's index."""
    least = max(totals[1], 0.0)
    for part in range(2, 1 + verdicts):
        cost = max(totals[part], 0.0)
        least = least * cost / (least + cost + 1e-300)
    return least

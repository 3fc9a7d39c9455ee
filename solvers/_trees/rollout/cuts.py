"""Two-way cuts on fine bins, and the greedy tree that a roll-out grows from them.

Values here are totals over rows, not means, and verdict costs are regrets: what a verdict costs a row
beyond that row's best one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pomdpcls.solvers._trees.jit import inlined, inner, kernel, outlined
from pomdpcls.solvers._trees.prices import Fares, extra_applies, fares_of, quote
from pomdpcls.solvers._trees.problem import Problem

MOST_DEPTH = 48
UNAVAILABLE = 2  # the third side of every cut
_FRAME = np.dtype(
    [("stop", "f8"), ("value", "f8"), ("ends", "i8", (4,)), ("side", "i8"), ("bought", "i8")], align=True
)


class Bench(NamedTuple):
    """The rows, and room to work."""

    slots: Any  # (rows, columns)
    amounts: Any  # (rows, 1 + verdicts + extras): weight, regrets and extra prices, all times the weight
    verdicts: int
    sizes: Any  # (columns,)
    ordered: Any  # (columns,) numeric, so that a cut is a threshold
    fares: Fares
    scores: Any  # (moves,) how promising each move's best cut is
    spends: Any  # (moves,) what it costs on these rows
    sides: Any  # (moves, slots) the side that each result takes
    prices: Any  # scratch from here on
    tallies: Any
    sums: Any
    order: Any
    keys: Any
    frames: Any


class Taste(NamedTuple):
    """What a roll-out prefers."""

    moves: Any  # those that it may use
    leaf_cost: float  # charged for each cut
    thrift: float  # the weight of prices against gains in purity


def new_bench(problem: Problem) -> Bench:
    """Lay out an empirical problem."""
    ledger, tariff, slots = problem.ledger, problem.tariff, problem.missing + 1
    regrets = ledger.costs - ledger.costs.min(axis=1, keepdims=True)
    amounts = np.column_stack([np.ones(len(regrets)), regrets, ledger.extras]) * ledger.weights[:, None]
    moves, width = len(tariff.moves), amounts.shape[1]
    return Bench(
        slots=ledger.slots,
        amounts=amounts,
        verdicts=regrets.shape[1],
        sizes=np.array([column.size for column in tariff.columns]),
        ordered=np.array([not column.categories for column in tariff.columns]),
        fares=fares_of(tariff),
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
def score_moves(bench: Bench, taste: Taste, rows: Any, done: Any) -> float:
    """Fill in the moves' scores, spends and sides, and return the cost of the best verdict."""
    stop = _stop_cost(bench, rows)
    _best_move(bench, taste, taste.moves, rows, done, stop)
    return stop


@kernel
def roll_out(bench: Bench, taste: Taste, rows: Any, done: Any, first: Any) -> float:
    """Return the value of the move `first[0]`, followed by the greedy tree with its useless cuts pruned.

    `rows` get reordered.
    """
    frames, depth = bench.frames, 0
    frames[0].ends[0], frames[0].ends[3] = 0, len(rows)
    while True:
        frame = frames[depth]
        here = rows[frame.ends[0] : frame.ends[3]]
        frame.stop, move = _stop_cost(bench, here), -1
        frame.value, frame.side, frame.bought = math.inf, UNAVAILABLE, -1
        if not depth or (depth < MOST_DEPTH and frame.stop > taste.leaf_cost):
            greedy = _best_move(bench, taste, taste.moves if depth else first, here, done, frame.stop)
            move = greedy if depth else first[0]
        if move >= 0:
            frame.value, frame.side = bench.spends[move] + taste.leaf_cost, -1
            frame.bought = -1 if done[bench.fares.tests[move]] else bench.fares.tests[move]
            _partition(bench, rows, frame.ends, move)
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
def _partition(bench: Bench, rows: Any, ends: Any, move: int) -> None:
    """Sort a range of rows by side, in place, and note where the sides meet."""
    column, low, middle, high = bench.fares.columns[move], ends[0], ends[0], ends[3]
    while middle < high:
        row = rows[middle]
        side = bench.sides[move, bench.slots[row, column]]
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
def _stop_cost(bench: Bench, rows: Any) -> float:
    """Return the cost of the best verdict, leaving the rows' totals in `sums[0]`."""
    totals, least = bench.sums[0], math.inf
    for part in range(len(totals)):
        total = 0.0
        for row in rows:
            total += bench.amounts[row, part]
        totals[part] = total
        if 0 < part <= bench.verdicts:
            least = min(least, total)
    return least


@outlined
def _best_move(bench: Bench, taste: Taste, moves: Any, rows: Any, done: Any, stop: float) -> int:
    """Find each move's best cut. Return the best move that gains and costs less than `stop`, or -1."""
    fares, tallies, best = bench.fares, bench.tallies, -1
    quote(fares, done, bench.prices)
    before = _impurity(bench.sums[0], bench.verdicts)
    for move in moves:
        bench.scores[move] = -math.inf
        if bench.prices[move] == math.inf:
            continue
        column, test = fares.columns[move], fares.tests[move]
        for slot in range(len(tallies)):
            for part in range(tallies.shape[1]):
                tallies[slot, part] = 0.0
        for row in rows:
            slot = bench.slots[row, column]
            for part in range(tallies.shape[1]):
                tallies[slot, part] += bench.amounts[row, part]
        present = bench.sums[1]
        for part in range(len(present)):
            present[part] = bench.sums[0, part] - tallies[-1, part]
        spend = bench.prices[move] * present[0]
        for extra in range(len(fares.extra_tests)):
            spend += extra_applies(fares, extra, done, test) * present[1 + bench.verdicts + extra]
        gain = before - _impurity(tallies[-1], bench.verdicts) - _best_cut(bench, move)
        bench.spends[move], bench.scores[move] = spend, gain - taste.thrift * spend
        worthwhile = gain > 1e-9 * before and spend + taste.leaf_cost < stop
        if worthwhile and (best < 0 or bench.scores[move] > bench.scores[best]):
            best = move
    return best


@inlined
def _best_cut(bench: Bench, move: int) -> float:
    """Write a move's best sides and return their impurity. Results that no row gave take the nearer side."""
    column, tallies, present, left, right = (
        bench.fares.columns[move],
        bench.tallies,
        bench.sums[1],
        bench.sums[2],
        bench.sums[3],
    )
    size = bench.sizes[column]
    _arrange(bench, column)
    for part in range(len(left)):
        left[part] = 0.0
    least, cut, previous = _impurity(present, bench.verdicts), size, -1
    for position in range(size):
        slot = bench.order[position]
        if tallies[slot, 0] > 0:
            if previous >= 0:
                impurity = _impurity(left, bench.verdicts) + _impurity(right, bench.verdicts)
                if impurity < least:
                    least, cut = impurity, (previous + position + 1) // 2
            previous = position
            for part in range(1, 1 + bench.verdicts):
                left[part] += tallies[slot, part]
                right[part] = present[part] - left[part]
    for position in range(size):
        bench.sides[move, bench.order[position]] = position >= cut
    bench.sides[move, -1] = UNAVAILABLE
    return least


@inlined
def _arrange(bench: Bench, column: int) -> None:
    """Order a column's results: numbers as they are, categories by how they favour the leading verdict."""
    leader = 1
    for part in range(2, 1 + bench.verdicts):
        leader = part if bench.sums[1, part] < bench.sums[1, leader] else leader
    for slot in range(bench.sizes[column]):
        position = slot
        if not bench.ordered[column]:
            total = 1e-300
            for part in range(1, 1 + bench.verdicts):
                total += bench.tallies[slot, part]
            bench.keys[slot] = bench.tallies[slot, leader] / total
            while position and bench.keys[bench.order[position - 1]] > bench.keys[slot]:
                bench.order[position] = bench.order[position - 1]
                position -= 1
        bench.order[position] = slot


@inner
def _impurity(totals: Any, verdicts: int) -> float:
    """Return a smooth, concave minimum of the verdicts' costs; for two it is Gini's index."""
    least = max(totals[1], 0.0)
    for part in range(2, 1 + verdicts):
        cost = max(totals[part], 0.0)
        least = least * cost / (least + cost + 1e-300)
    return least

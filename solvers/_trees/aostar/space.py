"""The states of the MDP for compiled search: a problem packed into bitsets and flat arrays.

A state's key is the bitset of its cases, then the tests done, then the columns read. Under a
hidden-state model the bitset names the results seen, and the state also has a belief.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Floats, sum_by
from pomdpcls._costs.tariff import Tariff
from pomdpcls.solvers._problem import BeliefProblem, CaseProblem, Problem
from pomdpcls.solvers._trees.prices import PackedTariff, pack_tariff

MOST_MOVES = 63
MASS, FLOOR, COSTS = 0, 1, 2  # positions in a compiled tally; the extras follow the costs
_NO_TABLE = np.zeros((0, 0, 0))
_MOST_KINDS = 24  # with more kinds of row than this, adding rows one by one beats counting bits


class PackedModel(NamedTuple):
    """What tests show."""

    masks: Any  # (columns, slots, words) the cases that give each result
    amounts: Any  # (atoms, tally) for each word if `by_word`, else for each row or hidden state
    by_word: bool  # all the cases of a word are alike, so that counting its bits is enough
    transitions: Any  # (columns, states, states), empty if the state never moves
    emissions: Any  # (columns, states, results), empty for counted cases
    imagined_results: Any  # (columns, slots) Laplace's case for each possible result, or zeros
    imagined: Any  # (tally,) Laplace's case of each class, or zeros
    related: Any  # (moves,) the moves that each may cheapen or unlock, as bits
    gaps: int  # the columns that may have no result, as bits
    verdicts: int
    tolerance: float


class MoveValues(NamedTuple):
    """The moves of the states being looked at, one frame for each."""

    done: Any  # (tests,) scratch
    tallies: Any  # (slots, tally) scratch
    listed: Any  # (moves,) scratch: the price if the test has a result
    least: Any  # (moves,) scratch: the least that the move can cost at the next step
    prices: Any  # (frames, moves) expected; infinite if the move is not open
    probs: Any  # (frames, moves, slots)
    stops: Any  # (frames, moves, slots) the cost of the best verdict after each result
    lows: Any  # (frames, moves, slots) a lower bound on the value after each result
    guesses: Any  # (frames, moves) a smooth estimate of the move's value, to order moves by


class Space(NamedTuple):
    """A packed problem."""

    model: PackedModel
    tariff: PackedTariff
    root: Any  # the key of the start state
    rows: Any  # (words × 64,) the row of each bit
    start: Any  # (states,) the belief of the start state; empty for counted cases


def pack(problem: Problem, floors: bool) -> Space:
    """Pack a problem. With `floors`, tallies hold the cost that no test can remove."""
    tariff, ledger = problem.tariff, problem.ledger
    if (count := max(len(tariff.moves), len(tariff.columns), len(tariff.extras))) > MOST_MOVES:
        raise InputError(
            f"{problem.solver} takes at most {MOST_MOVES} tests and there are {count}; use auto or voi-l"
        )
    floor = _floors(problem) if floors else np.zeros(len(ledger.weights))
    amounts = np.column_stack([np.ones(len(floor)), floor, ledger.costs, ledger.extras])
    imagined = np.zeros(amounts.shape[1])
    if problem.laplace:
        imagined[MASS] = len(tariff.classes)
        imagined[COSTS : COSTS + len(tariff.verdicts)] = problem.imagined[problem.costs]
    model = partial(
        PackedModel,
        imagined_results=problem.possible * float(problem.laplace),
        imagined=imagined,
        related=_related(tariff),
        gaps=int(_bits(problem.possible[:, -1])),
        verdicts=len(tariff.verdicts),
        tolerance=float(problem.tolerance),
    )
    pack_form: Any = _pack_cases if isinstance(problem, CaseProblem) else _pack_beliefs
    fields, root, rows, start = pack_form(problem, np.ascontiguousarray(amounts * ledger.weights[:, None]))
    return Space(model(*fields), pack_tariff(tariff), np.append(root, [0, 0]), rows, start)


def _pack_cases(problem: CaseProblem, amounts: Floats) -> tuple[Any, ...]:
    rows, amounts, by_word = _lay_out(amounts)
    members = (problem.ledger.slots[rows].T[:, None] == np.arange(problem.missing + 1)[:, None]) & (rows >= 0)
    return (_words(members), amounts, by_word, _NO_TABLE, _NO_TABLE), _words(rows >= 0), rows, np.zeros(0)


def _pack_beliefs(problem: BeliefProblem, amounts: Floats) -> tuple[Any, ...]:
    pairs, (start, transitions, emissions, _) = problem.possible.size, problem.hidden
    masks = ~_words(np.eye(pairs, -(-pairs // 64) * 64, dtype=bool)).reshape(*problem.possible.shape, -1)
    tables = (_NO_TABLE if table is None else table.copy() for table in (transitions, emissions))
    root, no_rows = np.full(masks.shape[2], -1), np.zeros(0, np.int64)
    return (masks, amounts, False, *tables), root, no_rows, start.copy()


def new_move_values(space: Space, frames: int) -> MoveValues:
    """Allocate move values."""
    moves, slots, tally = len(space.tariff.tests), space.model.masks.shape[1], len(space.model.imagined)
    by_move, by_result = (frames, moves), (frames, moves, slots)
    shapes: Any = (slots, tally), moves, moves, by_move, by_result, by_result, by_result, by_move
    return MoveValues(np.zeros(len(space.tariff.base), dtype=bool), *map(np.zeros, shapes))


def _floors(problem: Problem) -> Any:
    """Rows with the same results end in one leaf, so each costs at least what their best verdict does."""
    ledger = problem.ledger
    twins = _row_numbers(ledger.slots[:, problem.tariff.move_columns])[1]
    together = sum_by(twins, ledger.costs * ledger.weights[:, None])
    return ledger.costs[np.arange(len(twins)), together.argmin(axis=1)[twins]]


def _lay_out(amounts: Any) -> tuple[Any, Any, bool]:
    """Give each row a bit. If there are few kinds of row, each kind gets words of its own."""
    firsts, kinds = _row_numbers(amounts)
    by_word = len(firsts) <= _MOST_KINDS
    groups = [np.flatnonzero(kinds == k) for k in range(len(firsts))] if by_word else [np.arange(len(kinds))]
    rows = np.concatenate([np.append(group, np.full(-len(group) % 64, -1)) for group in groups])
    return rows, amounts[rows[::64]] if by_word else amounts[rows], by_word


def _row_numbers(table: Any) -> tuple[Any, Any]:
    """Return the first of each distinct row, and each row's number among the distinct ones."""
    table = np.ascontiguousarray(table)
    return np.unique(table.view(f"V{table[0].nbytes}")[:, 0], return_index=True, return_inverse=True)[1:]


def _words(bits: Any) -> Any:
    return np.ascontiguousarray(np.packbits(bits, axis=-1, bitorder="little")).view(np.int64)


def _bits(flags: Any) -> Any:
    return np.asarray(flags, dtype=np.int64) @ (1 << np.arange(np.shape(flags)[-1]))


def _related(tariff: Tariff) -> Any:
    tests = tariff.move_tests
    related = tariff.members @ tariff.members.T | tariff.requires.T | np.eye(len(tariff.tests), dtype=bool)
    return _bits(related[np.ix_(tests, tests)] & ~np.eye(len(tests), dtype=bool))

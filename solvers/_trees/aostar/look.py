"""Looking one test ahead from a packed state: prices, chances and the admissible heuristic."""

import math
from typing import Any

from pomdpcls.solvers._trees.aostar.space import COSTS, FLOOR, MASS, MoveValues, PackedModel
from pomdpcls.solvers._trees.jit import count_bits, inlined, inner, lowest_bit, outlined
from pomdpcls.solvers._trees.prices import PackedTariff, extra_applies, quote


@outlined
def look_ahead(
    model: PackedModel, tariff: PackedTariff, key: Any, belief: Any, ahead: MoveValues, frame: int
) -> None:
    """Fill a frame of the move values.

    The bound after a result is h^opt of dissertation 4.2.2, raised by the floor: either stop, or pay
    for at least one more test.
    """
    list_prices(tariff, key, ahead)
    for move in range(len(tariff.tests)):
        ahead.prices[frame, move] = ahead.least[move] = ahead.listed[move]
        if ahead.listed[move] < math.inf:
            weigh(model, tariff, key, belief, move, ahead, frame)
    cheapest, runner_up = _two_least(ahead.least)
    for move in range(len(tariff.tests)):
        if ahead.listed[move] < math.inf:
            following = runner_up if ahead.least[move] == cheapest else cheapest
            following = min(following, _cheapened(model, tariff, key[-1], move))
            for slot in range(ahead.lows.shape[2]):
                low = ahead.lows[frame, move, slot] + following
                ahead.lows[frame, move, slot] = min(low, ahead.stops[frame, move, slot])


@inner
def list_prices(tariff: PackedTariff, key: Any, ahead: MoveValues) -> None:
    """Fill `ahead.done` and `ahead.listed` for a state. A column is read once."""
    for test in range(len(ahead.done)):
        ahead.done[test] = key[-2] >> test & 1
    quote(tariff, ahead.done, ahead.listed)
    for move in range(len(tariff.tests)):
        if key[-1] >> tariff.columns[move] & 1:
            ahead.listed[move] = math.inf


@inlined
def _tally(model: PackedModel, key: Any, belief: Any, column: int, tallies: Any) -> None:
    """Sum the state's amounts by the result of `column`."""
    amounts, width = model.amounts, tallies.shape[1]
    for slot in range(tallies.shape[0]):
        for part in range(width):
            tallies[slot, part] = 0.0
    for state in range(len(belief)):
        arriving = moved(model, belief, column, state)
        for slot in range(model.emissions.shape[2]):
            mass = arriving * model.emissions[column, state, slot]
            for part in range(width):
                tallies[slot, part] += mass * amounts[state, part]
    for word in range(0 if len(belief) else len(key) - 2):
        left, slot = key[word], 0
        while left:
            cases = left & model.masks[column, slot, word]
            left ^= cases
            if model.by_word:
                count = float(count_bits(cases))
                for part in range(width):
                    tallies[slot, part] += count * amounts[word, part]
            else:
                while cases:
                    row = word * 64 + lowest_bit(cases)
                    for part in range(width):
                        tallies[slot, part] += amounts[row, part]
                    cases &= cases - 1
            slot += 1


@inner
def moved(model: PackedModel, belief: Any, column: int, state: int) -> float:
    """Return `BayesFilter.predict` for one state: the belief in it after reading `column` has moved it."""
    if len(model.transitions) == 0:
        return belief[state]
    arriving = 0.0
    for origin in range(len(belief)):
        arriving += belief[origin] * model.transitions[column, origin, state]
    return arriving


@inner
def descend(model: PackedModel, tariff: PackedTariff, key: Any, move: int, slot: int, child: Any) -> None:
    """Write the key of the state that one result of a move leads to."""
    column = tariff.columns[move]
    for word in range(len(key) - 2):
        child[word] = key[word] & model.masks[column, slot, word]
    child[-2] = key[-2] if slot == model.masks.shape[1] - 1 else key[-2] | 1 << tariff.tests[move]
    child[-1] = key[-1] | 1 << column


@inner
def bound_of(ahead: MoveValues, frame: int, move: int) -> float:
    """Return Q^opt of a move that has not been expanded."""
    value = ahead.prices[frame, move]
    for slot in range(ahead.lows.shape[2] if value < math.inf else 0):
        value += ahead.probs[frame, move, slot] * ahead.lows[frame, move, slot]
    return value


@inner
def best_verdict(model: PackedModel, totals: Any) -> int:
    """Return the cheapest verdict for one result's tally; a tie goes to the lowest."""
    best, least, cases = 0, math.inf, totals[MASS] + model.imagined[MASS]
    for verdict in range(model.verdicts):
        cost = (totals[COSTS + verdict] + model.imagined[COSTS + verdict]) / cases
        if cost < least - model.tolerance:
            best, least = verdict, cost
    return best


@inner
def weigh(
    model: PackedModel, tariff: PackedTariff, key: Any, belief: Any, move: int, ahead: MoveValues, frame: int
) -> None:
    """Work out a quoted move's chances, verdict costs, floors and expected price."""
    tallies, column, slots = ahead.tallies, tariff.columns[move], ahead.tallies.shape[0]
    _tally(model, key, belief, column, tallies)
    cases = 0.0
    for slot in range(slots):
        cases += tallies[slot, MASS] + model.imagined_results[column, slot]
    guess, extras, per_case = 0.0, 0.0, 1 / cases
    for slot in range(slots):
        prob = (tallies[slot, MASS] + model.imagined_results[column, slot]) * per_case
        stop = floor = 0.0
        if prob > 0:
            stop, second, share = math.inf, math.inf, 1 / (tallies[slot, MASS] + model.imagined[MASS])
            for part in range(COSTS, COSTS + model.verdicts):
                cost = (tallies[slot, part] + model.imagined[part]) * share
                stop, second = min(stop, cost), min(second, max(stop, cost))
            floor = tallies[slot, FLOOR] * share if tallies[slot, MASS] > 0 else stop
            guess += prob * stop * second / (stop + second + 1e-300)
        for extra in range(len(tariff.extra_tests) if slot < slots - 1 and tallies[slot, MASS] > 0 else 0):
            if extra_applies(tariff, extra, ahead.done, tariff.tests[move]):
                extras += prob * tallies[slot, COSTS + model.verdicts + extra] / tallies[slot, MASS]
        ahead.probs[frame, move, slot] = prob
        ahead.stops[frame, move, slot] = stop
        ahead.lows[frame, move, slot] = floor
    unavailable = ahead.probs[frame, move, slots - 1]
    ahead.prices[frame, move] = ahead.listed[move] * (1 - unavailable) + extras
    ahead.guesses[frame, move] = ahead.prices[frame, move] + guess
    if unavailable > 0:
        ahead.least[move] = 0.0


@inner
def _two_least(values: Any) -> tuple[float, float]:
    first = second = math.inf
    for value in values:
        first, second = min(first, value), min(second, max(first, value))
    return first, second


@inlined
def _cheapened(model: PackedModel, tariff: PackedTariff, read: int, move: int) -> float:
    """Return the least price among the moves that `move` may cheapen or unlock."""
    least, related = math.inf, model.related[move]
    while related:
        other = lowest_bit(related)
        related &= related - 1
        column = tariff.columns[other]
        if not read >> column & 1:
            free = tariff.tests[other] == tariff.tests[move] or model.gaps >> column & 1
            least = min(least, 0.0 if free else tariff.base[tariff.tests[other]])
    return least

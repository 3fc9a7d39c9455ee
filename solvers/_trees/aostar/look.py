"""Looking one test ahead from a packed state: prices, chances and the admissible heuristic."""

import math
from typing import Any

from pomdpcls.solvers._trees.aostar.space import COSTS, FLOOR, MASS, Evidence, Outlook
from pomdpcls.solvers._trees.jit import count_bits, inlined, inner, lowest_bit, outlined
from pomdpcls.solvers._trees.prices import Fares, extra_applies, quote


@outlined
def look_ahead(evidence: Evidence, fares: Fares, key: Any, belief: Any, outlook: Outlook, frame: int) -> None:
    """Fill a frame of the outlook.

    The bound after a result is h^opt of dissertation 4.2.2, raised by the floor: either stop, or pay
    for at least one more test.
    """
    list_prices(fares, key, outlook)
    for move in range(len(fares.tests)):
        outlook.prices[frame, move] = outlook.least[move] = outlook.listed[move]
        if outlook.listed[move] < math.inf:
            weigh(evidence, fares, key, belief, move, outlook, frame)
    cheapest, runner_up = _two_least(outlook.least)
    for move in range(len(fares.tests)):
        if outlook.listed[move] < math.inf:
            following = runner_up if outlook.least[move] == cheapest else cheapest
            following = min(following, _cheapened(evidence, fares, key[-1], move))
            for slot in range(outlook.lows.shape[2]):
                low = outlook.lows[frame, move, slot] + following
                outlook.lows[frame, move, slot] = min(low, outlook.stops[frame, move, slot])


@inner
def list_prices(fares: Fares, key: Any, outlook: Outlook) -> None:
    """Fill `outlook.done` and `outlook.listed` for a state. A column is read once."""
    for test in range(len(outlook.done)):
        outlook.done[test] = key[-2] >> test & 1
    quote(fares, outlook.done, outlook.listed)
    for move in range(len(fares.tests)):
        if key[-1] >> fares.columns[move] & 1:
            outlook.listed[move] = math.inf


@inlined
def _tally(evidence: Evidence, key: Any, belief: Any, column: int, tallies: Any) -> None:
    """Sum the state's amounts by the result of `column`."""
    amounts, width = evidence.amounts, tallies.shape[1]
    for slot in range(tallies.shape[0]):
        for part in range(width):
            tallies[slot, part] = 0.0
    for state in range(len(belief)):
        arriving = moved(evidence, belief, column, state)
        for slot in range(evidence.emissions.shape[2]):
            mass = arriving * evidence.emissions[column, state, slot]
            for part in range(width):
                tallies[slot, part] += mass * amounts[state, part]
    for word in range(0 if len(belief) else len(key) - 2):
        left, slot = key[word], 0
        while left:
            cases = left & evidence.masks[column, slot, word]
            left ^= cases
            if evidence.by_word:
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
def moved(evidence: Evidence, belief: Any, column: int, state: int) -> float:
    """Return the belief in `state` after the move that reading `column` causes."""
    if len(evidence.transitions) == 0:
        return belief[state]
    arriving = 0.0
    for origin in range(len(belief)):
        arriving += belief[origin] * evidence.transitions[column, origin, state]
    return arriving


@inner
def descend(evidence: Evidence, fares: Fares, key: Any, move: int, slot: int, child: Any) -> None:
    """Write the key of the state that one result of a move leads to."""
    column = fares.columns[move]
    for word in range(len(key) - 2):
        child[word] = key[word] & evidence.masks[column, slot, word]
    child[-2] = key[-2] if slot == evidence.masks.shape[1] - 1 else key[-2] | 1 << fares.tests[move]
    child[-1] = key[-1] | 1 << column


@inner
def bound_of(outlook: Outlook, frame: int, move: int) -> float:
    """Return Q^opt of a move that has not been expanded."""
    value = outlook.prices[frame, move]
    for slot in range(outlook.lows.shape[2] if value < math.inf else 0):
        value += outlook.chances[frame, move, slot] * outlook.lows[frame, move, slot]
    return value


@inner
def best_verdict(evidence: Evidence, totals: Any) -> int:
    """Return the cheapest verdict for one result's tally; a tie goes to the lowest."""
    best, least = 0, math.inf
    for verdict in range(evidence.verdicts):
        cost = (totals[COSTS + verdict] + evidence.imagined[COSTS + verdict]) / (
            totals[MASS] + evidence.imagined[MASS]
        )
        if cost < least - evidence.tolerance:
            best, least = verdict, cost
    return best


@inner
def weigh(
    evidence: Evidence, fares: Fares, key: Any, belief: Any, move: int, outlook: Outlook, frame: int
) -> None:
    """Work out a quoted move's chances, verdict costs, floors and expected price."""
    tallies, column, slots = outlook.tallies, fares.columns[move], outlook.tallies.shape[0]
    _tally(evidence, key, belief, column, tallies)
    cases = 0.0
    for slot in range(slots):
        cases += tallies[slot, MASS] + evidence.imagined_results[column, slot]
    guess, extras, per_case = 0.0, 0.0, 1 / cases
    for slot in range(slots):
        chance = (tallies[slot, MASS] + evidence.imagined_results[column, slot]) * per_case
        stop = floor = 0.0
        if chance > 0:
            stop, second, share = math.inf, math.inf, 1 / (tallies[slot, MASS] + evidence.imagined[MASS])
            for part in range(COSTS, COSTS + evidence.verdicts):
                cost = (tallies[slot, part] + evidence.imagined[part]) * share
                stop, second = min(stop, cost), min(second, max(stop, cost))
            floor = tallies[slot, FLOOR] * share if tallies[slot, MASS] > 0 else stop
            guess += chance * stop * second / (stop + second + 1e-300)
        for extra in range(len(fares.extra_tests) if slot < slots - 1 and tallies[slot, MASS] > 0 else 0):
            if extra_applies(fares, extra, outlook.done, fares.tests[move]):
                extras += chance * tallies[slot, COSTS + evidence.verdicts + extra] / tallies[slot, MASS]
        outlook.chances[frame, move, slot] = chance
        outlook.stops[frame, move, slot] = stop
        outlook.lows[frame, move, slot] = floor
    unavailable = outlook.chances[frame, move, slots - 1]
    outlook.prices[frame, move] = outlook.listed[move] * (1 - unavailable) + extras
    outlook.guesses[frame, move] = outlook.prices[frame, move] + guess
    if unavailable > 0:
        outlook.least[move] = 0.0


@inner
def _two_least(values: Any) -> tuple[float, float]:
    first = second = math.inf
    for value in values:
        first, second = min(first, value), min(second, max(first, value))
    return first, second


@inlined
def _cheapened(evidence: Evidence, fares: Fares, read: int, move: int) -> float:
    """Return the least price among the moves that `move` may cheapen or unlock."""
    least, related = math.inf, evidence.related[move]
    while related:
        other = lowest_bit(related)
        related &= related - 1
        column = fares.columns[other]
        if not read >> column & 1:
            free = fares.tests[other] == fares.tests[move] or evidence.gaps >> column & 1
            least = min(least, 0.0 if free else fares.base[fares.tests[other]])
    return least

"""Following alpha vectors, for many cases at once: what each does next, and where a result takes it."""

from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.tagged import TaggedVectors, Words, cost_state, move_marks, usable, with_gaps
from pomdpcls._tables.bins import MISSING, UNSEEN

STOP = -1  # in place of a move
_ROWS = 128  # that are scored at once; those in like cost states share few usable plans
_TIE = 1e-9  # costs so near are equal, so that the rounding of a product never picks the move


class Histories(NamedTuple):
    """Where some sequences of results have led."""

    beliefs: Floats  # (rows, states)
    read: Bools  # (rows, columns)
    done: Bools  # (rows, tests)
    charges: Indices  # (rows,) the tests ordered, repeats included
    diverted: Bools  # (rows,) a result was unavailable or told nothing

    def take(self, rows: Any) -> "Histories":
        """Return some of them."""
        return Histories._make(field[rows] for field in self)


class Follower:
    """Takes the first move of the plan that is cheapest at the belief.

    Besides the stored plans it weighs every open move followed by the cheapest verdict, so a case whose gaps
    rule out most plans still gets the tests that pay.
    """

    def __init__(self, alpha: TaggedVectors, tariff: Tariff, fallback: Fallback) -> None:
        self._alpha, self._tariff, self._fallback = alpha, tariff, fallback
        self._tags = np.asfortranarray(alpha.mask), np.asfortranarray(alpha.want)  # compared word by word
        self._stops, emissions = alpha.labels @ fallback.outcomes, with_gaps(alpha.emissions, alpha.gaps)
        self.filter, columns = BayesFilter(alpha.transitions, emissions), tariff.move_columns
        self._present = 1 - emissions[columns, :, MISSING].T  # (states, moves)
        after = (emissions[columns, :, None] * self._stops[:, :, None]).reshape(
            len(columns), len(alpha.start), -1
        )
        after = after if alpha.transitions is None else alpha.transitions[columns] @ after
        # (states, verdicts, results, moves) what each verdict costs after each result of each move
        self._after = after.transpose(1, 2, 0).reshape(*self._stops.shape, -1, len(columns)).copy()

    def start(self) -> Histories:
        """Return the one history before any test."""
        read, done = np.zeros((1, len(self._tariff.columns)), bool), self._tariff.mask(())[None]
        return Histories(self._alpha.start[None], read, done, np.zeros(1, np.intp), np.zeros(1, bool))

    def after(self, histories: Histories, moves: Indices, codes: Indices) -> Histories:
        """Return each history with one more result, which may be MISSING or UNSEEN."""
        (beliefs, read, done, charges, diverted), each = histories, np.arange(len(moves))
        columns, tests = self._tariff.move_columns[moves], self._tariff.move_tests[moves]
        joint = self.filter.joint(beliefs, columns, codes.clip(MISSING)) * (codes != UNSEEN)[:, None]
        totals, read, done = joint.sum(axis=1, keepdims=True), read.copy(), done.copy()
        beliefs = np.divide(joint, totals, beliefs.copy(), where=totals > 0)
        charged = (codes != MISSING) & (~done[each, tests] | bool(self._alpha.max_steps))
        read[each, columns], done[each, tests] = True, done[each, tests] | charged
        return Histories(beliefs, read, done, charges + charged, diverted | (totals[:, 0] == 0))

    def moves(self, histories: Histories) -> Indices:
        """Return the next move of each history, or STOP, whatever the cap on steps."""
        states = cost_state(self._tariff, histories.read, histories.done)
        order, moves = np.lexsort(states.T), np.empty(len(states), np.intp)
        for first in range(0, len(order), _ROWS):
            rows = order[first : first + _ROWS]
            moves[rows] = self._moves(histories.take(rows), states[rows])
        return moves

    def _moves(self, histories: Histories, states: Words) -> Indices:
        alpha, new = self._alpha, np.append(True, (states[1:] != states[:-1]).any(axis=1))
        fits = usable(*self._tags, states[new])
        plans = np.flatnonzero(fits.any(axis=0))
        costs = np.where(fits[:, plans][new.cumsum() - 1], histories.beliefs @ alpha.vectors[plans].T, np.inf)
        least, best = _cheapest(costs)
        planned = (alpha.actions[plans[best]] - len(self._tariff.verdicts)).clip(STOP)
        if alpha.gaps is not None:
            myopic, moves = _cheapest(self._myopic_costs(histories))
            return np.where(myopic < least - _TIE * abs(least), moves, planned)
        for row in np.flatnonzero(histories.diverted):
            planned[row] = self._looking_ahead(histories.take(row), states[row])
        return planned

    def _prices(self, histories: Histories) -> Floats:
        """Return the price of each move, which is infinite for one that is not open."""
        tariff = self._tariff
        prices = tariff.prices(histories.done)[..., tariff.move_tests]
        return np.where(histories.read[..., tariff.move_columns], np.inf, prices)

    def _myopic_costs(self, histories: Histories) -> Floats:
        """Return what each move costs if the cheapest verdict follows it: (rows, moves)."""
        beliefs, after = histories.beliefs, self._after
        costs = (
            (beliefs @ after.reshape(len(after), -1)).reshape(-1, *after.shape[1:]).min(axis=1).sum(axis=1)
        )
        return costs + self._prices(histories) * (beliefs @ self._present).clip(_TIE)

    def _looking_ahead(self, history: Histories, state: Words) -> int:
        """Weigh each open move with the best plan after it, as a policy of format 1 does past a gap."""
        belief, prices, columns = history.beliefs, self._prices(history), self._tariff.move_columns
        bar = self._fallback.bar(belief @ self._alpha.labels)
        moves = np.flatnonzero(prices + self._fallback.outcomes.min() < bar)
        fits = usable(*self._tags, state | move_marks(self._tariff)[moves])
        outcomes = (self.filter.outcomes(belief, column) for column in columns[moves])
        futures = [
            (joint @ self._alpha.vectors[own].T).min(axis=1).sum()
            for joint, own in zip(outcomes, fits, strict=True)
        ]
        costs = prices[moves] + futures
        return int(moves[costs.argmin()]) if costs.min(initial=bar) < bar else STOP


def _cheapest(costs: Floats) -> tuple[Floats, Indices]:
    """Return each row's least cost, and the first column that has it."""
    least = costs.min(axis=1)
    return least, (costs <= (least + _TIE * abs(least))[:, None]).argmax(axis=1)

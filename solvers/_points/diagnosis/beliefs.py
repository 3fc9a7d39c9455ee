"""Sets of beliefs for the diagnosis planner: which are worth a backup, and how they are sampled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import Words, cost_state
from pomdpcls.models._forms import HiddenStates

# Results that tell only of the state within a class may still pay later, as in a parity problem.
_STATE_INFORMATION = 0.05


class Level(NamedTuple):
    """Beliefs after equally many results."""

    beliefs: Floats  # (beliefs, states)
    weights: Floats  # (beliefs,) the chance of getting there, under the sampling policy
    read: Bools  # (beliefs, columns)
    done: Bools  # (beliefs, tests)
    keys: NDArray[np.uint64]  # (beliefs,) hashes of the results, whatever their order

    def take(self, rows: Indices | slice) -> "Level":
        """Return some beliefs."""
        return Level._make(field[rows] for field in self)


class Prospects(NamedTuple):
    """What the next move can bring at each belief of a level."""

    joint: Floats  # (beliefs, moves, results, classes)
    prices: Floats  # (beliefs, moves) infinite if the move is not allowed or cannot pay
    promise: Floats  # (beliefs, moves) information for the price, at most 1


class BeliefSpace:
    """The beliefs that a model and a tariff make reachable."""

    def __init__(self, hidden: HiddenStates, tariff: Tariff, random: np.random.Generator) -> None:
        self.hidden, self.tariff, self.random = hidden, tariff, random
        self.outcomes = tariff.outcome_matrix()
        self._filter = BayesFilter(hidden.transitions, hidden.emissions)
        emissions = hidden.emissions[tariff.move_columns]
        shows = (emissions[..., None] * hidden.labels[:, None]).reshape(*emissions.shape[:2], -1)
        noise = _entropy(emissions, 2)[..., None]
        if hidden.transitions is not None:
            shows, noise = (hidden.transitions[tariff.move_columns] @ table for table in (shows, noise))
        self._shows = np.hstack(shows)  # (states, moves × results × classes)
        self._noise = noise[:, :, 0].T  # (states, moves) the entropy of the result, given the state
        self._hashes = random.integers(2**64, size=emissions.shape[::2], dtype=np.uint64)
        panel = np.bincount(tariff.move_tests) > 1
        self._least_prices = np.where(panel, 0, tariff.base)[tariff.move_tests]

    def root(self) -> Level:
        """Return the belief before any test."""
        read, done = np.zeros((1, len(self.tariff.columns)), bool), self.tariff.mask(())[None]
        return Level(self.hidden.start[None], np.ones(1), read, done, np.zeros(1, np.uint64))

    def states(self, level: Level) -> Words:
        """Return each belief's cost state."""
        return cost_state(self.tariff, level.read, level.done)

    def probs(self, beliefs: Floats, moves: Indices) -> Floats:
        """Return the probability of each result when each belief makes its move: (beliefs, results)."""
        columns = self.tariff.move_columns[moves]
        return self._filter.evidence(self._filter.predict(beliefs, columns), columns)

    def regret(self, masses: Floats) -> Floats:
        """Return what knowing the class would save over stopping, for class masses (..., classes)."""
        return (masses @ self.outcomes).min(axis=-1) - masses @ self.outcomes.min(axis=1)

    def prospects(self, level: Level) -> Prospects:
        """Return what each move can bring. Where order cannot matter, known tests come first."""
        tariff, classes = self.tariff, level.beliefs @ self.hidden.labels
        joint = (level.beliefs @ self._shows).reshape(len(classes), *self._hashes.shape, -1)
        prices, regret = tariff.prices(level.done)[:, tariff.move_tests], self.regret(classes)[:, None]
        unread = ~level.read[:, tariff.move_columns]
        known = unread & tariff.known[tariff.move_tests] & (self.hidden.transitions is None)
        allowed = np.where(known.any(axis=1, keepdims=True), known & (known.cumsum(axis=1) == 1), unread)
        allowed &= prices < regret
        surprise = _entropy(joint.sum(axis=3), 2)
        about_class = surprise + _entropy(classes, 1)[:, None] - _entropy(joint, (2, 3))
        information = about_class + _STATE_INFORMATION * (surprise - level.beliefs @ self._noise)
        promise = allowed * np.maximum(information, 1e-6) / np.where(allowed, prices + 0.01 * regret, 1)
        promise /= np.maximum(promise.max(axis=1, keepdims=True), 1e-300)
        return Prospects(joint, np.where(allowed, prices, np.inf), promise)

    def expand(self, level: Level, prospects: Prospects, shares: Floats, width: int) -> tuple[Level, bool]:
        """Return up to `width` next beliefs when moves are made in `shares`, and whether that is all of them.

        A belief at which no further test can pay is left out, since its best plan is a verdict.
        """
        probs, regrets = prospects.joint.sum(axis=3), self.regret(prospects.joint)
        weights = probs * (level.weights[:, None] * shares)[:, :, None]
        undecided = regrets > probs * self._cheapest_other(level)[:, :, None]
        places = np.flatnonzero((weights > 0) & undecided)
        weights, keys = weights.ravel()[places], (level.keys[:, None, None] + self._hashes).ravel()[places]
        if self.hidden.transitions is None:
            keys, first, same = np.unique(keys, return_index=True, return_inverse=True)
            places, weights = places[first], np.bincount(same, weights)
        stakes = regrets.ravel()[places] / probs.ravel()[places]
        kept, inclusion = thin(weights * stakes, width, self.random)
        parents, moves, codes = np.unravel_index(places[kept], probs.shape)
        read, done = self.after(level, parents, moves)
        beliefs = self.updated(level.beliefs[parents], moves, codes)
        return Level(beliefs, weights[kept] / inclusion, read, done, keys[kept]), len(places) <= width

    def after(self, level: Level, rows: Indices, moves: Indices) -> tuple[Bools, Bools]:
        """Return the columns read and the tests done once each of `rows` has made its move."""
        read, done, each = level.read[rows], level.done[rows], np.arange(len(rows))
        read[each, self.tariff.move_columns[moves]] = done[each, self.tariff.move_tests[moves]] = True
        return read, done

    def updated(self, beliefs: Floats, moves: Indices, codes: Indices) -> Floats:
        """Return each belief after its move and its result."""
        return self._filter.update(beliefs, self.tariff.move_columns[moves], codes)

    def _cheapest_other(self, level: Level) -> Floats:
        """Return a floor on the price of whatever may follow each move: (beliefs, moves)."""
        prices = np.where(level.read[:, self.tariff.move_columns], 1e300, self._least_prices)
        lowest = np.sort(np.pad(prices, ((0, 0), (0, 1)), constant_values=1e300), axis=1)
        return np.where(prices == lowest[:, :1], lowest[:, 1:2], lowest[:, :1])


def thin(weights: Floats, size: int, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Keep `size` items by systematic sampling, the heaviest for certain. Return them and their chances."""
    if len(weights) <= size:
        return np.arange(len(weights)), np.ones(len(weights))
    rising = np.sort(weights)
    # With the k heaviest kept for certain, the others share size - k places; the least threshold is right.
    threshold = (rising.cumsum()[-size:] / np.arange(1, size + 1)).min()
    probs = np.minimum(1, weights / max(threshold, 1e-300))
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(random.random(), probs)))))[:size]
    return kept, probs[kept]


def _entropy(probs: Floats, axis: int | tuple[int, ...]) -> Floats:
    return -xlogy(probs, probs).sum(axis=axis)

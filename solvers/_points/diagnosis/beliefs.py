"""The beliefs of a diagnosis: what each move can bring, and which beliefs are worth a backup.

`Moves` takes NumPy's arrays or JAX's, so the host's exact planner and the compiled sweep share its rules.
"""

from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import PriceList, Tariff
from pomdpcls._policies.tagged import move_marks, with_gaps
from pomdpcls.models._forms import BeliefForm, HiddenStates
from pomdpcls.solvers._points.diagnosis.plans import dependencies

# Results that tell only of the state within a class may still pay later, as in a parity problem.
_STATE_INFORMATION = 0.05


class Level(NamedTuple):
    """Beliefs after equally many results."""

    beliefs: Any  # (beliefs, states)
    weights: Any  # (beliefs,) the probability of getting there, under the sampling policy
    unread: Any  # (beliefs, moves) whether the move's column is
    done: Any  # (beliefs, tests)
    states: Any  # (beliefs, words) the cost states
    keys: Any  # (beliefs,) hashes of the results, whatever their order

    def take(self, rows: Any) -> "Level":
        """Return some beliefs."""
        return Level._make(field[rows] for field in self)


class Moves(NamedTuple):
    """A model and a tariff, as arrays by move."""

    labels: Any  # (states, classes)
    outcomes: Any  # (classes, verdicts) regrets
    shows: Any  # (states, moves, results, classes)
    noise: Any  # (states, moves) the entropy of the result, given the state
    price_list: PriceList
    tests: Any  # (moves,)
    columns: Any  # (moves,)
    first: Any  # (moves,) known tests, which come first where order cannot matter
    least_prices: Any  # (moves,)
    present: Any  # (states, moves) the probability of having a result
    charged: Any  # (results,) all but a gap
    marks: Any  # (moves, results, words) what each adds to the cost state
    dependencies: Any  # (moves, words)
    hashes: Any  # (moves, results)

    def regret(self, masses: Any) -> Any:
        """Return what knowing the class would save over stopping, for class masses (..., classes)."""
        return (masses @ self.outcomes).min(axis=-1) - masses @ self.outcomes.min(axis=1)

    def joint(self, level: Level) -> Any:
        """Return the probability of each result and class: (beliefs, moves, results, classes)."""
        return (level.beliefs @ self.shows.reshape(len(self.shows), -1)).reshape(-1, *self.shows.shape[1:])

    def prices(self, level: Level) -> Any:
        """Return each move's price, which is infinite if the move is not allowed or cannot pay."""
        where, first = level.done.__array_namespace__().where, level.unread & self.first
        prices = self.price_list.prices(level.done)[:, self.tests]
        allowed = where(first.any(axis=1, keepdims=True), first & (first.cumsum(axis=1) == 1), level.unread)
        may_pay = self.expected(level.beliefs, prices) < self.regret(level.beliefs @ self.labels)[:, None]
        return where(allowed & may_pay, prices, np.inf)

    def expected(self, beliefs: Any, prices: Any) -> Any:
        """Return what each move is charged on average, since a gap is free. A barred one stays infinite."""
        return prices * (beliefs @ self.present).clip(1e-300)

    def promise(self, level: Level, joint: Any, prices: Any) -> Any:
        """Return each move's information for its price, as a share of the best move's."""
        classes, surprise = level.beliefs @ self.labels, _entropy(joint.sum(axis=3), 2)
        about_class = surprise + _entropy(classes, 1)[:, None] - _entropy(joint, (2, 3))
        information = about_class + _STATE_INFORMATION * (surprise - level.beliefs @ self.noise)
        promise = information.clip(1e-6) / (
            self.expected(level.beliefs, prices) + 0.01 * self.regret(classes)[:, None]
        )
        return promise / promise.max(axis=1, keepdims=True).clip(1e-300)

    def stakes(self, level: Level, joint: Any, made: Any) -> Any:
        """Return the regret after each result of the moves `made` (beliefs, some), times its probability.

        It is 0 where no further test can pay, since the best plan there is a verdict.
        """
        where, regrets = level.done.__array_namespace__().where, self.regret(joint)
        prices = where(level.unread, self.least_prices, 1e300)
        cheapest = prices.argmin(axis=1, keepdims=True)
        second = where(np.arange(len(self.tests)) == cheapest, 1e300, prices).min(axis=1, keepdims=True)
        others = where(made == cheapest, second, prices.min(axis=1, keepdims=True))
        return where(regrets > joint.sum(axis=3) * others[:, :, None], regrets, 0)

    def after(self, level: Level, moves: Any, codes: Any) -> Level:
        """Return the level once each row has made its move, but for the beliefs and weights."""
        return level._replace(
            unread=level.unread & (self.columns != self.columns[moves, None]),
            done=level.done
            | (self.tests[moves, None] == np.arange(level.done.shape[1])) & self.charged[codes, None],
            states=level.states | self.marks[moves, codes],
            keys=level.keys + self.hashes[moves, codes],
        )


class BeliefSpace:
    """The beliefs that a model and a tariff make reachable, on the host."""

    def __init__(
        self, hidden: HiddenStates, tariff: Tariff, random: np.random.Generator, gaps: Floats | None = None
    ) -> None:
        """`gaps` (columns, states) makes having no result one more result, where the state never moves."""
        charged = np.ones(hidden.emissions.shape[2], bool)
        if gaps is not None and gaps.any():
            hidden, charged = (
                hidden._replace(emissions=with_gaps(hidden.emissions, gaps)),
                np.append(charged, False),
            )
        self.hidden, self.tariff, self.random = hidden, tariff, random
        self._filter = BayesFilter(hidden.transitions, hidden.emissions)
        tests, columns = tariff.move_tests, tariff.move_columns
        emissions = hidden.emissions[columns]
        shows = (emissions[..., None] * hidden.labels[:, None]).reshape(*emissions.shape[:2], -1)
        noise = _entropy(emissions, 2)[..., None]
        if hidden.transitions is not None:
            shows, noise = (hidden.transitions[columns] @ table for table in (shows, noise))
        present = 1 - (emissions @ ~charged).T
        floors = BeliefForm(hidden).floors(tariff)
        self.shift = float(hidden.start @ hidden.labels @ floors)  # what a case costs beyond its regret
        self.moves = Moves(
            hidden.labels,
            tariff.outcome_matrix() - floors[:, None],
            shows.reshape(*emissions.shape, -1).swapaxes(0, 1).copy(),
            noise[:, :, 0].T,
            tariff.price_list,
            tests,
            columns,
            tariff.known[tests] & (hidden.transitions is None),
            np.where(np.bincount(tests) > 1, 0, tariff.base)[tests] * present.min(axis=0),
            present,
            charged,
            np.where(charged[:, None], move_marks(tariff)[:, None], move_marks(tariff, False)[:, None]),
            dependencies(tariff),
            random.integers(2**64, size=emissions.shape[::2], dtype=np.uint64),
        )

    def root(self) -> Level:
        """Return the belief before any test."""
        unread, done = np.ones((1, len(self.tariff.moves)), bool), self.tariff.mask(())[None]
        return Level(
            self.hidden.start[None],
            np.ones(1),
            unread,
            done,
            0 * self.moves.marks[:1, 0],
            np.zeros(1, np.uint64),
        )

    def probs(self, beliefs: Floats, moves: Indices) -> Floats:
        """Return the probability of each result when each belief makes its move: (beliefs, results)."""
        columns = self.tariff.move_columns[moves]
        return self._filter.evidence(self._filter.predict(beliefs, columns), columns)

    def updated(self, beliefs: Floats, moves: Indices, codes: Indices) -> Floats:
        """Return each belief after its move and its result."""
        return self._filter.update(beliefs, self.tariff.move_columns[moves], codes)


def _entropy(probs: Any, axis: int | tuple[int, ...]) -> Any:
    return -(probs * probs.__array_namespace__().log(probs.clip(1e-300))).sum(axis=axis)

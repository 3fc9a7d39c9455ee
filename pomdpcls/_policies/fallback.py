"""How a policy goes on when a case leaves its plan: a test is unavailable, or a result is new."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import Move, Tariff

if TYPE_CHECKING:
    from pomdpcls._tables.cases import Cases


class Fallback(NamedTuple):
    """One-step value of information under naive Bayes, from the class probabilities reached so far."""

    likelihoods: Floats  # (columns, results, classes) P(result | class), zero beyond a column's results
    outcomes: Floats  # (classes, verdicts) costs, from which each class's least may have been taken
    precedence: Indices | None = None  # the verdicts in the order in which they win ties, if not their own

    def choose(self, tariff: Tariff, probabilities: Floats, done: Bools, open_moves: Bools) -> Move | int:
        """Return the most worthwhile of the open moves, or the cheapest verdict if none pays."""
        after = self.after(probabilities)
        prices = tariff.prices(done) + ~done * tariff.most_extra
        worth = np.where(open_moves, prices[tariff.move_tests] + after[tariff.move_columns], np.inf)
        return (
            tariff.moves[worth.argmin()]
            if worth.min() < self.bar(probabilities)
            else self.verdict(probabilities)
        )

    def after(self, probabilities: Floats) -> Floats:
        """Return the expected cost of the best verdict after reading each column."""
        return ((self.likelihoods * probabilities) @ self.outcomes).min(axis=2).sum(axis=1)

    def bar(self, probabilities: Floats) -> float:
        """Return the cost that going on must beat: that of stopping, less what rounding could explain."""
        stop = float((probabilities @ self.outcomes).min())
        return stop - 1e-9 * abs(stop)

    def update(self, probabilities: Floats, column: int, code: int) -> Floats:
        """Return the class probabilities after one more result."""
        return BayesFilter(None, self.likelihoods.swapaxes(1, 2)).update(probabilities, column, code)

    def verdict(self, probabilities: Floats) -> int:
        """Return the cheapest verdict."""
        return int(self.verdicts(probabilities))

    def verdicts(self, probabilities: Floats) -> Indices:
        """Return the cheapest verdict for each of some class probabilities (..., classes)."""
        return self.ranked[(probabilities @ self.outcomes)[..., self.ranked].argmin(axis=-1)]

    @property
    def ranked(self) -> Indices:
        """The verdicts in the order in which they win ties. The classes come first."""
        return np.arange(self.outcomes.shape[1]) if self.precedence is None else self.precedence


def counted_likelihoods(cases: "Cases") -> Floats:
    """Return `Fallback.likelihoods` from cases, with two more of each class spread over the results."""
    likelihoods = np.zeros((len(cases.columns), max(c.size for c in cases.columns), len(cases.classes)))
    masses = cases.masses
    for table, column, codes in zip(likelihoods, cases.columns, cases.codes.T, strict=True):
        counts = (
            sum_by(codes.clip(-1) + 1, masses, column.size + 1)[1:] + 2 / column.size
        )  # without the missing
        table[: column.size] = counts / counts.sum(axis=0)
    return likelihoods

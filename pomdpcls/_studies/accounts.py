"""What some fixed protocols cost and do for health, as a function of every figure that is in doubt.

Each protocol is run once, on the cases or on every combination of published results. Its means are then
linear in each price, effect and distribution, so nothing is run twice. A *point* holds a value for each price
and effect in doubt, and then the distributions: of the classes, and of each published test in each class.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._fitting.published import combinations
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.record import Record, record
from pomdpcls._studies.ranges import Quantity, dirichlet_of
from pomdpcls.models._published import PublishedModel, Share, class_shares

_BATCH = 2_000_000  # weights held at a time
_MOST_WORK, _FEWEST_DRAWS = 4e10, 1000  # products in all the draws, which are fewer for a very large problem


class Population(NamedTuple):
    """Rows that stand for all cases, as each protocol ran on them."""

    records: list[Record]
    shares: list[Share]  # every entry of every distribution, in order
    places: Indices  # (rows, factors) the entries whose product is each row's chance
    weights: Floats  # (rows,) by which that is multiplied
    copies: Floats  # (rows,) the cases that each row is a sample of; inf if it is exact

    @staticmethod
    def of_cases(records: Sequence[Record]) -> "Population":
        """Take the cases of some records, in which the classes' shares are a sample too."""
        first, costs = records[0], records[0].tariff.costs
        present, truth = np.unique(first.truth[kept := first.weights > 0], return_inverse=True)
        totals, squares = (np.bincount(truth, part[kept]) for part in (first.weights, first.squares))
        counts = totals * totals.sum() / squares.sum() if squares.any() and not first.strata.any() else None
        shares = class_shares(
            [costs.priced_class(first.classes[n]) for n in present], totals / totals.sum(), counts
        )
        weights = first.weights[kept] / totals[truth]
        return Population(
            [own.take(kept) for own in records], shares, truth[:, None], weights, first.copies[kept]
        )

    @staticmethod
    def of_model(model: PublishedModel, policies: Sequence[Policy]) -> "Population":
        """Take every combination of the results that some policies read."""
        table, classes, places = combinations(model, policies, doubtful=True)
        records = [record(policy.stepper, table, classes, new_results=True) for policy in policies]
        return Population(records, model.shares, places, np.ones(len(places)), np.full(len(places), np.inf))


class Doubt(NamedTuple):
    """What one study could settle: a figure, or all of a distribution that has been counted."""

    title: str
    figure: Quantity
    entries: Indices  # of a point


class Accounts:
    """The protocols' means at any points."""

    def __init__(self, population: Population, figures: Sequence[Quantity]) -> None:
        self.figures, records = figures, population.records
        self.prices, self._shares = [figure for figure in figures if not figure.share], population.shares
        self._distributions = np.array(
            [-1] * len(self.prices) + [share.distribution for share in self._shares]
        )
        self._now = np.array([price.now for price in self.prices] + [share.now for share in self._shares])
        self._is_effect = np.array([figure.is_effect for figure in self.prices], bool)
        self.doubts = list({tuple(doubt.entries): doubt for doubt in map(self._doubt, figures)}.values())
        self.base = self._now[None]
        for figure in figures:
            self.base = self.moved(self.base, figure, figure.base)
        terms = [np.column_stack([*_apart(own), *(f.usage(own) for f in self.prices)]) for own in records]
        exact = np.isinf(population.copies)
        copies = np.where(exact, 1, population.copies)
        alike = np.column_stack([population.weights / copies, population.places, *terms])
        rows, twins = np.unique(alike, axis=0, return_inverse=True)
        self._each, self._copies = rows[:, 0], np.bincount(twins.ravel(), copies)
        self.is_sampled = not exact.any()
        places, self._terms = np.split(rows[:, 1:], [population.places.shape[1]], axis=1)
        self._places = places.astype(np.intp) + len(self.prices)

    def moved(self, points: Floats, figure: Quantity, values: Any) -> Floats:
        """Return points with other values of a figure. The rest of a distribution keeps its proportions."""
        entries = self._doubt(figure).entries
        points = np.array(np.broadcast_to(points, (max(len(points), np.size(values)), points.shape[1])))
        own = entries[figure.share.position if figure.share else 0]
        others = entries[entries != own]
        rest = points[:, others] + 1e-300
        points[:, others] = rest / rest.sum(axis=1, keepdims=True) * (1 - np.reshape(values, (-1, 1)))
        points[:, own] = values
        return points

    def draws(self, most: int, random: np.random.Generator) -> Floats:
        """Return points at which all the figures are drawn, each on its own."""
        count = int(np.clip(_MOST_WORK / self._terms.size, _FEWEST_DRAWS, most))
        points = self.base.repeat(count, axis=0)
        for _, figure, entries in self.doubts:
            if figure.counted and figure.share:
                points[:, entries] = random.dirichlet(dirichlet_of(figure.share), count)
            else:
                points = self.moved(points, figure, random.uniform(figure.low, figure.high, count))
        return points

    def means(self, points: Floats, random: np.random.Generator | None = None) -> tuple[Floats, Floats]:
        """Return the money and the effect (points, protocols).

        Given a generator, each point also weighs the cases of each class anew: Rubin's Bayesian bootstrap.
        """
        sums = np.concatenate([weights @ self._terms for weights in self._weights(points, random)])
        sums, prices = sums.reshape(len(points), -1, 2 + len(self.prices)), len(self.prices)
        changes = sums[..., 2:] * (points - self._now)[:, None, :prices]
        return sums[..., 0] + changes @ ~self._is_effect, sums[..., 1] + changes @ self._is_effect

    def net(self, points: Floats, worth: float, random: np.random.Generator | None = None) -> Floats:
        """Return the money less the worth of the effect."""
        money, effect = self.means(points, random)
        return money - worth * effect

    def _weights(self, points: Floats, random: np.random.Generator | None) -> Iterator[Floats]:
        size = max(1, _BATCH // len(self._each))
        classes = self._places[:, 0, None] == np.unique(self._places[:, 0])
        for some in np.split(points, range(size, len(points), size)):
            weights = self._each * self._copies
            if random is not None and self.is_sampled:
                weights = self._each * random.gamma(self._copies, size=(len(some), len(self._copies)))
                weights /= (weights @ classes)[:, classes.argmax(axis=1)]
            for places in self._places.T:
                weights = weights * some[:, places]
            yield weights

    def _doubt(self, figure: Quantity) -> Doubt:
        if not figure.share:
            return Doubt(figure.title, figure, np.array([self.prices.index(figure)]))
        entries = np.flatnonzero(self._distributions == figure.share.distribution)
        return Doubt(
            figure.share.whole if figure.counted and len(entries) > 2 else figure.title, figure, entries
        )


def _apart(cases: Record) -> tuple[Floats, Floats]:
    """Return each case's money and effect."""
    return cases.money, np.zeros(len(cases.rows)) if cases.effects is None else cases.effects

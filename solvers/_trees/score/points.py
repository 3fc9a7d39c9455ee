"""The points of one result: a logistic regression on its bands and the totals so far."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Bools, Codes, Floats, Indices, sum_by
from pomdpcls._policies.stages import Points
from pomdpcls._tables.bins import Column
from pomdpcls.solvers._trees.score.shapes import Trend, shaped


class PointScale(NamedTuple):
    """A column's bands and their points."""

    column: Column
    points: Points
    unit: float


class Regression:
    """Undecided cases with their totals. Arrays hold the classes first, which is faster for few of them."""

    def __init__(self, totals: Points, unit: float, targets: Floats, reference: int) -> None:
        """`targets` (rows, classes) weigh each row in each class. The `reference` class gets no points."""
        self._logs, self._targets = (np.ascontiguousarray(part.T) for part in (unit * totals, targets))
        self._unit, self._reference, self._weights = unit, reference, targets.sum(axis=1)
        self.loss, probabilities = self._loss(self._logs)
        self._slopes = self._targets - self._weights * probabilities
        self._curves = self._weights * probabilities * (1 - probabilities) + 1e-12
        self._leanings = self._logs - (probabilities * self._logs).sum(axis=0)

    def gains(self, slots: Codes, columns: Sequence[Column]) -> Floats:
        """Estimate what each column would take off the loss, by one Newton step: as a line, or in bands."""
        sizes, gains = np.array([column.size for column in columns]), []
        ranks = np.where(slots < sizes, slots / sizes - 0.5, 0.0)
        for slopes, curves, leanings in zip(self._slopes, self._curves, self._leanings, strict=True):
            known = np.column_stack([np.ones(len(curves)), leanings])
            weighed = known.T * curves
            new = ranks - known @ np.linalg.solve(weighed @ known + tuned.RIDGE * np.eye(2), weighed @ ranks)
            gains.append((slopes @ new) ** 2 / (curves @ new**2 + tuned.RIDGE))
        lines, bands = np.sum(gains, axis=0), np.zeros(len(columns))
        for position, column in enumerate(columns):
            groups = np.minimum(slots[:, position], column.size).astype(np.intp)
            slopes, curves = self._sums(groups if column.categories else groups * 6 // column.size)
            bands[position] = _gain(slopes, curves).sum() - _gain(slopes.sum(axis=0), curves.sum(axis=0))
        return np.maximum(lines, bands) * (1 - 1 / len(self._logs)) / 2

    def fit(
        self, column: Column, values: Floats, trend: Trend | None = None, seen: float = 1.0
    ) -> PointScale:
        """Return points for a column's results. Neighbours that get the same are merged.

        Only the share `seen` of the results is real, and a turn in the points must rest on those.
        """
        slots, gaps = _slots(column, values), np.isnan(values).any()
        scale, logs, probabilities = self._regress(np.eye(column.size + 1)[:, slots])
        unit = scale * self._unit
        points = np.round(logs / unit).astype(np.int64)
        points[-1] *= gaps
        if column.categories:
            return PointScale(column, points, unit)
        curves = sum_by(slots, (self._weights * probabilities * (1 - probabilities)).T, column.size + 1)
        points[:-1] = shaped(logs[:-1], seen * curves[:-1] + tuned.RIDGE, unit, trend)
        points -= points[:, [self._reference]]
        changes = np.diff(points[:-1], axis=0).any(axis=1)
        bands = Column(column.name, tuple(np.compress(changes, column.edges).tolist()))
        return PointScale(column if changes.all() else bands, points[np.r_[True, changes, True]], unit)

    def sums(self, column: Column, values: Floats, rows: Bools) -> tuple[Floats, Floats]:
        """Return some rows' slopes and curvatures by result, less what a shift of all totals would gain."""
        slots = _slots(column, values)[rows]
        slopes, curves = (
            sum_by(slots, part.T[rows], column.size + 1) for part in (self._slopes, self._curves)
        )
        return slopes - curves * slopes.sum(axis=0) / (curves.sum(axis=0) + tuned.RIDGE), curves

    def banded(self, column: Column, values: Floats, support: Floats) -> Column:
        """Merge neighbouring results into the few bands that best keep their log odds (Fisher 1958).

        The `support` (results,) of each band must add up to 1.
        """
        effects, weights = self._effects(_slots(column, values), column.size)
        sums, weights, cases = (
            np.cumsum(np.insert(part[: column.size], 0, 0, 0), 0)
            for part in (weights * effects, weights, support)
        )
        spans = _gain(sums - sums[:, None], np.abs(weights - weights[:, None]))  # from one cut to another
        whole = np.trace(spans, 1) - spans[0, -1]  # what all the cuts gain
        spans[cases - cases[:, None] < 1 - 1e-9] = -np.inf
        spans[1:] -= tuned.BAND_GAIN * whole
        best, starts = spans[0], list[Indices]()  # the best bands up to each cut, and where their last begins
        while len(starts) + 1 < tuned.MOST_BANDS and (more := best[:, None] + spans)[:, -1].max() > best[-1]:
            best, starts = more.max(axis=0), [more.argmax(axis=0), *starts]
        cuts = list(accumulate(starts, lambda cut, before: before[cut], initial=column.size))[:0:-1]
        if len(cuts) == column.size - 1:
            return column
        return Column(column.name, tuple(column.edges[cut - 1] for cut in cuts))

    def _effects(self, slots: Indices, size: int) -> tuple[Floats, Floats]:
        """Return each result's own log odds, by a few diagonal Newton steps, and how much they matter."""
        effects = np.zeros((size + 1, len(self._logs)))
        for _ in range(3):
            probabilities = self._loss(self._logs + effects.T[:, slots])[1]
            slopes = sum_by(slots, (self._targets - self._weights * probabilities).T, size + 1)
            curves = sum_by(slots, (self._weights * probabilities * (1 - probabilities)).T, size + 1)
            effects += (slopes / (curves + tuned.RIDGE)).clip(-3, 3) * (1 - 1 / len(self._logs))
        return effects, curves + tuned.SURE_WEIGHT * self._sums(slots, size + 1)[1]

    def _regress(self, features: Floats) -> tuple[float, Floats, Floats]:
        """Fit a scale for the totals and weights (features, classes) by Newton's method.

        Return them with each row's class probabilities.
        """
        old, weights, classes, width = self._logs, self._weights, len(self._logs), len(features)
        prior = np.append(1.0, np.zeros(classes * width))
        ridge = np.append(4.0, np.full(classes * width, tuned.RIDGE))

        def judged(theta: Floats) -> tuple[float, Floats]:
            loss, probabilities = self._loss(theta[0] * old + theta[1:].reshape(classes, width) @ features)
            return (
                loss + ridge @ (theta - prior) ** 2 / 2 if theta[0] >= tuned.LEAST_SCALE else np.inf
            ), probabilities

        theta, (loss, probabilities) = prior, judged(prior)
        for _ in range(12):
            excess, masses = weights * probabilities - self._targets, weights * probabilities
            gradient = np.append((excess * old).sum(), excess @ features.T) + ridge * (theta - prior)
            means = np.vstack([(probabilities * old).sum(axis=0), *(probabilities[:, None] * features)])
            weighed = means * weights
            blocks = (weighed[1:] @ features.T).reshape(classes, width, width)
            hessian = block_diag((masses * old**2).sum(), *blocks) + np.diag(ridge) - weighed @ means.T
            hessian[0, 1:] = hessian[1:, 0] = hessian[0, 1:] + ((masses * old) @ features.T).ravel()
            step, before = np.linalg.solve(hessian, gradient), loss
            for length in 0.5 ** np.arange(8):
                if (trial := judged(theta - length * step))[0] < loss:
                    theta, (loss, probabilities) = theta - length * step, trial
                    break
            if before - loss <= 1e-3 * loss:
                break
        logs = theta[1:].reshape(classes, width).T
        return float(theta[0]), logs - logs[:, [self._reference]], probabilities

    def _loss(self, logs: Floats) -> tuple[float, Floats]:
        logs = logs - logs.max(axis=0)
        odds = np.exp(logs)
        sums = odds.sum(axis=0)
        return float(self._weights @ np.log(sums) - np.vdot(self._targets, logs)), odds / sums

    def _sums(self, groups: Indices, count: int = 0) -> tuple[Floats, Floats]:
        return sum_by(groups, self._slopes.T, count), sum_by(groups, self._curves.T, count)


def _gain(slopes: Floats, curves: Floats) -> Floats:
    return (slopes**2 / (curves + 10 * tuned.RIDGE)).sum(axis=-1)


def _slots(column: Column, values: Floats) -> Indices:
    return np.where(np.isnan(values), column.size, column.codes(values))

"""The points of one stage: a logistic regression on the totals so far and one more result."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pomdpcls._base.arrays import Codes, Floats, Indices, sum_by
from pomdpcls._policies.stages import Points
from pomdpcls._tables.bins import Column
from pomdpcls._tables.rounding import as_printed, round_step

_MOST_STEPS, _MOST_BANDS = 40, 7
_RIDGE = 0.05
_WORTH_A_BAND = 0.01  # the share of a column's gain that one more band must add
_LEAST_SCALE = 0.3  # of the totals so far, beside a new result


class PointScale(NamedTuple):
    """A stage's results and their points."""

    column: Column
    points: Points
    unit: float
    loss: float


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

    def gains(self, slots: Codes, columns: tuple[Column, ...]) -> Floats:
        """Estimate what each column would take off the loss, by one Newton step: as a line, or in bands."""
        sizes, gains = np.array([column.size for column in columns]), []
        ranks = np.where(slots < sizes, slots / sizes - 0.5, 0.0)
        for slopes, curves, leanings in zip(self._slopes, self._curves, self._leanings, strict=True):
            known = np.column_stack([np.ones(len(curves)), leanings])
            weighed = known.T * curves
            new = ranks - known @ np.linalg.solve(weighed @ known + _RIDGE * np.eye(2), weighed @ ranks)
            gains.append((slopes @ new) ** 2 / (curves @ new**2 + _RIDGE))
        lines, bands = np.sum(gains, axis=0), np.zeros(len(columns))
        for position, column in enumerate(columns):
            groups = np.minimum(slots[:, position], column.size).astype(np.intp)
            slopes, curves = self._sums(groups if column.categories else groups * 6 // column.size)
            bands[position] = _gain(slopes, curves).sum() - _gain(slopes.sum(axis=0), curves.sum(axis=0))
        return np.maximum(lines, bands) * (1 - 1 / len(self._logs)) / 2

    def fit(self, column: Column, values: Floats) -> PointScale:
        """Return points that rise evenly with the value, unless a few bands do clearly better."""
        if not column.categories:
            column = self._banded(column, values)
        codes = np.where(np.isnan(values), column.size, column.codes(values))
        scale, logs, loss, _ = self._regress(np.eye(column.size + 1)[:, codes])
        unit, gaps = scale * self._unit, np.isnan(values).any()
        points = np.round(logs / unit).astype(np.int64)
        points[-1] *= gaps
        bands = PointScale(column, points, unit, loss)
        line = None if column.categories or column.size < 3 else self._line(column.name, values)
        return line if line and line.loss < loss + _WORTH_A_BAND * column.size * (self.loss - loss) else bands

    def _banded(self, column: Column, values: Floats) -> Column:
        """Keep the few cuts that gain most."""
        present = ~np.isnan(values)
        sums = self._sums(np.where(present, column.codes(values), column.size), column.size)
        slopes, curves = (np.cumsum(np.vstack([0 * part[0], part[: column.size]]), axis=0) for part in sums)
        spans = _gain(slopes - slopes[:, None], np.abs(curves - curves[:, None]))  # from one cut to another
        cuts, total = [0, column.size], 0.0
        while len(cuts) <= min(_MOST_BANDS, column.size):
            every = np.arange(column.size)
            above = np.searchsorted(cuts, every, side="right")
            low, high = np.array(cuts)[above - 1], np.array(cuts)[above]
            gains = spans[low, every] + spans[every, high] - spans[low, high]
            if gains.max() <= _WORTH_A_BAND * total / 3:
                break
            cuts, total = sorted([*cuts, int(gains.argmax())]), total + gains.max()
        if len(cuts) > column.size:
            return column
        return Column(column.name, tuple(column.edges[cut - 1] for cut in cuts[1:-1]))

    def _line(self, name: str, values: Floats) -> PointScale | None:
        """Return the same points for each step of the value, between two limits."""
        present = ~np.isnan(values)
        known, weights = values[present], self._curves.sum(axis=0)[present]
        low, high = np.quantile(known, [0.003, 0.997], weights=weights, method="inverted_cdf")
        if not 1e-6 * max(abs(low), abs(high), 1e-290) < high - low < 1e290:
            return None
        place = np.where(present, (values.clip(low, high) - low) / (high - low) - 0.5, 0.0)
        scale, (base, slope, absent), loss, probabilities = self._regress(
            np.array([present, 6 * place, ~present])
        )
        unit, finest = scale * self._unit, np.diff(np.unique(known)).min()
        slope, middle = slope * 6 / (high - low) / unit, (low + high) / 2
        # Steps are spent where the verdict is still in doubt.
        weights = (self._weights * (1 - probabilities.max(axis=0)))[present] + 1e-12
        doubtful = np.quantile(known.clip(low, high), [0.001, 0.999], weights=weights, method="inverted_cdf")
        low, high = doubtful if np.ptp(doubtful) > 1e-3 * (high - low) else (low, high)
        # With several classes, the steepest gets a few points a step so that the others can be told apart.
        step = (1 if len(slope) == 2 else 4) / max(np.abs(slope).max(), 1e-300)
        while step < (high - low) / _MOST_STEPS:
            step *= 2
        step = round_step(min(step, (high - low) / 2))
        if step < 4 * finest:  # values lie on a grid, and each step must take as many of them
            step = round_step(finest) * max(1, round(step / finest))
        edges = as_printed(step * np.arange(np.ceil(low / step - 1e-9), np.ceil(high / step - 1e-9)))
        column, each = Column(name, tuple(edges.tolist())), np.round(slope * step)
        steps, value = (
            np.average(part, weights=weights) for part in (column.codes(known), known.clip(low, high))
        )
        first = base / unit + slope * (value - middle) - each * steps
        points = np.vstack(
            [np.round(first) + np.outer(np.arange(column.size), each), np.round(absent / unit)]
        )
        return PointScale(column, points.astype(np.int64), unit, loss)

    def _regress(self, features: Floats) -> tuple[float, Floats, float, Floats]:
        """Fit a scale for the totals and weights (features, classes) by Newton's method.

        Return them with the loss, and each row's class probabilities.
        """
        old, weights, classes, width = self._logs, self._weights, len(self._logs), len(features)
        prior = np.append(1.0, np.zeros(classes * width))
        ridge = np.append(4.0, np.full(classes * width, _RIDGE))

        def judged(theta: Floats) -> tuple[float, Floats]:
            loss, probabilities = self._loss(theta[0] * old + theta[1:].reshape(classes, width) @ features)
            return (
                loss + ridge @ (theta - prior) ** 2 / 2 if theta[0] >= _LEAST_SCALE else np.inf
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
        return float(theta[0]), logs - logs[:, [self._reference]], loss, probabilities

    def _loss(self, logs: Floats) -> tuple[float, Floats]:
        logs = logs - logs.max(axis=0)
        odds = np.exp(logs)
        sums = odds.sum(axis=0)
        return float(self._weights @ np.log(sums) - np.vdot(self._targets, logs)), odds / sums

    def _sums(self, groups: Indices, count: int = 0) -> tuple[Floats, Floats]:
        return sum_by(groups, self._slopes.T, count), sum_by(groups, self._curves.T, count)


def _gain(slopes: Floats, curves: Floats) -> Floats:
    return (slopes**2 / (curves + 10 * _RIDGE)).sum(axis=-1)

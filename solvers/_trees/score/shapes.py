"""The shape of a result's points over its bands, by isotonic and unimodal regression (Frisén 1986)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._policies.stages import Points


class Trend(NamedTuple):
    """Points that go to one class alone, and rise (1), fall (-1) or stay level (0) with the result."""

    label: int
    sign: int


def trend_of(signs: Indices, classes: int) -> Trend | None:
    """Return the points that keep to a column's directions (verdicts,), if it has any.

    Points for any other class could let a third one lead and end the testing. So where the directions
    concern several totals, or a verdict that has none, only level points are safe.
    """
    if not signs.any():
        return None
    trends = {Trend(label, int(signs[label])) for label in np.flatnonzero(signs[:classes]).tolist()}
    if classes == 2:  # one total falls as the other rises
        trends = {Trend(1, sign if label else -sign) for label, sign in trends}
    return trends.pop() if len(trends) == 1 and not signs[classes:].any() else Trend(0, 0)


def shaped(logs: Floats, precisions: Floats, unit: float, trend: Trend | None) -> Points:
    """Return the points nearest to log odds (bands, classes) that follow the trend, or turn at most once."""
    if trend is None:
        fitted = [_unimodal(own, weights) for own, weights in zip(logs.T, precisions.T, strict=True)]
        return np.round(np.transpose(fitted) / unit).astype(np.int64)
    levels, weights = np.average(logs, 0, precisions), precisions[:, trend.label]
    others = np.delete(logs - levels, trend.label, 1), np.delete(precisions, trend.label, 1)
    own = logs[:, trend.label] - np.average(others[0], 1, others[1])
    points = np.tile(np.round(levels / unit), (len(logs), 1))
    if trend.sign:
        points[:, trend.label] = np.round(_monotone(own, weights, trend.sign > 0) / unit)
    return points.astype(np.int64)


def _monotone(values: Floats, weights: Floats, rising: bool) -> Floats:
    return isotonic_regression(values, weights=weights, increasing=rising).x if len(values) else values


def _unimodal(values: Floats, weights: Floats) -> Floats:
    """Rise or fall throughout, unless a turn at the highest or the lowest value fits clearly better."""
    options = [(0.0, _monotone(values, weights, rising)) for rising in (True, False)]
    for turn, rising in ((values.argmax(), True), (values.argmin(), False)):
        before = _monotone(values[:turn], weights[:turn], rising)
        options.append((tuned.TURN, np.append(before, _monotone(values[turn:], weights[turn:], not rising))))
    return min(options, key=lambda option: option[0] + weights @ (option[1] - values) ** 2 / 2)[1]

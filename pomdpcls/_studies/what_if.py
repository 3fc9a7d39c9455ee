"""Whether one protocol stays cheaper than another when prices, error costs and the prevalence move.

Both protocols stay as they are, so the difference is linear in each figure, and nothing is run twice.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import PathLike, naming
from pomdpcls._base.arrays import Floats, sum_by
from pomdpcls._costs.file import read_toml
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.record import Record, record
from pomdpcls._studies.ranges import Quantity, read_ranges, usual_ranges

_DRAWS, _BATCH = 4000, 2_000_000  # of all the figures and of the cases' weights; and weights held at a time


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The first protocol's cost per case less its rival's, as figures move within their ranges."""

    difference: float  # with every figure at its base
    probability: float  # that the first is the cheaper, over the ranges and the chance in the sample
    extremes: tuple[float, float]  # the least and greatest difference anywhere in the ranges
    figures: pd.DataFrame  # widest swing first: `base`, `low`, `high`, `at_low`, `at_high` and `turns_at`

    def draw(self, path: PathLike) -> None:
        """Draw the tornado plot in an .svg, .png or .pdf file."""
        from pomdpcls._studies.tornado import write_tornado

        write_tornado(self.figures, self.difference, path)


def what_if(
    policy: Policy,
    rival: Policy,
    X: Any,
    y: Any,
    costs: CostSpec | None = None,
    ranges: PathLike | Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
) -> WhatIf:
    """Hold a policy against a rival on the same cases, at `costs` or else at the policy's own.

    `ranges` is a TOML file, or its tables: those of a cost file and `prevalence`, with `[low, high]` for a
    number. Without it every figure moves by half. For the probability each is uniform and independent.
    """
    costs = costs or policy.costs
    first, second = (record(each.with_costs(costs).stepper, X, y) for each in (policy, rival))
    counts = np.bincount(first.truth)
    shares = {costs.priced_class(first.classes[n]): counts[n] / counts.sum() for n in np.flatnonzero(counts)}
    if isinstance(ranges, str | os.PathLike):
        with naming(ranges):
            figures = read_ranges(read_toml(ranges), costs, shares)
    else:
        figures = usual_ranges(costs, shares) if ranges is None else read_ranges(ranges, costs, shares)
    gap = _Difference(first, second, figures)
    table = pd.DataFrame(
        [gap.swing(number) for number in range(len(gap.figures))], [f.title for f in gap.figures]
    )
    table = table.reindex(columns=["base", "low", "high", "at_low", "at_high", "turns_at"]).rename_axis(
        "figure"
    )
    widths = (table["at_high"] - table["at_low"]).abs().to_numpy()
    table = table.iloc[[n for n in np.argsort(-widths, kind="stable") if widths[n] or ranges is not None]]
    return WhatIf(gap.at(gap.bases), gap.probability(np.random.default_rng(seed)), gap.extremes(), table)


class _Difference:
    """The mean difference as a function of the figures. The prevalence, if it is one of them, comes last."""

    def __init__(self, first: Record, second: Record, figures: Sequence[Quantity]) -> None:
        prices = [figure for figure in figures if figure.section != "prevalence"]
        self.figures = [*prices, *(figure for figure in figures if figure.section == "prevalence")]
        self._now, self.bases, self._lows, self._highs = (
            np.array([getattr(figure, name) for figure in self.figures])
            for name in ("now", "base", "low", "high")
        )
        self._prices, affected = len(prices), np.zeros(len(first.truth))
        for figure in self.figures[self._prices :]:
            names = [first.tariff.costs.priced_class(label) for label in first.classes]
            affected = 1.0 * (first.truth == names.index(figure.names[0]))
        usages = (figure.usage(first) - figure.usage(second) for figure in prices)
        rows, self._counts = np.unique(
            np.column_stack([affected, first.less(second), *usages]), axis=0, return_counts=True
        )
        self._sides, self._terms = rows[:, 0].astype(int), rows[:, 1:]
        sums = sum_by(self._sides, self._terms * self._counts[:, None], 2)
        self._means = (
            sums / np.bincount(self._sides, self._counts, 2).clip(1)[:, None]
        )  # of the rest, and the class

    def at(self, values: Floats) -> float:
        """Return the difference at some values of the figures."""
        return float(self._of(self._means[None], values[None])[0])

    def swing(self, number: int) -> dict[str, float]:
        """Return what one figure does while the others stay at their bases."""
        figure = self.figures[number]
        at_low, at_high, at_0, at_1 = (
            self.at(np.where(np.arange(len(self.bases)) == number, value, self.bases))
            for value in (figure.low, figure.high, 0.0, max(1.0, abs(figure.base)))
        )
        moves = abs(at_1 - at_0) > 1e-12 * abs(at_0)
        turn = max(1.0, abs(figure.base)) * at_0 / (at_0 - at_1) + 0.0 if moves else np.nan
        possible = 0 < turn < 1 if figure.section == "prevalence" else turn >= 0 or figure.low < 0
        ends = {
            "base": figure.base,
            "low": figure.low,
            "high": figure.high,
            "at_low": at_low,
            "at_high": at_high,
        }
        return ends | {"turns_at": turn if possible else np.nan}

    def extremes(self) -> tuple[float, float]:
        """Return the least and the greatest difference. Each lies at a corner of the ranges."""
        found = []
        for share in (
            np.append(self._lows[self._prices :], self._highs[self._prices :]) if self._ranged else [0.0]
        ):
            rising = np.array([1 - share, share]) @ self._means[:, 1:] > 0
            for upward in (rising, ~rising):
                corner = np.where(upward, self._highs[: self._prices], self._lows[: self._prices])
                found.append(self.at(np.append(corner, [share] * self._ranged)))
        return min(found), max(found)

    def probability(self, random: np.random.Generator) -> float:
        """Return the share of draws in which the first is cheaper. It is a Bayesian bootstrap."""
        cheaper, batch = 0, max(1, _BATCH // len(self._counts))
        for size in np.diff([*range(0, _DRAWS, batch), _DRAWS]):
            weights = random.gamma(self._counts, size=(size, len(self._counts)))
            parts = (weights * (self._sides == side) for side in (0, 1))
            means = [part @ self._terms / part.sum(axis=1, keepdims=True).clip(1e-300) for part in parts]
            values = random.uniform(self._lows, self._highs, (size, len(self.figures)))
            cheaper += int((self._of(np.stack(means, axis=1), values) < 0).sum())
        return cheaper / _DRAWS

    @property
    def _ranged(self) -> bool:
        return len(self.figures) > self._prices

    def _of(self, means: Floats, values: Floats) -> Floats:
        """Return the difference for each of some `means` (draws, 2, terms) and `values` (draws, figures)."""
        by_side = means[..., 0] + (means[..., 1:] * (values - self._now)[:, None, : self._prices]).sum(axis=2)
        share = values[:, -1] if self._ranged else 0.0
        return (1 - share) * by_side[:, 0] + share * by_side[:, 1]

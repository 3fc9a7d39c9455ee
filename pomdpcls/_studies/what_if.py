"""Whether one protocol stays cheaper than another when prices, effects, accuracy and the prevalence move."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, PathLike
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.published import is_accuracy, published
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.record import record
from pomdpcls._studies.accounts import Accounts, Population
from pomdpcls._studies.ranges import Quantity, Ranges, read_ranges, usual_ranges, with_counted

_DRAWS = 4000
_MOST_CORNERED = 10  # shares whose every corner is tried; any others go the way that each does alone


@dataclass(frozen=True, eq=False)
class WhatIf:
    """The first protocol's cost per case less its rival's, net of any effects, as figures move."""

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
    y: Any = None,
    costs: CostSpec | None = None,
    ranges: Ranges | None = None,
    *,
    sample_weight: Any = None,
    seed: int = 0,
) -> WhatIf:
    """Hold a policy against a rival on the same cases, at `costs` or else at the policy's own.

    Without `y`, `X` is published accuracy, as `plan` takes it. `ranges` is a TOML file, or its tables: those
    of a cost file, `prevalence` and `accuracy`, with `[low, high]` for a number. Without it every cost moves
    by half. For the probability each is uniform and independent, and counts give Beta distributions.
    """
    costs = costs or policy.costs
    pair, worth = [each.with_costs(costs) for each in (policy, rival)], costs.effects.get("worth", 0.0)
    if is_accuracy(X, y):
        if sample_weight is not None:
            raise InputError("published accuracy has no cases, so it takes no weights")
        population = Population.of_model(published(X, costs), pair)
    else:
        population = Population.of_cases([record(each.stepper, X, y, sample_weight) for each in pair])
    shares = population.shares
    if ranges is None:
        figures = usual_ranges(costs, shares, prevalence=y is not None or shares[0].counts is None)
    else:
        figures = read_ranges(ranges, costs, shares)
    gap = _Difference(Accounts(population, doubted := with_counted(figures, shares)), worth)
    figures = figures if y is not None else doubted
    table = pd.DataFrame(
        map(gap.swing, figures), pd.Index([figure.title for figure in figures], name="figure")
    )
    table = table.reindex(columns=["base", "low", "high", "at_low", "at_high", "turns_at"])
    widths = (table["at_high"] - table["at_low"]).abs().to_numpy()
    order = np.argsort(-widths, kind="stable").tolist()
    extremes, random = gap.extremes([figures[n] for n in order]), np.random.default_rng(seed)
    probability = float((gap.at(gap.accounts.draws(_DRAWS, random), random) < 0).mean())
    shown = [n for n in order if widths[n] or ranges is not None]
    return WhatIf(float(gap.at(gap.accounts.base)[0]), probability, extremes, table.iloc[shown])


class _Difference:
    """The first protocol's net cost less the second's."""

    def __init__(self, accounts: Accounts, worth: float) -> None:
        self.accounts, self._worth = accounts, worth

    def at(self, points: Floats, random: np.random.Generator | None = None) -> Floats:
        """Return the difference at some points. One that is only rounding is 0."""
        first, second = self.accounts.net(points, self._worth, random).T
        return np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0.0, first - second)

    def swing(self, figure: Quantity) -> dict[str, float]:
        """Return what one figure does while the others stay at their bases."""
        far = max(1.0, abs(figure.base))
        points = self.accounts.moved(
            self.accounts.base, figure, np.array([figure.low, figure.high, 0.0, far])
        )
        at_low, at_high, at_0, at_far = self.at(points).tolist()
        moves = abs(at_far - at_0) > 1e-13 * abs(self.accounts.net(points, self._worth)).max()
        turn = far * at_0 / (at_0 - at_far) + 0.0 if moves else np.nan
        possible = 0 < turn < 1 if figure.share else turn >= 0 or figure.low < 0 or figure.is_effect
        ends = {"base": figure.base, "low": figure.low, "high": figure.high, "at_low": at_low}
        return ends | {"at_high": at_high if moves else at_low, "turns_at": turn if possible else np.nan}

    def extremes(self, figures: list[Quantity]) -> tuple[float, float]:
        """Return the least and the greatest difference, at corners. The widest swings come first."""
        accounts, shares = self.accounts, [figure for figure in figures if figure.share][:_MOST_CORNERED]
        corners, found = accounts.base, []
        for figure, values in zip(
            shares, np.transpose([*itertools.product(*((f.low, f.high) for f in shares))]), strict=True
        ):
            corners = accounts.moved(corners, figure, values)
        for sign in (-1, 1):
            points = corners
            for figure in (figure for figure in figures if all(figure is not other for other in shares)):
                low, high = (accounts.moved(points, figure, end) for end in (figure.low, figure.high))
                points = np.where((sign * self.at(high) > sign * self.at(low))[:, None], high, low)
            found.append(sign * float((sign * self.at(points)).max()))
        return found[0], found[1]

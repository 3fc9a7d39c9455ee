"""What the doubt about the figures means for a choice: acceptability, and the value of perfect information.

The definitions are those of Briggs, Claxton and Sculpher (2006). All values are per case.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base.arrays import Floats
from pomdpcls._studies.accounts import Accounts

DRAWS = 10_000
SAMPLE = "results in the cases"


class Uncertainty(NamedTuple):
    """See `Assessment`."""

    acceptability: pd.DataFrame
    evpi: float
    evppi: pd.Series
    intervals: pd.DataFrame


def uncertainty(
    accounts: Accounts, names: Sequence[str], eligible: Floats, worths: Floats, worth: float, seed: int
) -> Uncertainty:
    """Draw the figures. The accounts' first protocols have `names`; others count only where they are best.

    Of the named ones, only the `eligible` may be chosen.
    """
    random = np.random.default_rng(seed)
    money, effect = accounts.means(points := accounts.draws(DRAWS, random), random)
    barred, listed = np.zeros(money.shape[1]), len(names)
    barred[:listed] = np.where(eligible, 0, np.inf)
    shares = [_best_shares((money - own * effect + barred)[:, :listed]) for own in worths]

    def value(net: Floats) -> float:
        """Return what choosing for each draw saves, against the one choice that is best on average."""
        choice = (net + barred).mean(axis=0).argmin()
        saved = float((net[:, choice] - (net + barred).min(axis=1)).mean())
        return saved if saved > 1e-12 * abs(net).max() else 0.0

    # The means are linear in each doubt, so averaging over all the others is putting them at their means.
    evpi, centre, parts = value(money - worth * effect), points.mean(axis=0, keepdims=True), {}
    usual = accounts.net(centre, worth)
    for title, _, entries in accounts.doubts:
        slopes = accounts.net(centre + np.eye(centre.shape[1])[entries], worth) - usual
        parts[title] = value(usual + (points - centre)[:, entries] @ slopes)
    if accounts.is_sampled:
        parts[SAMPLE] = value(accounts.net(centre.repeat(len(points), axis=0), worth, random))
    ends = [end[:listed] for draws in (money, effect) for end in np.quantile(draws, [0.025, 0.975], axis=0)]
    return Uncertainty(
        pd.DataFrame(shares, pd.Index(worths, name="worth"), list(names)),
        evpi,
        pd.Series(parts, dtype=float).clip(upper=evpi).sort_values(ascending=False, kind="stable"),
        pd.DataFrame(np.transpose(ends), list(names), ["cost_low", "cost_high", "effect_low", "effect_high"]),
    )


def _best_shares(net: Floats) -> Floats:
    """Return how often each protocol is the best. Those that tie share the draw."""
    least = net.min(axis=1, keepdims=True)
    best = net <= least + 1e-12 * abs(least)
    return (best / best.sum(axis=1, keepdims=True)).mean(axis=0)

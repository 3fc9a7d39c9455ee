"""95% intervals for means and for rates."""

import numpy as np
import pandas as pd

from pomdpcls._base.arrays import Floats, Indices

Z = 1.959963984540054


def mean_interval(values: Floats, weights: Floats, copies: Floats, strata: Indices) -> tuple[float, float]:
    """Return the interval of a weighted mean. A row stands for `copies` cases; strata keep their shares.

    Rare, dear errors skew costs, so this is the bootstrap's BCa interval in DiCiccio and Efron's closed form.
    """
    shares = weights / weights.sum()
    if np.isinf(copies).any():
        return float(shares @ values), float(shares @ values)
    centres = np.bincount(strata, shares * values) / np.maximum(np.bincount(strata, shares), 1e-300)
    pulls, mean = shares / np.maximum(copies, 1) * (values - centres[strata]), float(shares @ values)
    freedom, error = copies.sum() - len(np.unique(strata)), np.sqrt(copies @ pulls**2)
    if freedom < 1:
        return np.nan, np.nan
    if error <= 1e-12 * np.abs(values).max() / copies.sum() ** 0.5:
        return mean, mean
    skew = copies @ (pulls / error) ** 3 / 6
    shifted = skew + np.array([-1, 1]) * (Z + (Z**3 + Z) / (4 * freedom))  # Student's t, nearly
    reach = error * np.sqrt(copies.sum() / freedom) * shifted / np.maximum(1 - skew * shifted, 0.3) ** 2
    low, high = np.clip(mean + reach, values[weights > 0].min(), values[weights > 0].max())
    return float(low), float(high)


def class_rates(confusion: pd.DataFrame, squares: Floats | None = None) -> pd.DataFrame:
    """Return each class's rates against all the others, with their intervals."""
    counts, columns = confusion.to_numpy(), dict[str, Floats]()
    called = confusion.index.to_numpy()[:, None] == confusion.columns.to_numpy()  # (classes, verdicts)
    actual, said = np.eye(len(counts), dtype=bool)[:, :, None], called[:, None]
    trials = {"sensitivity": actual, "specificity": ~actual, "ppv": said, "npv": ~said}
    for name, among in trials.items():
        right, wrong = (
            (counts * (among & ((actual == said) == kind))).sum(axis=(1, 2)) for kind in (True, False)
        )
        spread = ((counts if squares is None else squares) * among).sum(axis=(1, 2))
        columns |= rate(name, right, right + wrong, spread)
    return pd.DataFrame(columns, confusion.index)


def rate(name: str, hits: Floats, weights: Floats, squares: Floats) -> dict[str, Floats]:
    """Return shares and the ends of Wilson's intervals, from sums of weights and of their squares."""
    with np.errstate(invalid="ignore", divide="ignore"):
        share, cases = hits / weights, weights**2 / squares
    return {name: share, f"{name}_low": _wilson(share, cases), f"{name}_high": 1 - _wilson(1 - share, cases)}


def _wilson(share: Floats, cases: Floats) -> Floats:
    """Return the lower end of Wilson's interval, in a form that is exactly 0 for a share of 0."""
    reach = Z**2 / (2 * cases)
    divisor = share + reach + np.sqrt(reach * (reach + 2 * share * (1 - share)))
    return np.divide(share**2, divisor, out=share.copy(), where=reach > 0)

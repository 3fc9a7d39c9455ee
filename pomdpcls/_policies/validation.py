"""How good a policy's probabilities are, as reports of prediction models give it, with 95% intervals.

Each class is set against all the others. A policy without probabilities has NaN.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base.arrays import Floats
from pomdpcls._policies.intervals import Z, mean_interval, rate
from pomdpcls._policies.record import Record

THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.03, *np.arange(5, 100, 5) / 100])
_SUREST = 1e-4  # how near a probability is taken to come to 0 or 1, where its logit is needed


class _OneClass:
    """The cases as far as one class is concerned, with those that are alike as one row."""

    def __init__(self, cases: Record, label: int) -> None:
        chances = cases.probabilities[:, label] if label < cases.probabilities.shape[1] else 0.0 * cases.truth
        each = cases.weights / np.maximum(cases.copies, 1)
        parts = chances, cases.truth == label, cases.verdicts == label, cases.strata, each
        table = pd.DataFrame(np.column_stack([*parts, cases.weights, cases.copies])[cases.weights > 0])
        rows = table.groupby([0, 1, 2, 3, 4], dropna=False).sum().reset_index().to_numpy().T
        self.chances, self.actual, self.said, strata, _, self.weights, self.copies = rows
        self.strata, self.shares = strata.astype(int), self.weights / self.weights.sum()
        self.is_informed = bool(np.isfinite(self.chances).all())
        self.is_mixed = 0 < self.actual.sum() < len(self.actual)

    def mean(self, name: str, values: Floats) -> dict[str, float]:
        low, high = mean_interval(values, self.weights, self.copies, self.strata)
        return {name: float(self.shares @ values), f"{name}_low": low, f"{name}_high": high}

    def variance(self, influences: Floats) -> float:
        """Return the variance of an estimate on which each case has this influence."""
        return float((self.shares**2 / self.copies) @ influences**2)


def validation(cases: Record) -> pd.DataFrame:
    """Return each class's `auc`, `brier` and calibration `slope`, each with its `_low` and `_high`."""
    from sklearn.metrics import brier_score_loss

    rows = []
    for own in (_OneClass(cases, label) for label in range(len(cases.classes))):
        row: dict[str, float] = {}
        if own.is_informed:
            row |= own.mean("brier", (own.chances - own.actual) ** 2)
            row["brier"] = brier_score_loss(
                own.actual, own.chances.clip(0, 1), sample_weight=own.shares, pos_label=1
            )
        rows.append(row | (_auc(own) | _slope(own) if own.is_informed and own.is_mixed else {}))
    columns = [name + end for name in ("auc", "brier", "slope") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, pd.Index(cases.classes, name="class"), columns, float)


def _auc(own: _OneClass) -> dict[str, float]:
    """The variance is DeLong's (1988). It sets the width of a Wilson interval, which stays within 0 and 1."""
    from sklearn.metrics import roc_auc_score

    auc = roc_auc_score(own.actual, own.chances, sample_weight=own.shares)
    levels = np.unique(own.chances, return_inverse=True)[1]
    sides = own.shares * own.actual, own.shares * (1 - own.actual)
    ill, well = (np.bincount(levels, side) / side.sum() for side in sides)
    beaten, beating = well.cumsum() - well / 2, 1 - ill.cumsum() + ill / 2
    influences = np.where(
        own.actual, (beaten[levels] - auc) / sides[0].sum(), (beating[levels] - auc) / sides[1].sum()
    )
    # Where no pair is out of order that variance is 0, so the smaller side's cases stand in.
    fewest = max(own.variance((side > 0) / side.sum()) for side in sides)
    spread = own.variance(influences) / (auc * (1 - auc)) if 1e-9 < auc < 1 - 1e-9 else fewest
    return {
        name: float(end[0])
        for name, end in rate("auc", np.array([auc]), np.ones(1), np.array([spread])).items()
    }


def _slope(own: _OneClass) -> dict[str, float]:
    """Cox's (1958) slope of the class on the logit of its probability, with a sandwich interval."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    logits = logit(own.chances.clip(_SUREST, 1 - _SUREST))
    ill, well = logits[own.actual > 0], logits[own.actual == 0]
    if ill.min() >= well.max() - 1e-9 or ill.max() <= well.min() + 1e-9:  # the fit has no finite slope
        return {}
    design = np.column_stack([logits, np.ones(len(logits))])

    def loss(line: Floats) -> tuple[float, Floats]:
        scores = design @ line
        losses = np.logaddexp(0, scores) - own.actual * scores
        return own.shares @ losses, (own.shares * (expit(scores) - own.actual)) @ design

    def information(line: Floats) -> Floats:
        return design.T * (own.shares * expit(design @ line) * expit(-design @ line)) @ design

    line = minimize(loss, [0, 0], method="trust-exact", jac=True, hess=information, tol=1e-11).x
    influences = design @ np.linalg.pinv(information(line))[0] * (own.actual - expit(design @ line))
    slope, reach = float(line[0]), Z * own.variance(influences) ** 0.5
    return {"slope": slope, "slope_low": slope - reach, "slope_high": slope + reach}


def decision_curve(cases: Record) -> pd.DataFrame:
    """Return Vickers and Elkin's (2006) net benefit, in true positives a case, by class and threshold."""
    return pd.DataFrame([row for label in range(len(cases.classes)) for row in _benefits(cases, label)])


def _benefits(cases: Record, label: int) -> Iterator[dict[str, Any]]:
    own = _OneClass(cases, label)
    for threshold in THRESHOLDS.tolist():
        gains = np.where(own.actual, 1, -threshold / (1 - threshold))
        by_risk = own.mean("probabilities", gains * (own.chances >= threshold))
        yield (
            {"class": cases.classes[label], "threshold": threshold}
            | own.mean("verdicts", gains * own.said)
            | (by_risk if own.is_informed else dict.fromkeys(by_risk, np.nan))
            | {"all": float(own.shares @ gains), "none": 0.0}
        )

"""In words: how good a policy's probabilities are, its decision curve, and where it does worse."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from pomdpcls._base import exact_per_cent, printable
from pomdpcls._policies.disparities import Disparity
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._show.blocks import Block, Tabulation

MEASURES = {"auc": "AUC", "brier": "Brier score", "slope": "calibration slope"}
_THRESHOLDS = 0.01, 0.05, 0.1, 0.2, 0.3, 0.5


def _with_interval(row: Any, name: str, digits: int = 3) -> str:
    """Write a figure of a row, with its `_low` and `_high`."""
    value, low, high = (f"{row[name + end]:z.{digits}f}" for end in ("", "_low", "_high"))
    if pd.isna(row[name]):
        return "undefined"
    return value if low == high else f"{value} ({low} to {high})"


def rate_in_words(row: Any, name: str) -> str:
    """Write a share with its interval."""
    share, low, high = (exact_per_cent(row[name + suffix]) for suffix in ("", "_low", "_high"))
    return f"{share} ({low[:-1]}–{high[:-1]})" if row[name] >= 0 else "no cases"


def calibration(score: Evaluation, labels: Sequence[Any]) -> Iterator[Block]:
    """Yield the table of calibration, and the measures that sum up the probabilities."""
    if (table := score.calibration).empty:
        yield "A written protocol gives no probabilities, so there is no calibration to show."
        return
    rows = [
        [
            f"{row['class']}, {row.above:.0%} to {row.at_most:.0%}",
            f"{row.cases:.0f}",
            exact_per_cent(row.predicted, 1),
            rate_in_words(row, "observed"),
        ]
        for _, row in table[table["class"].isin(labels)].iterrows()
    ]
    yield Tabulation([["calibration: probability given", "cases", "predicted", "observed"], *rows])
    summary = score.validation.loc[labels]
    rows = [[label, *(_with_interval(row, name) for name in MEASURES)] for label, row in summary.iterrows()]
    note = (
        "These rest on the tests that were ordered. A slope below 1 means that the probabilities are too "
        "extreme."
    )
    yield Tabulation([["with 95% intervals", *MEASURES.values()], *rows], below=note)


def decision_curve(score: Evaluation, labels: Sequence[Any]) -> Iterator[Block]:
    """Yield some points of the decision curve."""
    curve, shares = score.decision_curve, score.confusion.sum(axis=1) / score.confusion.to_numpy().sum()
    ways = ["verdicts", "probabilities"] if curve["probabilities"].notna().any() else ["verdicts"]
    rows = [["net benefit at a threshold", *(f"by its {way}" for way in ways), "treat all", "treat none"]]
    for _, row in curve[curve["class"].isin(labels) & curve["threshold"].isin(_THRESHOLDS)].iterrows():
        # No benefit is greater than the class's share, so a rare one needs more decimals.
        digits = 3 + int(-math.log10(max(shares[row["class"]], 1e-6)))
        benefits = [*(_with_interval(row, way, digits) for way in ways), f"{row['all']:z.{digits}f}", "0"]
        rows.append([f"{row['class']}, {row.threshold:.0%}", *benefits])
    note = (
        "Net benefit is in true positives a case, with each false one charged at the threshold's odds. Tests "
        "are not charged."
    )
    yield Tabulation(rows, below=note)


def warnings_of(found: Sequence[Disparity], column: Any) -> Iterator[str]:
    """Yield a sentence for each subgroup that does clearly worse, or one that says that none does."""
    for subgroup, label, rate, share, elsewhere, p_value in found:
        yield (
            f"Warning: where {printable(column)} is {printable(subgroup)}, its {rate} for {printable(label)} "
            f"is {exact_per_cent(share)}, against {exact_per_cent(elsewhere)} elsewhere. Chance is unlikely "
            f"to explain that (p = {max(p_value, 1e-300):.1g})."
        )
    if not found:
        yield "No subgroup has a clearly lower sensitivity or specificity; in a small one that proves little."

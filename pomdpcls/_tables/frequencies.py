"""Tables that list each combination of results and class once, with its count or its share as a weight."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pomdpcls._base import warn
from pomdpcls._base.arrays import Floats, Indices

EXACT = 1e9  # the cases for which exact probabilities stand


def is_exact(cases: float) -> bool:
    """Tell whether so many cases stand for exact probabilities. A training fold of them does too."""
    return cases >= EXACT / 2


def lists_combinations(results: pd.DataFrame, classes: Indices) -> bool:
    """Tell whether the rows all differ, and are at least half of all the combinations."""
    combinations = len(np.unique(classes))
    for _, series in results.items():
        if (combinations := combinations * series.nunique()) > 2 * len(results):
            return False
    return (
        not pd.concat([results, pd.Series(classes, results.index)], axis=1, ignore_index=True)
        .duplicated()
        .any()
    )


def as_counts(weights: Floats, results: pd.DataFrame, classes: Indices) -> Floats:
    """Return weights as they are, unless they are the shares of such a table. Those are taken as exact."""
    if not (weights % 1).any():
        if _look_like_survey_weights(weights, results):
            warn(
                f"the weights are whole numbers, so these {len(weights):,} rows count as "
                f"{weights.sum():,.0f} cases, and the policy may fit their noise; if they are survey "
                "weights, divide them by their mean"
            )
        return weights
    if not np.ptp(weights) or not lists_combinations(results, classes):
        return weights
    if min(abs(weights.sum() / whole - 1) for whole in (1, 100)) > 0.01:
        warn(
            f"the weights are not whole numbers, so they are relative, and the table is taken for "
            f"{np.count_nonzero(weights)} cases; give counts, or exact shares that sum to 1"
        )
        return weights
    warn(
        "the weights are shares, which say nothing of the sample size, so they are taken as exact "
        "probabilities; if they come from counted cases, give the counts"
    )
    return np.round(weights * EXACT / weights.sum())


def _look_like_survey_weights(weights: Floats, results: pd.DataFrame) -> bool:
    """Tell whether most rows stand for several cases, though so many results could hardly coincide."""
    combinations = np.log(results.nunique().clip(lower=1)).sum()
    return bool(np.median(weights) >= 2 and combinations > np.log(10 * weights.sum()))


def dealt(counts: Floats, classes: Indices, folds: int, random: np.random.Generator) -> Iterator[Floats]:
    """Deal the cases that the rows stand for into folds in turn, and yield each fold's counts."""
    order = random.permutation(len(counts))
    order = order[np.argsort(classes[order], kind="stable")]
    ends = np.append(0, counts[order].cumsum())
    for fold in range(int(min(folds, ends[-1]))):
        yield np.diff((ends + fold) // folds)[order.argsort()]

"""Replicas, and deciding which of two policies is cheaper (dissertation 5.1.3 and 5.1.5)."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, stdtrit

from pomdpcls._base import InputError, fold
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._tables.columns import filled_words
from pomdpcls._tables.labels import read_classes

TEST_SHARE = 1 / 3
_BOOTSTRAPS = 1000
_PSEUDO_CASES = 2  # as in Agresti and Coull's interval (1998)
Split = tuple[Indices, Indices]


def replicas(y: Any, count: int = 20, *, groups: Any = None, seed: int = 0) -> list[Split]:
    """Return `count` random splits of the rows into two thirds to train on and a third to test on.

    Each class is split in that proportion. With `groups`, such as patients or sites, a group's rows
    stay together and the proportions hold as nearly as that allows.
    """
    if count < 1 or seed < 0:
        raise InputError(f"there must be at least one split and a seed of at least 0, not {count} and {seed}")
    classes, random = read_classes(y)[1], np.random.default_rng(seed)
    if groups is None:
        held_out = [_stratified(classes, random) for _ in range(count)]
    else:
        numbers = group_numbers(groups, len(classes))
        held_out = [_grouped(classes, numbers, random) for _ in range(count)]
    if not all(rows.any() for rows in held_out):
        raise InputError(f"{len(classes)} cases are too few to hold any out for testing")
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]


def bdeltacost(first: Any, second: Any, *, seed: int = 0) -> int:
    """Compare two policies by their costs on the same cases: 1 if the first wins, -1 if it loses, 0 if tied.

    The test is a 95% bootstrap interval for the mean difference (Table 5.6).
    """
    if np.shape(first) != np.shape(second) or np.ndim(first) != 1 or not len(first):
        raise InputError("BDeltaCost needs two lists of costs, one cost for each of the same cases")
    tied = np.isclose(first, second, rtol=1e-12, atol=0)
    differences, counts = np.unique(np.where(tied, 0.0, np.subtract(first, second)), return_counts=True)
    draws = np.random.default_rng(seed).multinomial(counts.sum(), counts / counts.sum(), _BOOTSTRAPS)
    sums = np.sort(draws @ differences)
    return int(sums[974] < 0) - int(sums[25] > 0)


def wins_ties_losses(case_costs: Mapping[str, Sequence[Any]], *, seed: int = 0) -> pd.DataFrame:
    """Count BDeltaCost's results over replicas, for each `method` against each `other`.

    `case_costs` gives, for each method, its costs per test case on each replica.
    """
    rows = {}
    for method, other in combinations(case_costs, 2):
        both = zip(case_costs[method], case_costs[other], strict=True)
        results = [bdeltacost(*pair, seed=seed) for pair in both]
        rows[method, other] = [results.count(result) for result in (1, 0, -1)]
        rows[other, method] = rows[method, other][::-1]
    pairs = [(method, other) for method in case_costs for other in case_costs if other != method]
    index = pd.MultiIndex.from_tuples(pairs, names=["method", "other"])
    return pd.DataFrame([rows[pair] for pair in pairs], index, ["wins", "ties", "losses"])


def chess_scores(results: pd.DataFrame) -> pd.Series:
    """Return each method's wins plus half its ties (5.4.1), from `wins_ties_losses`."""
    return (results["wins"] + results["ties"] / 2).groupby(level="method", sort=False).sum().rename("score")


def margin(values: Any, groups: float = np.inf, between: Any = 0.0) -> Any:
    """Return half the width of the 95% interval for a mean over replicas (the first axis), or NaN.

    Replicas share rows, so the plain interval is too narrow; this one has Nadeau and Bengio's correction.
    They all have the sample's class shares too, so the variance that those cause, `between`, is added.
    Among few `groups` it is still too narrow, by a factor that was set by simulation with skewed differences.
    """
    count = len(values)
    if count < 2 or groups < fewest_groups(count):
        return np.full(np.shape(values)[1:], np.nan)
    within = np.var(values, axis=0, ddof=1) * (1 / count + TEST_SHARE / (1 - TEST_SHARE))
    reaches = stdtrit(count - 1, 0.975) * np.sqrt(within), ndtri(0.975) * np.sqrt(between)
    return np.hypot(*reaches) * (1 + 8 / groups)


def share_covariance(classes: Indices, groups: Indices | None = None) -> Floats:
    """Return the sampling covariance of the class shares, if groups, or else cases, are drawn at random.

    Each class counts for _PSEUDO_CASES more, or a rare one's share would look surest where it came out low.
    """
    groups = np.arange(len(classes)) if groups is None else groups
    counts = sparse.csr_array((np.ones(len(classes)), (groups, classes)))
    counts = sparse.vstack([counts, *[sparse.eye_array(counts.shape[1])] * _PSEUDO_CASES])
    shares = counts.sum(axis=0) / counts.sum()
    centring = np.eye(len(shares)) - shares
    return centring.T @ (counts.T @ counts).toarray() @ centring / len(classes) ** 2


def fewest_groups(splits: int) -> int:
    """Return the groups that it takes to test a difference. With one split, BDeltaCost sees a third."""
    return {1: 150, 2: 20}.get(splits, 10)


def effective_groups(numbers: Indices) -> float:
    """Return the number of equal groups that would say as much as these (Kish)."""
    return float(len(numbers) ** 2 / np.square(np.bincount(numbers).astype(float)).sum())


def _stratified(classes: Indices, random: np.random.Generator) -> Bools:
    held_out = np.zeros(len(classes), dtype=bool)
    for label in range(classes.max() + 1):
        rows = random.permutation(np.flatnonzero(classes == label))
        held_out[rows[: round(len(rows) * TEST_SHARE)]] = True
    return held_out


def group_numbers(groups: Any, rows: int) -> Indices:
    """Return each row's group as a number."""
    series = pd.Series(groups, name=getattr(groups, "name", None) or "group")
    if len(series) != rows:
        raise InputError(f"there are {rows} cases but {len(series)} group labels")
    indices, spellings = filled_words(series, "the group is missing")
    numbers = np.unique([fold(word) for word in spellings], return_inverse=True)[1][indices]
    if not numbers.any():
        raise InputError(f"column {series.name!r} holds one group only, so no group can be held out")
    return numbers


def _grouped(classes: Indices, groups: Indices, random: np.random.Generator) -> Bools:
    """Take groups in random order, each if it brings the test set's class counts nearer to a third."""
    counts = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(counts, (groups, classes), 1)
    shares = counts / counts.sum(axis=0)
    taken, held = np.zeros(len(counts), dtype=bool), np.zeros(counts.shape[1])
    for group in random.permutation(len(counts)):
        after = held + shares[group]
        nearer = np.square(after - TEST_SHARE).sum() < np.square(held - TEST_SHARE).sum()
        if (nearer or not held.any()) and (after < 1 - 1e-9).all():
            taken[group], held = True, after
    return taken[groups]

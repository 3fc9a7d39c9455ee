"""Subgroups in which a policy does clearly worse than in all the other cases."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._policies.evaluation import Evaluation

_LEAST_GAP = 0.1  # in a rate: a smaller one is not pointed out, however sure it is
_LEVEL = 0.05  # of any false alarm, over all the subgroups and rates together (Bonferroni)


class Disparity(NamedTuple):
    """A subgroup's sensitivity or specificity for a class, beside that of the others."""

    subgroup: str
    label: Any
    rate: str
    share: float
    elsewhere: float
    p_value: float  # of Fisher's exact test, one-sided, before the correction


def disparities(subgroups: Mapping[str, Evaluation], labels: Sequence[Any]) -> list[Disparity]:
    """Return those that chance is unlikely to explain, the widest first."""
    from scipy.stats import fisher_exact

    found, trials = [], 0
    for label in labels:
        for rate in ("sensitivity", "specificity"):
            tallies = np.array([_tally(score, label, rate) for score in subgroups.values()])
            for name, own in zip(subgroups, tallies, strict=True):
                sides = own, tallies.sum(axis=0) - own
                if not all(weight > 1e-12 * tallies[:, 1].sum() for _, weight, _ in sides):
                    continue
                trials, shares = trials + 1, [hits / weight for hits, weight, _ in sides]
                if shares[1] - shares[0] >= _LEAST_GAP:
                    sizes = [min(weight**2 / max(squares, 1e-300), 1e6) for _, weight, squares in sides]
                    table = np.round([[n * s, n * (1 - s)] for n, s in zip(sizes, shares, strict=True)])
                    p_value = fisher_exact(table.astype(int), alternative="less").pvalue
                    found.append(Disparity(name, label, rate, shares[0], shares[1], p_value))
    return sorted(
        (each for each in found if each.p_value * trials < _LEVEL), key=lambda d: d.share - d.elsewhere
    )


def _tally(score: Evaluation, label: Any, rate: str) -> tuple[float, float, float]:
    """Return the weight of the cases that are judged rightly, that of all, and the sum of their squares."""
    counts, squares = score.confusion.to_numpy(), score._squares  # noqa: SLF001
    assert squares is not None
    rows, right = (
        (np.array(names, object) == label) == (rate == "sensitivity") for names in score.confusion.axes
    )
    return counts[rows][:, right].sum(), counts[rows].sum(), squares[rows].sum()

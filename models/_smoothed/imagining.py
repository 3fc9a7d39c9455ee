"""Imagined results for real cases of one class each: in their gaps, and in whole new rows."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, softmax

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls._tables.cases import Cases
from pomdpcls.models._smoothed.copula import complete, normal_scores, resemble


def without_gaps(cases: Cases, random: np.random.Generator) -> Cases:
    """Return the cases with each missing result drawn from the case's class and its other results."""
    if not np.isnan(cases.values).any():
        return cases
    values = _ordered(cases)
    donors = complete(values, cases.weights, random)
    for members in _classes(cases):
        own = members[complete(values[members], cases.weights[members], random)]
        results = cases.weights[members] @ ~np.isnan(values[members])
        trusted = ~np.isnan(values[members]) | (
            random.random(own.shape) < results / (results + tuned.FILLING_CASES)
        )
        donors[members] = np.where(trusted, own, donors[members])
    return replace(cases, values=np.take_along_axis(cases.values, donors, axis=0))


def imagine(
    cases: Cases, rows: int, bandwidth: float, random: np.random.Generator
) -> tuple[Indices, Indices, Floats]:
    """Return the donors of new rows, the real row behind each, and their weights. Rare classes get more."""
    values, classes, parts = _ordered(cases), _classes(cases), []
    for members in classes:
        size = cases.weights[members].sum()
        count = int(np.ceil(rows * (size / cases.weights.sum() + 1 / len(classes)) / 2))
        donors, parents = resemble(values[members], cases.weights[members], count, bandwidth, random)
        parts.append((members[donors], members[parents], np.full(count, size / count)))
    donors, parents, weights = map(np.concatenate, zip(*parts, strict=True))
    for column in range(len(cases.columns)):
        donors[:, column] = _strayed(cases, column, donors[:, column], random)
    return donors, parents, weights


def _strayed(cases: Cases, position: int, donors: Indices, random: np.random.Generator) -> Indices:
    """Let results stray beyond those seen in their class, the more the fewer its cases, as new ones will.

    A discrete result is now and then any case's. Any other moves a little along the ranks of all cases.
    """
    column, values, masses = cases.columns[position], cases.values[:, position], cases.masses
    ranked = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if len(ranked) < 2:
        return donors
    sizes, classes = masses.sum(axis=0).clip(1e-9), cases.labels.argmax(axis=1)[donors]
    if column.categories or column.levels:
        others = random.choice(ranked, len(donors), p=cases.weights[ranked] / cases.weights[ranked].sum())
        rates = _borrowed(sum_by(cases.codes[ranked, position], masses[ranked]))
        moved = np.where(
            random.random(len(donors)) < rates[cases.codes[others, position], classes], others, donors
        )
    else:
        scores = normal_scores(values[:, None], cases.weights)[:, 0]
        variances = (scores**2 @ masses / sizes - (scores @ masses / sizes) ** 2).clip(0)
        noise = tuned.DRIFT * np.sqrt(variances / sizes)[classes] * random.standard_normal(len(donors))
        moved = ranked[
            np.searchsorted((scores[ranked[1:]] + scores[ranked[:-1]]) / 2, scores[donors] + noise)
        ]
    return np.where(np.isnan(values[donors]), donors, moved)


def _borrowed(counts: Floats) -> Floats:
    """Return the chance that a class takes a result on offer from all, given `counts` (results, classes).

    It borrows one case's worth. Of a result that it has hardly shown it borrows more, by empirical Bayes: the
    less the classes differ beyond chance, the less it means that the result was not seen.
    """
    sizes, pooled = counts.sum(axis=0), counts.sum(axis=1, keepdims=True) / counts.sum() + 1e-12
    evidence = [
        (gammaln(counts + loan * pooled) - gammaln(loan * pooled)).sum()
        - (gammaln(sizes + loan) - gammaln(loan)).sum()
        for loan in tuned.LOANS
    ]
    rates = 1 - sizes / np.add.outer(tuned.LOANS, sizes)
    return np.where(counts <= tuned.HARDLY_SEEN, softmax(evidence) @ rates, rates[0])


def _classes(cases: Cases) -> list[Indices]:
    return [np.flatnonzero(members) for members in cases.labels.T if members.any()]


def _ordered(cases: Cases) -> Floats:
    """Return the values, with categories renumbered so that neighbours are alike in their classes."""
    values, masses = cases.values.copy(), cases.masses
    for position, column in enumerate(cases.columns):
        if len(column.categories) > 2:
            codes = cases.codes[:, position]
            counts = sum_by(codes + 1, masses, column.size + 1)[1:] + 1
            order = np.argsort(counts[:, masses.sum(axis=0).argmax()] / counts.sum(axis=1), kind="stable")
            values[codes >= 0, position] = np.argsort(order)[codes[codes >= 0]]
    return values

"""The model behind `auto`: many imagined cases that fill the states which the real ones leave empty."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Floats, sum_by
from pomdpcls._tables.cases import Cases
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.models._smoothed.copula import normal_scores, resemble
from pomdpcls.models._smoothed.teacher import teach

MOST_CELLS = 50_000_000
_USUAL_ROWS, _MOST_ROWS = 20_000, 60_000
_MOST_TEACHING_ROWS = 200_000
_BANDWIDTH = 0.6  # up to _FEW cases; with more it narrows as a kernel estimate's does
_FEW = 400


class SmoothedModel(EmpiricalModel):
    """Counts among `rows` imagined cases, which resemble the real ones and carry soft labels.

    The cases are drawn for each class by a smoothed bootstrap in a Gaussian copula, and labelled by
    calibrated logistic regression and trees. Their weights sum to the real sample size. By default
    there are 20,000, or one for each real case up to 60,000.

    Any scikit-learn `classifier` may give the labels instead. It is cloned and calibrated, and sees an array
    of standardised numbers, with a flag for each category and 0 for a missing result.
    """

    classifier: Any = None  # also for a model that was pickled without the option

    def __init__(
        self, rows: int | None = None, *, classifier: Any = None, random_state: int | None = 0
    ) -> None:
        super().__init__()
        self.rows, self.classifier, self.random_state = rows, classifier, random_state

    def fit(self, cases: Cases) -> Self:
        """Imagine the cases."""
        if cases.values.size > MOST_CELLS:
            raise InputError(
                f"the table has {cases.values.size:,} results and the limit is {MOST_CELLS:,}; use a sample"
            )
        if self.rows is not None and not 1 <= self.rows * len(cases.columns) <= MOST_CELLS:
            raise InputError(f"rows must be at least 1, and give at most {MOST_CELLS:,} results")
        random, cases = np.random.default_rng(self.random_state), cases.merged()
        size, present = cases.weights.sum(), cases.masses.any(axis=0)
        masses = cases.masses[:, present]
        rows = self.rows or int(np.clip(size, _USUAL_ROWS, _MOST_ROWS))
        values, parents, weights = _imagine(cases, masses, rows, random)
        real, classes, repeats = _one_by_one(masses)
        features = _features(cases, values, weights)
        labels = np.zeros((len(values), len(cases.classes)))
        seed = int(random.integers(2**31))
        taught = teach(features[real], classes, repeats, features[len(cases) :], seed, self.classifier)
        labels[:, present] = _with_masses(taught, weights, masses.sum(axis=0))
        amounts = {name: amount[parents] for name, amount in cases.amounts.items()}
        return super().fit(replace(cases, values=values, labels=labels, weights=weights, amounts=amounts))


def _imagine(
    cases: Cases, masses: Floats, rows: int, random: np.random.Generator
) -> tuple[Floats, Any, Floats]:
    """Return new rows, the real row behind each, and their weights. Rare classes get extra rows."""
    sizes, values = masses.sum(axis=0), cases.values.copy()
    bandwidth = _BANDWIDTH * min(1.0, (_FEW / sizes.sum()) ** 0.25)
    orders = {}
    for position, column in enumerate(cases.columns):
        if len(column.categories) > 2:  # neighbours in this order are alike in their classes
            codes = cases.codes[:, position]
            counts = sum_by(codes + 1, masses, column.size + 1)[1:] + 1
            orders[position] = np.argsort(counts[:, sizes.argmax()] / counts.sum(axis=1), kind="stable")
            values[codes >= 0, position] = np.argsort(orders[position])[codes[codes >= 0]]
    parts = []
    for mass, size in zip(masses.T, sizes, strict=True):
        members, count = np.flatnonzero(mass), int(np.ceil(rows * (size / sizes.sum() + 1 / len(sizes)) / 2))
        drawn, parents = resemble(values[members], mass[members], count, bandwidth, random)
        parts.append((drawn, members[parents], np.full(count, size / count)))
    drawn, parents, weights = map(np.concatenate, zip(*parts, strict=True))
    for position, order in orders.items():
        present = ~np.isnan(drawn[:, position])
        drawn[present, position] = order[drawn[present, position].astype(int)]
    return drawn, parents, weights


def _one_by_one(masses: Floats) -> tuple[Any, Any, Floats]:
    """Unfold weights and soft labels into rows of one class and about one case, so that folds are fair."""
    rows, classes = np.nonzero(masses)
    weights = masses[rows, classes]
    copies = np.ceil(weights * min(1.0, _MOST_TEACHING_ROWS / weights.sum()) - 1e-9).clip(1).astype(int)
    return np.repeat(rows, copies), np.repeat(classes, copies), np.repeat(weights / copies, copies)


def _features(cases: Cases, drawn: Floats, weights: Floats) -> Floats:
    """Describe the real rows, then the drawn ones: categories as flags, numbers tamed by their ranks."""
    values, weights, blocks = np.vstack([cases.values, drawn]), np.append(cases.weights, weights), []
    for column, cells in zip(cases.columns, values.T, strict=True):
        numbers, flags = cells[:, None], len(column.categories) > 2
        if flags:
            numbers = np.where(np.isnan(numbers), np.nan, numbers == np.arange(column.size))
        present = ~np.isnan(cells)
        block = np.zeros(numbers.shape, np.float32)
        if present.any():
            known, shares = numbers[present], weights[present] / weights[present].sum()
            known = known / max(np.abs(known).max(), 1e-300)
            centred = known - shares @ known
            standard = (centred / np.maximum(np.sqrt(shares @ centred**2), 1e-12)).clip(-3, 3)
            block[present] = 2 * centred if flags else (standard + normal_scores(known, shares)) / 2
        blocks.append(block)
    return np.hstack(blocks)


def _with_masses(labels: Floats, weights: Floats, masses: Floats) -> Floats:
    """Tilt soft labels until the classes have their real shares."""
    labels = labels.astype(np.float64) + 1e-12
    for _ in range(30):
        labels *= masses / (weights @ labels)
        labels /= labels.sum(axis=1, keepdims=True)
    return labels

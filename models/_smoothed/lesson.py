"""A teacher that is fitted to the real cases, and the imagined cases that it labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pomdpcls._base import InputError, tuned
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.labels import stratified_folds
from pomdpcls.models._smoothed.bandwidth import widest_harmless
from pomdpcls.models._smoothed.imagining import imagine, without_gaps
from pomdpcls.models._smoothed.teacher import Teacher

MOST_CELLS = 50_000_000
_MOST_TEACHING_ROWS = 200_000
_THREADED_ROWS = 50_000  # with fewer, boosting's threads mostly wait: ten times the fit, on a busy machine
_MOST_TILTS = 300


class Lesson:
    """`real` has the cases one by one, and `filled` the same with their gaps filled, unless those tell."""

    def __init__(self, cases: Cases, missing: str, seed: int | None, classifier: Any = None) -> None:
        if cases.values.size > MOST_CELLS:
            raise InputError(
                f"the table has {cases.values.size:,} results and the limit is {MOST_CELLS:,}; use a sample"
            )
        self._random, self._threads = np.random.default_rng(seed), None if len(cases) >= _THREADED_ROWS else 1
        with self.threads():
            self.real = real = _one_by_one(cases.merged())
            self.filled = real if missing == "informative" else without_gaps(real, self._random)
            folds = stratified_folds(real.labels.argmax(axis=1), tuned.FOLDS, self._random) or [
                np.zeros(0, np.intp)
            ]
            self.folds = folds[: -(-tuned.HELD_OUT * tuned.FOLDS // len(real))]
            self.homes = np.full(len(real), -1)  # the fold of each real case
            for number, fold in enumerate(self.folds):
                self.homes[fold] = number
            self._teacher = Teacher(self.filled, self.folds, int(self._random.integers(2**31)), classifier)
            self.bandwidth = widest_harmless(self.filled, self.homes, self._teacher, self._random)

    def threads(self) -> Any:
        """Return a context with as many threads as pay on these cases."""
        return threadpool_limits(self._threads)

    def held_out_labels(self, number: int) -> Floats:
        """Return the class probabilities of a fold's cases, from the classifier that has not seen them."""
        fold = self.folds[number]
        with self.threads():
            return self._teacher.labels(np.tile(fold[:, None], len(self.real.columns)), self.homes[fold])

    def imagined(self, rows: int | None = None) -> tuple[Cases, list[tuple[Indices, Indices]]]:
        """Return the imagined cases, and their `Origin.trials`."""
        filled, homes, count = self.filled, self.homes, len(self.folds)
        rows = rows or int(np.clip(filled.weights.sum(), tuned.USUAL_ROWS, tuned.MOST_ROWS))
        with self.threads():
            donors, parents, weights = imagine(filled, rows, self.bandwidth, self._random)
            # A row is labelled by the classifier of a fold that its parent is not in, if there is one.
            judges = (homes[parents] + self._random.integers(1, max(2, count), len(parents))) % count
            labels = _with_masses(self._teacher.labels(donors, judges), weights, filled.masses.sum(axis=0))
        values = np.take_along_axis(filled.values, donors, axis=0)
        trials = [
            (np.flatnonzero((judges == n) & (homes[parents] != n)), out) for n, out in enumerate(self.folds)
        ]
        return replace(filled.take(parents), values=values, labels=labels, weights=weights), trials


def _one_by_one(cases: Cases) -> Cases:
    """Unfold weights and soft labels into rows of one class and about one case, so that folds are fair."""
    rows, classes = np.nonzero(masses := cases.masses)
    weights = masses[rows, classes]
    copies = np.ceil(weights * min(1.0, _MOST_TEACHING_ROWS / weights.sum()) - 1e-9).clip(1).astype(int)
    labels, weights = np.eye(len(cases.classes))[classes.repeat(copies)], (weights / copies).repeat(copies)
    return replace(cases.take(rows.repeat(copies)), labels=labels, weights=weights)


def _with_masses(labels: Floats, weights: Floats, masses: Floats) -> Floats:
    """Tilt soft labels until the classes have their real shares."""
    labels = labels + 1e-12
    for _ in range(_MOST_TILTS):
        factors = masses / np.maximum(weights @ labels, 1e-300)
        if np.abs(factors[masses > 0] - 1).max() < 1e-9:
            break
        labels *= factors
        labels /= labels.sum(axis=1, keepdims=True)
    return labels

"""The model behind `auto`: many imagined cases that fill the states which the real ones leave empty."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from pomdpcls._base import InputError, locate
from pomdpcls._base.arrays import Floats
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.frequencies import is_exact
from pomdpcls._tables.labels import stratified_folds
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.models._forms import Origin
from pomdpcls.models._ordering import Ordering
from pomdpcls.models._smoothed.bandwidth import probe_error, widest_harmless
from pomdpcls.models._smoothed.imagining import imagine, without_gaps
from pomdpcls.models._smoothed.teacher import PLENTY, Teacher

MOST_CELLS = 50_000_000
_USUAL_ROWS, _MOST_ROWS = 20_000, 60_000
_MOST_TEACHING_ROWS = 200_000
_THREADED_ROWS = 50_000  # with fewer, boosting's threads mostly wait: ten times the fit, on a busy machine
_FOLDS = 5
_MOST_TILTS = 300
# So many real cases are used as they are, if they teach a tree with no more than this share of the error.
_ENOUGH, _CLEARLY = 300, 0.8
_READINGS = ("uninformative", "informative")


class SmoothedModel(EmpiricalModel):
    """Counts among `rows` imagined cases, which resemble the real ones and carry soft labels.

    The cases are drawn for each class by a smoothed bootstrap in a Gaussian copula, and labelled by
    calibrated logistic regression and trees. Their weights sum to the real sample size. By default
    there are 20,000, or one for each real case up to 60,000. How far they stray from the real cases is
    chosen on held-out ones, and kept as `bandwidth_`; at 0 the model is the real cases themselves.

    By default a `missing` result says nothing, and is filled in. If it is "informative", gaps stay.

    Any scikit-learn `classifier` may give the labels instead. It is cloned and calibrated, and sees an array
    of standardised numbers, with a flag for each category and 0 for a gap.
    """

    classifier: Any = None  # also for a model that was pickled without the option

    def __init__(
        self,
        rows: int | None = None,
        *,
        classifier: Any = None,
        missing: str = "uninformative",
        random_state: int | None = 0,
    ) -> None:
        super().__init__()
        self.rows, self.classifier, self.missing, self.random_state = rows, classifier, missing, random_state

    def fit(self, cases: Cases) -> Self:
        """Imagine the cases."""
        if cases.values.size > MOST_CELLS:
            raise InputError(
                f"the table has {cases.values.size:,} results and the limit is {MOST_CELLS:,}; use a sample"
            )
        if self.rows is not None and not 1 <= self.rows * len(cases.columns) <= MOST_CELLS:
            raise InputError(f"rows must be at least 1, and give at most {MOST_CELLS:,} results")
        missing = _READINGS[locate(self.missing, _READINGS, f"a missing result cannot be {self.missing!r}")]
        if is_exact(cases.weights.sum()) and (missing == "informative" or (cases.codes != MISSING).all()):
            self.bandwidth_, self.origin_ = 0.0, None  # probabilities leave nothing to imagine
            return super().fit(cases)
        ordering = Ordering.of(cases)
        with threadpool_limits(None if len(cases) >= _THREADED_ROWS else 1):
            model, origin = self._imagined(ordering.cases(cases), missing)
        self.origin_ = ordering.undone().origin(origin)
        return super().fit(ordering.undone().cases(model) if origin.smoothed else self.origin_.filled)

    def _imagined(self, cases: Cases, missing: str) -> tuple[Cases, Origin]:
        random, real = np.random.default_rng(self.random_state), _one_by_one(cases.merged())
        filled = real if missing == "informative" else without_gaps(real, random)
        folds = stratified_folds(real.labels.argmax(axis=1), _FOLDS, random) or [np.zeros(0, np.intp)]
        folds = folds[:1] if len(real) >= PLENTY else folds
        homes = np.full(len(real), -1)  # the fold of each real case
        for number, fold in enumerate(folds):
            homes[fold] = number
        teacher = Teacher(filled, folds, int(random.integers(2**31)), self.classifier)
        self.bandwidth_ = widest_harmless(filled, homes, teacher, random)
        rows = self.rows or int(np.clip(real.weights.sum(), _USUAL_ROWS, _MOST_ROWS))
        donors, parents, weights = imagine(filled, rows, self.bandwidth_, random)
        # A row is labelled by the classifier of a fold that its parent is not in, if there is one.
        judges = (homes[parents] + random.integers(1, max(2, len(folds)), len(parents))) % len(folds)
        labels = _with_masses(teacher.labels(donors, judges), weights, real.masses.sum(axis=0))
        values = np.take_along_axis(filled.values, donors, axis=0)
        model = replace(filled.take(parents), values=values, labels=labels, weights=weights)
        trials = [(np.flatnonzero((judges == n) & (homes[parents] != n)), out) for n, out in enumerate(folds)]
        raw = [(np.flatnonzero(homes != n), out) for n, out in enumerate(folds)]
        if len(real) >= _ENOUGH and probe_error(filled, filled, raw) < _CLEARLY * probe_error(
            model, filled, trials
        ):
            self.bandwidth_, model, trials = 0.0, filled, raw
        return model, Origin(real, filled, trials, model is not filled)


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

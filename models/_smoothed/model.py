"""The model behind `auto`: many imagined cases that fill the states which the real ones leave empty."""

from typing import Any, Self

import numpy as np

from pomdpcls._base import InputError, tuned
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.frequencies import is_exact
from pomdpcls.models._base import reading_of_gaps
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.models._forms import Origin
from pomdpcls.models._ordering import Ordering
from pomdpcls.models._smoothed.bandwidth import probe_error
from pomdpcls.models._smoothed.lesson import MOST_CELLS, Lesson


class SmoothedModel(EmpiricalModel):
    """Counts among `rows` imagined cases, which resemble the real ones and carry soft labels.

    The cases are drawn for each class by a smoothed bootstrap in a Gaussian copula, and labelled by
    calibrated logistic regression and trees. Their weights sum to the real sample size. By default
    there are 20,000, or one for each real case up to 60,000. How far they stray from the real cases is
    chosen on held-out ones, and kept as `bandwidth_`; at 0 the model is the real cases themselves.

    By default a `missing` result says nothing, and is filled in. If it is "informative", gaps stay.

    Any scikit-learn `classifier` may give the labels instead. It is cloned and calibrated, and sees an array
    of standardised numbers, with a flag for each category and one for an informative gap.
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
        if self.rows is not None and not 1 <= self.rows * len(cases.columns) <= MOST_CELLS:
            raise InputError(f"rows must be at least 1, and give at most {MOST_CELLS:,} results")
        missing = reading_of_gaps(self.missing)
        if is_exact(cases.weights.sum()) and (missing == "informative" or (cases.codes != MISSING).all()):
            self.bandwidth_, self.origin_ = 0.0, None  # probabilities leave nothing to imagine
            return super().fit(cases)
        ordering = Ordering.of(cases)
        model, origin = self._imagined(
            Lesson(ordering.cases(cases), missing, self.random_state, self.classifier)
        )
        self.origin_ = ordering.undone().origin(origin)
        return super().fit(ordering.undone().cases(model) if origin.smoothed else self.origin_.filled)

    def _imagined(self, lesson: Lesson) -> tuple[Cases, Origin]:
        (model, trials), filled, self.bandwidth_ = lesson.imagined(self.rows), lesson.filled, lesson.bandwidth
        raw = [(np.flatnonzero(lesson.homes != n), out) for n, out in enumerate(lesson.folds)]
        if len(filled) >= tuned.RAW_CASES:
            with lesson.threads():
                plain, smoothed = probe_error(filled, filled, raw), probe_error(model, filled, trials)
            if plain < tuned.RAW_ERROR * smoothed:
                self.bandwidth_, model, trials = 0.0, filled, raw
        return model, Origin(lesson.real, filled, trials, model is not filled)

"""The dissertation's model: probabilities are counted among the cases that match."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pomdpcls._tables.cases import Cases
from pomdpcls._tables.labels import reweighed
from pomdpcls.models._base import Model


class EmpiricalModel(Model):
    """Counts among the training cases. `laplace` adds one case to every count (dissertation 4.3.2).

    A column with missing results has "unavailable" as one more outcome, which costs nothing.
    """

    missing = "informative"

    def __init__(self, laplace: bool = False) -> None:
        self.laplace = laplace

    def fit(self, cases: Cases) -> Self:
        """Keep the cases."""
        self.cases_ = cases
        return super().fit(cases)

    def as_cases(self) -> Cases:
        """Return the cases that are counted."""
        return self.cases_

    def with_prevalence(self, prevalence: Mapping[Any, float]) -> Self:
        """Return the model with its cases reweighted to other class shares."""
        model = copy.copy(self)
        labels, weights = reweighed(self.cases_.labels, self.cases_.weights, prevalence, self.classes_)
        model.cases_ = replace(self.cases_, labels=labels, weights=weights)
        return model

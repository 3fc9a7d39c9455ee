"""The dissertation's model: probabilities are counted among the cases that match."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._tables.bins import MISSING, Floats, sum_by
from pomdpcls._tables.cases import Cases, read_prevalence
from pomdpcls.models._base import Coded, HiddenStates, Model


class EmpiricalModel(Model):
    """Counts among the training cases. `laplace` adds one case to every count (dissertation 4.3.2).

    A column with missing results has "unavailable" as one more outcome, which costs nothing.
    """

    order_invariant = True

    def __init__(self, laplace: bool = False) -> None:
        self.laplace = laplace

    def fit(self, cases: Cases) -> Self:
        """Keep the cases."""
        self.cases_, self.columns_, self.classes_ = cases, cases.columns, cases.classes
        return self

    def with_prevalence(self, prevalence: Mapping[Any, float]) -> Self:
        """Return the model with its cases reweighted to other class shares."""
        cases, model = self.cases_, copy.copy(self)
        current = cases.masses.sum(axis=0) / cases.weights.sum()
        masses = (
            cases.masses * read_prevalence(prevalence, self.classes_, current) / np.maximum(current, 1e-300)
        )
        weights = masses.sum(axis=1)
        model.cases_ = replace(cases, labels=masses / weights[:, None], weights=weights)
        return model

    def _hidden_states(self) -> HiddenStates:
        if self.laplace:
            raise InputError("Laplace counts form no joint distribution, so they have no hidden states")
        if (self.cases_.codes == MISSING).any():
            raise InputError("cases with missing results have no hidden-state form; fit an RDBC to them")
        codes, states = np.unique(self.cases_.codes, axis=0, return_inverse=True)
        masses = sum_by(states, self.cases_.masses)
        weights = masses.sum(axis=1)
        emissions = np.eye(max(column.size for column in self.columns_))[codes.T]
        return HiddenStates(weights / weights.sum(), None, emissions, masses / weights[:, None])

    def _matching(self, history: Coded) -> NDArray[np.bool_]:
        matching = np.ones(len(self.cases_), dtype=bool)
        for column, code in history:
            matching &= self.cases_.codes[:, column] == code
        return matching

    def _shares(self, counts: NDArray[Any]) -> Floats:
        counts = counts + (self.laplace or not counts.any())
        return counts / counts.sum()

    def _class_probabilities(self, history: Coded) -> Floats:
        return self._shares(self.cases_.masses[self._matching(history)].sum(axis=0))

    def _result_probabilities(self, history: Coded, column: int) -> Floats:
        codes = self.cases_.codes[:, column]
        rows = self._matching(history) & (codes >= 0)
        return self._shares(np.bincount(codes[rows], self.cases_.weights[rows], self.columns_[column].size))

    def _fallback(self, tariff: Tariff) -> Fallback:
        cases = self.cases_
        typical = {
            name: np.average(amounts, weights=cases.weights) for name, amounts in cases.amounts.items()
        }
        return Fallback(self._likelihoods(), tariff.outcome_matrix(typical))

    def _likelihoods(self) -> Floats:
        results = max(column.size for column in self.columns_)
        likelihoods, masses = (
            np.zeros((len(self.columns_), results, len(self.classes_))),
            self.cases_.masses,
        )
        for position, column in enumerate(self.columns_):
            slots = self.cases_.codes[:, position] + 1  # slot 0 takes the missing results
            counts = sum_by(slots, masses, column.size + 1)[1:] + 2 / column.size
            likelihoods[position, : column.size] = counts / counts.sum(axis=0)
        return likelihoods

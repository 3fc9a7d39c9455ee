"""The two forms in which a model offers itself to solvers. Both answer the same questions."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback, counted_likelihoods
from pomdpcls._tables.bins import MISSING
from pomdpcls._tables.cases import Cases

Coded = Sequence[tuple[int, int]]  # results so far as (column, result) numbers, without the missing ones


class HiddenStates(NamedTuple):
    """A model as hidden states. Reading a column first moves the state, which then emits a result."""

    start: Floats  # (states,)
    transitions: Floats | None  # (columns, states, states), or None if the state never moves
    emissions: Floats  # (columns, states, results), zero beyond a column's own results
    labels: Floats  # (states, classes) the class probabilities in each state


class Gaps(NamedTuple):
    """How often a model's tests have no result."""

    probabilities: Floats  # (columns, states)
    informative: bool  # if not, they are the same in every state


class Origin(NamedTuple):
    """The real cases behind a model's imagined ones.

    Each trial pairs some imagined rows with real rows that played no part in making or labelling them.
    """

    cases: Cases
    filled: Cases  # the same, with the gaps that the model fills
    trials: Sequence[tuple[Indices, Indices]]
    smoothed: bool  # if not, the model's cases are the `filled` ones


class BeliefForm:
    """Probabilities from a belief over hidden states."""

    def __init__(self, hidden: HiddenStates) -> None:
        self.hidden, self.filter = hidden, BayesFilter(hidden.transitions, hidden.emissions)

    def class_probabilities(self, history: Coded) -> Floats:
        return self._belief(history) @ self.hidden.labels

    def result_probabilities(self, history: Coded, column: int) -> Floats:
        return self.filter.outcomes(self._belief(history), column).sum(axis=1)

    def fallback(self, tariff: Tariff) -> Fallback:
        """Return the fallback of a policy planned on this model."""
        start, _, emissions, labels = self.hidden
        joint = np.stack([self.filter.outcomes(start, column) @ labels for column in range(len(emissions))])
        likelihoods = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        return Fallback(likelihoods, tariff.outcome_matrix() - self.floors(tariff)[:, None])

    def floors(self, tariff: Tariff) -> Floats:
        """Return what each class costs whatever is done. If tests can change the class, that is one sum."""
        floors, (_, transitions, _, labels) = tariff.outcome_matrix().min(axis=1), self.hidden
        keeps = transitions is None or np.allclose(transitions @ labels, labels)
        return floors if keeps else np.full_like(floors, floors.min())

    def _belief(self, history: Coded) -> Floats:
        return reduce(lambda belief, seen: self.filter.update(belief, *seen), history, self.hidden.start)


class CaseForm:
    """Probabilities from counts among the cases that match, with one more in each under `laplace`."""

    def __init__(self, cases: Cases, laplace: bool) -> None:
        self.cases, self.laplace = cases, laplace

    def class_probabilities(self, history: Coded) -> Floats:
        return self._shares(self.cases.masses[self._matching(history)].sum(axis=0))

    def result_probabilities(self, history: Coded, column: int) -> Floats:
        codes, size = self.cases.codes[:, column], self.cases.columns[column].size
        rows = self._matching(history) & (codes >= 0)
        return self._shares(np.bincount(codes[rows], self.cases.weights[rows], size))

    def fallback(self, tariff: Tariff) -> Fallback:
        """Return the fallback of a policy planned on this model."""
        outcomes = tariff.outcome_matrix(self.cases.typical_amounts)
        return Fallback(counted_likelihoods(self.cases), outcomes - self.floors(tariff)[:, None])

    def floors(self, tariff: Tariff) -> Floats:
        """Return what each class costs whatever is done."""
        least = {name: amount.min() for name, amount in self.cases.amounts.items()}
        return tariff.outcome_matrix(least).min(axis=1)

    def rows_as_states(self) -> HiddenStates:
        """Return the same model with each distinct row as a hidden state."""
        if self.laplace:
            raise InputError("Laplace counts form no joint distribution, so they have no hidden states")
        if (self.cases.codes == MISSING).any():
            raise InputError("cases with missing results have no hidden-state form; fit an RDBC to them")
        codes, states = np.unique(self.cases.codes, axis=0, return_inverse=True)
        masses = sum_by(states, self.cases.masses)
        weights = masses.sum(axis=1)
        emissions = np.eye(max(column.size for column in self.cases.columns))[codes.T]
        return HiddenStates(weights / weights.sum(), None, emissions, masses / weights[:, None])

    def _matching(self, history: Coded) -> Bools:
        columns, codes = np.array(history, dtype=np.intp).reshape(-1, 2).T
        return (self.cases.codes[:, columns] == codes).all(axis=1)

    def _shares(self, counts: NDArray[Any]) -> Floats:
        counts = counts + (self.laplace or not counts.any())
        return counts / counts.sum()

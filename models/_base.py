"""What every model is: it says what tests will show, and knows nothing of costs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import locate
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._tables.bins import Column, Floats

# Results so far, in the user's own names and units: {"glucose": 130} or [("glucose", 130), ...].
History = Mapping[str, Any] | Iterable[tuple[str, Any]]
Coded = Sequence[tuple[int, int]]  # the same as (column, result) numbers, without the missing ones


class HiddenStates(NamedTuple):
    """A model as hidden states. Reading a column first moves the state, which then emits a result."""

    start: Floats  # (states,)
    transitions: Floats | None  # (columns, states, states), or None if the state never moves
    emissions: Floats  # (columns, states, results), zero beyond a column's own results
    labels: Floats  # (states, classes) the class probabilities in each state

    def moved(self, beliefs: Floats, column: int) -> Floats:
        """Return beliefs (..., states) after the move that reading `column` causes."""
        return beliefs if self.transitions is None else beliefs @ self.transitions[column]

    def belief(self, history: Coded) -> Floats:
        """Return the belief after a history. A result that is impossible under it is passed over."""
        belief = self.start
        for column, code in history:
            joint = self.moved(belief, column) * self.emissions[column, :, code]
            belief = joint / joint.sum() if joint.any() else belief
        return belief

    def joint(self, history: Coded, column: int) -> Floats:
        """Return P(result of `column`, class | history): (results, classes)."""
        return (self.emissions[column].T * self.moved(self.belief(history), column)) @ self.labels


class Model(ABC):
    """Probabilities of each class and of each next result, given the results so far."""

    columns_: tuple[Column, ...]
    classes_: tuple[Any, ...]

    @property
    @abstractmethod
    def order_invariant(self) -> bool:
        """Whether the order in which results arrived makes no difference."""

    @abstractmethod
    def with_prevalence(self, prevalence: Mapping[Any, float]) -> Self:
        """Return the model for a population with other class shares, without refitting."""

    @abstractmethod
    def _hidden_states(self) -> HiddenStates:
        """Return the hidden-state form, or raise InputError with the reason why there is none."""

    def _class_probabilities(self, history: Coded) -> Floats:
        hidden = self._hidden_states()
        return hidden.belief(history) @ hidden.labels

    def _result_probabilities(self, history: Coded, column: int) -> Floats:
        return self._hidden_states().joint(history, column).sum(axis=1)[: self.columns_[column].size]

    def _likelihoods(self) -> Floats:
        """Return P(result | class) for a policy's fallback: (columns, results, classes)."""
        hidden = self._hidden_states()
        joint = np.stack([hidden.joint((), column) for column in range(len(self.columns_))])
        return joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)

    def _fallback(self, tariff: Tariff) -> Fallback:
        """Return the fallback of a policy planned on this model."""
        return Fallback(self._likelihoods(), tariff.outcome_matrix())

    def predict_proba(self, histories: Iterable[History]) -> Floats:
        """Return the class probabilities after each history: (histories, classes)."""
        return np.array([self._class_probabilities(self._coded(history)) for history in histories])

    def result_proba(self, histories: Iterable[History], column: str) -> Floats:
        """Return the probabilities of `column`'s results after each history: (histories, results)."""
        position = self._position(column)
        return np.array([self._result_probabilities(self._coded(history), position) for history in histories])

    def _position(self, name: str) -> int:
        require_fitted(self)
        return locate(name, (column.name for column in self.columns_), f"the model has no column {name!r}")

    def _coded(self, history: History) -> Coded:
        require_fitted(self)
        pairs = history.items() if hasattr(history, "items") else history
        located = ((self._position(name), result) for name, result in pairs)
        coded = ((position, self.columns_[position].code(result)) for position, result in located)
        return [(position, code) for position, code in coded if code >= 0]


def require_fitted(model: Model) -> None:
    """Raise unless the model has been fitted."""
    if not hasattr(model, "columns_"):
        raise InputError(f"this {type(model).__name__} is not fitted yet; call fit first")

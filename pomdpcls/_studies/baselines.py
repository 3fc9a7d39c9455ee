"""The two policies that any method should beat: test nothing, and test everything."""

from typing import Any

import numpy as np

from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.policy import Policy, State
from pomdpcls._tables.bins import Floats
from pomdpcls._tables.cases import Cases
from pomdpcls.models._empirical import EmpiricalModel

BASELINES = ("test nothing", "test everything")


class Baseline(Policy):
    """Order no test, or every test that is allowed; then give naive Bayes's cheapest verdict."""

    def __init__(self, name: str, cases: Cases, costs: CostSpec) -> None:
        tariff = Tariff(costs, cases.columns, cases.classes)
        super().__init__(tariff, EmpiricalModel().fit(cases)._fallback(tariff))
        self._moves = tariff.moves if name == "test everything" else ()
        self._prior = cases.masses.sum(axis=0) / cases.weights.sum()

    def _start(self) -> State:
        return State(0, self._prior)

    def _planned(self, state: State) -> Move | int:
        prices = self._tariff.prices(self._tariff.mask(state.ordered))
        allowed = (
            move for move in self._moves if move.column not in state.read and prices[move.test] < np.inf
        )
        return next(allowed, None) or int((state.probabilities @ self._fallback.outcomes).argmin())

    def _advance(self, state: State, move: Move, code: int) -> tuple[Any, Floats]:
        return 0, state.probabilities if code < 0 else self._fallback.update(
            state.probabilities, move.column, code
        )

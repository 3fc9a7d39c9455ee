"""The two policies that any method should beat: test nothing, and test everything."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._fitting.methods import Method
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls.models._base import Model, form_of
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.models._forms import BeliefForm, CaseForm


class FixedOrder(Stepper):
    """Make every one of `moves` that is allowed, in turn; then give naive Bayes's cheapest verdict."""

    def __init__(self, tariff: Tariff, form: CaseForm | BeliefForm, moves: Sequence[Move]) -> None:
        super().__init__(tariff, form.fallback(tariff))
        self._moves, self._prior = moves, form.class_probabilities(())

    def start(self) -> State:
        return State(0, self._prior)

    def _planned(self, state: State) -> Move | int:
        prices = self.tariff.prices(self.tariff.mask(state.ordered))
        allowed = (m for m in self._moves if m.column not in state.read and prices[m.test] < np.inf)
        return next(allowed, None) or self.fallback.verdict(state.probabilities)

    def _round(self, state: State) -> tuple[int, ...]:
        """Where results take time, all the tests that are allowed together form one round."""
        tariff, tests, covered = self.tariff, list[int](), set(state.read)
        asked = {*state.ordered, *(test for earlier in state.rounds for test in earlier)}
        covered |= {move.column for move in tariff.moves_of([*asked])}
        for test, column in self._moves if tariff.waits.any() else ():
            if column not in covered and self._allowed([*tests, test], state.ordered):
                tests.append(test)
                covered |= {move.column for move in tariff.moves_of([test])}
        return tuple(tests)

    def _advance(self, state: State, move: Move, code: int) -> tuple[Any, Floats]:
        before = state.probabilities
        return 0, before if code < 0 else self.fallback.update(before, move.column, code)


@dataclass(frozen=True)
class Baseline:
    """A solver that plans nothing, and so has no expected cost to give."""

    everything: bool

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        tariff = Tariff(costs, model.columns_, model.classes_)
        return Solution(Policy(FixedOrder(tariff, form_of(model), tariff.moves * self.everything)), np.nan)


BASELINES = {
    name: Method(EmpiricalModel(), Baseline(everything))
    for name, everything in (("test nothing", False), ("test everything", True))
}

"""A POMDP as the solver maximises it, in float64 on the host."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.policy import best_of


def trial_depth(span: float, turn: int) -> float:
    """Return how deep the host looks in its first, second or later turn."""
    return min(settings.WALK_SPANS * span, settings.FIRST_TRIAL + settings.DEEPENING * turn)


@dataclass(frozen=True, eq=False)
class PlainProblem:
    """A model with rewards for its costs. A barred action stays put, at a penalty."""

    model: POMDP
    horizon: int | None
    moves: list[Any]  # the transitions, dense where that is the faster
    rewards: Floats  # (A, S)
    terminal: Floats  # (S,) what each state is worth at the horizon
    span: float  # the effective horizon: about how many steps count
    ceiling: Floats  # (S,) on the totals, in a model with goals
    step_penalty: Floats | float = 0.0  # (S,) that the lower bound pays at each step

    @classmethod
    def of(cls, model: POMDP, horizon: int | None = None, terminal: Floats | None = None) -> Self:
        """Return a model's problem. With goals, `initial_plans` goes on to find its span and its ceiling."""
        (actions, states, _), sign = model.shape, 1 if model.values == "reward" else -1
        cells, entries = actions * states**2, sum(matrix.nnz for matrix in model.transitions)
        dense = settings.DENSE_SHARE * cells <= entries and cells <= MAX_CELLS
        moves = [matrix.toarray() if dense else matrix for matrix in model.transitions]
        span = float(horizon or (1 / (1 - model.discount) if model.discount < 1 else np.inf))
        rewards, ends = sign * model.rewards, np.zeros(states) if terminal is None else sign * terminal
        problem = cls(model, horizon, moves, rewards, ends, span, np.zeros(states))
        if span == np.inf:
            return problem
        worst, best = span * rewards.min(initial=0), span * rewards.max(initial=0)
        return problem.with_bars(worst + ends.min(initial=0), best + ends.max(initial=0))

    def with_bars(self, worst: float, best: float) -> Self:
        """Make a barred action worse than any open one, given bounds on what can be earned."""
        if self.model.allowed is None:
            return self
        penalty = 2 * (max(best, 0) - min(worst, 0)) or 1.0
        return replace(self, rewards=np.where(self.model.allowed, self.rewards, -penalty))

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.model.shape[0]

    @property
    def states(self) -> int:
        """The number of states."""
        return self.model.shape[1]

    @property
    def discount(self) -> float:
        """The model's discount."""
        return self.model.discount

    @property
    def is_dense(self) -> bool:
        """Whether `moves` are arrays."""
        return isinstance(self.moves[0], np.ndarray)

    @cached_property
    def has_goals(self) -> bool:
        """Whether runs end long before the discount is felt."""
        patient = not self.horizon and self.discount > settings.PATIENT
        return patient and bool(self.discount == 1 or self.model.ended.any())

    @cached_property
    def plan_cells(self) -> int:
        """About how many numbers it takes to work out one plan's vector."""
        entries = np.count_nonzero(self.model.observations) + sum(m.nnz for m in self.model.transitions)
        return int(entries // self.actions + self.states)

    def depth(self, turn: int) -> float:
        """Return how deep the host looks in its first, second or later turn."""
        return trial_depth(self.span, turn)

    @property
    def start_probabilities(self) -> Floats:
        """The chance of each belief in which a run may begin."""
        return self.model.starts[0]

    def at_start(self, vectors: Floats) -> float:
        """Return what the best of some vectors promise at the start."""
        probabilities, starts = self.model.starts
        return float(probabilities @ best_of(vectors, starts)[0])

    def sample(self, beliefs: Floats, actions: Indices, random: np.random.Generator) -> Floats:
        """Draw a next belief for each."""
        predicted = self._filter.predict(beliefs, actions)
        seen = draw(self._filter.evidence(predicted, actions), random)
        return self._filter.correct(predicted, actions, seen)

    @cached_property
    def _filter(self) -> BayesFilter:
        return BayesFilter(self.moves, self.model.observations)

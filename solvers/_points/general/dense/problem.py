"""A POMDP as dense tables, one for each step of a horizon or one for ever, with rewards for its costs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, thin
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.backup import among, choose
from pomdpcls.solvers._points.dynamics import Array, Dynamics, plan_values, predict
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.problem import trial_depth


class StepTables(NamedTuple):
    """The arrays of `Dynamics`, with the step as their first axis."""

    moves: Array  # (steps, A, S, S')
    shown: Array  # (steps, A, Z, S')
    rewards: Array  # (steps, A, S)

    def dynamics(self, discount: Any) -> Dynamics:
        """Return the tables of one step, which have lost that axis."""
        return Dynamics(
            self.moves, self.shown[None], self.rewards[None], np.zeros(len(self.rewards), bool), discount
        )


class DensePlans(NamedTuple):
    """Conditional plans for one step, or for ever."""

    vectors: Floats  # (K, S)
    actions: Indices  # (K,)
    successors: Indices  # (K, Z) among the next step's plans, or among these

    def take(self, rows: Any) -> "DensePlans":
        """Return some of the plans, whose successors keep their numbers."""
        return DensePlans._make(part[rows] for part in self)


@dataclass(frozen=True, eq=False)
class DenseProblem:
    """A staged model's states that have always ended are left out, so its chances may sum to less than 1.

    It is its own layout for the upper bound, with a block for each step.
    """

    tables: StepTables
    discount: float
    horizon: int | None
    terminal: Floats  # (S,)
    start_probabilities: Floats  # (M,)
    first_beliefs: Floats  # (M, S)
    live: Indices  # the model's number for each state
    signals: Indices  # and for each observation that those can show
    all_states: int
    all_signals: int

    @classmethod
    def of(
        cls,
        model: POMDP,
        horizon: int | None,
        terminal: Floats,
        live: Indices | None = None,
        signals: Indices | None = None,
    ) -> Self:
        """Return a model's problem. Several have one shape if they are given `live` and `signals`."""
        (probabilities, starts), (_, states, _) = model.starts, model.shape
        sign = 1 if model.values == "reward" else -1
        tables: tuple[Any, ...]
        if model.horizon:
            tables = (model.transitions, model.observations, model.rewards)
            live = np.flatnonzero(~model.ended | model.ended.all()) if live is None else live
        else:
            dense = np.array([matrix.toarray() for matrix in model.transitions])
            tables, live = (dense[None], model.observations[None], model.rewards[None]), np.arange(states)
        moves, shown, rewards = (np.take(table, live, axis=2) for table in tables)
        moves, shown = moves[..., live], shown[:, :, :, live] if shown.ndim == 5 else shown
        if signals is None:
            signals = np.flatnonzero(shown.reshape(-1, shown.shape[-1]).any(axis=0))
        if shown.ndim == 4:
            shown = shown[..., signals].swapaxes(2, 3)
        else:  # each observation is a branch
            moves = np.moveaxis(moves[..., None] * shown[..., signals], 4, 2)
            moves = moves.reshape(len(moves), -1, len(live), len(live))
            shown = np.ones((*moves.shape[:2], 1, len(live)))
        steps = StepTables._make(
            np.broadcast_to(np.ascontiguousarray(table), (horizon or 1, *table.shape[1:]))
            for table in (moves, shown, sign * rewards)
        )
        first = probabilities, starts.toarray()[:, live]
        return cls(
            steps, model.discount, horizon, sign * terminal[live], *first, live, signals, *model.shape[1:]
        )

    @cached_property
    def steps(self) -> list[Dynamics]:
        """Each step's tables, as the backup reads them."""
        return [StepTables(*own).dynamics(self.discount) for own in zip(*self.tables, strict=True)]

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.tables.rewards.shape[1]

    @property
    def states(self) -> int:
        """The number of live states."""
        return len(self.live)

    @property
    def width(self) -> int:
        """The same, as a layout calls it."""
        return len(self.live)

    @property
    def slots(self) -> int:
        """The number of observations."""
        return len(self.signals)

    @property
    def span(self) -> float:
        """The effective horizon."""
        return self.horizon or 1 / (1 - self.discount)

    def depth(self, turn: int) -> float:
        """Return how deep the host looks in its first, second or later turn."""
        return trial_depth(self.span, turn)

    @property
    def problem(self) -> Self:
        """Itself, for those who take it as a layout."""
        return self

    @cached_property
    def starts(self) -> Layer:
        """The beliefs in which a run may begin."""
        return self.locate(self.first_beliefs, 0)

    def at_start(self, vectors: Floats) -> float:
        """Return what the best of some vectors promise at the start."""
        return float(self.start_probabilities @ (self.first_beliefs @ vectors.T).max(axis=1))

    def locate(self, beliefs: Floats, step: int) -> Layer:
        """Return beliefs as a layer of one step."""
        return Layer(beliefs, np.full(len(beliefs), step))

    def rewards_at(self, layer: Layer, actions: Indices) -> Floats:
        """Return what each belief's action earns at once."""
        return (layer.beliefs * self.tables.rewards[layer.blocks, actions]).sum(axis=1)

    def outcomes(self, layer: Layer, actions: Indices) -> tuple[Indices, Indices, Floats, Layer]:
        """Return the row, observation, probability and next belief of all that can follow at one step."""
        dynamics, each = self.steps[step := int(layer.blocks[0])], np.arange(len(actions))
        ways = dynamics.ways(None, actions)[1].reshape(len(actions), -1)
        joint = predict(dynamics, layer.beliefs)[each[:, None], ways, None] * dynamics.observations[0, ways]
        joint = joint.reshape(len(actions), -1, self.states)
        rows, seen = np.nonzero((chances := joint.sum(axis=2)) > 1e-300)
        after = self.locate(joint[rows, seen] / chances[rows, seen, None], step + 1 if self.horizon else 0)
        return rows, seen, chances[rows, seen], after

    def onward(
        self, layer: Layer, chances: Floats, plans: DensePlans, most: int, random: np.random.Generator
    ) -> tuple[Layer, Floats]:
        """Return a sample of the distinct beliefs to which the best plans lead, and their chances."""
        rows, _, shares, after = self.outcomes(
            layer, plans.actions[(layer.beliefs @ plans.vectors.T).argmax(axis=1)]
        )
        firsts, twins = distinct(after.beliefs)
        chances = np.bincount(twins, chances[rows] * shares).astype(float)
        kept, odds = thin(chances, most, random)
        return after.take(firsts[kept]), chances[kept] / odds

    def backed_up(self, step: int, beliefs: Floats, vectors: Floats) -> tuple[DensePlans, Indices]:
        """Return the distinct plans that are best at some beliefs, and a belief at which each is."""
        dynamics, size = self.steps[step], settings.HOST_BATCH_CELLS // (self.actions * self.slots)
        size = max(1, size // max(len(vectors), self.states))
        parts = [
            choose(dynamics, beliefs[n : n + size], among(vectors)) for n in range(0, len(beliefs), size)
        ]
        actions, _, successors = map(np.concatenate, zip(*parts, strict=True))
        rows = np.unique(successors @ self._hashing + actions, return_index=True)[1]
        return self.plans(step, actions[rows], successors[rows], vectors), rows

    def plans(self, step: int, actions: Indices, successors: Indices, vectors: Floats) -> DensePlans:
        """Return the plans that take `actions`, and go on by the `successors` among some vectors."""
        return DensePlans(plan_values(self.steps[step], vectors[successors], actions), actions, successors)

    @cached_property
    def _hashing(self) -> Indices:
        return np.random.default_rng(0).integers(2**62, size=self.slots)

    def policy(self, stages: list[DensePlans]) -> AlphaVectors:
        """Return each step's plans as the model's policy."""
        sizes = [len(stage.actions) for stage in stages]
        vectors, actions, successors = map(np.concatenate, zip(*stages, strict=True))
        return self.joined(vectors, actions, successors, np.arange(len(stages)).repeat(sizes))

    def joined(self, vectors: Floats, actions: Indices, successors: Indices, steps: Indices) -> AlphaVectors:
        """Return plans in the order of their `steps` as the model's policy."""
        whole = np.zeros((len(steps), self.all_states))
        onward = np.zeros((len(steps), self.all_signals), np.intp)
        whole[:, self.live], onward[:, self.signals] = vectors, successors
        if not self.horizon:
            return AlphaVectors(whole, actions, onward)
        firsts = np.searchsorted(steps, np.arange(1, self.horizon + 1))[steps, None]
        return AlphaVectors(whole, actions, np.where(firsts < len(steps), firsts + onward, -1), steps)


def distinct(beliefs: Floats) -> tuple[Indices, Indices]:
    """Return the first of each set of beliefs that agree to about nine places, and each belief's set."""
    keys = (beliefs @ np.sqrt(np.arange(2, 2 + beliefs.shape[1]) + 0.1)).round(10)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def why_not_dense(model: POMDP, horizon: int | None) -> str:
    """Return the kind of model that this is, if such a one cannot be a dense problem."""
    actions, states, signals = model.shape
    if model.allowed is not None:
        return "a model with barred actions; give those a large cost instead"
    if horizon is None and model.discount == 1:
        return (
            "a model without an end; give a discount below 1 (--discount D), or a horizon (--horizon STEPS)"
        )
    if not model.horizon and actions * states * max(states, actions * signals) > MAX_CELLS:
        return f"a model of {states:,} states, which is past the size limit; use the default method alone"
    return ""

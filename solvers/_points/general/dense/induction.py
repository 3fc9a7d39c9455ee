"""The lower bound over a horizon: point-based backups from the last step to the first, across all beliefs."""

from collections.abc import Sequence

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.problem import DensePlans, DenseProblem
from pomdpcls.solvers._points.general.layout import Layer


class Induction:
    """Each step's plans, which at first repeat one action, and a belief at which each is the best."""

    def __init__(self, problem: DenseProblem, random: np.random.Generator) -> None:
        self._problem, self._random, actions = problem, random, np.arange(problem.actions)
        self.stages, vectors = list[DensePlans](), problem.terminal[None]
        for step in reversed(range(len(problem.steps))):
            onward = np.tile(actions[:, None] % len(vectors), problem.slots)
            self.stages.append(problem.plans(step, actions, onward, vectors))
            vectors = self.stages[-1].vectors
        self.stages.reverse()
        self.value, self.passes = problem.at_start(vectors), 0
        self.witnesses = [problem.first_beliefs] + [problem.first_beliefs[:0]] * (len(self.stages) - 1)

    @property
    def size(self) -> int:
        """The number of plans."""
        return sum(len(stage.actions) for stage in self.stages)

    def values(self, layer: Layer) -> Floats:
        """Return what the plans earn at some beliefs of one step."""
        step = int(layer.blocks.max(initial=0))
        vectors = self.stages[step].vectors if step < len(self.stages) else self._problem.terminal[None]
        return (layer.beliefs @ vectors.T).max(axis=1)

    def met(self, most: int) -> tuple[list[Floats], list[Floats]]:
        """Return a sample of the beliefs that the policy meets at each step, and their chances."""
        problem, layer, chances = self._problem, self._problem.starts, self._problem.start_probabilities
        beliefs, weights = [], []
        for stage in self.stages:
            beliefs.append(layer.beliefs)
            weights.append(chances)
            if len(chances):
                layer, chances = problem.onward(layer, chances, stage, most, self._random)
        return beliefs, weights

    def improve(
        self, spread: Floats, count: int, by_step: Sequence[Floats], loss: float, clock: Clock
    ) -> None:
        """Back up each step's beliefs, and `count` from a `spread`. Keep the result unless it is a `loss`.

        The next step's witnesses are backed up too, and so are the beliefs at which two plans cross, where
        the error is largest (Cheng 1988).
        """
        problem, stages, witnesses = self._problem, list[DensePlans](), [spread[:0]]
        vectors, edges = problem.terminal[None], _edges(problem.first_beliefs.sum(axis=0), count // 2)
        for step in reversed(range(len(self.stages))):
            if clock.expired():
                return
            others = edges, spread[self._random.integers(len(spread), size=count)]
            beliefs = np.concatenate([self.witnesses[step], by_step[step], witnesses[-1][:count], *others])
            plans, rows = problem.backed_up(step, beliefs, vectors)
            crossings = self._crossings(plans.vectors, beliefs[rows], count // 2)
            beliefs = np.concatenate([beliefs[rows], crossings])
            plans, rows = problem.backed_up(step, beliefs, vectors)
            vectors = plans.vectors
            stages.append(plans)
            witnesses.append(beliefs[rows])
        if problem.at_start(vectors) >= self.value - loss:
            self.stages, self.value, self.passes = stages[::-1], problem.at_start(vectors), self.passes + 1
        self.witnesses = witnesses[:0:-1]

    def _crossings(self, vectors: Floats, witnesses: Floats, most: int) -> Floats:
        """Return where each of some plans ties with one of its nearest rivals, between their witnesses."""
        own = self._random.permutation(len(vectors))[: max(1, most // settings.RIVALS)]
        values = witnesses[own] @ vectors.T
        leads = (witnesses[own] * vectors[own]).sum(axis=1, keepdims=True) - values
        rivals = leads.argsort(axis=1)[:, 1 : 1 + settings.RIVALS]
        here = np.take_along_axis(leads, rivals, 1).ravel()
        own = own.repeat(rivals.shape[1])
        rivals = rivals.ravel()
        there = (witnesses[rivals] * (vectors[rivals] - vectors[own])).sum(axis=1)
        shares = (here / (here + there).clip(1e-300)).clip(0, 1)[:, None]
        return (1 - shares) * witnesses[own] + shares * witnesses[rivals]


def _edges(start: Floats, count: int) -> Floats:
    """Return the corners, and beliefs from the likeliest to each other one, along which thresholds lie."""
    corners = np.eye(len(start))
    risks = np.geomspace(1, settings.LEAST_RISK, 1 + count // len(start))[:, None, None]
    return (risks * corners + (1 - risks) * corners[start.argmax()]).reshape(-1, len(start))


def spread(met: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """Return the corners, and beliefs at every scale around those `met`: a rare state's risk may be any."""
    states, third = met.shape[1], count // 3
    near = met[random.choice(len(met), 2 * third, p=weights / weights.sum())]
    anywhere = random.gamma(random.choice([0.01, 0.3, 1.0], (2 * third, 1)), size=near.shape) + 1e-300
    anywhere /= anywhere.sum(axis=1, keepdims=True)
    jittered = near[:third] * np.exp(settings.JITTER * random.standard_normal((third, states)))
    tilted = np.eye(states)[near[third:].argmax(axis=1)] + anywhere[
        third:
    ] * settings.LEAST_RISK ** random.random((third, 1))
    beliefs = np.concatenate([np.eye(states), jittered, tilted, anywhere[:third]])
    return beliefs / beliefs.sum(axis=1, keepdims=True).clip(1e-300)

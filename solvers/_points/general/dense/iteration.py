"""The lower bound without a horizon: point-based policy iteration (Ji, Parr, Li, Liao and Carin 2007).

Backed-up plans are tied into a controller, which is evaluated exactly. Whichever of the old, the new and the
tied plans are best at the points are kept, with all that they lead to, so the bound never falls there.
"""

from collections.abc import Callable

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, reachable
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.problem import DensePlans, DenseProblem, distinct
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.general.reduction.values import iterated


class PointIteration:
    """A closed set of `plans`, which at first repeat one action, and the `points` to improve them at."""

    def __init__(self, problem: DenseProblem, tolerance: float, clock: Clock) -> None:
        self._problem, self._tolerance, self._clock = problem, tolerance, clock
        self.points, self.passes, self.work = problem.first_beliefs, 0, 0.0
        actions = np.arange(problem.actions)
        least = problem.tables.rewards[0].min(axis=1, keepdims=True).repeat(problem.states, 1) * problem.span
        self._take(self._evaluated(actions, np.tile(actions[:, None], problem.slots), least), actions)

    def values(self, layer: Layer) -> Floats:
        """Return what the plans earn at some beliefs."""
        return best_of(self.best.vectors, layer.beliefs)[0]

    def add(self, *beliefs: Floats) -> None:
        """Make some beliefs points."""
        points = np.concatenate([self.points, *beliefs])
        self.points = points[np.sort(distinct(points)[0])]

    def explore(self, starts: Floats, steps: int, most: int, random: np.random.Generator) -> None:
        """Add the beliefs that the policy meets from some starts, until it meets no new one."""
        layer, chances = self._problem.locate(starts, 0), np.ones(len(starts))
        for step in range(steps):
            layer, chances = self._problem.onward(layer, chances, self.best, most, random)
            known = len(self.points)
            self.add(layer.beliefs)
            if known == len(self.points) and step >= settings.FEWEST_EXPLORED:
                return

    def improve(self, passes: int, enough: float) -> None:
        """Iterate until no point gains more than `enough`, at most so many times."""
        problem = self._problem
        for _ in range(passes):
            if self._clock.expired():
                return
            before = (self.points @ self.best.vectors.T).max(axis=1)
            new, rows = problem.backed_up(0, self.points, self.best.vectors)
            self.adopt(
                new, self.points[rows], lambda vectors: np.unique((self.points @ vectors.T).argmax(axis=1))
            )
            self.work += len(self.points) * len(rows) * problem.actions * problem.slots
            if ((self.points @ self.best.vectors.T).max(axis=1) - before).max() <= enough:
                return

    def adopt(self, new: DensePlans, witnesses: Floats, useful: Callable[[Floats], Indices]) -> None:
        """Take backups of the best plans, and tie them. Keep the `useful` ones, and all they lead to."""
        tied, old, count = self._tied(new, witnesses), self.plans, len(witnesses)
        new = new._replace(successors=self._rows[new.successors] + count)
        old = old._replace(successors=old.successors + count)
        plans = DensePlans._make(map(np.concatenate, zip(tied, old, new, strict=True)))
        # The tied plans win ties, since they lead only to each other.
        self._take(
            plans, useful(plans.vectors + self._tolerance * (np.arange(len(plans.actions)) < count)[:, None])
        )
        self.passes += 1

    def smallest(self, loss: float) -> DensePlans:
        """Return the best plans as a controller, if no point loses more than so much by that."""
        values = self.points @ self.best.vectors.T
        tied = self._tied(self.best, self.points[(values - values.max(axis=1, keepdims=True)).argmax(axis=0)])
        losses = values.max(axis=1) - (self.points @ tied.vectors.T).max(axis=1)
        return tied if losses.max() <= loss else self.plans

    def _take(self, plans: DensePlans, best: Indices) -> None:
        numbers = (kept := reachable(plans.successors, best)).cumsum() - 1
        self.plans = plans.take(kept)._replace(successors=numbers[plans.successors[kept]])
        self._rows = numbers[best]
        self.best = self.plans.take(self._rows)
        self.value = self._problem.at_start(self.plans.vectors)

    def _tied(self, plans: DensePlans, witnesses: Floats) -> DensePlans:
        """Let each plan go on to the best of these, even after an observation that its witness rules out."""
        layer = self._problem.locate(witnesses + 1e-9, 0)
        rows, seen, _, after = self._problem.outcomes(layer, plans.actions)
        successors = np.zeros_like(plans.successors)
        successors[rows, seen] = (after.beliefs @ plans.vectors.T).argmax(axis=1)
        return self._evaluated(plans.actions, successors, plans.vectors)

    def _evaluated(self, actions: Indices, successors: Indices, guess: Floats) -> DensePlans:
        problem, dynamics, (nodes, states) = self._problem, self._problem.steps[0], guess.shape
        if guess.size <= settings.MOST_SOLVED_CELLS:
            system = np.zeros((nodes, states, nodes, states))
            for seen, onward in enumerate(successors.T):
                flows = dynamics.transitions[actions] * dynamics.observations[0, actions, seen, None]
                system[np.arange(nodes), :, onward] -= problem.discount * flows
            system = system.reshape(guess.size, -1) + np.eye(guess.size)
            guess = np.linalg.solve(system, dynamics.rewards[0, actions].ravel()).reshape(guess.shape)

        def step(vectors: Floats) -> Floats:
            self.work += vectors.size * problem.slots * settings.EVALUATION_WORK
            return problem.plans(0, actions, successors, vectors).vectors

        (vectors,) = iterated(
            problem, step, self._tolerance, self._clock, guess, sweeps=settings.MOST_HOST_SWEEPS
        ).stages
        return DensePlans(vectors, actions, successors)

"""Point-based policy iteration (Ji, Parr, Li, Liao and Carin 2007): a small finite-state controller.

Each plan goes on to the best of the others, so all gain at once what backups would pass along step by step.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, bicgstab

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, padded, sum_rows
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer, Layout
from pomdpcls.solvers._points.general.lower.plans import Plans, best_plans, value_at_start
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.general.reduction.values import iterated

_BATCH_CELLS = 2**22  # in the successors of the beliefs that are handled at once


class _OutOfTime(Exception):
    pass


def as_controller(
    layout: Layout,
    vectors: Floats,
    actions: Indices,
    beliefs: Floats,
    goal: float,
    tolerance: float,
    clock: Clock,
) -> Plans | None:
    """Tie the plans that are best at `beliefs`, in one block, if that earns `goal` at the start."""
    chosen, owners = np.unique(best_of(vectors, beliefs)[1], return_inverse=True)
    plans = Plans(vectors[chosen], actions[chosen], 0 * chosen, np.full((len(chosen), layout.slots), -1))
    return Controller(layout, plans, sum_rows(owners, beliefs, len(chosen)), clock).earning(goal, tolerance)


class Controller:
    """Plans that lead only to each other. Each block must have one."""

    def __init__(self, layout: Layout, plans: Plans, centres: Floats, clock: Clock) -> None:
        """A negative successor becomes the best plan after the belief at the `centres` (K, S)."""
        self._layout, self._clock, self._centres = layout, clock, centres
        self._plans = plans._replace(
            vectors=plans.vectors[:, : layout.width], successors=plans.successors[:, : layout.slots]
        )

    def earning(self, goal: float, tolerance: float, repairs: int = 0) -> Plans | None:
        """Return the plans with their true vectors, unless they earn less than `goal` or the time runs out.

        If they fall short, some links are changed, at most `repairs` times.
        """
        layout, plans = self._layout, self._plans
        try:
            self._link(np.where(plans.successors < 0, self._best_links(self._centres)[0], plans.successors))
            for _ in range(settings.TRIAL_STEPS):
                self._take(self._step(self._plans.vectors))
            if self._value < goal and not repairs:
                return None
            self._solve(tolerance)
            for _ in range(repairs):
                if self._value >= goal + tolerance / 2:
                    break
                self._repair()
                self._solve(tolerance)
        except _OutOfTime:
            return None
        if self._value < goal:
            return None
        (vectors,) = iterated(layout.problem, self._step, tolerance, self._clock, self._plans.vectors).stages
        count, slots = len(vectors), layout.branches * layout.shape[2]
        found = plans._replace(
            vectors=padded(vectors, (count, layout.shape[1])),
            successors=padded(self._plans.successors, (count, slots)),
        )
        return found if value_at_start(found, layout) >= goal else None

    @property
    def _value(self) -> float:
        return value_at_start(self._plans, self._layout)

    def _on_time(self, *_: Any) -> None:
        if self._clock.expired():
            raise _OutOfTime

    def _take(self, vectors: Floats) -> None:
        self._on_time()
        self._plans = self._plans._replace(vectors=vectors)

    def _link(self, successors: Indices) -> None:
        self._on_time()
        self._plans = plans = self._plans._replace(successors=successors)
        self._rewards, self._back, self._forth = self._layout.controller(
            plans.blocks, plans.actions, successors
        )

    def _step(self, vectors: Floats) -> Floats:
        return self._rewards + self._back(vectors).reshape(vectors.shape)

    def _solve(self, tolerance: float) -> None:
        """A node that is stuck in a loop settles only as fast as the discount falls: BiCGSTAB is quicker."""
        guess = self._plans.vectors
        system = LinearOperator((guess.size,) * 2, lambda values: values - self._back(values), dtype=float)
        residual = tolerance / self._layout.problem.span * max(1, guess.size**0.5 / settings.PEAKED)
        options = {"rtol": 0, "atol": residual, "maxiter": settings.KRYLOV_STEPS, "callback": self._on_time}
        solved = bicgstab(system, self._rewards.ravel(), guess.ravel(), **options)[0].reshape(guess.shape)
        self._take(min(guess, solved, key=lambda v: np.nan_to_num(abs(self._step(v) - v).max(), nan=np.inf)))

    def _repair(self) -> None:
        """Change the few links that gain most where runs now go: those that keep a run in a loop."""
        layout, start = self._layout, np.zeros_like(self._centres)
        roots = best_plans(self._plans, layout.starts)[1]
        np.add.at(start, roots, layout.starts.beliefs * layout.problem.start_probabilities[:, None])
        for _ in range(settings.OCCUPANCY_SWEEPS):
            self._on_time()
            self._centres = start + self._forth(self._centres).reshape(start.shape)
        links, gains = self._best_links(self._centres)
        self._link(np.where(gains > settings.WORTH_A_LINK * gains.max(), links, self._plans.successors))

    def _best_links(self, centres: Floats) -> tuple[Indices, Floats]:
        """Return the best successors after some centres, and what each gains over the present one."""
        layout, plans, weights = self._layout, self._plans, centres.sum(axis=1)
        # A trace of every state gives a successor even to an observation that the centre rules out.
        layer = Layer(centres / weights[:, None].clip(1e-300) + 1e-12, plans.blocks)
        links, gains = np.zeros_like(plans.successors), np.zeros(plans.successors.shape)
        size = max(1, _BATCH_CELLS // (layout.width * layout.slots))
        for first in range(0, len(links), size):
            self._on_time()
            batch = slice(first, first + size)
            rows, seen, chances, after = layout.outcomes(layer.take(batch), plans.actions[batch])
            values, links[first + rows, seen] = best_plans(plans, after)
            now = (after.beliefs * plans.vectors[plans.successors[first + rows, seen]]).sum(axis=1)
            gains[first + rows, seen] = weights[first + rows] * chances * (values - now)
        return links, gains

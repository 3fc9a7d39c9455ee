"""Point-based policy iteration (Ji, Parr, Li, Liao and Carin 2007): a small finite-state controller.

Each plan goes on to the best of the others, so all gain at once what backups would pass along step by step.
"""

import numpy as np
from scipy import sparse

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer, Layout
from pomdpcls.solvers._points.general.lower.plans import Plans
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.general.reduction.values import controller, iterated

_BATCH_CELLS = 2**22  # in the successors of the beliefs that are handled at once


def as_controller(
    layout: Layout,
    vectors: Floats,
    actions: Indices,
    beliefs: Floats,
    goal: float,
    tolerance: float,
    clock: Clock,
) -> Plans | None:
    """Tie the plans that are best at `beliefs` into a controller, if that earns `goal` at the start."""
    chosen, owners = np.unique(best_of(vectors, beliefs)[1], return_inverse=True)
    members, blocks = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners))))), 0 * chosen
    centres = Layer(members @ beliefs / members.sum(axis=1)[:, None], blocks)
    problem, vectors, actions = layout.problem, vectors[chosen], actions[chosen]
    successors = np.zeros((len(chosen), layout.slots), np.intp)
    size = max(1, _BATCH_CELLS // (layout.width * layout.slots))
    for first in range(0, len(chosen), size):
        batch = slice(first, first + size)
        rows, seen, _, following = layout.outcomes(centres.take(batch), actions[batch])
        successors[first + rows, seen] = best_of(vectors, following.beliefs)[1]

    step = controller(problem, actions, successors)
    for _ in range(settings.TRIAL_STEPS):
        vectors = vectors if clock.expired() else step(vectors)
    if problem.at_start(vectors) < goal:
        return None
    (vectors,) = iterated(problem, step, tolerance, clock, vectors).stages
    if problem.at_start(vectors) < goal:
        return None
    count, (_, states, signals) = len(chosen), layout.shape
    return Plans(padded(vectors, (count, states)), actions, blocks, padded(successors, (count, signals)))

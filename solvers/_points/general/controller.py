"""Policy iteration: a small closed set of plans in place of a deep graph of them."""

import numpy as np
from scipy import sparse

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans


def iterate_policy(
    problem: HostPOMDP,
    vectors: np.ndarray,
    actions: np.ndarray,
    beliefs: np.ndarray,
    goal: float,
    tolerance: float,
    clock: Clock,
) -> Plans | None:
    """Tie the plans that are best at `beliefs` into a controller, if that earns `goal` at the start.

    This is a step of policy iteration (after Ji, Parr, Li, Liao and Carin 2007): each plan goes on to the
    best of the others, so all gain at once what backups would pass along one step at a time.
    """
    chosen, owners = np.unique(best_of(vectors, beliefs)[1], return_inverse=True)
    members = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
    centres = members @ beliefs / members.sum(axis=1)[:, None]
    vectors, actions = vectors[chosen], actions[chosen]
    successors = np.zeros((len(chosen), problem.signals), np.int32)
    size = max(1, 2**22 // (problem.states * problem.signals))
    for first in range(0, len(chosen), size):
        batch = slice(first, first + size)
        rows, seen, _, following = problem.outcomes(centres[batch], actions[batch])
        successors[first + rows, seen] = best_of(vectors, following)[1]

    def falls_short(values: np.ndarray) -> bool:
        return problem.at_start(values) < goal

    def step(values: np.ndarray) -> np.ndarray:
        return problem.plan_values(values, actions, successors)

    # A controller that loses value shows it within a few steps, long before the iteration would settle.
    values = vectors.astype(float)
    for _ in range(10):
        values = values if clock.expired() else step(values)
    if falls_short(values):
        return None
    values = problem.iterate(step, -1, tolerance, clock, values)
    return None if falls_short(values) else Plans(values, actions, successors)

"""The graph of plans behind a lower bound.

A policy that follows its highest vector earns that vector's value only if the plans that each vector
continues with are in the set too. So a plan is dropped only when no plan in use leads to it.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.policy import best_of
from pomdpcls.solvers._points.general.pomdp import HostPOMDP, Plans


class PlanGraph:
    """A closed set of plans with known vectors, and later plans that each lead only to earlier ones."""

    def __init__(self, base: Plans) -> None:
        self.known, self.actions, self.successors = base

    def __len__(self) -> int:
        return len(self.actions)

    def add(self, actions: np.ndarray, successors: np.ndarray) -> None:
        self.actions = np.concatenate([self.actions, actions])
        self.successors = np.concatenate([self.successors, successors])

    def keep(self, roots: np.ndarray) -> np.ndarray:
        """Drop the plans that `roots` do not lead to, and return the roots' new numbers."""
        size, width = self.successors.shape
        targets = np.concatenate([self.successors.ravel(), roots])
        starts = np.append(np.arange(size + 1) * width, len(targets))
        edges = sparse.csr_array((np.ones(len(targets)), targets, starts), (size + 1, size + 1))
        kept = np.sort(breadth_first_order(edges, size, return_predecessors=False))[:-1]
        renumbered = np.zeros(size, np.int32)
        renumbered[kept] = np.arange(len(kept))
        self.known = self.known[kept[kept < len(self.known)]]
        self.actions, self.successors = self.actions[kept], renumbered[self.successors[kept]]
        return renumbered[roots]

    def evaluate(self, problem: HostPOMDP) -> Plans:
        """Work out every vector afresh in float64, so that the device's rounding never reaches a bound."""
        vectors = np.empty((len(self), problem.states))
        vectors[: len(self.known)] = self.known
        latest, done = self.successors.max(axis=1), len(self.known)
        most = max(1, 2**20 // (problem.states * problem.signals))
        while done < len(self):
            ready = int(np.append(latest[done : done + most] < done, False).argmin())
            rows = slice(done, done + ready)
            vectors[rows] = problem.plan_values(vectors, self.actions[rows], self.successors[rows])
            done += ready
        return Plans(vectors, self.actions, self.successors)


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
        return (values @ problem.start).max() < goal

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

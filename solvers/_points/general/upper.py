"""The upper bound: the fast informed bound, tightened at sampled beliefs, in float64.

The optimal value is convex, so a belief that contains a share of a sampled one is worth at most that share of
the sample's bound, plus the informed bound on the rest. This is the sawtooth bound of Hauskrecht (2000).
"""

import numpy as np

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general.pomdp import HostPOMDP

_SHORTLIST = 3


class Sawtooth:
    """The bound at one step; `following` is the bound at the next, which without a horizon is this one."""

    def __init__(self, problem: HostPOMDP, informed: np.ndarray) -> None:
        self.problem, self.informed = problem, informed
        self.following: Sawtooth | None = None
        self.corners = informed.max(axis=0)
        actions, signals = problem.actions, problem.signals
        cells = max(problem.states, actions * signals) * (problem.horizon or 1)
        room = int(np.clip(2**24 // cells, 1, 2**15))
        self.size, self._seconds = 0, 0.0
        self.points, self._powers = np.zeros((2, room, problem.states))
        self.bounds = np.zeros((room, actions))
        self.highest = np.zeros(room)  # each point's highest bound
        self._places: dict[int, int] = {}
        # bounds[n, a] <= offsets[n, a] + weights[n, a] @ following._values[targets[n, a]], now and later.
        self._offsets = np.zeros((room, actions))
        self._weights = np.zeros((room, actions, signals))
        self._targets = np.zeros((room, actions, signals), np.int32)

    def add(self, beliefs: np.ndarray) -> np.ndarray:
        """Make the beliefs sampled points while there is room, and return their places, or -1."""
        places = np.full(len(beliefs), -1)
        for row, key in enumerate(self.problem.keys(beliefs).tolist()):
            if key not in self._places and self.size < len(self.points):
                place = self._places[key] = self.size
                self.points[place], self._powers[place] = beliefs[row], _power(beliefs[row])
                self.bounds[place] = self._offsets[place] = self.informed @ beliefs[row]
                self.highest[place] = self.bounds[place].max()
                self.size += 1
            places[row] = self._places.get(key, -1)
        return places

    def spent(self) -> float:
        """Return a reckoning of the seconds that it has worked since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds + 1e-4

    def values(self, beliefs: np.ndarray) -> np.ndarray:
        targets, shares, rest = self.split(beliefs)
        return shares * self.highest[targets] + rest

    def back_up(self, places: np.ndarray, actions: np.ndarray) -> None:
        """Tighten the bound on one action at each of some points, and remember how."""
        size = max(1, min(2**19 // self.problem.states, 2**21 // (1 + self.size)) // self.problem.signals)
        for first in range(0, len(places) if self.following else 0, size):
            self._link(places[first : first + size], actions[first : first + size])
        self.highest[places] = self.bounds[places].max(axis=1)

    def _link(self, places: np.ndarray, actions: np.ndarray) -> None:
        assert self.following is not None
        problem, beliefs = self.problem, self.points[places]
        rows, seen, probs, successors = problem.outcomes(beliefs, actions)
        targets, shares, rest = self.following.split(successors)
        probs = problem.discount * probs
        offsets = (beliefs * problem.rewards[actions]).sum(axis=1) + np.bincount(rows, probs * rest)
        bounds = offsets + np.bincount(rows, probs * shares * self.following.highest[targets])
        self._offsets[places, actions] = offsets
        self._weights[places[rows], actions[rows], seen] = probs * shares
        self._targets[places[rows], actions[rows], seen] = targets
        self.bounds[places, actions] = np.minimum(self.bounds[places, actions], bounds)
        points, states = self.following.size, problem.states
        self._seconds += (
            4e-4 + len(rows) * (points * (states + 100) + 500 * states * (problem.actions + 6)) / 2e10
        )

    def settle(self, tolerance: float, clock: Clock) -> None:
        """Run value iteration on the remembered links, which costs far less than finding them."""
        bounds, values = self.bounds[: self.size], self.highest[: self.size]
        weights, targets = self._weights[: self.size], self._targets[: self.size].astype(np.intp)
        for _ in range(200):
            linked = self._offsets[: self.size] + np.einsum("naz,naz->na", weights, values[targets])
            np.minimum(bounds, linked, out=bounds)
            fall = (values - bounds.max(axis=1)).max()
            values[:] = bounds.max(axis=1)
            self._seconds += 1e-5 + weights.size * 3e-9
            if fall <= tolerance or clock.expired():
                break
        certain = np.flatnonzero(np.count_nonzero(self.points[: self.size], axis=1) == 1)
        np.minimum.at(self.corners, self.points[certain].argmax(axis=1), values[certain])

    def _outer(self, weights: np.ndarray) -> np.ndarray:
        """The bound without the sampled points."""
        return np.minimum((self.informed @ weights.T).max(axis=0), weights @ self.corners)

    def split(self, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Write each belief as a share of one point and a rest; return the point, share and rest's bound."""
        targets, shares, rest = np.zeros(len(beliefs), int), np.zeros(len(beliefs)), self._outer(beliefs)
        for candidates in self._shortlist(beliefs) if self.size else []:
            points = self.points[candidates]
            with np.errstate(all="ignore"):
                share = np.fmin.reduce(beliefs / points, axis=1)
            remainder = self._outer(beliefs - share[:, None] * points)
            better = share * self.highest[candidates] + remainder < shares * self.highest[targets] + rest
            targets[better], shares[better] = candidates[better], share[better]
            rest[better] = remainder[better]
        return targets, shares, rest

    def _shortlist(self, beliefs: np.ndarray) -> list[np.ndarray]:
        """For each belief, its twin among the points and those likely to lower its bound most.

        A point's share is 1 / max(point / belief). With the 16-norm in place of the maximum, one matrix
        product ranks all points. A poor ranking only loosens the bound, as shares are then found exactly.
        """
        size = self.size
        gains = (self.points[:size] @ self.corners - self.highest[:size]).clip(1e-200)
        scale = _power((gains.max() / gains).clip(max=1e9))
        with np.errstate(over="ignore"):
            costs = (_power(1 / beliefs.clip(1e-18)) @ self._powers[:size].T) * scale
        found = [np.array([self._places.get(key, 0) for key in self.problem.keys(beliefs).tolist()])]
        for _ in range(_SHORTLIST):
            found.append(costs.argmin(axis=1))
            costs[np.arange(len(costs)), found[-1]] = np.inf
        return found


def _power(numbers: np.ndarray) -> np.ndarray:
    """The 16th power, with nothing so small that the processor slows down on it."""
    numbers = np.where(numbers < 1e-18, 0, numbers)
    for _ in range(4):
        numbers *= numbers
    return numbers

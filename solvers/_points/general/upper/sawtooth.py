"""HSVI's sawtooth upper bound: the fast informed bound, tightened at sampled beliefs, in float64.

The optimal value is convex, so a belief that contains a share of a sampled one is worth at most that share of
the sample's bound, plus the informed bound on the rest. This is the sawtooth bound of Hauskrecht (2000).
"""

from typing import Any

import numpy as np

from pomdpcls._base import Clock
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.upper.space import TrialSpace

_BATCH_CELLS = 2**21  # in the copies of a batch's successors, or in their products with the points


class Sawtooth:
    """The bound over all the blocks of a layout. A point speaks only for its own block."""

    def __init__(self, layout: TrialSpace, informed: np.ndarray) -> None:
        """`informed` is laid out by block."""
        self.layout, self.problem = layout, layout.problem
        actions, states, stages = self.problem.actions, layout.width, self.problem.horizon or 1
        self.informed = informed[:, :actions, :states].copy()
        most = settings.MOST_POINTS * min(stages, settings.MOST_POINT_STEPS)
        room = int(np.clip(settings.POINT_CELLS // max(states, actions * layout.slots), stages, most))
        self.size, self._seconds = 0, 0.0
        self.points, self._powers = np.zeros((2, room, states))
        self.blocks, self.bounds = np.zeros(room, np.intp), np.zeros((room, actions))
        self.highest = np.zeros(room)  # each point's highest bound
        self._unaided, self._likeliest = (
            np.zeros(room),
            np.zeros(room, np.intp),
        )  # its informed bound, and state
        self._places, self._members = dict[int, int](), dict[int, list[int]]()
        self._hashing = np.random.default_rng(0).integers(1, 2**63, states + 1, dtype=np.uint64)
        # bounds[n, a] <= offsets[n, a] + weights[n, a] @ highest[targets[n, a]], now and later.
        self._offsets = np.zeros((room, actions))
        self._weights = np.zeros((room, actions, layout.slots))
        self._targets = np.zeros((room, actions, layout.slots), np.int32)

    def keys(self, layer: Layer) -> np.ndarray:
        """Hashes on which beliefs agree when their entries do to about six digits."""
        digits = (layer.beliefs.astype(np.float32).view(np.uint32) + 4) >> 3
        return digits @ self._hashing[1:] + layer.blocks.astype(np.uint64) * self._hashing[0]

    def layer(self, places: np.ndarray) -> Layer:
        """Return some points."""
        return Layer(self.points[places], self.blocks[places])

    def add(self, layer: Layer) -> np.ndarray:
        """Make the beliefs sampled points while there is room, and return their places, or -1."""
        places = np.full(len(layer.blocks), -1)
        for row, (key, belief, block) in enumerate(zip(self.keys(layer).tolist(), *layer, strict=True)):
            if key not in self._places and self.size < len(self.points):
                place = self._places[key] = self.size
                self.points[place], self._powers[place], self.blocks[place] = belief, _power(belief), block
                self.bounds[place] = self._offsets[place] = self.informed[block] @ belief
                self.highest[place] = self._unaided[place] = self.bounds[place].max()
                self._likeliest[place] = belief.argmax()
                self._members.setdefault(block, []).append(place)
                self.size += 1
            places[row] = self._places.get(key, -1)
        return places

    def spent(self) -> float:
        """Return a reckoning of the seconds worked since the last call, fitted to times on two cores."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds + 1e-4

    def values(self, layer: Layer) -> np.ndarray:
        """Return the bound at some beliefs."""
        targets, shares, rest = self.split(layer)
        return shares * self.highest[targets] + rest

    def back_up(self, places: np.ndarray, actions: np.ndarray) -> None:
        """Tighten the bound on one action at each of some points, and remember how."""
        size = max(1, _BATCH_CELLS // (max(4 * self.layout.width, self.size) * self.layout.slots))
        for first in range(0, len(places), size):
            self._link(places[first : first + size], actions[first : first + size])
        self.highest[places] = self.bounds[places].max(axis=1)

    def _link(self, places: np.ndarray, actions: np.ndarray) -> None:
        layer = self.layer(places)
        rows, slots, probs, successors = self.layout.outcomes(layer, actions)
        targets, shares, rest = self.split(successors)
        probs = self.problem.discount * probs
        offsets = self.layout.rewards_at(layer, actions) + np.bincount(rows, probs * rest, len(places))
        bounds = offsets + np.bincount(rows, probs * shares * self.highest[targets], len(places))
        self._offsets[places, actions] = offsets
        self._weights[places[rows], actions[rows], slots] = probs * shares
        self._targets[places[rows], actions[rows], slots] = targets
        self.bounds[places, actions] = np.minimum(self.bounds[places, actions], bounds)
        blocks, states = np.unique(successors.blocks), self.layout.width
        points = max((len(self._members.get(block, ())) for block in blocks), default=0)
        cells = points * (states + 100) + 500 * states * (self.problem.actions + 6)
        self._seconds += 2.5e-4 * len(blocks) + len(rows) * cells / 3e10

    def settle(self, tolerance: float, clock: Clock) -> None:
        """Run value iteration on the remembered links, which costs far less than finding them."""
        bounds, values = self.bounds[: self.size], self.highest[: self.size]
        weights, targets = self._weights[: self.size], self._targets[: self.size].astype(np.intp)
        if self.size <= settings.MOST_SOLVED_POINTS and self.problem.discount <= settings.PATIENT:
            np.minimum(values, self._fixed_point(weights, targets), out=values)
        for _ in range(settings.SETTLING_SWEEPS):
            linked = self._offsets[: self.size] + np.einsum("naz,naz->na", weights, values[targets])
            np.minimum(bounds, linked, out=bounds)
            fall = (values - bounds.max(axis=1)).max()
            values[:] = bounds.max(axis=1)
            self._seconds += 1e-5 + weights.size * 3e-9
            if fall <= tolerance or clock.expired():
                break
        certain = np.flatnonzero(np.count_nonzero(self.points[: self.size], axis=1) == 1)
        blocks, states = self.blocks[certain], self.points[certain].argmax(axis=1)
        # Each action's value is convex too, so its bounds at the corners are a vector of the informed bound.
        self.informed[blocks, :, states] = np.minimum(self.informed[blocks, :, states], bounds[certain])
        for block in np.unique(blocks):
            own = self._members[block]
            self._unaided[own] = self._outer(self.points[own], block)

    def _fixed_point(self, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Bound the links' fixed point by Howard's policy iteration, which for few points beats sweeps."""
        each, offsets = np.arange(self.size), self._offsets[: self.size]
        actions = self.bounds[: self.size].argmax(axis=1)
        for _ in range(settings.HOST_PASSES):
            system = np.eye(self.size)
            np.subtract.at(system, (each[:, None], targets[each, actions]), weights[each, actions])
            values = np.linalg.solve(system, offsets[each, actions])
            linked = offsets + (weights * values[targets]).sum(axis=2)
            self._seconds += 5e-5 + self.size**3 / 3e10
            if (excess := (linked.max(axis=1) - values).max()) <= 1e-13 * abs(values).max():
                break
            actions = linked.argmax(axis=1)
        return values + max(excess, 0) / (1 - self.problem.discount)

    def _outer(self, weights: np.ndarray, block: int) -> np.ndarray:
        """The bound without the sampled points."""
        return (self.informed[block] @ weights.T).max(axis=0)

    def split(self, layer: Layer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Write each belief as a share of one point and a rest; return the point, share and rest's bound."""
        targets, (shares, rest) = np.zeros(len(layer.blocks), int), np.zeros((2, len(layer.blocks)))
        for block, rows in layer.by_block():
            targets[rows], shares[rows], rest[rows] = self._split(layer.take(rows), block)
        return targets, shares, rest

    def _split(self, layer: Layer, block: int) -> tuple[Any, Any, np.ndarray]:
        beliefs, each = layer.beliefs, np.arange(len(layer.blocks))
        if block not in self._members:
            return 0, 0.0, self._outer(beliefs, block)
        points = self.points[candidates := self._shortlist(layer, block)]
        with np.errstate(all="ignore"):
            shares = np.fmin.reduce(beliefs / points, axis=2)
        shares[-1] = 0  # the last leaves all to the informed bound, and loses ties: a point's bound may fall
        points *= -shares[..., None]
        points += beliefs
        rest = self._outer(points.reshape(-1, beliefs.shape[1]), block).reshape(shares.shape)
        values = shares * self.highest[candidates] + rest
        best = (values - 1e-12 * abs(values) * shares).argmin(axis=0)
        return candidates[best, each], shares[best, each], rest[best, each]

    def _shortlist(self, layer: Layer, block: int) -> np.ndarray:
        """For each belief, its twin among the points, those likely to lower its bound most, and any one.

        A point's share is 1 / max(point / belief). With the 16-norm in place of the maximum, one matrix
        product ranks all points. A poor ranking only loosens the bound, as shares are then found exactly.
        """
        members, beliefs = np.array(self._members[block]), layer.beliefs
        own: Any = slice(self.size) if len(self._members) == 1 else members
        if 2 * np.count_nonzero(possible := beliefs.any(axis=0)) < len(possible):
            # A point has no share in a belief that rules out its likeliest state.
            own = members = np.append(members[0], members[possible[self._likeliest[own]]])
        gains = (self._unaided[own] - self.highest[own]).clip(1e-200)
        with np.errstate(over="ignore"):
            costs = _power(1 / beliefs.clip(1e-18)) @ self._powers[own].T
            costs *= _power((gains.max() / gains).clip(max=1e9))
        found = np.full((settings.SHORTLIST + 2, len(beliefs)), members[0])
        found[0] = [self._places.get(key, members[0]) for key in self.keys(layer).tolist()]
        for row in found[1:-1]:
            row[:] = members[best := costs.argmin(axis=1)]
            costs[np.arange(len(costs)), best] = np.inf
        return found


def _power(numbers: np.ndarray) -> np.ndarray:
    """The 16th power, with nothing so small that the processor slows down on it."""
    numbers = np.where(numbers < 1e-18, 0, numbers)
    for _ in range(4):
        numbers *= numbers
    return numbers

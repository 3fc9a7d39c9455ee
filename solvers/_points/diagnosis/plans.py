"""A growing set of conditional plans, each tagged with the cost states in which it may be followed."""

from typing import NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, reachable
from pomdpcls._costs.features import LIMITS
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import Words, pack_bits, usable


class TaggedPlans(NamedTuple):
    """Conditional plans, of which the first are the verdicts. `TaggedVectors` explains the fields."""

    vectors: Floats  # (plans, states)
    actions: Indices  # (plans,)
    mask: Words  # (plans, words)
    want: Words  # (plans, words)
    successors: Indices  # (plans, results) the plan that follows each result; a verdict follows itself

    def take(self, rows: Indices) -> "TaggedPlans":
        """Return some plans, whose successors keep their old numbers."""
        return TaggedPlans._make(field[rows] for field in self)

    def joined(self, others: "TaggedPlans") -> "TaggedPlans":
        """Return these plans followed by the others."""
        return TaggedPlans._make(np.concatenate([getattr(self, f), getattr(others, f)]) for f in self._fields)

    def closure(self, roots: Indices) -> "TaggedPlans":
        """Return `roots`, which include the verdicts, and every plan that they can lead to."""
        kept = reachable(self.successors, roots)
        plans = self.take(np.flatnonzero(kept))
        return plans._replace(successors=(kept.cumsum() - 1)[plans.successors])


def verdict_plans(tariff: Tariff, stops: Floats, results: int) -> TaggedPlans:
    """Return the plans that stop at once, given each verdict's cost in each state (verdicts, states)."""
    verdicts = np.arange(len(stops))
    free = np.zeros((len(stops), dependencies(tariff).shape[1]), dtype=np.uint32)
    return TaggedPlans(stops, verdicts, free, free, np.repeat(verdicts[:, None], results, axis=1))


def dependencies(tariff: Tariff) -> Words:
    """Return the bits of the cost state that settle each move's price and whether it is allowed."""
    tests = (np.eye(len(tariff.tests), dtype=bool) | tariff.requires)[tariff.move_tests]
    tests |= bool(tariff.features & LIMITS)
    columns = np.eye(len(tariff.columns), dtype=bool)[tariff.move_columns]
    return pack_bits(np.hstack([columns, tests, tariff.members[tariff.move_tests]]))


def cheapest(
    vectors: Floats, mask: Words, want: Words, beliefs: Floats, states: Words
) -> tuple[Indices, Floats]:
    """Return the cheapest usable plan at each belief in its cost state, and what it costs."""
    best, costs = np.empty(len(beliefs), dtype=np.intp), np.empty(len(beliefs))
    order = np.lexsort(states.T)
    for alike in np.split(order, np.flatnonzero(np.diff(states[order], axis=0).any(axis=1)) + 1):
        plans = usable(mask, want, states[alike[0]])
        for start in range(0, len(alike), 1024):
            rows = alike[start : start + 1024]
            scores = beliefs[rows] @ vectors[plans].T
            best[rows], costs[rows] = plans[scores.argmin(axis=1)], scores.min(axis=1)
    return best, costs

"""A growing set of conditional plans, each tagged with the cost states in which it may be followed."""

from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, padded, reachable
from pomdpcls._costs.features import LIMITS
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.tagged import Words, pack_bits


class TaggedPlans(NamedTuple):
    """Conditional plans, of which the first are the verdicts. `TaggedVectors` explains the fields.

    The vectors hold costs negated, since the backup maximises. On a device the fields are JAX's arrays.
    """

    vectors: Any  # (plans, states)
    actions: Any  # (plans,)
    mask: Any  # (plans, words)
    want: Any  # (plans, words)
    successors: Any  # (plans, results) the plan that follows each result; a verdict follows itself

    def take(self, rows: Any) -> "TaggedPlans":
        """Return some plans, whose successors keep their old numbers."""
        return TaggedPlans._make(field[rows] for field in self)

    def joined(self, others: "TaggedPlans") -> "TaggedPlans":
        """Return these plans followed by the others."""
        return TaggedPlans._make(np.concatenate([getattr(self, f), getattr(others, f)]) for f in self._fields)

    def padded(self, room: int) -> "TaggedPlans":
        """Return these plans followed by ones that may never be used."""
        plans = TaggedPlans._make(padded(field, room) for field in self)
        plans.want[len(self.actions) :] = 1
        return plans

    def closure(self, roots: Indices) -> "TaggedPlans":
        """Return `roots`, which include the verdicts, and every plan that they can lead to."""
        kept = reachable(self.successors, roots)
        plans = self.take(np.flatnonzero(kept))
        return plans._replace(successors=(kept.cumsum() - 1)[plans.successors])


def verdict_plans(tariff: Tariff, stops: Floats, results: int) -> TaggedPlans:
    """Return the plans that stop at once, given each verdict's cost in each state (verdicts, states)."""
    verdicts = np.arange(len(stops))
    free = np.zeros((len(stops), dependencies(tariff).shape[1]), dtype=np.uint32)
    return TaggedPlans(-stops, verdicts, free, free, np.repeat(verdicts[:, None], results, axis=1))


def dependencies(tariff: Tariff) -> Words:
    """Return the bits of the cost state that settle each move's price and whether it is allowed."""
    tests = (np.eye(len(tariff.tests), dtype=bool) | tariff.requires)[tariff.move_tests]
    tests |= bool(tariff.features & LIMITS)
    columns = np.eye(len(tariff.columns), dtype=bool)[tariff.move_columns]
    return pack_bits(np.hstack([columns, tests, tariff.members[tariff.move_tests]]))

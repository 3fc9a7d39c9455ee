"""Alpha vectors with tags, which say after which tests each plan may be followed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._costs.tariff import Tariff

Words = NDArray[np.uint32]


class TaggedVectors(NamedTuple):
    """A hidden-state model and conditional plans on it.

    A plan may be followed in the cost states (see `cost_state`) for which `state & mask == want`. The mask
    holds the columns that the plan may read and whatever else its prices assume.
    """

    start: Floats  # (states,)
    transitions: Floats | None  # (columns, states, states), or None if the state never moves
    emissions: Floats  # (columns, states, results)
    labels: Floats  # (states, classes)
    vectors: Floats  # (plans, states) each plan's cost from each state, in the terms of the fallback's
    actions: NDArray[np.int64]  # (plans,) a verdict, or the number of verdicts plus a move
    mask: Words  # (plans, words)
    want: Words  # (plans, words)
    max_steps: int  # tests may be repeated, up to this many steps; 0 if they may not
    gaps: Floats | None = None  # (columns, states) the probability of no result; None in format 1


def with_gaps(emissions: Floats, gaps: Floats | None) -> Floats:
    """Return the emissions with having no result as one more, the last, which is where MISSING points."""
    absent = np.zeros((*emissions.shape[:2], 1)) if gaps is None else gaps[:, :, None]
    return np.concatenate([emissions * (1 - absent), absent], axis=2)


def cost_state(tariff: Tariff, read: Bools, done: Bools) -> Words:
    """Pack the columns `read` (..., columns), the tests `done` (..., tests) and the fees paid into bits."""
    return pack_bits(np.concatenate([read, done, done @ tariff.members], axis=-1))


def move_marks(tariff: Tariff, charged: bool = True) -> Words:
    """Return what each move adds to the cost state. One without a result is not `charged`."""
    read, done = np.eye(len(tariff.columns), dtype=bool), np.eye(len(tariff.tests), dtype=bool)
    return cost_state(tariff, read[tariff.move_columns], done[tariff.move_tests] & charged)


def pack_bits(bits: Bools) -> Words:
    """Pack the last axis into 32-bit words."""
    padded = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // 32) * 32), dtype=bool)
    padded[..., : bits.shape[-1]] = bits
    return np.packbits(padded, axis=-1, bitorder="little").view("<u4")


def usable(mask: Words, want: Words, states: Words) -> Bools:
    """Tell whether each plan may be followed in each cost state: (states, plans)."""
    fits = np.ones((len(states), len(mask)), dtype=bool)
    for word in range(mask.shape[1]):
        fits &= states[:, word, None] & mask[:, word] == want[:, word]
    return fits

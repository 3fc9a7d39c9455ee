"""Finding what is always known: blocks of states that a belief from the start never spans.

A robot that knows its place, and not what lies around it, has a block for each place.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Indices

_FEWEST_STATES, _FEWEST_BLOCKS = 200, 4  # below which blocks save too little
_MOST_LOOKS = 2**14  # at where an action leads from a block


class Partition(NamedTuple):
    """The states that can be reached, in blocks of which the first holds the start."""

    members: list[Indices]
    nexts: Indices  # (blocks, actions) the block to which each action leads


def find_blocks(transitions: Sequence[sparse.csr_array], start: np.ndarray) -> Partition | None:
    """Return the smallest blocks among which each action leads from one to one, or None if they are large."""
    states, actions = len(start), len(transitions)
    if states < _FEWEST_STATES:
        return None
    stacked, offsets = sparse.vstack(transitions, format="csr"), states * np.arange(actions)[:, None]
    owners = np.full(states, -1)  # a block is named after one of its states
    members, leads = dict[int, Indices](), dict[int, Indices]()
    pending = dict[int, None]()

    def join(together: Indices) -> bool:
        """Put states into one block, and tell whether that is still small."""
        names = np.unique(owners[together])
        if len(names) == 1 and names[0] >= 0:
            return True
        whole = np.unique(np.concatenate([together, *(members.pop(name) for name in names[names >= 0])]))
        owners[whole] = name = int(whole[0])
        members[name], pending[name] = whole, None
        return _FEWEST_BLOCKS * len(whole) <= states

    small, looks = join(np.flatnonzero(start)), 0
    while small and pending and (looks := looks + actions) <= _MOST_LOOKS:
        name, _ = pending.popitem()
        if name in members:
            rows = stacked[(members[name] + offsets).ravel()]
            cuts = rows.indptr[:: len(members[name])]
            leads[name] = rows.indices[cuts[:-1]]
            small = all(map(join, np.split(rows.indices, cuts[1:-1])))
    if not small or pending or len(members) * max(map(len, members.values())) > 2 * states:
        return None
    first = owners[start.argmax()]
    names = sorted(members, key=lambda name: name != first)
    numbers = np.zeros(states, np.intp)
    numbers[names] = np.arange(len(names))
    return Partition(
        [members[name] for name in names], numbers[owners[np.array([leads[name] for name in names])]]
    )

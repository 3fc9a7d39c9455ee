"""Finding what is always known: blocks of states that a belief from the start never spans.

A robot that knows its place, and not what lies around it, has a block for each place.
"""

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.model import POMDP

_FEWEST_STATES, _FEWEST_BLOCKS = 200, 4  # below which blocks save too little
_FEWEST_SEEN_STATES = 8  # in the largest block, where it takes observations to tell the blocks apart
_MOST_LOOKS = 2**14  # at where an action leads from a block


def find_blocks(pomdp: POMDP) -> Indices | None:
    """Return each state's block, or None if blocks would not pay. A state that is never reached has -1."""
    if (states := pomdp.shape[1]) < _FEWEST_STATES:
        return None
    for by_sight in (False, True):
        if (owners := join_up(pomdp, by_sight, states // _FEWEST_BLOCKS, _MOST_LOOKS)) is not None:
            sizes = np.bincount(owners[owners >= 0])
            if len(sizes) * sizes.max() <= 2 * states and sizes.max() >= _FEWEST_SEEN_STATES * by_sight:
                return owners
    return None


def join_up(pomdp: POMDP, by_sight: bool, largest: int, most_looks: int) -> Indices | None:
    """Return the smallest blocks among which each action, or action and observation, leads from one to one.

    Give up if a block grows past the `largest`, or after so many looks.
    """
    actions, states, _ = pomdp.shape
    stacked, offsets = sparse.vstack(pomdp.transitions, format="csr"), states * np.arange(actions)[:, None]
    owners = np.full(states, -1)  # a block is named after one of its states
    members, pending = dict[int, Indices](), dict[int, None]()

    def join(together: Indices) -> bool:
        """Put states into one block, and tell whether that is still small."""
        if (names := owners[together]).min() == names.max() >= 0:
            return True
        whole = np.unique(np.concatenate([together, *map(members.pop, np.unique(names[names >= 0]))]))
        owners[whole] = name = int(whole[0])
        members[name], pending[name] = whole, None
        return len(whole) <= largest

    def arrive(action: int, targets: Indices) -> bool:
        if not by_sight:
            return join(targets)
        shown = pomdp.observations[action, targets].T > 0
        return all(join(targets[showing]) for showing in shown[shown.any(axis=1)])

    starts, looks = pomdp.starts[1], 0
    small = all(map(join, np.split(starts.indices, starts.indptr[1:-1])))
    while small and pending and (looks := looks + actions) <= most_looks:
        name, _ = pending.popitem()
        if name in members:
            rows = stacked[(members[name] + offsets).ravel()]
            cuts = rows.indptr[:: len(members[name])]
            small = all(map(arrive, range(actions), np.split(rows.indices, cuts[1:-1])))
    if not small or pending:
        return None
    return np.where(owners < 0, -1, np.searchsorted(sorted(members), owners))

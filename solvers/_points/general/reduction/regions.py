"""Finding a MOMDP's observed variable (Ong, Png, Hsu and Lee 2010): regions of states that no belief spans.

A robot that knows its place, and not what lies around it, has a region for each place.
"""

import numpy as np
from scipy import sparse

from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general import settings


def find_regions(pomdp: POMDP) -> Indices | None:
    """Return each state's region, or None if regions would not pay. A state that is never reached has -1."""
    if (states := pomdp.shape[1]) < settings.FEWEST_STATES_FOR_REGIONS:
        return None
    for by_sight, fewest in ((False, 0), (True, settings.FEWEST_STATES_IN_A_SEEN_REGION)):
        owners = join_up(pomdp, by_sight, states // settings.FEWEST_REGIONS, settings.MOST_LOOKS_FOR_REGIONS)
        if owners is not None:
            sizes = np.bincount(owners[owners >= 0])
            if (
                len(sizes) * sizes.max() <= 2 * states and sizes.max() >= fewest
            ):  # padding at most doubles them
                return owners
    return None


def join_up(pomdp: POMDP, by_sight: bool, largest: int, most_looks: int) -> Indices | None:
    """Return the smallest regions among which each action, or action and observation, leads from one to one.

    Give up if a region grows past the `largest`, or after so many looks.
    """
    actions, states, _ = pomdp.shape
    stacked, offsets = sparse.vstack(pomdp.transitions, format="csr"), states * np.arange(actions)[:, None]
    owners = np.full(states, -1)  # a region is named after one of its states
    members, pending = dict[int, Indices](), dict[int, None]()

    def join(together: Indices) -> bool:
        """Put states into one region, and tell whether that is still small."""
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

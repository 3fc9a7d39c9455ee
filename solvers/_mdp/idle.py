"""The loops that earn nothing: the maximal end components (de Alfaro 1997) of the free actions.

An action that can leave its state's strongly connected component is in no loop, and dropping it may split
that component. Along a chain each pass would split off one link, so between such passes small closed sets are
split off by local searches, as in Chatterjee and Henzinger (2014).
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Bools, Indices
from pomdpcls.solvers._mdp.process import Process

_FEW = 1 / 32  # a pass that drops a smaller share of the transitions is followed by local searches
_FIRST_REACH = 2  # states that a local search may visit; it doubles with each pass
_BETWEEN_LOOKS = 1000  # local searches between two looks at the clock


def idle_loops(process: Process, free: Bools, clock: Clock) -> tuple[Bools, Indices] | None:
    """Return the `free` actions (A, S) that stay in a loop and each state's loop, or None if time ran out."""
    idle, reach = free.copy(), _FIRST_REACH
    pairs = np.flatnonzero(idle)  # each is action × S + state
    entries = process.stacked[pairs].tocoo()
    pairs, targets = pairs[entries.row], entries.col
    while True:
        kept = idle.ravel()[pairs]
        pairs, targets = pairs[kept], targets[kept]
        sources = pairs % process.states
        links = sparse.csr_array((np.ones(len(pairs)), (sources, targets)), (process.states,) * 2)
        groups = csgraph.connected_components(links, connection="strong")[1]
        if not (leaving := groups[sources] != groups[targets]).any():
            return idle, groups
        if clock.expired():
            return None
        idle.flat[pairs[leaving]] = False
        if leaving.mean() < _FEW:
            _split_off(idle, pairs, targets, np.unique(sources[leaving]).tolist(), reach, clock)
            reach = min(2 * reach, math.isqrt(process.states))


def _split_off(
    idle: Bools, pairs: Indices, targets: Indices, changed: list[int], reach: int, clock: Clock
) -> None:
    """Where a state that lost an action now leads to `reach` states or fewer, drop the actions into those."""
    states, usable = idle.shape[1], idle.reshape(-1).data
    (outgoing, out_starts), (incoming, in_starts) = (
        _grouped(ends, states) for ends in (pairs % states, targets)
    )
    pair_of, target_of, sealed = pairs.data, targets.data, set[int]()

    def closure(start: int) -> set[int]:
        found, pending = {start}, [start]
        while pending:
            state = pending.pop()
            for entry in outgoing[out_starts[state] : out_starts[state + 1]]:
                if usable[pair_of[entry]] and target_of[entry] not in found:
                    found.add(target_of[entry])
                    pending.append(target_of[entry])
                    if len(found) > reach:
                        return set()
        return found

    for count, start in enumerate(changed):  # which grow meanwhile
        if count % _BETWEEN_LOOKS == 0 and clock.expired():
            return
        closed = set() if start in sealed else closure(start)
        sealed |= closed
        for state in closed:
            for pair in (pair_of[entry] for entry in incoming[in_starts[state] : in_starts[state + 1]]):
                if usable[pair] and pair % states not in closed:
                    usable[pair] = False
                    changed.append(pair % states)


def _grouped(states: Indices, count: int) -> tuple[memoryview, memoryview]:
    """Return the entries in the order of their states, and where each state's begin."""
    return states.argsort().data, np.append(0, np.bincount(states, minlength=count).cumsum()).data

"""Planning a small diagnosis exactly, by backing up every belief at which a test could pay."""

from functools import reduce

import jax
import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import QUICK_COMPILING, replicate
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace, Level
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans
from pomdpcls.solvers._points.diagnosis.tagged import Candidates, back_up
from pomdpcls.solvers._points.dynamics import Dynamics

_BATCHES = 32  # that one depth may hold
_back_up = jax.jit(back_up, compiler_options=QUICK_COMPILING)


def exact_plans(
    space: BeliefSpace, dynamics: Dynamics, plans: TaggedPlans, batch: int, clock: Clock
) -> TaggedPlans | None:
    """Add the optimal plans to the verdicts' `plans`, or return None past the size or time limit."""
    levels = _every_level(space, _BATCHES * batch)
    if levels is None:
        return None
    pool = verdicts = np.arange(len(plans.actions))
    room = len(verdicts) + _BATCHES * batch
    for level in reversed(levels):
        following, found = replicate(plans.take(pool).padded(room), dynamics.devices), []
        for start in range(0, len(level.beliefs), batch):
            if clock.expired():
                return None
            some = level.take(slice(start, start + batch))
            beliefs, states, prices = (
                padded(p, batch) for p in (some.beliefs, some.states, space.moves.prices(some))
            )
            rows = beliefs, states, Candidates(np.indices(prices.shape)[1], prices)
            new, values = jax.device_get(_back_up(dynamics, space.moves, following, len(pool), *rows))
            stopping = (some.beliefs @ plans.vectors[verdicts].T).max(axis=1)
            found.append(new.take(np.flatnonzero(values[: len(stopping)] > stopping * (1 - 1e-12))))
        new = reduce(TaggedPlans.joined, found)
        first = np.unique(
            np.column_stack([new.actions, new.successors, new.want]), axis=0, return_index=True
        )[1]
        new = new._replace(successors=pool[new.successors]).take(first)
        pool, plans = np.append(verdicts, len(plans.actions) + np.arange(len(first))), plans.joined(new)
    return plans


def _every_level(space: BeliefSpace, width: int) -> list[Level] | None:
    moves, levels, level = space.moves, [], space.root()
    while len(level.beliefs):
        if len(level.beliefs) * moves.hashes.size > 2**22:
            return None
        levels.append(level)
        stakes = moves.stakes(level, moves.joint(level), np.arange(len(moves.tests))[None])
        places = np.flatnonzero(stakes * np.isfinite(moves.prices(level))[:, :, None])
        if space.hidden.transitions is None:
            keys = (level.keys[:, None, None] + moves.hashes).ravel()[places]
            places = places[np.unique(keys, return_index=True)[1]]
        if len(places) > width:
            return None
        parents, made, codes = np.unravel_index(places, stakes.shape)
        level = moves.after(level.take(parents), made, codes)
        level = level._replace(beliefs=space.updated(level.beliefs, made, codes))
    return levels

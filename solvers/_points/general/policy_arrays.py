"""Alpha vectors as the arrays of a stored solution, and as SARSOP's vectors over the hidden part alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls._base.container import Stored, require
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.policy import AlphaVectors, BlockVectors


def pack_policy(policy: AlphaVectors) -> dict[str, Any]:
    """Return the arrays."""
    arrays = {name: getattr(policy, name) for name in ("actions", "successors", "steps")}
    if isinstance(policy, BlockVectors):
        arrays |= {"members": np.concatenate(policy.members), "floor": np.array(policy.floor)}
        arrays |= {"sizes": np.array([table.shape for table in policy.tables])}
        arrays["vectors"] = np.concatenate([table.ravel() for table in policy.tables])
    else:
        arrays["vectors"] = policy.vectors
    return {name: array for name, array in arrays.items() if array is not None}


def unpack_policy(stored: Stored, model: POMDP) -> AlphaVectors:
    """Return the policy, checked against its model."""
    (count, states, signals), successors, steps = model.shape, None, None
    require(len(actions := stored.integers("actions", (None,), 0, count)), "there are no vectors")
    if "successors" in stored.arrays:
        successors = stored.integers("successors", (len(actions), signals), -1, len(actions))
    if "steps" in stored.arrays:
        steps = stored.integers("steps", actions.shape, 0, len(actions))
        require(steps[0] == 0 and np.isin(np.diff(steps), (0, 1)).all(), "a step is missing")
    if "sizes" not in stored.arrays:
        vectors = stored.floats("vectors", (len(actions), states))
        return AlphaVectors(vectors, actions, successors, steps, model.allowed)
    sizes = stored.integers("sizes", (None, 2), 0, 2**31)
    require(sizes[:, 0].sum() == len(actions), "the blocks do not hold all the vectors")
    members = np.split(stored.integers("members", (sizes[:, 1].sum(),), 0, states), sizes[:-1, 1].cumsum())
    require(all((np.diff(own) > 0).all() for own in members), "a block's states are out of order")
    cells = sizes.prod(axis=1)
    parts = np.split(stored.floats("vectors", (cells.sum(),)), cells[:-1].cumsum())
    tables, floor = list(map(np.reshape, parts, sizes)), float(stored.floats("floor", ()))
    return BlockVectors(members, tables, floor, states, actions, successors, steps, model.allowed)


def by_view(policy: AlphaVectors, views: int) -> Iterator[tuple[int, int, Floats]]:
    """Yield an action, a view and a vector over that view's states, for each that a vector speaks of."""
    width, floor, held = policy.states // views, getattr(policy, "floor", 0.0), np.zeros(views, bool)
    parts = list(policy.parts())
    for members, table, rows in parts:
        for view in np.unique(members // width).tolist():
            inside = np.flatnonzero(members // width == view)
            if members is not parts[-1][0] or not held[view]:
                held[view] |= len(inside) == width
                for action, values in zip(policy.actions[rows].tolist(), table, strict=True):
                    vector = np.full(width, floor)
                    vector[members[inside] % width] = values[inside]
                    yield action, view, vector

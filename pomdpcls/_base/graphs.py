"""Which states lead to which, given a sparse matrix of links."""

from typing import Any

from scipy import sparse

from pomdpcls._base.arrays import Bools, Indices


def paths_to(goals: Bools, links: Any) -> Indices:
    """Return each state's next on a shortest path to the goals, or a negative number if there is no path."""
    from scipy.sparse import csgraph  # which loads scipy.linalg: a small solve is over sooner

    backwards = sparse.vstack([links.T, sparse.csr_array(goals[None].astype(float))], format="csr")
    backwards.resize((len(goals) + 1,) * 2)
    return csgraph.breadth_first_order(backwards, len(goals))[1][:-1]


def leads_to(goals: Bools, links: Any) -> Bools:
    """Tell which states are goals, or have a path to one."""
    return paths_to(goals, links) >= 0


def mixed(moves: Any, shares: Any) -> sparse.csr_array:
    """Return the sum of each action's matrix, with its rows weighted by `shares` (actions, states)."""
    parts = (sparse.diags_array(row, dtype=float) @ matrix for matrix, row in zip(moves, shares, strict=True))
    total = sparse.csr_array(sum(parts))
    total.eliminate_zeros()
    return total

"""An MDP as the solver reads it, and the host's exact work on one policy at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.graphs import mixed

_MOST_FILL = 5 * 10**7  # entries of a factorisation
_MOST_FACTORED = 5 * 10**6  # states
_LONGEST_RUN = 1e13  # expected steps, at which a solve has about three digits left
_RESIDUAL = 1e-9  # of an equation's terms; a sound solve leaves about 1e-16
_TINY = 1e-290  # below which a residual is underflow's


class Process:
    """Transitions, and rewards to maximise that are -inf where not allowed. An empty row ends the run."""

    def __init__(self, moves: Sequence[sparse.csr_array], rewards: Floats, discount: float) -> None:
        self.moves, self.rewards, self.discount = moves, rewards, discount
        self.actions, self.states = rewards.shape
        self.entries = sum(matrix.nnz for matrix in moves) + rewards.size

    @cached_property
    def widest(self) -> int:
        """The most successors of a state under one action."""
        return int(max(np.diff(matrix.indptr).max() for matrix in self.moves))

    @cached_property
    def stacked(self) -> sparse.csr_array:
        """All the transitions, with the row action × states + state."""
        return sparse.vstack(self.moves, format="csr")

    def chain(self, policy: Indices) -> tuple[sparse.csr_array, Floats]:
        """Return the transitions and rewards under a policy."""
        rows = policy.astype(np.intp) * self.states + np.arange(self.states)
        return self.stacked[rows], self.rewards.ravel()[rows]

    def returns(self, values: Floats) -> Floats:
        """Return each action's value in each state, if `values` follow."""
        return self.rewards + self.discount * (self.stacked @ values).reshape(self.rewards.shape)

    def rounding(self, sizes: Any, dtype: Any = np.float64) -> Any:
        """Bound what rounding and underflow do to an action's value, if its terms have these sizes."""
        limits = np.finfo(dtype)
        return (self.widest + 4) * (float(limits.eps) * sizes + float(limits.tiny))

    def return_bounds(self, values: Floats, dtype: Any = np.float64) -> tuple[Floats, Floats]:
        """Return the least and the most that `returns` can be in exact arithmetic."""
        futures = (self.stacked @ abs(values)).reshape(self.rewards.shape)
        errors = self.rounding(np.nan_to_num(abs(self.rewards), posinf=0) + futures, dtype)
        return (returns := self.returns(values)) - errors, returns + errors

    def uncertainty(self, values: Floats, dtype: Any = np.float64) -> Floats:
        """Return how far rounding may move each state's best return. An action far behind adds nothing."""
        least, most = self.return_bounds(values, dtype)
        return most.max(axis=0) - least.max(axis=0)

    def ordering(self, policy: Indices) -> tuple[Indices, float]:
        """Return an order of the states that keeps a factorisation narrow, and a bound on its work."""
        if self.states > _MOST_FACTORED:
            return policy, np.inf
        chain = self.chain(policy)[0]
        # A goal may be reached from everywhere, but it leads nowhere, so it fills in only its own column.
        chain = chain @ sparse.diags_array(1.0 * (np.diff(chain.indptr) > (chain.diagonal() > 0)))
        chain.eliminate_zeros()
        links = (chain + chain.T + sparse.eye_array(self.states)).tocsr()
        order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
        places = np.argsort(order)
        firsts = np.minimum.reduceat(places[links.indices], links.indptr[:-1])
        # Eliminating a state touches only the later ones that are linked to it or to an earlier one.
        fronts = np.bincount(firsts, minlength=self.states).cumsum() - np.arange(self.states, dtype=float)
        return order, fronts @ fronts + 300 * self.states if 2 * fronts.sum() <= _MOST_FILL else np.inf

    def evaluate(self, policy: Indices, order: Indices, bonus: Any) -> Floats | None:
        """Return a policy's values by a linear solve, or None if float64 cannot resolve them."""
        chain, rewards = self.chain(policy)
        totals = expected_totals(self.discount * chain[order][:, order], (rewards + bonus)[order], "NATURAL")
        return None if totals is None else totals[order.argsort()]

    def toward(self, goals: Bools, usable: Bools) -> Indices:
        """Return for each state a `usable` action that may bring it nearer the `goals`, or -1.

        Of those it is the one that ends nearest on average: against the drift a run takes almost for ever.
        """
        links = mixed(self.moves, usable).T
        steps = csgraph.dijkstra(links, indices=np.flatnonzero(goals), unweighted=True, min_only=True)
        steps, means = steps.clip(max=self.states), np.full(usable.shape, np.inf)
        for action, entries in enumerate(matrix.tocoo() for matrix in self.moves):
            nearing = np.unique(entries.row[steps[entries.col] < steps[entries.row]])
            nearing = nearing[usable[action, nearing] & (steps[nearing] < self.states)]
            means[action, nearing] = (entries @ steps)[nearing]
        return np.where(np.isfinite(means).any(axis=0), means.argmin(axis=0), -1)


def expected_totals(chain: sparse.csr_array, rewards: Floats, ordering: str = "COLAMD") -> Floats | None:
    """Return the totals until a chain's runs end, or None unless the solve can be trusted.

    The longest expected run is the system's condition number. Past float64's digits even a small residual
    means nothing, so that is solved for too.
    """
    system = (sparse.eye_array(chain.shape[0]) - chain).tocsc()
    try:
        factors = splu(system, permc_spec=ordering, diag_pivot_thresh=0)
    except RuntimeError:  # it is singular
        return None
    sides = np.column_stack([rewards, np.ones(len(rewards))])
    with np.errstate(all="ignore"):
        rough = factors.solve(sides)
        totals, lengths = (found := rough + factors.solve(sides - system @ rough)).T
        solved = abs(sides - system @ found) <= _RESIDUAL * (abs(sides) + abs(system) @ abs(found)) + _TINY
    trusted = np.isfinite(found).all() and solved.all() and 0 < lengths.min() <= lengths.max() < _LONGEST_RUN
    return totals if trusted else None

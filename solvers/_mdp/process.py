"""An MDP as the solver reads it, and the host's exact work on one policy at a time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.graphs import mixed, paths_to

_MOST_FILL = 5 * 10**7  # entries of a factorisation
_MOST_FACTORED = 5 * 10**6  # states


class Process:
    """Transitions, and rewards to maximise that are -inf where not allowed. An empty row ends the run."""

    def __init__(self, moves: Sequence[sparse.csr_array], rewards: Floats, discount: float) -> None:
        self.moves, self.rewards, self.discount = moves, rewards, discount
        self.actions, self.states = rewards.shape
        self.entries = sum(matrix.nnz for matrix in moves) + rewards.size

    @cached_property
    def largest_reward(self) -> float:
        """The greatest magnitude of a reward."""
        return float(max(self.rewards.max(), -self.rewards.min(where=self.rewards > -np.inf, initial=0)))

    @cached_property
    def widest(self) -> int:
        """The most successors of a state under one action."""
        return int(max(np.diff(matrix.indptr).max() for matrix in self.moves))

    @cached_property
    def _stacked(self) -> sparse.csr_array:
        return sparse.vstack(self.moves, format="csr")

    def chain(self, policy: Indices) -> tuple[sparse.csr_array, Floats]:
        """Return the transitions and rewards under a policy."""
        rows = policy.astype(np.intp) * self.states + np.arange(self.states)
        return self._stacked[rows], self.rewards.ravel()[rows]

    def returns(self, values: Floats) -> Floats:
        """Return each action's value in each state, if `values` follow."""
        return self.rewards + self.discount * (self._stacked @ values).reshape(self.rewards.shape)

    def ordering(self, policy: Indices) -> tuple[Indices, float]:
        """Return an order of the states that keeps a factorisation narrow, and a bound on its work."""
        if self.states > _MOST_FACTORED:
            return policy, np.inf
        chain = self.chain(policy)[0]
        links = (chain + chain.T + sparse.eye_array(self.states)).tocsr()
        order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
        places = np.argsort(order)
        firsts = np.minimum.reduceat(places[links.indices], links.indptr[:-1])
        # Eliminating a state touches only the later ones that are linked to it or to an earlier one.
        fronts = np.bincount(firsts, minlength=self.states).cumsum() - np.arange(self.states, dtype=float)
        return order, fronts @ fronts + 300 * self.states if 2 * fronts.sum() <= _MOST_FILL else np.inf

    def evaluate(self, policy: Indices, order: Indices, bonus: float) -> Floats:
        """Return a policy's values by a linear solve. Without a discount its runs must end."""
        chain, rewards = self.chain(policy)
        system = (sparse.eye_array(self.states) - self.discount * chain[order][:, order]).tocsc()
        factors, values = splu(system, permc_spec="NATURAL", diag_pivot_thresh=0), np.empty(self.states)
        rough = factors.solve(rewards := rewards[order] + bonus)
        values[order] = rough + factors.solve(rewards - system @ rough)
        return values

    def toward(self, goals: Bools, usable: Bools) -> Indices:
        """Return for each state a `usable` action that may bring it nearer the `goals`, or -1."""
        nearer, actions = paths_to(goals, mixed(self.moves, usable)), np.full(self.states, -1)
        for action in reversed(range(self.actions)):
            if len(states := np.flatnonzero(usable[action] & (nearer >= 0) & ~goals)):
                actions[states[self.moves[action][states, nearer[states]] > 0]] = action
        return actions

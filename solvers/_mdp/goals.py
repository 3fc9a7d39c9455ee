"""Stochastic shortest paths: where runs without a discount end, and the loops that keep them from ending.

States among which one can move for ever and for nothing all have one value. They are given ways to their
best exit, or to stop, in place of those moves, and after that every endless run earns or loses without bound.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.graphs import paths_to
from pomdpcls.solvers._mdp.process import Process, expected_totals

_MOST_LOOPS = 64  # that are looked into at a time
_LEAK = 1e-9  # a chance of ending that makes the count of visits a sound solve
_NO_LOSS = 1e-12  # a share of a loop's own rewards that is put down to rounding


class EndlessLoop(Exception):
    """A state whose total is not finite."""

    def __init__(self, state: int, reason: str) -> None:
        self.state, self.reason = state, reason


class GoalProcess(Process):
    """A process without loops that earn nothing. `ending` is a policy whose runs all end."""

    def __init__(self, given: Process, idle: Bools, groups: Indices) -> None:
        """`idle` and `groups` are what `idle_loops` found."""
        self._given, self._idle = given, idle
        self._members = members = np.flatnonzero(self._idle.any(axis=0))
        members[:] = members[groups[members].argsort(kind="stable")]
        _, firsts, self._groups, sizes = np.unique(
            groups[members], return_index=True, return_inverse=True, return_counts=True
        )
        self._heads = heads = members[firsts]
        # Whatever leads into a group leads to its head, from which a binary tree leads to each member.
        stand_ins = np.arange(given.states)
        stand_ins[members] = heads[self._groups]
        redirect = sparse.eye_array(given.states, format="csr")[stand_ins]
        moves = [
            sparse.diags_array(1.0 - stays) @ matrix @ redirect
            for matrix, stays in zip(given.moves, idle, strict=True)
        ]
        rewards, ranks = [given.rewards], np.arange(len(members)) - firsts[self._groups]
        for side in (1, 2) if len(members) > len(heads) else ():
            parents = np.flatnonzero(2 * ranks + side < sizes[self._groups])
            edges = members[parents], members[parents + ranks[parents] + side]
            moves.append(sparse.csr_array((np.ones(len(parents)), edges), redirect.shape))
            rewards.append(np.where(np.diff(moves[-1].indptr), 0.0, -np.inf)[None])
        super().__init__([sparse.csr_array(matrix) for matrix in moves], np.vstack(rewards), 1.0)
        for matrix in self.moves:
            matrix.eliminate_zeros()
        self._stand_ins, stops = stand_ins, np.asarray(self._idle.any(axis=0))
        self.ending = np.where(stops, self._idle.argmax(axis=0), self.toward(stops, self.rewards > -np.inf))
        if (self.ending < 0).any():
            raise EndlessLoop(
                int(self.ending.argmin()), "no policy leads from it to a state that earns nothing for ever"
            )

    def endless(self, policy: Indices) -> Bools:
        """Return the states from which a policy's runs never end."""
        chain = self.chain(policy)[0]
        return paths_to(np.diff(chain.indptr) == 0, chain) < 0

    def has_gaining_loop(self, policy: Indices, bonus: Any) -> bool:
        """Tell whether `bonus` outweighs the loss in an endless loop of a policy. Refuse one with none."""
        chain, rewards = self.chain(policy)
        count, labels = csgraph.connected_components(chain, connection="strong")
        entries, closed = chain.tocoo(), np.ones(count, bool)
        closed[labels[entries.row[labels[entries.row] != labels[entries.col]]]] = False
        closed[labels[np.diff(chain.indptr) == 0]] = False
        raised, gaining = rewards + bonus, False
        for label in np.unique(labels[closed[labels] & (np.maximum(rewards, raised) > 0)])[:_MOST_LOOPS]:
            states = np.flatnonzero(labels == label)
            loop, own = chain[states][:, states], rewards[states]
            if _loses_nothing(loop, own):
                raise EndlessLoop(
                    int(states[own.argmax()]), "a policy can come back to it for ever, and lose nothing"
                )
            gaining = gaining or _loses_nothing(loop, raised[states])
        return gaining

    def given_values(self, values: Floats) -> Floats:
        """Return values in the terms of the process that was given."""
        return values[self._stand_ins]

    def given_policy(self, policy: Indices) -> Indices:
        """Return a policy in the terms of the process that was given."""
        given, leaders = self._given, self._heads.copy()
        while len(going := np.flatnonzero(policy[leaders] >= given.actions)):
            leaders[going] = self.chain(policy)[0][leaders[going]].indices
        # A group stays for ever if its leader stops. Otherwise its members make their way to the leader.
        exits = np.zeros(self.states, bool)
        exits[leaders] = ~self._idle[policy[leaders], leaders]
        ways, policy = given.toward(exits, self._idle), policy.copy()
        others = self._members[~exits[self._members]]
        policy[others] = np.where(ways < 0, self._idle.argmax(axis=0), ways)[others]
        return policy


def _loses_nothing(loop: sparse.csr_array, rewards: Floats) -> bool:
    """Tell whether a run through a loop loses nothing between two visits to its commonest state."""
    if rewards.min() >= 0 or rewards.max() <= 0:
        return bool(rewards.min() >= 0)
    visits = spsolve((sparse.eye_array(len(rewards)) - (1 - _LEAK) * loop.T).tocsc(), np.ones(len(rewards)))
    until_home = loop @ sparse.diags_array(1.0 * (np.arange(len(rewards)) != visits.argmax()))
    totals = expected_totals(until_home, rewards + _NO_LOSS * abs(rewards))
    return totals is not None and bool(totals[visits.argmax()] >= 0)

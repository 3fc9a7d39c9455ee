"""MDPs without a discount: where their runs end, and the loops that keep them from ending.

States among which one can move for ever and for nothing all have one value. They are given ways to their
best exit, or to stop, in place of those moves, and after that every endless run earns or loses without bound.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.graphs import paths_to
from pomdpcls.solvers._mdp.process import Process

_MOST_LOOPS = 64  # that are looked into at a time


class EndlessLoop(Exception):
    """A state whose total is not finite."""

    def __init__(self, state: int, reason: str) -> None:
        self.state, self.reason = state, reason


class GoalProcess(Process):
    """A process without loops that earn nothing. `ending` is a policy whose runs all end."""

    def __init__(self, given: Process) -> None:
        self._given = given
        self._idle, groups = _idle_loops(given)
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
            sparse.diags_array(1.0 - idle) @ matrix @ redirect
            for matrix, idle in zip(given.moves, self._idle, strict=True)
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

    def least_loss(self, policy: Indices) -> float:
        """Return the least mean loss of a step in a policy's endless loops. Refuse a loop without loss."""
        (chain, rewards), least = self.chain(policy), np.inf
        count, labels = csgraph.connected_components(chain, connection="strong")
        entries, closed = chain.tocoo(), np.ones(count, bool)
        closed[labels[entries.row[labels[entries.row] != labels[entries.col]]]] = False
        closed[labels[np.diff(chain.indptr) == 0]] = False
        for label in np.unique(labels[closed[labels] & (rewards > 0)])[:_MOST_LOOPS]:
            states = np.flatnonzero(labels == label)
            loss = (
                -_stationary(chain[states][:, states]) @ rewards[states] if rewards[states].min() < 0 else 0
            )
            if loss <= 1e-12 * self.largest_reward:
                raise EndlessLoop(
                    int(states[rewards[states].argmax()]),
                    "a policy can come back to it for ever, and lose nothing",
                )
            least = min(least, float(loss))
        return least

    def restored(self, values: Floats, policy: Indices) -> tuple[Floats, Indices]:
        """Return the values and the policy in the terms of the process that was given."""
        given, leaders = self._given, self._heads.copy()
        while len(going := np.flatnonzero(policy[leaders] >= given.actions)):
            leaders[going] = self.chain(policy)[0][leaders[going]].indices
        # A group stays for ever if its leader stops. Otherwise its members make their way to the leader.
        exits = np.zeros(self.states, bool)
        exits[leaders] = ~self._idle[policy[leaders], leaders]
        ways, policy = given.toward(exits, self._idle), policy.copy()
        others = self._members[~exits[self._members]]
        policy[others] = np.where(ways < 0, self._idle.argmax(axis=0), ways)[others]
        return values[self._stand_ins], policy


def _idle_loops(process: Process) -> tuple[Bools, Indices]:
    """Return the actions (A, S) that earn nothing and stay in a group of states, and each state's group."""
    idle, entries = process.rewards == 0, [matrix.tocoo() for matrix in process.moves]
    actions = np.repeat(np.arange(process.actions), [part.nnz for part in entries])
    sources, targets = (np.concatenate(ends) for ends in zip(*(part.coords for part in entries), strict=True))
    while True:
        kept = idle[actions, sources]
        actions, sources, targets = actions[kept], sources[kept], targets[kept]
        links = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (process.states,) * 2)
        groups = csgraph.connected_components(links, connection="strong")[1]
        if not (leaving := groups[sources] != groups[targets]).any():
            return idle, groups
        idle[actions[leaving], sources[leaving]] = False


def _stationary(chain: sparse.csr_array) -> Floats:
    """Return the share of the time spent in each of two or more states that all lead to each other."""
    system = (sparse.eye_array(chain.shape[0]) - chain.T).tocsc()
    shares = np.append(1, spsolve(system[1:, 1:], chain[[0], 1:].toarray()[0]))
    return shares / shares.sum()

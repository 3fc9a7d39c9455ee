"""A Markov decision process whose state is in view."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError, PathLike, require_whole, warn
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls.models._pomdp.files import read_model
from pomdpcls.models._pomdp.functions import Actions, tabulated
from pomdpcls.models._pomdp.tables import (
    BARRING,
    as_allowed,
    as_matrices,
    as_names,
    as_numbers,
    check_objective,
    named,
    normalised,
    sparse_rewards,
    without,
)
from pomdpcls.models._runs import batches, drawn_entries, ended_states, totals_of

MOST_ENTRIES = 2**31 - 1  # of one action's matrix, and of actions × states: the device counts in 32 bits


class MDP:
    """A Markov decision process with S states and A actions. `ValueIteration` solves it.

    Parameters
    ----------
    transitions : (A, S, S) array, or A scipy sparse matrices
        `transitions[a][s, t]` is the chance of moving from state s to t.
    rewards : array of shape (A, S) or (A, S, S), A sparse matrices, or a function
        An axis of length 1 stands for all of its values. A function takes arrays of actions, states and next
        states. The attribute holds the expectation, (A, S).
    discount : from 0 to 1. At 1 it needs a horizon, or runs that end in states which earn nothing for ever.
    allowed : (A, S) truth values, by default all true. The rows and rewards of other actions are not read.
    start : (S,) array, uniform by default. `simulate` and the `solve` command use it.
    values : "reward" to maximise, or "cost" if `rewards` holds costs to minimise
    state_names, action_names : for messages; by default they give indices
    """

    def __init__(
        self,
        transitions: ArrayLike | Sequence[sparse.sparray],
        rewards: ArrayLike | Sequence[sparse.sparray] | Callable[..., ArrayLike],
        discount: float = 1.0,
        allowed: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        values: Literal["reward", "cost"] = "reward",
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        moves = as_matrices(transitions, "transitions")
        actions, states = self.shape = len(moves), moves[0].shape[0]
        if moves[0].shape != (states, states):
            raise InputError(
                f"transitions must be (actions, states, states), not {(actions, *moves[0].shape)}"
            )
        if max(actions * states, *(matrix.nnz for matrix in moves)) > MOST_ENTRIES:
            raise InputError(
                f"actions × states, and each action's transitions, may be at most {MOST_ENTRIES:,}"
            )
        check_objective(discount, values)
        self.discount, self.values = float(discount), values
        self.state_names = None if state_names is None else as_names(state_names, states, "state")
        self.action_names = None if action_names is None else as_names(action_names, actions, "action")
        self.allowed = as_allowed(allowed, self.shape, self.state_names)
        self.transitions = tuple(self._checked(action, matrix) for action, matrix in enumerate(moves))
        self.rewards = self._expected(rewards)
        if not (finite := np.isfinite(self.rewards)).all():
            action, state = np.unravel_index(finite.argmin(), self.shape)
            pair = self._pair(int(action), int(state))
            raise InputError(f"the reward of {pair} is not a finite number; {BARRING}")
        self.start = np.full(states, 1 / states) if start is None else self._start(start)

    def __repr__(self) -> str:
        actions, states = self.shape
        return f"MDP({states=}, {actions=}, discount={self.discount})"

    @classmethod
    def read(cls, path: PathLike, *, discount: float | None = None) -> Self:
        """Read a file in Cassandra's format that has no observations. `discount` replaces its own."""
        return read_model(path, None, cls, discount)

    @classmethod
    def from_functions(
        cls,
        start: Any,
        actions: Actions,
        transition: Callable[[Any, Any], Any],
        reward: Callable[[Any, Any, Any], float],
        discount: float = 1.0,
        *,
        values: Literal["reward", "cost"] = "reward",
    ) -> Self:
        """Build the model over the states that can be reached, as `POMDP.from_functions` does."""
        return cls(**tabulated(start, actions, transition, reward), discount=discount, values=values)

    @classmethod
    def from_gymnasium(cls, table: Any, discount: float = 1.0, *, start: ArrayLike | None = None) -> Self:
        """Read an environment, or its table: `P[state][action]` lists (chance, next state, reward, ended).

        `start` is a state or a distribution, by default the environment's `initial_state_distrib`. A
        transition that ends the episode leads to one more state, the last. A missing action is not allowed.
        """
        world = getattr(table, "unwrapped", table)
        table = getattr(world, "P", table)
        start = getattr(world, "initial_state_distrib", None) if start is None else start
        try:
            end = len(table)
            listed = [(a, s, *entry) for s in range(end) for a, row in table[s].items() for entry in row]
            probabilities, rewards, ended = np.array([(row[2], *row[4:]) for row in listed], float).T
            actions, states, targets = np.array([(*row[:2], row[3]) for row in listed], np.intp).T
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                "give an environment that has a table env.unwrapped.P, in which P[state][action] lists "
                "(chance, next state, reward, ended), for states numbered from 0"
            ) from None
        if (wrong := (actions < 0) | (targets < 0) | (targets >= end)).any():
            raise InputError(
                f"state {states[wrong][0]} has an action below 0, or leads to no state of the table"
            )
        allowed, means = np.zeros((actions.max() + 1, end + 1), bool), np.zeros((actions.max() + 1, end + 1))
        allowed[actions, states] = allowed[:, end] = True
        np.add.at(means, (actions, states), probabilities * rewards)
        targets, staying = np.where(ended, end, targets), sparse.csr_array(([1.0], ([end], [end])))
        each = (actions == action for action in range(len(allowed)))
        moves = [
            sparse.csr_array((probabilities[i], (states[i], targets[i])), staying.shape) + staying
            for i in each
        ]
        if start is None:
            warn("the table has no start, so runs begin in any state; pass the environment itself, or start=")
        elif np.ndim(start) == 0:
            require_whole("start", start, 0, end - 1)
            start = np.arange(end + 1) == start
        elif np.shape(start) == (end,):
            start = np.append(start, 0)
        return cls(moves, means, discount, allowed, start=start)

    @cached_property
    def ended(self) -> Bools:
        """The states from which nothing more can be earned or lost."""
        return ended_states(self.transitions, self.rewards)

    def simulate(
        self,
        policy: ArrayLike,
        *,
        steps: int | None = None,
        episodes: int = 1000,
        seed: int = 0,
        terminal_values: ArrayLike | None = None,
    ) -> Floats:
        """Return each episode's discounted total, as `POMDP.simulate` does.

        `policy` has an action for each state, or a row of them for each step.
        """
        table, random = np.asarray(policy), np.random.default_rng(seed)
        if table.ndim not in (1, 2) or table.shape[-1] != self.shape[1] or table.dtype.kind not in "iu":
            raise InputError(f"the policy must have an action's index for each of the {self.shape[1]} states")
        if table.min() < 0 or table.max() >= self.shape[0]:
            raise InputError(f"the policy names an action that is not among the model's {self.shape[0]}")
        if table.ndim == 2 and (steps := len(table) if steps is None else steps) > len(table):
            raise InputError(f"this policy is for {len(table)} steps, not {steps}")
        moves = sparse.vstack(self.transitions, format="csr")

        def run(size: int) -> Iterator[tuple[Indices, Any]]:
            yield (states := random.choice(self.shape[1], size, p=self.start)), None
            for row in table if table.ndim == 2 else itertools.repeat(table):
                if not (open_ := self.allowed[actions := row[states].astype(np.intp), states]).all():
                    wrong = open_.argmin()
                    raise InputError(
                        f"the policy takes {self._pair(actions[wrong], states[wrong])}, which is barred"
                    )
                rewards = self.rewards[actions, states]
                states = moves.indices[drawn_entries(moves, actions * self.shape[1] + states, random)]
                yield states, rewards

        sizes = batches(episodes, steps, int(np.diff(moves.indptr).max()))
        return np.concatenate([totals_of(run(size), self, steps, terminal_values) for size in sizes])

    def _pair(self, action: int, state: int) -> str:
        return f"action {named(self.action_names, action)} in state {named(self.state_names, state)}"

    def _checked(self, action: int, matrix: sparse.csr_array) -> sparse.csr_array:
        used = self.allowed[action]
        return normalised(
            without(matrix, ~used), "", lambda state: f"the row of {self._pair(action, state)}", used
        )

    def _expected(self, rewards: Any) -> Floats:
        full = (*self.shape, self.shape[1])
        if callable(rewards):
            function = rewards
        elif tables := sparse_rewards(rewards, full):
            return np.array(
                [(matrix * table).sum(axis=1) for matrix, table in zip(self.transitions, tables, strict=True)]
            )
        else:
            given = as_numbers(rewards, "rewards")
            if given.ndim not in (2, 3) or any(
                n not in (1, m) for n, m in zip(given.shape, full, strict=False)
            ):
                raise InputError(
                    f"rewards must have shape {full[:2]} or {full}, actions first, not {given.shape}"
                )
            if given.ndim == 2:
                return np.where(self.allowed, given, 0.0)

            def function(*where: np.ndarray) -> Floats:
                return np.broadcast_to(given, full)[where]

        means = np.empty(self.shape)
        for action, entries in enumerate(matrix.tocoo() for matrix in self.transitions):
            earned = as_numbers(function(np.full(entries.nnz, action), entries.row, entries.col), "rewards")
            if earned.shape not in ((), (entries.nnz,)):
                raise InputError(f"a reward function broadcasts its arguments; this one gave {earned.shape}")
            means[action] = np.bincount(entries.row, entries.data * earned, self.shape[1])
        return means

    def _start(self, given: ArrayLike) -> Floats:
        if (start := as_numbers(given, "start")).shape != self.shape[1:]:
            raise InputError(f"start needs {self.shape[1]} probabilities, but has shape {start.shape}")
        return normalised(sparse.csr_array(start[None]), "start").toarray()[0]

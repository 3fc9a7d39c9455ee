"""A batch of simulated runs of a POMDP, turn by turn."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Indices, draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.models._pomdp.tables import POMDPTables, as_names
from pomdpcls.models._runs import drawn_entries

Choose = Callable[[Any, int], ArrayLike]
_MOST_DENSE_STATES = 2000


class Turn(NamedTuple):
    """Where the runs stand, and what brought them there; at the start, nothing."""

    states: Indices
    beliefs: Any  # (runs, S), sparse in a large model if the policy takes that
    actions: Any = None
    seen: Any = None
    rewards: Any = None


def turns(pomdp: POMDPTables, policy: Choose, size: int, random: np.random.Generator) -> Iterator[Turn]:
    """Yield the start, and then each step for ever."""
    bayes, (probabilities, starts) = BayesFilter(pomdp.transitions, pomdp.observations), pomdp.starts
    moves, move_rewards = pomdp._moves, pomdp._move_rewards  # noqa: SLF001
    rows = (
        random.choice(len(probabilities), size, p=probabilities)
        if len(probabilities) > 1
        else np.zeros(size, np.intp)
    )
    states, narrow = starts.indices[drawn_entries(starts, rows, random)], _is_sparse(pomdp, policy)
    yield Turn(states, beliefs := starts[rows] if narrow else starts[rows].toarray())
    names = (
        as_names(None, pomdp.shape[0], "action")
        if getattr(policy, "gives_indices", False)
        else pomdp.action_names
    )
    for step in itertools.count():
        actions = indices_of(policy(beliefs, step), names, "action", size)
        require_open(pomdp, beliefs, actions)
        entries = drawn_entries(moves, actions * pomdp.shape[1] + states, random)
        seen = draw(pomdp.observations[actions, states := moves.indices[entries]], random)
        beliefs = (bayes.update_sparse if narrow else bayes.update)(beliefs, actions, seen)
        yield Turn(states, beliefs, actions, seen, move_rewards[entries, seen % move_rewards.shape[1]])


def cells_of_a_run(pomdp: POMDPTables, policy: Choose) -> int:
    """Reckon the numbers that one run holds."""
    _, states, signals = pomdp.shape
    held = max(states // 64, int(np.count_nonzero(pomdp.start))) if _is_sparse(pomdp, policy) else states
    return max(signals, held)


def _is_sparse(pomdp: POMDPTables, policy: Choose) -> bool:
    return pomdp.shape[1] > _MOST_DENSE_STATES and getattr(policy, "takes_sparse", False)


def require_open(pomdp: POMDPTables, beliefs: Any, actions: Indices) -> None:
    """Raise unless each belief's action is open in all of its states."""
    if pomdp.allowed is not None:
        rows, states = beliefs.nonzero()
        if not (open_ := pomdp.allowed[actions[rows], states]).all():
            action, state = pomdp.action_names[actions[rows[open_.argmin()]]], states[open_.argmin()]
            raise InputError(
                f"action {action!r} is barred in state {pomdp.state_names[state]!r}, which is still possible"
            )

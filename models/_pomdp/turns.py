"""A batch of simulated runs of a POMDP, turn by turn. This is the sampled evaluator."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.agent import Agent, require_allowed
from pomdpcls.models._pomdp.kernels import kernel_of
from pomdpcls.models._runs import drawn_entries


class Turn(NamedTuple):
    """Where the runs stand, and what brought them there; at the start, nothing."""

    states: Indices
    beliefs: Any  # (runs, S), sparse in a large model if the policy takes that
    actions: Any = None
    seen: Any = None
    rewards: Any = None


def turns(agent: Agent, size: int, random: np.random.Generator) -> Iterator[Turn]:
    """Yield the start, and then each step for ever."""
    world, (probabilities, starts) = agent.world, agent.world.starts
    rows = (
        random.choice(len(probabilities), size, p=probabilities)
        if len(probabilities) > 1
        else np.zeros(size, np.intp)
    )
    states = starts.indices[drawn_entries(starts, rows, random)]
    yield Turn(states, beliefs := agent.first_beliefs(rows))
    for step in itertools.count():
        kernel, actions = kernel_of(world, step), agent.in_world(chosen := agent.choose(beliefs, step))
        require_allowed(world, states, actions)
        states, seen, rewards = kernel.draw(states, actions, random)
        yield Turn(states, beliefs := agent.update(beliefs, chosen, seen, step), actions, seen, rewards)


def cells_of_a_run(agent: Agent) -> int:
    """Reckon the numbers that one run holds."""
    states, signals = agent.model.shape[1], agent.world.shape[2]
    held = max(states // 64, int(np.count_nonzero(agent.model.start))) if agent.is_sparse else states
    return max(signals, held, agent.world.shape[1] * bool(agent.world.horizon))

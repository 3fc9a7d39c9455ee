"""One step of a POMDP, whether or not it changes with time: all that a run of it needs to know."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools, Floats, Indices, draw
from pomdpcls._base.beliefs import BayesFilter, MoveFilter
from pomdpcls.models._pomdp.staged import StagedTables
from pomdpcls.models._pomdp.tables import POMDPTables
from pomdpcls.models._runs import drawn_entries

Drawn = tuple[Indices, Indices, Floats]  # the next states, the observations and the rewards


class Kernel(NamedTuple):
    """What one step does to beliefs, what it earns, and how it moves states."""

    filter: BayesFilter
    rewards: Floats  # (A, S)
    draw: Callable[[Indices, Indices, np.random.Generator], Drawn]  # of states and their actions


def kernel_of(model: POMDPTables, step: int) -> Kernel:
    """Return a model's step."""
    if not isinstance(model, StagedTables):
        return Kernel(model._filter, model.rewards, partial(_drawn, model))  # noqa: SLF001
    if not 0 <= step < model.horizon:
        raise InputError(f"this model is for steps 0 to {model.horizon - 1}, not {step}")
    moves, shown = model.transitions[step], model.observations[step]
    bayes = (BayesFilter if shown.ndim == 3 else MoveFilter)(moves, shown)
    return Kernel(bayes, model.rewards[step], partial(_drawn_at, model, step))


def ended_at(model: POMDPTables, step: int) -> Bools:
    """Return the states from which nothing more can be earned or lost, once so many steps have been taken."""
    return model._ended_by_step[step] if isinstance(model, StagedTables) else model.ended  # noqa: SLF001


def _drawn(model: POMDPTables, states: Indices, actions: Indices, random: np.random.Generator) -> Drawn:
    moves, rewards = model._moves, model._move_rewards  # noqa: SLF001
    entries = drawn_entries(moves, actions * model.shape[1] + states, random)
    seen = draw(model.observations[actions, targets := moves.indices[entries]], random)
    return targets, seen, rewards[entries, seen % rewards.shape[1]]


def _drawn_at(
    model: StagedTables, step: int, states: Indices, actions: Indices, random: np.random.Generator
) -> Drawn:
    targets, shown = draw(model.transitions[step, actions, states], random), model.observations[step]
    seen = draw(shown[actions, targets] if shown.ndim == 3 else shown[actions, states, targets], random)
    rewards, place = model._move_rewards, (step, actions, states, targets, seen)  # noqa: SLF001
    return targets, seen, rewards[tuple(at % size for at, size in zip(place, rewards.shape, strict=True))]

"""What a policy earns in a POMDP, and how often it takes each action.

Every belief that it can reach is followed, and equal ones are merged. Once they are many, independent copies
each follow a sample of them, in which the likeliest are kept for certain (Fearnhead and Clifford 2003). A
policy that acts at random, and a very large model, are simulated.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import warn
from pomdpcls._base.arrays import Bools, Floats, Indices, thin
from pomdpcls.models._pomdp.agent import Agent, require_open
from pomdpcls.models._pomdp.kernels import ended_at, kernel_of
from pomdpcls.models._pomdp.tables import POMDPTables
from pomdpcls.models._pomdp.turns import turns
from pomdpcls.models._runs import MOST_STEPS, NEGLIGIBLE, ended_states

_COPIES = 32  # from whose spread the error is found, to about an eighth
_MOST_EXACT, _SAMPLE = 20_000, 128  # beliefs that are followed exactly, and in each copy after that
_FEWEST_SAMPLED = 8  # in a copy, as the discount makes later steps count for less
_CELLS = 2**22  # in the successors of the beliefs of one step
_EPISODES = 32 * _COPIES
_NOTHING_LEFT = 1e-13  # of the weight of the start, at which an exact run without an end stops
_PROBES = 64  # beliefs at which a policy is asked again at each step, to see whether it acts at random


@dataclass(frozen=True)
class PolicyValue:
    """A policy's expected total, in the model's own units, and its standard `error`, which is 0 if exact.

    `counts` has the expected uses of each action, by name, before a run has ended. Without a horizon they are
    discounted as rewards are.
    """

    value: float
    error: float
    counts: dict[str, float]
    count_errors: dict[str, float] = field(repr=False)


class _Flow(NamedTuple):
    """The chance of being in each of some states at one step, with the action taken there."""

    copies: Indices  # -1 for all of them
    states: Indices
    actions: Any
    masses: Floats


class _ActsAtRandom(Exception):
    pass


def evaluated(agent: Agent, steps: int | None, ends: Floats, seed: int) -> PolicyValue:
    """Evaluate a run of so many `steps`, or for ever. `ends` is what each state is then worth."""
    world, random = agent.world, np.random.default_rng(seed)
    room = _CELLS // (max(world.shape[1], agent.model.shape[1]) * world.shape[2])
    if room >= _COPIES * _FEWEST_SAMPLED and not agent.is_sparse:
        try:
            return _added_up(_followed(agent, steps, ends, room, random), world, steps, ends)
        except _ActsAtRandom:
            pass
    return _added_up(_simulated(agent, steps, random), world, steps, ends)


def ended_by_step(world: POMDPTables, ends: Floats) -> Iterator[Bools]:
    """Yield for each step the states in which a run has ended, so that its actions no longer count."""
    if world.horizon:
        return (ended_at(world, step) & (ends == world.terminal_values).all() for step in itertools.count())
    paying = np.vstack([world.rewards, ends])
    return itertools.repeat(ended_states(world.transitions, paying) if ends.any() else world.ended)


def _added_up(flows: Iterator[_Flow], world: POMDPTables, steps: int | None, ends: Floats) -> PolicyValue:
    width = 1 + world.shape[0]
    totals = np.zeros((1 + _COPIES, width))  # the reward, then the uses; the first row is common to all
    for step, (flow, ended) in enumerate(zip(flows, ended_by_step(world, ends), strict=False)):
        weight, rows, live = world.discount**step, flow.copies + 1, flow.masses * ~ended[flow.states]
        if step == steps:
            totals[:, 0] += weight * np.bincount(rows, flow.masses * ends[flow.states], len(totals))
            break
        left = weight * live.sum() / (_COPIES if rows.any() else 1)
        if steps is None and (left < (NEGLIGIBLE if rows.any() else _NOTHING_LEFT) or step == MOST_STEPS):
            if left >= NEGLIGIBLE:
                warn(f"some runs were still going after {MOST_STEPS:,} steps, and were cut off there")
            break
        rewards = kernel_of(world, step).rewards[flow.actions, flow.states]
        totals[:, 0] += weight * np.bincount(rows, flow.masses * rewards, len(totals))
        uses = np.bincount(rows * width + 1 + flow.actions, live, totals.size).reshape(totals.shape)
        totals += uses * (weight if steps is None else 1)
    means, errors = totals[0] + totals[1:].mean(axis=0), totals[1:].std(axis=0, ddof=1) / _COPIES**0.5
    counts = (dict(zip(world.action_names, row[1:].tolist(), strict=True)) for row in (means, errors))
    return PolicyValue(float(means[0]), float(errors[0]), *counts)


def _simulated(agent: Agent, steps: int | None, random: np.random.Generator) -> Iterator[_Flow]:
    runs, copies = turns(agent, _EPISODES, random), np.arange(_EPISODES) % _COPIES
    states, masses = next(runs).states, np.full(_EPISODES, _COPIES / _EPISODES)
    for turn in itertools.islice(runs, steps):
        yield _Flow(copies, states, turn.actions, masses)
        states = turn.states
    yield _Flow(copies, states, None, masses)


class _Paths(NamedTuple):
    """Histories, of which those that lead to one belief are one row."""

    copies: Indices
    masses: Floats  # (N, S) the chance of the history, and of each of the world's states after it
    beliefs: Floats

    def take(self, rows: Any) -> "_Paths":
        return _Paths._make(part[rows] for part in self)


def _followed(
    agent: Agent, steps: int | None, ends: Floats, room: int, random: np.random.Generator
) -> Iterator[_Flow]:
    world, (probabilities, starts) = agent.world, agent.world.starts
    first = np.arange(len(probabilities))
    paths = _Paths(0 * first - 1, probabilities[:, None] * starts.toarray(), agent.first_beliefs(first))
    for step, ended in enumerate(ended_by_step(world, ends)):
        if not len((paths := paths.take((paths.masses @ ~ended) > 1e-200)).copies):
            return
        if len(paths.copies) > min(room, _MOST_EXACT) or paths.copies[0] >= 0:
            size = min(_SAMPLE * world.discount ** (step / 2), room // _COPIES)
            paths = _sampled(
                paths,
                ~ended,
                kernel_of(world, 0).rewards.max(axis=0),
                max(_FEWEST_SAMPLED, int(size)),
                random,
            )
        rows, states = np.nonzero(paths.masses)
        if step == steps:
            yield _Flow(paths.copies[rows], states, None, paths.masses[rows, states])
            return
        chosen, probes = agent.choose(paths.beliefs, step), np.arange(_PROBES) % len(paths.copies)
        if (agent.choose(paths.beliefs[probes], step) != agent.choose(paths.beliefs[probes], step)).any():
            raise _ActsAtRandom
        require_open(world, paths.masses, actions := agent.in_world(chosen))
        yield _Flow(paths.copies[rows], states, actions[rows], paths.masses[rows, states])
        joint = kernel_of(world, step).filter.outcomes(paths.masses, actions)
        rows, seen = np.nonzero((chances := joint.sum(axis=2)) > 1e-200)
        if agent.model is world:
            beliefs = joint[rows, seen] / chances[rows, seen, None]
        else:
            beliefs = agent.update(paths.beliefs[rows], chosen[rows], seen, step)
        paths = _merged(_Paths(paths.copies[rows], joint[rows, seen], beliefs))


def _merged(paths: _Paths) -> _Paths:
    """Join the paths of a copy whose beliefs agree to eleven digits, in the order of the copies."""
    digits = (np.ascontiguousarray(paths.beliefs).view(np.uint64) + 2**15) >> 16
    keys = digits @ np.random.default_rng(0).integers(2**63, size=digits.shape[1], dtype=np.uint64)
    order = np.lexsort((keys, paths.copies))
    firsts = np.flatnonzero(
        np.append(True, (np.diff(keys[order]) != 0) | (np.diff(paths.copies[order]) != 0))
    )
    return paths.take(order[firsts])._replace(masses=np.add.reduceat(paths.masses[order], firsts))


def _sampled(paths: _Paths, live: Bools, worth: Floats, size: int, random: np.random.Generator) -> _Paths:
    """Keep so many paths in each copy, with their masses raised so that no expectation changes.

    The sample is systematic, so it errs far less once the paths are in the order of their rough `worth`.
    """
    paths = paths.take(np.lexsort((paths.masses @ worth / paths.masses.sum(axis=1), paths.copies)))
    weights, parts = paths.masses @ live, []
    for copy in range(_COPIES):
        own = np.arange(*np.searchsorted(paths.copies, [copy, copy + 1] if paths.copies[0] >= 0 else [-1, 0]))
        kept, chances = thin(weights[own], size, random)
        parts.append((np.full(len(kept), copy), own[kept], chances))
    copies, rows, chances = map(np.concatenate, zip(*parts, strict=True))
    return _Paths(copies, paths.masses[rows] / chances[:, None], paths.beliefs[rows])

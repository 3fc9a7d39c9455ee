"""An RDBC's probabilities as training holds them: class by class, padded to one number of states."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pomdpcls._base.arrays import Floats
from pomdpcls.models._em.emissions import shares
from pomdpcls.models._forms import HiddenStates

_LEAST_PSEUDO_COUNT = 1e-12  # so that a state that nothing visits still has a distribution


class Parameters(NamedTuple):
    """Probabilities, or counts of the same shape. Padding is 0."""

    start: Any  # (classes, states)
    transitions: Any  # (classes, columns, states, states), or None for a mixture
    emissions: Any  # (classes, columns, states, slots) as `Emissions` explains
    prevalence: Any = None  # (classes,) fitted only where some cases have no class


def pseudo_counts(
    states: Sequence[int], room: int, sizes: Sequence[int], smoothing: float, *, chain: bool
) -> Parameters:
    """Return the Dirichlet prior for `states` in each class, padded to `room`, and columns of `sizes`."""
    used = np.arange(room) < np.array(states)[:, None]
    results = np.arange(max(sizes)) < np.array(sizes)[:, None]
    smoothing = max(smoothing, _LEAST_PSEUDO_COUNT)
    start = smoothing * used / used.sum(axis=1, keepdims=True)
    moves = np.repeat((used[:, :, None] * start[:, None])[:, None], len(sizes), axis=1)
    return Parameters(start, moves if chain else None, smoothing * used[:, None, :, None] * results[:, None])


def initial(prior: Parameters, random: np.random.Generator) -> Parameters:
    """Draw a starting point for EM. States begin by mostly staying put, which lets them learn to remember."""
    emissions = shares((prior.emissions > 0) * random.gamma(1.0, size=prior.emissions.shape))
    if prior.transitions is None:
        return Parameters(shares(prior.start), None, emissions)
    jumps = shares((prior.transitions > 0) * random.gamma(1.0, size=prior.transitions.shape))
    stays = (prior.transitions > 0) * np.eye(prior.start.shape[1])
    return Parameters(shares(prior.start), 0.2 * jumps + 0.8 * stays, emissions)


def side_by_side(runs: Sequence[Parameters]) -> Parameters:
    """Return the mean of several models as one, whose state `s * len(runs) + r` is state s of run r."""
    classes, columns, states, results = runs[0].emissions.shape
    transitions, joined = None, states * len(runs)
    if runs[0].transitions is not None:
        transitions = np.einsum("rcast,rq->casrtq", [run.transitions for run in runs], np.eye(len(runs)))
        transitions = transitions.reshape(classes, columns, joined, joined)
    return Parameters(
        np.stack([run.start for run in runs], axis=2).reshape(classes, joined) / len(runs),
        transitions,
        np.stack([run.emissions for run in runs], axis=3).reshape(classes, columns, joined, results),
        None if runs[0].prevalence is None else np.mean([run.prevalence for run in runs], axis=0),
    )


def hidden_states(parameters: Parameters, states: Sequence[int], prevalence: Floats) -> HiddenStates:
    """Drop the padding and join the classes' states, between which there is no transition."""
    used = np.arange(parameters.start.shape[1]) < np.array(states)[:, None]
    transitions = None
    if parameters.transitions is not None:
        transitions = block_diag(*(t[:, :n, :n] for t, n in zip(parameters.transitions, states, strict=True)))
    return HiddenStates(
        (parameters.start * prevalence[:, None])[used],
        transitions,
        parameters.emissions.swapaxes(0, 1)[:, used],
        np.eye(len(states))[np.nonzero(used)[0]],
    )

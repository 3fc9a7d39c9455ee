"""An RDBC's probabilities as training holds them: class by class, padded to one number of states."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter
from scipy.special import xlogy

from pomdpcls._base.arrays import Floats
from pomdpcls._tables.bins import Column
from pomdpcls.models._forms import HiddenStates

_LEAST_PSEUDO_COUNT = 1e-12  # so that a state that nothing visits still has a distribution
_MOST_LOST = 0.1  # of what a column tells of the class, beyond chance, to blurring


class Fitted(NamedTuple):
    """What training gives, and what a file holds."""

    columns: tuple[Column, ...]
    classes: tuple[Any, ...]
    hidden: HiddenStates
    history: Floats  # (iterations,) EM's objective per case


class Parameters(NamedTuple):
    """Probabilities, or counts of the same shape. Padding is 0."""

    start: Any  # (classes, states)
    transitions: Any  # (classes, columns, states, states), or None for a mixture
    emissions: Any  # (classes, columns, states, results)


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
    emissions = _shares((prior.emissions > 0) * random.gamma(1.0, size=prior.emissions.shape))
    if prior.transitions is None:
        return Parameters(_shares(prior.start), None, emissions)
    jumps = _shares((prior.transitions > 0) * random.gamma(1.0, size=prior.transitions.shape))
    stays = (prior.transitions > 0) * np.eye(prior.start.shape[1])
    return Parameters(_shares(prior.start), 0.2 * jumps + 0.8 * stays, emissions)


def blur_weights(columns: Sequence[Column], blur: float, counts: Sequence[Floats]) -> Floats:
    """Spread each bin over its neighbours by a Gaussian whose deviation is `blur` times the column's bins.

    A column gets half as much, or none, if that would wipe out what its `counts` (results, classes) tell.
    """
    results = max(column.size for column in columns)
    weights = np.zeros((len(columns), results, results))
    for table, column, own in zip(weights, columns, counts, strict=True):
        exact, cut = np.eye(column.size), not (column.categories or column.levels)
        options = (gaussian_filter(exact, cut * share * blur * column.size, axes=1) for share in (1, 0.5))
        best, blind = _fit(own, exact), _fit(own, np.ones_like(exact))
        least = best - _MOST_LOST * (best - blind) - own.size
        table[: column.size, : column.size] = next((o for o in options if _fit(own, o) >= least), exact)
    return weights


def _fit(counts: Floats, spread: Floats) -> float:
    """Return the log-likelihood of the classes, given the results, once the counts have been spread."""
    return float(xlogy(counts, _shares(spread.T @ counts)).sum())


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


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)

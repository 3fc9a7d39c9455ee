"""Dropping the vectors that are the best at no belief, by Lark's filter (White 1991) with scipy's HiGHS.

One linear program tests many vectors, each in a block of its own. Whatever its tolerances, what a dropped
vector could have gained is bounded in float64, from the mixture of kept ones that the program returns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls.solvers._points.general import settings


class Explosion(Exception):
    """The vectors are too many for the time or the memory. The message says which."""


class Pruned(NamedTuple):
    """The vectors that matter."""

    rows: Indices
    witnesses: Floats  # for each, a belief at which it is the best
    loss: float  # the most by which a dropped one beats them anywhere


def pruned(vectors: Floats, probes: Floats, tolerance: float, clock: Clock) -> Pruned:
    """Keep the best vectors at the `probes`, and then those that gain more than `tolerance` somewhere."""
    varying = np.ptp(vectors, axis=0) > 0
    kept, first = np.unique(_best_at(probes, vectors), return_index=True)
    witnesses, left, loss = probes[first], np.delete(np.arange(len(vectors)), kept), 0.0
    while len(left):
        bounds, places = _gains(
            vectors[left][:, varying], vectors[kept][:, varying], witnesses[:, varying], tolerance, clock
        )
        beliefs = np.zeros((len(places), vectors.shape[1]))
        beliefs[:, varying] = places
        tested = left[: len(bounds)]
        # HiGHS may leave a gain in doubt: such a vector is dropped, and counted in the loss.
        wins = (beliefs * vectors[tested]).sum(axis=1) - (beliefs @ vectors[kept].T).max(axis=1) > tolerance
        loss = max(loss, bounds[~wins].max(initial=0))
        left = np.concatenate([left[len(bounds) :], tested[wins]])
        if wins.any():
            best, first = np.unique(_best_at(beliefs[wins], vectors[left]), return_index=True)
            kept, witnesses = np.append(kept, left[best]), np.concatenate([witnesses, beliefs[wins][first]])
            left = np.delete(left, best)
    return Pruned(kept, witnesses, loss)


def _best_at(beliefs: Floats, vectors: Floats) -> Indices:
    """Ties go to the vector that is the best a little way into the simplex."""
    inward = beliefs + 1e-7 * np.sqrt(np.arange(2, 2 + beliefs.shape[1]))
    size = max(1, settings.HOST_BATCH_CELLS // len(vectors))
    return np.concatenate(
        [(inward[n : n + size] @ vectors.T).argmax(axis=1) for n in range(0, len(inward), size)]
    )


def _gains(
    vectors: Floats, kept: Floats, witnesses: Floats, tolerance: float, clock: Clock
) -> tuple[Floats, Floats]:
    """Return what `gains` does for the first few vectors. Most are settled by one or two kept ones."""
    vectors = vectors[: max(1, settings.PRUNING_CELLS // max(1, kept.size))]
    if not kept.shape[1]:
        return np.zeros(len(vectors)), np.zeros(vectors.shape)
    if clock.expired():
        raise Explosion("time limit")
    leads = vectors[:, None] - kept
    bounds, places = leads.max(axis=2).min(axis=1), np.zeros(vectors.shape)
    if len(kept) > 1 and len(open_ := np.flatnonzero(bounds > tolerance)):
        near = (vectors[open_] @ witnesses.T - (kept * witnesses).sum(axis=1)).argsort(axis=1)[
            :, -settings.RIVALS :
        ]
        bounds[open_] = np.minimum(bounds[open_], _by_pairs(leads[open_[:, None], near]))
    open_ = np.flatnonzero(bounds > tolerance)
    count = max(1, settings.PROGRAM_CELLS // kept.size)
    if len(open_):
        bounds[open_[:count]], places[open_[:count]] = gains(vectors[open_[:count]], kept, clock)
    end = open_[count] if len(open_) > count else len(vectors)
    return bounds[:end], places[:end]


def _by_pairs(leads: Floats) -> Floats:
    """Bound each vector's gain by mixtures of two rivals, over which it `leads` (N, rivals, S)."""
    first, second = (leads[:, side] for side in np.triu_indices(leads.shape[1], 1))
    change = first - second
    with np.errstate(all="ignore"):
        zeros = -second / change  # the share of the first at which a state's lead ends
    least = np.where(change < 0, zeros, 0).max(axis=2, keepdims=True).clip(0, 1)
    return (second + least * change).max(axis=2).min(axis=1)


def gains(vectors: Floats, kept: Floats, clock: Clock) -> tuple[Floats, Floats]:
    """Return a bound on each vector's greatest lead over all the `kept`, and the belief where it leads most.

    The program finds the mixture of kept vectors that the vector exceeds least. Its duals are the belief.
    """
    (count, states), leads = vectors.shape, vectors[:, None] - kept
    scales = abs(leads).max(axis=2).min(axis=1).clip(1e-7 * abs(leads).max() + 1e-300)
    blocks = np.concatenate([leads / scales[:, None, None], -np.ones((count, 1, states))], axis=1)
    width = len(kept) + 1
    rows = np.arange(count * states).reshape(count, 1, states).repeat(width, axis=1)
    is_share = np.tile(np.arange(width) < len(kept), count)
    found = linprog(
        1.0 - is_share,
        A_ub=sparse.csc_array((blocks.ravel(), rows.ravel(), states * np.arange(count * width + 1))),
        b_ub=np.zeros(count * states),
        A_eq=sparse.csr_array((is_share * 1.0, np.arange(count * width), width * np.arange(count + 1))),
        b_eq=np.ones(count),
        bounds=np.column_stack([np.where(is_share, 0, -np.inf), np.full(len(is_share), np.inf)]),
        options={"presolve": False, "time_limit": max(1e-3, min(1e9, clock.limit - clock.seconds))},
    )
    if found.status == 1:
        raise Explosion("time limit")
    if found.x is None:
        if count > 1:  # one hard block need not fail the others
            halves = gains(vectors[: count // 2], kept, clock), gains(vectors[count // 2 :], kept, clock)
            return np.concatenate([halves[0][0], halves[1][0]]), np.concatenate([halves[0][1], halves[1][1]])
        return leads.max(axis=2).min(axis=1), np.full((1, states), 1 / states)
    shares = found.x.reshape(count, width)[:, :-1].clip(0)
    beliefs = (-found.ineqlin.marginals).reshape(count, -1).clip(0)
    bounds = np.einsum("nk,nks->ns", shares, leads).max(axis=1) / shares.sum(axis=1)
    return bounds, beliefs / beliefs.sum(axis=1, keepdims=True)

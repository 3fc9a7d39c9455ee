"""Drawing the next level of beliefs on the device, in fixed shapes and without sorting."""

import jax.numpy as jnp
from jax import Array, lax

from pomdpcls.solvers._points.diagnosis.beliefs import Level, Moves
from pomdpcls.solvers._points.dynamics import Dynamics, advance


def first_level(root: Level, width: int) -> Level:
    """Return the root, followed by beliefs of zeros."""
    return Level._make(jnp.zeros((width, *part.shape[1:]), part.dtype).at[0].set(part[0]) for part in root)


def next_level(
    dynamics: Dynamics, moves: Moves, level: Level, made: Array, shares: Array, joint: Array, draw: Array
) -> Level:
    """Draw beliefs after the moves `made` (N, some) in `shares`, the more readily the more is at stake.

    Their weights are unbiased, and exact if all fit.
    """
    probs, weights = joint.sum(axis=3), (level.weights[:, None] * shares)[:, :, None]
    stakes = moves.stakes(level, joint, made)
    stakes, weights = (weights * stakes).ravel(), (weights * probs * (stakes > 0)).ravel()
    if dynamics.transitions is None:
        alike = first_alike((level.keys[:, None, None] + moves.hashes[made]).ravel(), stakes > 0)
        stakes, weights = (jnp.zeros_like(part).at[alike].add(part) for part in (stakes, weights))
    probabilities = _inclusion(stakes, len(level.weights))
    marks = jnp.floor(draw + probabilities.cumsum()).astype(int)
    picked = (jnp.diff(marks, prepend=0) > 0) & (probabilities > 0)
    kept = (
        jnp.full(len(level.weights), -1)
        .at[jnp.where(picked, marks - 1, len(level.weights))]
        .set(jnp.arange(len(marks)), mode="drop")
    )
    parents, which, codes = jnp.unravel_index(kept.clip(0), probs.shape)
    chosen = made[parents, which]
    beliefs = (
        advance(dynamics, level.beliefs[parents], None, chosen) * dynamics.observations[0, chosen, codes]
    )
    return moves.after(level.take(parents), chosen, codes)._replace(
        beliefs=jnp.where(kept[:, None] < 0, 0, beliefs / beliefs.sum(axis=1, keepdims=True)),
        weights=jnp.where(kept < 0, 0, weights[kept] / probabilities[kept]),
    )


def first_alike(keys: Array, real: Array) -> Array:
    """Return for each real item the first with its key. Keys whose hashes collide may stay apart."""
    each, size = jnp.arange(len(keys)), 4 * len(keys) + 1
    slots = (keys % size).astype(int)
    first = jnp.full(size, len(keys) - 1).at[jnp.where(real, slots, size)].min(each, mode="drop")[slots]
    return jnp.where(real & (keys[first] == keys), first, each)


def _inclusion(weights: Array, size: int) -> Array:
    """Return probabilities in proportion to the weights that sum to `size`, the heaviest being certain."""

    def lowered(_: Array, threshold: Array) -> Array:
        certain = weights > threshold
        return jnp.where(certain, 0, weights).sum() / jnp.maximum(size - certain.sum(), 1)

    threshold = lax.fori_loop(0, 12, lowered, weights.sum() / size)
    return jnp.where((weights > 0).sum() > size, jnp.minimum(1, weights / threshold), weights > 0)

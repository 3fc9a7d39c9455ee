"""Which vector is best after each action and observation: nearly all of a backup's work.

A wrong choice gives a worse plan and never a wrong value, so this may be done roughly. Vectors come as
`columns` (X, S, K), K for each of X blocks of states, and `blocks` (N, A) says where each action leads.
Given the `predicted` states (N, A, S) and the `likelihoods` (1 or N, A, Z, S), each ranker returns the best
vector's value times the observation's chance, and that vector: both (N, A, Z).
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from pomdpcls.solvers._points.dynamics import highest


def at_once(
    columns: Array, blocks: Any, predicted: Array, likelihoods: Array, rough: Any = None
) -> tuple[Array, Array]:
    """Rank by one matrix product. `rough` is a type to multiply in; a GPU takes float32 to mean TF32."""
    joint = predicted[:, :, None] * likelihoods
    formula, vectors = ("nazs,sk", columns[0]) if len(columns) == 1 else ("nazs,nask", columns[blocks])
    if rough is None:
        return highest(jnp.einsum(formula + "->nazk", joint, vectors, precision="highest"))
    factors = joint.astype(rough), vectors.astype(rough)
    scores = jnp.einsum(formula + "->nazk", *factors, precision="default", preferred_element_type=jnp.float32)
    choices = lax.argmax(scores, 3, jnp.int32)
    return (joint * columns.swapaxes(1, 2)[blocks[:, :, None], choices]).sum(axis=3), choices


def by_block(
    columns: Array, homes: Array, blocks: Array, predicted: Array, likelihoods: Array
) -> tuple[Array, Array]:
    """Rank a belief at a time: all the actions that stay in its block, its home, at once, and others singly.

    A CPU gains by it on wide blocks, whose vectors it then reads once.
    """

    def rank(belief: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        home, targets, joint = belief
        leaving = jnp.argsort(targets == home).astype(jnp.int32)

        def elsewhere(number: Array, scores: Array) -> Array:
            action = leaving[number]
            return scores.at[action].set(
                jnp.matmul(joint[action], columns[targets[action]], precision="highest")
            )

        scores = jnp.matmul(joint, columns[home], precision="highest")
        if len(targets) > 1:
            scores = lax.fori_loop(jnp.int32(0), (targets != home).sum(dtype=jnp.int32), elsewhere, scores)
        return highest(scores)

    return lax.map(rank, (homes, blocks, predicted[:, :, None] * likelihoods))


def by_support(
    columns: Array, blocks: Array, predicted: Array, likelihoods: Array, width: int
) -> tuple[Array, Array]:
    """Rank on the states that are possible, `width` at a time. A CPU gains by it on narrow beliefs."""
    (size, actions, states), signals = predicted.shape, likelihoods.shape[2]
    rows = predicted.reshape(-1, states)
    each = jnp.arange(len(rows), dtype=jnp.int32)
    counts, room = (rows > 0).cumsum(axis=1, dtype=jnp.int32), states + -states % width
    places = jnp.where(rows > 0, counts - 1, room)
    supports = jnp.full((len(rows), room), states, jnp.int32)
    supports = supports.at[each[:, None], places].set(jnp.arange(states, dtype=jnp.int32), mode="drop")
    shown = likelihoods.swapaxes(2, 3).reshape(-1, states, signals)

    def rank(row: Array) -> tuple[Array, Array]:
        def part(number: Array | int) -> Array:
            some = lax.dynamic_slice(supports, (row, jnp.int32(number * width)), (1, width))[0]
            masses, some = rows.at[row, some].get(mode="fill", fill_value=0), some.clip(max=states - 1)
            joint = shown[row % len(shown), some] * masses[:, None]
            return jnp.matmul(joint.T, columns[blocks.ravel()[row], some], precision="highest")

        parts = -(-counts[row, -1] // width)
        return highest(lax.fori_loop(jnp.int32(1), parts, lambda number, sums: sums + part(number), part(0)))

    values, choices = lax.map(rank, each)
    return values.reshape(size, actions, signals), choices.reshape(size, actions, signals)

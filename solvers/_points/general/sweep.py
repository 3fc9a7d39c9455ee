"""Backing up batches of beliefs in turn, each against all earlier results, without leaving the device."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pomdpcls.solvers._points.backup import back_up, best_vectors
from pomdpcls.solvers._points.dynamics import Dynamics


class PlanBuffer(NamedTuple):
    """Room for K plans, of which the first `filled` exist."""

    vectors: Array  # (K, S)
    actions: Array  # (K,)
    successors: Array  # (K, Z) places in the buffer
    used: Array  # (K,) whether a plan was best at a belief, or followed one that was
    filled: Array  # ()


@partial(jax.jit, donate_argnames="buffer")
def sweep(dynamics: Dynamics, buffer: PlanBuffer, batches: Array, count: Array, margin: Array) -> PlanBuffer:
    """Back up the first `count` of `batches` (M, N, S), and keep the plans that gain more than `margin`."""
    room = len(buffer.vectors)

    def improve(index: Array, buffer: PlanBuffer) -> PlanBuffer:
        beliefs = batches[index]
        real = beliefs.max(axis=1) > 0
        before, incumbents = best_vectors(dynamics, beliefs, buffer.vectors, buffer.filled)
        new = back_up(dynamics, beliefs, buffer.vectors, count=buffer.filled)
        better = real & (new.values > before + margin)
        twins = (new.actions[:, None] == new.actions) & (new.successors[:, None] == new.successors).all(2)
        kept = better & ~jnp.tril(twins & better, -1).any(axis=1)
        places = jnp.where(kept, buffer.filled + kept.cumsum(dtype=jnp.int32) - 1, room)
        winners = jnp.where(better, places, incumbents)
        used = jnp.where(real[:, None], jnp.column_stack([winners, new.successors]), room)
        return PlanBuffer(
            buffer.vectors.at[places].set(new.vectors, mode="drop"),
            buffer.actions.at[places].set(new.actions, mode="drop"),
            buffer.successors.at[places].set(new.successors, mode="drop"),
            buffer.used.at[used].set(True, mode="drop"),
            buffer.filled + kept.sum(dtype=jnp.int32),
        )

    return lax.fori_loop(jnp.int32(0), count, improve, buffer)

"""An MDP on the devices, which share its states among them, and the compiled sweeps over it.

Axes: A actions, W successors, S states. Rows may sum to less than 1: the rest is the chance of ending.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from pomdpcls._base.arrays import Floats, padded
from pomdpcls._base.devices import QUICK_COMPILING, Devices, replicate, shard_rows, split

_UNROLLED = 16  # up to so many successors or actions are written out, so that a sweep is one pass over memory
_FOLLOWING = 0.03  # a policy is followed until the changes' spread falls to this share of the last sweep's
_PADDING = 2  # rows are padded to at most this many times their mean length


class Overflow(NamedTuple):
    """The transitions of the few rows that have more than W."""

    actions: Array
    sources: Array
    targets: Array
    chances: Array


class Tables(NamedTuple):
    """The model. Copies of the last state pad it to a multiple of the devices."""

    targets: Array  # (A, W, S)
    chances: Array  # (A, W, S)
    rewards: Array  # (A, S) -inf where an action is not allowed
    overflow: Overflow | None


class Swept(NamedTuple):
    """Values after a sweep, with the actions that gave them."""

    values: Array  # (S,)
    policy: Array  # (S,)
    low: Array  # () the least change of a value in that sweep
    high: Array  # () and the greatest
    size: Array  # () the largest value, by magnitude
    sweeps: Array  # ()


def put(matrices: Sequence[sparse.csr_array], rewards: Floats, dtype: Any, devices: Devices) -> Tables:
    """Put a model on the devices. The rows are padded there, which is far quicker than on the host."""
    states = rewards.shape[1]
    rows = np.arange(states + -states % len(devices), dtype=np.int32).clip(max=states - 1)
    if len(rows) > states:
        matrices, rewards = [matrix[rows] for matrix in matrices], rewards[:, rows]
    widest, entries = max(np.diff(matrix.indptr).max() for matrix in matrices), [m.nnz for m in matrices]
    width = int(np.clip(widest, 1, 1 + _PADDING * sum(entries) // rewards.size))
    shape = len(matrices), width, len(rows)
    blank = jax.jit(
        lambda: (jnp.zeros(shape, jnp.int32), jnp.zeros(shape, dtype)), out_shardings=split(devices, 2)
    )
    padded_rows = blank()
    for action, matrix in enumerate(matrices):
        # All actions share one shape, and so one compiled program.
        arrays = [
            part if len(part) == max(*entries, 1) else padded(part, max(*entries, 1))
            for part in (matrix.indices, matrix.data)
        ]
        padded_rows = jax.block_until_ready(
            _fill(padded_rows, action, *replicate((matrix.indptr, *arrays), devices))
        )
    overflow = replicate(_overflow(matrices, width, dtype), devices) if widest > width else None
    targets, chances = padded_rows
    earned = jax.device_put(rewards.astype(dtype, copy=False), split(devices, 1))
    return Tables(targets, chances, earned, overflow)


@partial(jax.jit, donate_argnames="rows", compiler_options=QUICK_COMPILING)
def _fill(
    rows: tuple[Array, Array], action: Array, starts: Array, targets: Array, chances: Array
) -> tuple[Array, ...]:
    places = starts[:-1] + jnp.arange(rows[0].shape[1], dtype=starts.dtype)[:, None]
    parts = (
        targets.at[places].get(mode="clip"),
        jnp.where(places < starts[1:], chances.at[places].get(mode="clip"), 0),
    )
    return tuple(
        lax.dynamic_update_index_in_dim(old, new.astype(old.dtype), action, 0)
        for old, new in zip(rows, parts, strict=True)
    )


def _overflow(matrices: Sequence[sparse.csr_array], width: int, dtype: Any) -> Overflow:
    parts = []
    for action, matrix in enumerate(matrices):
        long = np.flatnonzero(np.diff(matrix.indptr) > width)
        entries = (rows := matrix[long]).tocoo()
        late = np.arange(entries.nnz) - rows.indptr[entries.row] >= width
        parts.append(
            (np.full(late.sum(), action), long[entries.row[late]], entries.col[late], entries.data[late])
        )
    types = np.int32, np.int32, np.int32, dtype
    return Overflow._make(
        np.concatenate(part).astype(kind) for part, kind in zip(zip(*parts, strict=True), types, strict=True)
    )


def _expected(targets: Array, chances: Array, values: Array) -> Array:
    """The mean value of the successors, whose axis is the last but one."""
    shares = values.at[targets].get(mode="promise_in_bounds", wrap_negative_indices=False) * chances
    if shares.shape[-2] > _UNROLLED:
        return shares.sum(axis=-2)
    return reduce(jnp.add, jnp.unstack(shares, axis=-2))


def back_up(tables: Tables, values: Array, discount: Array) -> tuple[Array, Array]:
    """Return the values with one more step to go, and the first action that gives each."""
    future = _expected(tables.targets, tables.chances, values)
    if (more := tables.overflow) is not None:
        future = future.at[more.actions, more.sources].add(more.chances * values[more.targets])
    returns = tables.rewards + discount * future
    actions = lax.broadcasted_iota(jnp.int32, returns.shape, 0)
    # One reduction for both lets the compiler make a single pass, and store nothing on the way.
    return lax.reduce(
        (returns, actions), (returns.dtype.type(-np.inf), np.int32(len(returns))), _better, (0,)
    )


def _better(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    wins = (one[0] > other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    return jnp.where(wins, one[0], other[0]), jnp.where(wins, one[1], other[1])


def _of_policy(table: Array, policy: Array) -> Array:
    chosen = jnp.broadcast_to(policy, table.shape[1:])
    if len(table) > _UNROLLED:
        return jnp.take_along_axis(table, chosen[None], axis=0, mode="promise_in_bounds")[0]
    return lax.select_n(chosen, *table)


def _follow(tables: Tables, step: Swept, discount: Array, tolerance: Array, most: int) -> Array:
    """Sweep with a fixed policy, at 1 / A of the usual time, until that has little left to gain."""
    targets, chances, rewards = (_of_policy(part, step.policy) for part in tables[:3])
    enough = jnp.maximum(tolerance / 2, _FOLLOWING * (step.high - step.low))

    def sweep(values: Array) -> Array:
        future = _expected(targets, chances, values)
        if (more := tables.overflow) is not None:
            chosen = step.policy[more.sources] == more.actions
            future = future.at[more.sources].add(more.chances * values[more.targets] * chosen)
        return rewards + discount * future

    def twice(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        values = sweep(before := sweep(state[1]))
        return state[0] + 2, values, jnp.ptp(values - before)

    start = jnp.int32(0), step.values, step.high - step.low
    return lax.while_loop(lambda state: (state[0] < most) & (state[2] > enough), twice, start)[1]


@partial(jax.jit, static_argnames="following", compiler_options=QUICK_COMPILING)
def iterate(
    tables: Tables, step: Swept, discount: Array, bonus: Array, tolerance: Array, until: Array, following: int
) -> Swept:
    """Sweep until the values settle or `sweeps` reaches `until`. Every step earns a `bonus` besides.

    Between two sweeps the policy is followed for up to `following` more (Puterman and Shin 1978). With a
    discount only the spread of the changes must be within `tolerance`: a common change sums for ever.
    """

    def unsettled(step: Swept) -> Array:
        change = jnp.where(discount < 1, step.high - step.low, jnp.maximum(step.high, -step.low))
        return (step.sweeps < until) & (change > tolerance)

    def sweep(step: Swept) -> Swept:
        before = _follow(tables, step, discount, tolerance, following) if following else step.values
        values, policy = back_up(tables, before, discount)
        change = (values := values + bonus) - before
        return Swept(values, policy, change.min(), change.max(), abs(values).max(), step.sweeps + 1)

    return lax.while_loop(unsettled, sweep, step)


def first_step(values: Floats, tables: Tables, devices: Devices, sweeps: int = 0) -> Swept:
    """Return the state from which `iterate` starts, given the model's states' values."""
    dtype, size = tables.rewards.dtype.type, tables.rewards.shape[1]
    arrays = np.pad(values.astype(dtype), (0, size - len(values)), mode="edge"), np.zeros(size, np.int32)
    return Swept(
        *shard_rows(arrays, devices),
        *replicate((dtype(-np.inf), dtype(np.inf), dtype(0), np.int64(sweeps)), devices),
    )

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
    probabilities: Array


class Tables(NamedTuple):
    """The model. Copies of the last state pad it to a multiple of the devices."""

    targets: Array  # (A, W, S)
    probabilities: Array  # (A, W, S)
    rewards: Array  # (A, S) -inf where an action is not allowed
    overflow: Overflow | None


class Swept(NamedTuple):
    """Values after a sweep, with the actions that gave them."""

    values: Array  # (S,)
    policy: Array  # (S,)
    low: Array  # () the least change of a value in that sweep
    high: Array  # () and the greatest
    common: Array  # () a change that lies within the slack of every state's, if there is one
    excess: Array  # () how far the changes are from settled, which they are at 0 or less
    size: Array  # () the largest value before or after, by magnitude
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
    targets, probabilities = padded_rows
    with np.errstate(over="ignore"):  # a penalty beyond float32 bars its action
        earned = jax.device_put(rewards.astype(dtype, copy=False), split(devices, 1))
    return Tables(targets, probabilities, earned, overflow)


@partial(jax.jit, donate_argnames="rows", compiler_options=QUICK_COMPILING)
def _fill(
    rows: tuple[Array, Array], action: Array, starts: Array, targets: Array, probabilities: Array
) -> tuple[Array, ...]:
    places = starts[:-1] + jnp.arange(rows[0].shape[1], dtype=starts.dtype)[:, None]
    parts = (
        targets.at[places].get(mode="clip"),
        jnp.where(places < starts[1:], probabilities.at[places].get(mode="clip"), 0),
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


def _expected(targets: Array, probabilities: Array, values: Array) -> Array:
    """The mean value of the successors, whose axis is the last but one."""
    shares = values.at[targets].get(mode="promise_in_bounds", wrap_negative_indices=False) * probabilities
    if shares.shape[-2] > _UNROLLED:
        return shares.sum(axis=-2)
    return reduce(jnp.add, jnp.unstack(shares, axis=-2))


def back_up(tables: Tables, values: Array, discount: Array) -> tuple[Array, Array]:
    """Return the values with one more step to go, and the first action that gives each."""
    future = _expected(tables.targets, tables.probabilities, values)
    if (more := tables.overflow) is not None:
        future = future.at[more.actions, more.sources].add(more.probabilities * values[more.targets])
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


def _follow(tables: Tables, step: Swept, discount: Array, slack: Array, most: int, fixed: bool) -> Array:
    """Sweep with a fixed policy, at 1 / A of the usual time, `most` times if that is `fixed`.

    Otherwise it stops when there is little left to gain.
    """
    targets, probabilities, rewards = (_of_policy(part, step.policy) for part in tables[:3])
    enough = jnp.maximum(slack.min(), _FOLLOWING * (step.high - step.low))

    def sweep(values: Array) -> Array:
        future = _expected(targets, probabilities, values)
        if (more := tables.overflow) is not None:
            chosen = step.policy[more.sources] == more.actions
            future = future.at[more.sources].add(more.probabilities * values[more.targets] * chosen)
        return rewards + discount * future

    if fixed:
        return lax.fori_loop(0, most, lambda _, values: sweep(values), step.values)

    def twice(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        values = sweep(before := sweep(state[1]))
        return state[0] + 2, values, jnp.ptp(values - before)

    start = jnp.int32(0), step.values, step.high - step.low
    return lax.while_loop(lambda state: (state[0] < most) & (state[2] > enough), twice, start)[1]


@partial(jax.jit, static_argnames=("following", "stride"), compiler_options=QUICK_COMPILING)
def iterate(
    tables: Tables,
    step: Swept,
    discount: Array,
    bonus: Array,
    slack: Array,
    until: Array,
    following: int,
    stride: int,
) -> Swept:
    """Sweep until the values settle or `sweeps` reaches `until`. Every step earns a `bonus` besides.

    They have settled when each change is within `slack` of 0 or, with a discount, of a common change, which
    sums for ever. `bonus` and `slack` are numbers, or have one for each state. Between two sweeps the policy
    is followed for up to `following` more (Puterman and Shin 1978). A GPU waits for the host at each look
    at the changes, so a `stride` above 1 puts that many sweeps, or all the following, between two looks.
    """

    def sweep(step: Swept) -> Swept:
        before = _follow(tables, step, discount, slack, following, stride > 1) if following else step.values
        values, policy = back_up(tables, before, discount)
        change = (values := values + bonus) - before
        least, most = (change - slack).max(), (change + slack).min()
        excess = jnp.where(discount < 1, least - most, jnp.maximum(least, -most))
        size = jnp.maximum(abs(values), abs(before)).max()
        figures = change.min(), change.max(), (least + most) / 2, excess, size
        return Swept(values, policy, *figures, step.sweeps + 1)

    step = step._replace(excess=jnp.full_like(step.excess, jnp.inf))
    onward = (
        sweep if following or stride == 1 else partial(lax.fori_loop, 0, stride, lambda _, step: sweep(step))
    )
    return lax.while_loop(lambda step: (step.sweeps < until) & (step.excess > 0), onward, step)


def by_state(numbers: Any, tables: Tables, devices: Devices) -> Any:
    """Put a number, or one for each of the model's states, on the devices."""
    dtype, size = tables.rewards.dtype.type, tables.rewards.shape[1]
    if not np.ndim(numbers):
        return dtype(numbers)
    return shard_rows(np.pad(numbers.astype(dtype), (0, size - len(numbers)), mode="edge"), devices)


def first_step(values: Floats, tables: Tables, devices: Devices, sweeps: int = 0) -> Swept:
    """Return the state from which `iterate` starts, given the model's states' values."""
    figures = map(tables.rewards.dtype.type, (-np.inf, np.inf, 0, np.inf, abs(values).max()))
    policy = shard_rows(np.zeros(tables.rewards.shape[1], np.int32), devices)
    return Swept(by_state(values, tables, devices), policy, *replicate((*figures, np.int64(sweeps)), devices))

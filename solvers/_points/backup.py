"""The point-based backup (Pineau, Gordon and Thrun 2003), which every belief-space solver here shares.

Axes: A actions, S states, Z observations, N beliefs, K vectors, W the widest support of an observation.
It maximises: hand it costs as negative rewards.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from pomdpcls._base.devices import over_rows
from pomdpcls.solvers._points.dynamics import Dynamics, SparseTransitions, plan_values, predict

_CHUNK_CELLS = 1 << 22  # the largest temporary array of one chunk of beliefs
_CPU_TILE = (512, 512)  # (rows, vectors) scored at once: the scores stay in a core's cache
_ACCELERATOR_TILE = (16384, 4096)


class Tags(NamedTuple):
    """Vector k may follow action a at belief n when `mask[k] & after[n, a] == want[k]` in every word."""

    mask: ArrayLike  # (K, words) uint32
    want: ArrayLike  # (K, words) uint32
    after: ArrayLike  # (N, A, words) uint32


class Backup(NamedTuple):
    """The best one-step extension of the given plans at each belief."""

    vectors: Array  # (N, S)
    actions: Array  # (N,)
    values: Array  # (N,) -inf where no action is possible, and the other fields then mean nothing
    successors: Array  # (N, Z) the vector followed after each observation; -1 after a terminal action


def back_up(
    dynamics: Dynamics,
    beliefs: ArrayLike,
    vectors: ArrayLike,
    *,
    count: ArrayLike | None = None,
    allowed: ArrayLike | None = None,
    tags: Tags | None = None,
    bonus: ArrayLike | None = None,
) -> Backup:
    """Back up `beliefs` (N, S) against `vectors` (K, S), of which only the first `count` are used.

    `allowed` (N, A) masks actions, `tags` masks successors, and `bonus` (N, A) is a reward added to the whole
    new vector. An action that is not terminal needs a usable vector. Ties go to the first action and the
    first vector, so the first usable vector follows an observation that the belief rules out.

    Each new (N, K) compiles again, so pad both: vectors past `count` and beliefs of zeros are not scored.
    With float64 dynamics, read the result with `np.asarray` or under `jax.enable_x64`.
    """
    with jax.enable_x64(dynamics.rewards.dtype == np.float64):
        count = np.int32(np.shape(vectors)[0]) if count is None else count
        return _back_up(dynamics, beliefs, vectors, count, allowed, tags, bonus)


class _Pool(NamedTuple):
    """The vectors, which are scored a tile at a time."""

    vectors: Array  # (K, S)
    used: Array  # ()
    mask: Array | None  # (K, words)
    want: Array | None


class _Points(NamedTuple):
    """Everything that has one row for each belief."""

    beliefs: Array  # (N, S)
    allowed: Array  # (N, A)
    bonus: Array  # (N, A)
    after: Array | None  # (N, A, words)


@jax.jit
def _back_up(
    dynamics: Dynamics,
    beliefs: Array,
    vectors: Array,
    count: Array,
    allowed: Array | None,
    tags: Tags | None,
    bonus: Array | None,
) -> Backup:
    dtype, size = dynamics.rewards.dtype, len(beliefs)
    shape = (size, len(dynamics.rewards))
    mask, want, after = (None, None, None) if tags is None else (jnp.asarray(t, jnp.uint32) for t in tags)
    points = _Points(
        beliefs.astype(dtype),
        jnp.ones(shape, bool) if allowed is None else allowed.astype(bool),
        jnp.zeros(shape, dtype) if bonus is None else bonus.astype(dtype),
        after,
    )
    vectors, mask, want = _pad_rows((vectors.astype(dtype), mask, want), 1)
    share = -(-size // len(dynamics.devices))
    chunk = _even_part(share, _chunk_limit(dynamics))

    def on_device(common: tuple[Dynamics, _Pool], rows: _Points) -> Backup:
        chunks = jax.tree.map(lambda array: array.reshape(-1, chunk, *array.shape[1:]), rows)
        results = lax.map(partial(_back_up_chunk, *common), chunks)
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), results)

    common = (dynamics, _Pool(vectors, jnp.asarray(count, jnp.int32), mask, want))
    result = over_rows(on_device, dynamics.devices)(common, _pad_rows(points, chunk * len(dynamics.devices)))
    return jax.tree.map(lambda array: array[:size], result)


def _tile(dynamics: Dynamics) -> tuple[int, int]:
    return _CPU_TILE if dynamics.devices[0].platform == "cpu" else _ACCELERATOR_TILE


def _budget(dynamics: Dynamics) -> int:
    return _CHUNK_CELLS if dynamics.devices[0].platform == "cpu" else 32 * _CHUNK_CELLS


def _span(dynamics: Dynamics, pool: _Pool) -> int:
    """How many vectors make a tile."""
    fitting = max(1, _budget(dynamics) // (2 * dynamics.supports.shape[1]))
    return _even_part(len(pool.vectors), min(_tile(dynamics)[1], fitting))


def _chunk_limit(dynamics: Dynamics) -> int:
    actions, observations, states = dynamics.observations.shape
    cells = max(actions * states, observations * states, actions * observations)
    if isinstance(dynamics.transitions, SparseTransitions):
        cells = max(cells, len(dynamics.transitions.sources))
    return max(1, _budget(dynamics) // cells)


def _even_part(total: int, limit: int) -> int:
    """The size of the fewest equal parts, none above `limit`, that cover `total`."""
    return max(1, -(-total // max(1, -(-total // limit))))


def _pad_rows(arrays: Any, multiple: int) -> Any:
    def pad(array: Array) -> Array:
        missing = -len(array) % multiple if len(array) else multiple
        return jnp.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1))

    return jax.tree.map(pad, arrays)


def _back_up_chunk(dynamics: Dynamics, pool: _Pool, points: _Points) -> Backup:
    span = _span(dynamics, pool)
    first = _first_usable(pool, span, points)
    continues = points.allowed & ~dynamics.terminal & (first < pool.used)
    predicted = predict(dynamics, points.beliefs) * continues[:, :, None]
    # The observations that share a support form a group: each alone, or all together.
    shape = len(dynamics.rewards), len(dynamics.supports), -1, predicted.shape[2]
    groups = dynamics.observations.reshape(shape)
    found = lax.map(
        partial(_best_successors, dynamics, pool, span, predicted, points.after),
        (groups.swapaxes(0, 1), dynamics.supports),
    )
    futures, choices = (jnp.moveaxis(part, 0, 2).reshape(*continues.shape, -1) for part in found)
    now = jnp.matmul(points.beliefs, dynamics.rewards.T, precision="highest") + points.bonus
    possible = continues | (points.allowed & dynamics.terminal)
    returns = jnp.where(possible, now + dynamics.discount * futures.sum(axis=2), -jnp.inf)
    rows, actions = jnp.arange(len(returns)), returns.argmax(axis=1).astype(jnp.int32)
    successors = choices[rows, actions]
    successors = jnp.where(successors < 0, first[rows, actions, None], successors)
    successors = jnp.where(continues[rows, actions, None], successors, -1)
    vectors = plan_values(dynamics, pool.vectors, actions, successors) + points.bonus[rows, actions, None]
    return Backup(vectors, actions, returns.max(axis=1), successors)


def _tile_of(pool: _Pool, tile: Array, span: int) -> Array:
    """The vectors of a tile. The last one in use stands in for those past it, so they need no mask."""
    return jnp.minimum(tile * span + jnp.arange(span, dtype=jnp.int32), pool.used - 1)


def _usable(pool: _Pool, index: Array, after: Array) -> Array:
    """Which of the vectors `index` may follow each row of `after` (rows, words), as (vectors, rows)."""
    assert pool.mask is not None and pool.want is not None
    mask, want = pool.mask[index, :, None], pool.want[index, :, None]
    usable = jnp.ones((len(index), len(after)), bool)
    for word in range(after.shape[1]):
        usable &= mask[:, word] & after[:, word] == want[:, word]
    return usable


def _first_usable(pool: _Pool, span: int, points: _Points) -> Array:
    """The first vector that may follow each (belief, action), or `pool.used` if there is none."""
    if points.after is None:
        return jnp.zeros(points.allowed.shape, jnp.int32)

    after = points.after.reshape(points.allowed.size, -1)

    def look(tile: Array, first: Array) -> Array:
        index = _tile_of(pool, tile, span)
        places = jnp.where(_usable(pool, index, after), index[:, None], pool.used)
        return jnp.minimum(first, places.min(axis=0))

    first = lax.fori_loop(np.int32(0), -(-pool.used // span), look, jnp.full(len(after), pool.used))
    return first.reshape(points.allowed.shape)


def _best_successors(
    dynamics: Dynamics,
    pool: _Pool,
    span: int,
    predicted: Array,
    after: Array | None,
    group: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The best vector for each (belief, action, observation of a group), and its value times their chance.

    Only the states that can show the observations enter the products, and only the triples that can happen:
    those are moved to the front, and the loop stops after them. The others get value 0 and vector -1.
    """
    likelihoods, support = group
    states = predicted.shape[2]
    whole = len(support) == states
    if not whole:
        predicted, likelihoods = predicted[:, :, support], likelihoods[:, :, support]
    live = jnp.einsum("naw,azw->naz", predicted, likelihoods, precision="highest") > 0
    # Where few states can show an observation, about as few of the triples can happen.
    height = _even_part(live.size, min(max(32, 2 * live.size * len(support) // states), _tile(dynamics)[0]))
    # As jnp.nonzero would give, with half as many kernels to compile.
    ranks, room = live.ravel().cumsum(dtype=jnp.int32), live.size + -live.size % height
    places = jnp.where(live.ravel(), ranks - 1, room)
    order = jnp.full(room, live.size).at[places].set(jnp.arange(live.size), mode="drop")

    def score_rows(tile: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        rows = lax.dynamic_slice_in_dim(order, tile * height, height)
        pair, seen = jnp.divmod(rows, live.shape[2])
        belief, action = jnp.divmod(pair, live.shape[1])
        joint = predicted[belief, action] * likelihoods[action, seen]
        tags = None if after is None else after[belief, action]
        values, choices = _best_vectors(pool, span, None if whole else support, joint, tags)
        return found[0].at[rows].set(values, mode="drop"), found[1].at[rows].set(choices, mode="drop")

    nothing = (jnp.zeros(live.size, predicted.dtype), jnp.full(live.size, -1, jnp.int32))
    values, choices = lax.fori_loop(np.int32(0), -(-ranks[-1] // height), score_rows, nothing)
    return values.reshape(live.shape), choices.reshape(live.shape)


def _best_vectors(
    pool: _Pool, span: int, support: Array | None, rows: Array, after: Array | None
) -> tuple[Array, Array]:
    """The highest product of each row with a usable vector, and which vector gives it."""

    def score(tile: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        index = _tile_of(pool, tile, span)
        vectors = pool.vectors[index] if support is None else pool.vectors[index[:, None], support]
        scores = jnp.matmul(vectors, rows.T, precision="highest")
        if after is not None:
            scores = jnp.where(_usable(pool, index, after), scores, -jnp.inf)
        values = scores.max(axis=0)
        # Two plain reductions vectorise on a CPU, and together run three times as fast as an argmax.
        places = jnp.where(scores == values, jnp.arange(span, dtype=scores.dtype)[:, None], span)
        choices = tile * span + places.min(axis=0).astype(jnp.int32)
        return jnp.maximum(values, best[0]), jnp.where(values > best[0], choices, best[1])

    nothing = (jnp.full(len(rows), -jnp.inf, rows.dtype), jnp.zeros(len(rows), jnp.int32))
    return lax.fori_loop(np.int32(0), -(-pool.used // span), score, nothing)


def best_vectors(dynamics: Dynamics, beliefs: Array, vectors: Array, count: Array) -> tuple[Array, Array]:
    """Each belief's value under the first `count` vectors, and the vector that gives it."""
    pool = _Pool(vectors, count, None, None)
    return _best_vectors(pool, _span(dynamics, pool), None, beliefs, None)

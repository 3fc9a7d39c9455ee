"""One sweep of point-based value iteration, as one compiled program: walk, back up, retire.

Axes: N walkers, D steps, X blocks of S states, K plans in use in each block, G rows of the archive.
Plans are chosen in a type that may be rough, and their vectors are then worked out in float64.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pomdpcls._base.devices import QUICKER_COMPILING, in_strides, over_rows
from pomdpcls.solvers._points.backup import choose
from pomdpcls.solvers._points.dynamics import of_table, plan_values
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.lower.state import Archive, Orders, Report, Scores, Shape, World
from pomdpcls.solvers._points.general.lower.walk import walk


@partial(
    jax.jit, static_argnames="shape", donate_argnames=("plans", "kept"), compiler_options=QUICKER_COMPILING
)
def sweep(
    world: World, plans: Archive, kept: Scores | None, orders: Orders, shape: Shape
) -> tuple[Archive, Scores | None, Layer, Report]:
    """Simulate the policy so far, and back up the beliefs that it meets, from the last step to the first."""
    scores = kept or Scores.of(plans, shape)
    values, roots = _at_start(world, plans)
    trail = walk(world, plans, scores, (values, roots), orders, shape)
    # The best plan at each start is not retired, so the bound never falls.
    plans = plans._replace(stamps=plans.stamps.at[world.starts.blocks, roots].set(plans.now + orders.depth))

    def step(done: Array, state: tuple[Archive, Scores]) -> tuple[Archive, Scores]:
        layer = trail.take(orders.depth - 1 - done)
        offers = over_rows(partial(_back_up, shape), world.light.devices)((world, *state), layer)
        return _take_on(world, *state, layer, offers, orders.margin)

    plans, scores = in_strides(orders.depth, step, (plans, scores), shape.stride)
    report = Report((_at_start(world, plans)[0] * world.probabilities).sum(), plans.taken)
    return plans, kept and scores, trail, report


def _at_start(world: World, plans: Archive) -> tuple[Array, Array]:
    beliefs, blocks = world.starts
    values = (plans.vectors[of_table(plans.pool, blocks)] * beliefs[:, None]).sum(axis=2)
    return values.max(axis=1), lax.argmax(values, 1, jnp.int32)


class _Offers(NamedTuple):
    """A new plan for each belief of a layer."""

    vectors: Array  # (N, S)
    actions: Array  # (N,)
    following: Array  # (N, Z) places in the next block's pool
    incumbents: Array  # (N,) places in the belief's own
    gains: Array  # (N,)


def _back_up(shape: Shape, common: tuple[World, Archive, Scores], layer: Layer) -> _Offers:
    (world, plans, scores), (beliefs, blocks) = common, layer
    rank = partial(scores.rank, shape, blocks, world.nexts[blocks])
    actions, _, following = choose(world.light, beliefs, rank, tables=blocks)
    successors = plans.pool[world.leads(blocks, actions), following]
    vectors = plan_values(world.dynamics, plans.vectors[successors], actions, blocks)
    _, incumbents = scores.best(shape, layer)
    gains = (beliefs * (vectors - plans.vectors[plans.pool[blocks, incumbents]])).sum(axis=1)
    return _Offers(vectors, actions, following, incumbents, gains)


def _take_on(
    world: World, plans: Archive, scores: Scores, layer: Layer, new: _Offers, margin: Array
) -> tuple[Archive, Scores]:
    """Archive each distinct plan that gains, and put it in the place of the one longest idle."""
    blocks, real = layer.blocks, layer.beliefs.any(axis=1)
    nexts, no_row, no_place = world.leads(blocks, new.actions), len(plans.free), plans.pool.shape[1]
    successors, better = plans.pool[nexts, new.following], new.gains > margin
    beside = jnp.tril((blocks[:, None] == blocks) & better, -1)
    twins = beside & (new.actions[:, None] == new.actions) & (successors[:, None] == successors).all(axis=2)
    kept = better & ~twins.any(axis=1)
    rows = plans.free.at[plans.taken + kept.cumsum() - 1].get(mode="fill", fill_value=no_row)
    kept &= rows < no_row

    followed = jnp.where(real[:, None], new.following, no_place)
    unbeaten = jnp.where(real & ~better, new.incumbents, no_place)
    stamps = plans.stamps.at[nexts, followed].max(plans.now, mode="drop")
    stamps = stamps.at[blocks, unbeaten].max(plans.now, mode="drop")
    idlest = lax.top_k(-of_table(stamps, blocks), len(blocks))[1]
    places = jnp.take_along_axis(idlest, (beside & kept).sum(axis=1, keepdims=True), axis=1)[:, 0]
    rows, places = jnp.where(kept, rows, no_row), jnp.where(kept, places, no_place)
    plans = Archive(
        plans.vectors.at[rows].set(new.vectors, mode="drop"),
        plans.actions.at[rows].set(new.actions, mode="drop"),
        plans.blocks.at[rows].set(blocks, mode="drop"),
        plans.successors.at[rows].set(successors, mode="drop"),
        plans.free,
        plans.taken + kept.sum(dtype=jnp.int32),
        plans.pool.at[blocks, places].set(rows, mode="drop"),
        stamps.at[blocks, places].set(plans.now, mode="drop"),
        plans.now + 1,
    )
    return plans, scores.replacing(blocks, places, new.vectors)

"""Sampling beliefs: along the policy, and as FSVI does (Shani, Brafman and Shimony 2007).

This is the first half of a sweep, and `sweep` names the axes.
"""

import jax
import jax.numpy as jnp
from jax import Array

from pomdpcls._base.devices import in_strides
from pomdpcls.solvers._points.dynamics import advance, highest, of_table
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.lower.state import Archive, Orders, Scores, Shape, World

_Walkers = tuple[Layer, Array, Array]  # where they are, what the policy earns there, and by which plan


def walk(
    world: World,
    plans: Archive,
    scores: Scores,
    roots: tuple[Array, Array],
    orders: Orders,
    shape: Shape,
) -> Layer:
    """Return the beliefs at each step, the start first. A walker starts afresh where nothing is left to gain.

    `roots` has the value and place of the best plan at each start.
    Half of the guided walkers draw a state and act as if they saw it (Shani, Brafman and Shimony 2007).
    """
    each, upper_vectors, light = jnp.arange(shape.walkers, dtype=jnp.int32), world.upper_vectors, world.light
    several = len(world.probabilities) > 1

    def afresh(draws: Array) -> _Walkers:
        drawn = _draw(world.probabilities[None], draws[-2]) if several else 0 * each
        beliefs, blocks = world.starts.take(drawn)
        values, places = (part[drawn] for part in roots)
        return Layer(beliefs.astype(shape.dtype), blocks), values.astype(shape.dtype), places

    def uppers_at(layer: Layer) -> Array:
        return (layer.beliefs[:, None] * of_table(upper_vectors, layer.blocks)).sum(axis=2)

    def act(layer: Layer, values: Array, places: Array, draws: Array) -> Array:
        for_state, for_straying, for_action = draws[:3]
        uppers, if_seen = uppers_at(layer), upper_vectors[layer.blocks, :, _draw(layer.beliefs, for_state)]
        guesses = highest(jnp.where(each[:, None] % 2, uppers, if_seen))[1]
        actions = jnp.where(orders.guided, guesses, plans.actions[plans.pool[layer.blocks, places]])
        # Straying is wasted on an action whose upper bound is below what the policy already earns.
        others = _draw((uppers >= values[:, None]) + 1e-6, for_action)
        straying = for_straying < jnp.where(orders.guided, settings.GUIDED_STRAYING, settings.STRAYING)
        return jnp.where(straying, others, actions)

    def observe(layer: Layer, actions: Array, draws: Array) -> Layer:
        ways = light.ways(layer.blocks, actions)
        predicted = advance(light, layer.beliefs.repeat(light.branches, axis=0), *ways)
        joint = predicted[:, None] * of_table(light.observations, *ways)
        joint = joint.reshape(len(each), -1, predicted.shape[1])
        beliefs = joint[each, seen := _draw(joint.sum(axis=2), draws[-1])]
        beliefs = jnp.where(beliefs < orders.belief_cutoff * beliefs.max(axis=1, keepdims=True), 0, beliefs)
        return Layer(
            beliefs / beliefs.sum(axis=1, keepdims=True), world.leads(layer.blocks, actions)[each, seen]
        )

    def step(number: Array, state: tuple[Layer, _Walkers]) -> tuple[Layer, _Walkers]:
        (trail, walkers), draws = state, orders.draws[number]
        layer = observe(walkers[0], act(*walkers, draws), draws)
        values, places = scores.best(shape, layer)
        going = uppers_at(layer).max(axis=1) - values > settings.RESTART_GAP * orders.gap
        onward = jax.tree.map(
            lambda on, anew: jnp.where(going, on.T, anew.T).T, (layer, values, places), afresh(draws)
        )
        wanted = (going | several) & (number < orders.steps)  # a lone start is met once
        met = onward[0]._replace(beliefs=onward[0].beliefs * wanted[:, None])
        return Layer._make(part.at[number + 1].set(new) for part, new in zip(trail, met, strict=True)), onward

    first = afresh(orders.draws[-1])
    met = first[0].beliefs * ((each == 0) | several)[:, None], first[0].blocks
    trail = Layer._make(jnp.zeros((shape.depth, *part.shape), part.dtype).at[0].set(part) for part in met)
    return _with_given(in_strides(orders.steps, step, (trail, first), shape.stride)[0], orders.given)


def _draw(weights: Array, draws: Array) -> Array:
    """Draw a column for each row, in proportion to its weights."""
    sums = weights.cumsum(axis=1)
    return (sums < (1 - draws[:, None]) * sums[:, -1:]).sum(axis=1, dtype=jnp.int32)


def _with_given(trail: Layer, given: Layer) -> Layer:
    some, last = given.beliefs.any(axis=2), slice(-given.blocks.shape[1], None)
    return Layer(
        trail.beliefs.at[:, last].set(jnp.where(some[..., None], given.beliefs, trail.beliefs[:, last])),
        trail.blocks.at[:, last].set(jnp.where(some, given.blocks, trail.blocks[:, last])),
    )

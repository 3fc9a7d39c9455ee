"""A sweep as one compiled program: sample beliefs along the current policy, then back up from the deepest."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._base.devices import QUICKER_COMPILING
from pomdpcls.solvers._points.diagnosis.beliefs import Level, Moves
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans
from pomdpcls.solvers._points.diagnosis.sampling import first_alike, first_level, next_level
from pomdpcls.solvers._points.diagnosis.tagged import back_up, best_usable
from pomdpcls.solvers._points.dynamics import Dynamics, advance

_MOST_CANDIDATES = 24  # moves tried at a sampled belief
_EXPLORATION = 0.3
_RESUMPTION = 0.5  # the share that goes on testing where the current policy stops


class Store(NamedTuple):
    """Room for plans, of which the first `count` exist."""

    plans: TaggedPlans
    count: Any
    nearness: Any  # (plans,) of those that won at a belief in the last sweep, the least depth; otherwise inf


class Luck(NamedTuple):
    """A sweep's random numbers."""

    power: Any  # () to which the moves' promise is raised
    whims: Any  # (depths, beliefs, moves) factors on that
    draws: Any  # (depths,) from 0 to 1


class _Visit(NamedTuple):
    """A level, ready for its backup."""

    level: Level
    prices: Array  # (beliefs, moves) infinite for the moves that are not tried
    values: Array  # (beliefs,) of the best plan so far
    incumbents: Array  # (beliefs,) and that plan


@partial(jax.jit, donate_argnames="store", compiler_options=QUICKER_COMPILING)
def sweep(dynamics: Dynamics, moves: Moves, root: Level, store: Store, luck: Luck) -> Store:
    """Improve the plans. The best at the root never gets worse."""
    depths, width, _ = luck.whims.shape

    def sample(state: tuple[Array, Level, _Visit]) -> tuple[Array, Level, _Visit]:
        depth, level, visits = state
        visit, level = _visit(
            dynamics, moves, store, level, Luck(luck.power, luck.whims[depth], luck.draws[depth])
        )
        return depth + 1, level, jax.tree.map(lambda every, one: every.at[depth].set(one), visits, visit)

    level = first_level(root, width)
    blank = _Visit(level, jnp.zeros(level.unread.shape), level.weights, jnp.zeros(width, int))
    visits = jax.tree.map(lambda part: jnp.zeros((depths, *part.shape), part.dtype), blank)
    deepest, _, visits = lax.while_loop(
        lambda s: (s[0] < depths) & s[1].weights.any(), sample, (jnp.array(0), level, visits)
    )

    def improve(done: Array, store: Store) -> Store:
        depth = deepest - 1 - done
        return _improve(dynamics, moves, store, jax.tree.map(lambda part: part[depth], visits), depth)

    return lax.fori_loop(0, deepest, improve, store._replace(nearness=jnp.full_like(store.nearness, jnp.inf)))


def _best(dynamics: Dynamics, store: Store, level: Level) -> tuple[Array, Array]:
    values, plans = best_usable(
        store.plans, store.count, level.beliefs[:, None], level.states, dynamics.devices
    )
    return values[:, 0], plans[:, 0]


def _visit(dynamics: Dynamics, moves: Moves, store: Store, level: Level, luck: Luck) -> tuple[_Visit, Level]:
    """Go on from a level, mostly by the planned move and otherwise by a promising one."""
    joint, prices, (values, incumbents) = (
        moves.joint(level),
        moves.prices(level),
        _best(dynamics, store, level),
    )
    every = jnp.arange(prices.shape[1])[None]
    planned = store.plans.actions[incumbents, None] - moves.outcomes.shape[1] == every
    promise = moves.promise(level, joint, prices) ** luck.power * luck.whims
    exploring = jnp.where(planned.any(axis=1, keepdims=True), _EXPLORATION, _RESUMPTION)
    shares = (planned + exploring * promise / promise.sum(axis=1, keepdims=True).clip(1e-300)) * jnp.isfinite(
        prices
    )
    if prices.shape[1] > _MOST_CANDIDATES:
        tried = (lax.top_k(shares.astype(jnp.float32), _MOST_CANDIDATES)[1][:, :, None] == every).any(axis=1)
        prices, shares = jnp.where(tried, prices, jnp.inf), shares * tried
    return _Visit(level, prices, values, incumbents), next_level(
        dynamics, moves, level, every, shares, joint, luck.draws
    )


def _improve(dynamics: Dynamics, moves: Moves, store: Store, visit: _Visit, depth: Array) -> Store:
    """Back up a level against the likeliest successors, and keep the new plans that are better there.

    Those are the verdicts, the next level's winners, the incumbents' successors, and then deeper winners.
    """
    (plans, count, nearness), level, verdicts = store, visit.level, moves.outcomes.shape[1]
    weights = level.weights / level.weights.max()
    distance = jnp.where(nearness == depth + 1, 1.0, 4.0 + nearness).at[:verdicts].set(0.0)
    distance = distance.at[plans.successors[visit.incumbents]].min(3 - weights[:, None].astype(jnp.float32))
    pool = lax.top_k(-distance, verdicts + 2 * len(weights))[1]
    new, values = back_up(
        dynamics, moves, plans.take(pool), len(pool), level.beliefs, level.states, visit.prices
    )
    new = new._replace(successors=pool[new.successors].astype(int))
    better = values > visit.values + 1e-12 * abs(visit.values)
    identities = jnp.column_stack([new.actions, new.successors, new.want]).astype(jnp.uint64)
    factors = np.random.default_rng(0).integers(2**64, size=identities.shape[1], dtype=np.uint64)
    alike = first_alike((identities * factors).sum(axis=1), better)
    kept = better & (alike == jnp.arange(len(alike)))
    rows = jnp.where(kept, count + kept.cumsum() - 1, len(nearness))
    plans = TaggedPlans._make(
        old.at[rows].set(part, mode="drop") for old, part in zip(plans, new, strict=True)
    )
    winners = jnp.where(better, rows[alike], visit.incumbents)
    return Store(plans, count + kept.sum(), nearness.at[winners].set(depth.astype(jnp.float32)))


@partial(jax.jit, static_argnames="width", compiler_options=QUICKER_COMPILING)
def mean_cost(dynamics: Dynamics, moves: Moves, root: Level, store: Store, draws: Array, width: int) -> Array:
    """Return the policy's expected cost: exact while no depth has more than `width` paths, and else unbiased.

    Each step adds its price and the change in the cost of stopping, so only these small terms are sampled.
    """

    def stopping(masses: Array) -> Array:
        return (masses @ moves.outcomes).min(axis=-1)

    def step(state: tuple[Array, Level, Array]) -> tuple[Array, Level, Array]:
        depth, level, total = state
        made = store.plans.actions[_best(dynamics, store, level)[1]] - moves.outcomes.shape[1]
        going, made, each = made >= 0, made.clip(0), jnp.arange(width)
        predicted = advance(dynamics, level.beliefs, None, made)
        joint = jnp.einsum(
            "nrs,nsc->nrc", dynamics.observations[0, made], predicted[:, :, None] * moves.labels
        )
        prices = moves.price_list.prices(level.done)[each, moves.tests[made]]
        changes = prices + stopping(joint).sum(axis=1) - stopping(level.beliefs @ moves.labels)
        onward = next_level(
            dynamics, moves, level, made[:, None], going[:, None], joint[:, None], draws[depth]
        )
        return depth + 1, onward, total + level.weights @ jnp.where(going, changes, 0)

    start = jnp.array(0), first_level(root, width), stopping(root.beliefs @ moves.labels)[0]
    return lax.while_loop(lambda state: state[1].weights.any(), step, start)[2]

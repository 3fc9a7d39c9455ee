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
from pomdpcls.solvers._points.diagnosis.tagged import Candidates, back_up, best_usable
from pomdpcls.solvers._points.dynamics import Dynamics

_MOST_CANDIDATES = 8  # moves tried at a sampled belief
_EXPLORATION = 0.3
_RESUMPTION = 0.5  # the share that goes on testing where the current policy stops


class Store(NamedTuple):
    """Room for plans, of which the first `count` exist."""

    plans: TaggedPlans
    count: Any
    nearness: Any  # (plans,) of those that won at a belief in the last sweep, the least depth; otherwise inf


class RandomDraws(NamedTuple):
    """A sweep's random numbers."""

    power: Any  # () to which the moves' promise is raised
    perturbations: Any  # (depths, beliefs, moves) factors on that
    draws: Any  # (depths,) from 0 to 1


class _Visit(NamedTuple):
    """A level, ready for its backup."""

    level: Level
    candidates: Candidates
    values: Array  # (beliefs,) of the best plan so far
    incumbents: Array  # (beliefs,) and that plan


@partial(jax.jit, donate_argnames="store", compiler_options=QUICKER_COMPILING)
def sweep(dynamics: Dynamics, moves: Moves, root: Level, store: Store, drawn: RandomDraws) -> Store:
    """Improve the plans. The best at the root never gets worse."""
    depths, width, _ = drawn.perturbations.shape

    def sample(state: tuple[Array, Level, _Visit]) -> tuple[Array, Level, _Visit]:
        depth, level, visits = state
        now = RandomDraws(drawn.power, drawn.perturbations[depth], drawn.draws[depth])
        visit, level = _visit(dynamics, moves, store, level, now)
        return depth + 1, level, jax.tree.map(lambda every, one: every.at[depth].set(one), visits, visit)

    level = first_level(root, width)
    tried = jnp.zeros((width, _candidates(moves)), jnp.int32)
    blank = _Visit(level, Candidates(tried, tried.astype(float)), level.weights, jnp.zeros(width, int))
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
        store.plans, store.count, level.beliefs[:, None], level.states[:, None], dynamics.devices
    )
    return values[:, 0], plans[:, 0]


def _visit(
    dynamics: Dynamics, moves: Moves, store: Store, level: Level, drawn: RandomDraws
) -> tuple[_Visit, Level]:
    """Go on from a level, mostly by the planned move and otherwise by a promising one."""
    joint, prices = moves.joint(level), moves.prices(level)
    values, incumbents = _best(dynamics, store, level)
    planned = store.plans.actions[incumbents, None] - moves.outcomes.shape[1] == jnp.arange(prices.shape[1])
    promise = moves.promise(level, joint, prices) ** drawn.power * drawn.perturbations
    exploring = jnp.where(planned.any(axis=1, keepdims=True), _EXPLORATION, _RESUMPTION)
    shares = planned + exploring * promise / promise.sum(axis=1, keepdims=True).clip(1e-300)
    shares *= jnp.isfinite(prices)
    tried = lax.top_k(shares.astype(jnp.float32), _candidates(moves))[1].sort(axis=1)
    shares, prices, joint = (part[jnp.arange(len(tried))[:, None], tried] for part in (shares, prices, joint))
    onward = next_level(dynamics, moves, level, tried, shares, joint, drawn.draws)
    return _Visit(level, Candidates(tried, prices), values, incumbents), onward


def _candidates(moves: Moves) -> int:
    return min(len(moves.tests), _MOST_CANDIDATES)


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
        dynamics,
        moves,
        plans.take(pool),
        len(pool),
        level.beliefs,
        level.states,
        visit.candidates,
        jnp.float32,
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

"""The backup of a diagnosis, on the device: a plan may follow a move only in the cost states of its tag."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._base.devices import Devices, over_rows
from pomdpcls.solvers._points.backup import choose
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace, Moves
from pomdpcls.solvers._points.diagnosis.plans import TaggedPlans
from pomdpcls.solvers._points.dynamics import Dynamics, highest, plan_values
from pomdpcls.solvers._points.placement import prepare

# (rows, plans) that are scored at once. On a CPU the scores stay in a core's cache.
_CPU_TILE, _ACCELERATOR_TILE = (512, 384), (2**15, 4096)


def dynamics_of(space: BeliefSpace, devices: Devices) -> Dynamics:
    """Put the model on the devices, with the moves for actions. Prices come as a bonus."""
    hidden, columns = space.hidden, space.tariff.move_columns
    transitions = None if hidden.transitions is None else hidden.transitions[columns]
    rewards = np.zeros((len(columns), len(hidden.start)))
    return prepare(transitions, hidden.emissions[columns], rewards, dtype=np.float64, devices=devices)


def best_usable(
    plans: TaggedPlans, count: Any, rows: Array, states: Array, devices: Devices
) -> tuple[Array, Array]:
    """The highest product of each of `rows` (N, R, S) with a plan that its cost state (N, R, words) allows.

    Return it with that plan, both (N, R). Rows of zeros, and plans past `count`, take next to no time.
    """
    height, span = _CPU_TILE if devices[0].platform == "cpu" else _ACCELERATOR_TILE
    (size, results, _), span = rows.shape, min(span, len(plans.actions))
    height, live = max(1, min(size, height // results)), rows.any(axis=(1, 2))
    order = jnp.nonzero(live, size=size + -size % height, fill_value=size)[0]

    def some_rows(tile: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        which = lax.dynamic_slice_in_dim(order, tile * height, height)
        factors, tags = (part.at[which].get(mode="clip") for part in (rows, states))
        factors, tags = factors.reshape(height * results, -1), lax.collapse(tags, 0, 2)

        def some_plans(part: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            first = jnp.minimum(part * span, len(plans.actions) - span)
            vectors, mask, want = (
                lax.dynamic_slice_in_dim(f, first, span) for f in (plans.vectors, plans.mask, plans.want)
            )
            scores = vectors @ factors.T
            for word in range(mask.shape[1]):
                scores = jnp.where(
                    mask[:, word, None] & tags[:, word] == want[:, word, None], scores, -jnp.inf
                )
            values, places = highest(scores, 0)
            return jnp.maximum(values, best[0]), jnp.where(values > best[0], first + places, best[1])

        nothing = jnp.full(len(factors), -jnp.inf, rows.dtype), jnp.zeros(len(factors), int)
        values, places = (
            p.reshape(height, results)
            for p in lax.fori_loop(0, _tiles(count, len(plans.actions), span), some_plans, nothing)
        )
        return found[0].at[which].set(values, mode="drop"), found[1].at[which].set(places, mode="drop")

    nothing = jnp.zeros((size, results), rows.dtype), jnp.zeros((size, results), int)
    return lax.fori_loop(0, _tiles(live.sum(), size, height), some_rows, nothing)


def _tiles(used: Any, room: int, tile: int) -> Any:
    """Return the tiles in use: a constant if there is only one, so that a GPU need not wait for the host."""
    return 1 if room <= tile else -(-used // tile)


class Candidates(NamedTuple):
    """The moves that are tried at each belief, in rising order. Both fields are (beliefs, some)."""

    moves: Any
    prices: Any  # infinite for one that is not open


def back_up(
    dynamics: Dynamics,
    moves: Moves,
    pool: TaggedPlans,
    count: Any,
    beliefs: Array,
    states: Array,
    candidates: Candidates,
    rough: Any = np.float64,
) -> tuple[TaggedPlans, Array]:
    """Return the best plan at each belief that makes a move and then follows the `pool`, and its value.

    Plans are ranked in a `rough` type, and their vectors are exact. The value is -inf where no move is open.
    """

    def on_device(common: tuple[Dynamics, Moves, TaggedPlans, Any], rows: tuple[Any, ...]) -> Any:
        (dynamics, moves, pool, count), (beliefs, states, (tried, prices)) = common, rows
        each = jnp.arange(len(beliefs))
        prices = jnp.full((len(each), len(moves.tests)), jnp.inf).at[each[:, None], tried].set(prices)

        def rank(predicted: Array, likelihoods: Array) -> tuple[Array, Array]:
            joint = predicted[each[:, None], tried, None].astype(rough) * likelihoods[0].astype(rough)[tried]
            after, ranked = (
                states[:, None, None] | moves.marks[tried],
                pool._replace(vectors=pool.vectors.astype(rough)),
            )
            found = best_usable(
                ranked, count, lax.collapse(joint, 0, 2), lax.collapse(after, 0, 2), dynamics.devices
            )
            values, places = (
                jnp.zeros((*prices.shape, joint.shape[2]), part.dtype)
                .at[each[:, None], tried]
                .set(part.reshape(joint.shape[:3]))
                for part in found
            )
            return values, places

        made, values, successors = choose(dynamics, beliefs, rank, -moves.expected(beliefs, prices))
        open_ = jnp.isfinite(values)
        paid = jnp.where(open_, prices[each, made], 0)[:, None] * moves.present.T[made]
        vectors = plan_values(dynamics, pool.vectors[successors], made) - paid
        mask = jnp.bitwise_or.reduce(pool.mask[successors], axis=1) | moves.dependencies[made]
        plans = TaggedPlans(
            vectors, made.astype(int) + moves.outcomes.shape[1], mask, mask & states, successors
        )
        return plans, jnp.where(open_, (beliefs * vectors).sum(axis=1), -jnp.inf)

    return over_rows(on_device, dynamics.devices)(
        (dynamics, moves, pool, count), (beliefs, states, candidates)
    )

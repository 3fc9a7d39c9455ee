"""The likelihood of sequences: under a mixture, whose state stays put, and under the paper's chain.

The emissions of the `Parameters` here are the families' coefficients.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from pomdpcls.models._em.blocks import Blocks
from pomdpcls.models._em.emissions import TINY, Emissions, floored_log
from pomdpcls.models._em.parameters import Parameters


def mixture_log_likelihoods(parameters: Parameters, families: Emissions, blocks: Blocks) -> Array:
    """Return log P(results | class) of each sequence: (blocks, width)."""
    coefficients = parameters.emissions[blocks.classes[:, None], blocks.columns]
    shown = families.statistics(blocks.readings, blocks.columns, coefficients.shape[-1])
    factors = lax.collapse(shown, 1, 3), lax.collapse(coefficients.swapaxes(2, 3), 1, 3)
    joint = jnp.einsum("gkb,gks->gbs", *factors, precision="highest")  # the fastest layout on a CPU
    start = parameters.start[blocks.classes, None]
    return jax.nn.logsumexp(jnp.where(start > 0, joint + floored_log(start), -jnp.inf), axis=2)


def forward_step(beliefs: Array, transitions: Array, likelihoods: Array, gaps: Array) -> Array:
    """Return `BayesFilter.joint` of each block's beliefs (blocks, states, width); a gap changes none."""
    moved = jnp.einsum("gst,gsb->gtb", transitions, beliefs, precision="highest")
    return jnp.where(gaps[:, None], beliefs, moved * likelihoods)


def chain_log_likelihoods(parameters: Parameters, families: Emissions, blocks: Blocks) -> Array:
    """Return log P(results | class, order) of each sequence (the paper's equations 2 and 3)."""

    def step(beliefs: Array, event: tuple[Array, ...]) -> tuple[Array, Array]:
        transitions, coefficients, columns, readings = event
        likelihoods, shift = _likelihoods(families, coefficients, columns, readings)
        joint = forward_step(beliefs, transitions, likelihoods, jnp.isnan(readings))
        # Any scale keeps the numbers in range and is undone below, so it need not be differentiated.
        scale = lax.stop_gradient(jnp.maximum(joint.sum(axis=1), TINY))
        return joint * (1 / scale)[:, None], jnp.log(scale) + shift

    at = (blocks.classes, blocks.columns.T)
    start = jnp.repeat(parameters.start[blocks.classes, :, None], blocks.weights.shape[1], axis=2)
    events = parameters.transitions[at], parameters.emissions[at], at[1], blocks.readings.swapaxes(0, 1)
    ends, scales = lax.scan(step, start, events)
    return floored_log(ends.sum(axis=1)) + scales.sum(axis=0)


def _likelihoods(
    families: Emissions, coefficients: Array, columns: Array, readings: Array
) -> tuple[Array, Array | float]:
    """Return each state's likelihood (blocks, states, width), and the logarithm of a factor taken out."""
    shown = families.statistics(readings, columns, coefficients.shape[-1])
    if families.floors is None:  # each reading picks one coefficient, so only those need an exponential
        return jnp.einsum("gsz,gzb->gsb", jnp.exp(coefficients), shown, precision="highest"), 0.0
    logs = jnp.einsum("gsz,gzb->gsb", coefficients, shown, precision="highest")
    shift = lax.stop_gradient(logs.max(axis=1))
    return jnp.exp(logs - shift[:, None]), shift

"""The likelihood of sequences: under a mixture, whose state stays put, and under the paper's chain."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from pomdpcls.models._rdbc.blocks import Blocks
from pomdpcls.models._rdbc.parameters import Parameters

TINY = 1e-100  # stands for a probability of 0; the derivative of its logarithm is still finite


def floored_log(probabilities: Any) -> Any:
    """Return logarithms that are finite at 0, in NumPy or in JAX."""
    return probabilities.__array_namespace__().log(probabilities.clip(TINY))


def mixture_log_likelihoods(parameters: Parameters, blocks: Blocks) -> Array:
    """Return log P(results | class) of each sequence: (blocks, width)."""
    logs = floored_log(parameters.emissions)[blocks.classes[:, None], blocks.columns]
    shown = jax.nn.one_hot(blocks.codes, logs.shape[-1], dtype=logs.dtype, axis=2)
    joint = jnp.einsum("glsz,glzb->gsb", logs, shown, precision="highest")
    start = parameters.start[blocks.classes, :, None]
    return jax.nn.logsumexp(jnp.where(start > 0, joint + floored_log(start), -jnp.inf), axis=1)


def forward_step(beliefs: Array, transitions: Array | None, emissions: Array, codes: Array) -> Array:
    """Return `BayesFilter.joint` of each block's beliefs (blocks, states, width); a gap changes none."""
    moved = beliefs
    if transitions is not None:
        moved = jnp.einsum("gst,gsb->gtb", transitions, beliefs, precision="highest")
    shown = jax.nn.one_hot(codes, emissions.shape[-1], dtype=beliefs.dtype, axis=1)
    joint = moved * jnp.einsum("gsz,gzb->gsb", emissions, shown, precision="highest")
    return jnp.where(codes[:, None] < 0, beliefs, joint)


def chain_log_likelihoods(parameters: Parameters, blocks: Blocks) -> Array:
    """Return log P(results | class, order) of each sequence (the paper's equations 2 and 3)."""

    def step(beliefs: Array, reading: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        joint = forward_step(beliefs, *reading)
        # Any scale keeps the numbers in range and is undone below, so it need not be differentiated.
        scale = lax.stop_gradient(jnp.maximum(joint.sum(axis=1), TINY))
        return joint * (1 / scale)[:, None], scale

    at = (blocks.classes, blocks.columns.T)
    start = jnp.repeat(parameters.start[blocks.classes, :, None], blocks.weights.shape[1], axis=2)
    readings = (parameters.transitions[at], parameters.emissions[at], blocks.codes.swapaxes(0, 1))
    ends, scales = lax.scan(step, start, readings)
    return floored_log(ends.sum(axis=1)) + jnp.log(scales).sum(axis=0)

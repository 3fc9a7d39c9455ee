"""The order-invariant RDBC: a case keeps one hidden state, so each class is a mixture of naive Bayes."""

import jax
import jax.numpy as jnp
from jax import Array

from pomdpcls.models._rdbc.blocks import Blocks
from pomdpcls.models._rdbc.parameters import Parameters

TINY = 1e-100  # stands for a probability of 0; the derivative of its logarithm is still finite


def floored_log(probabilities: Array) -> Array:
    """Return logarithms that are finite at 0."""
    return jnp.log(jnp.maximum(probabilities, TINY))


def mixture_log_likelihoods(parameters: Parameters, blocks: Blocks) -> Array:
    """Return log P(results | class) of each sequence: (blocks, width)."""
    logs = floored_log(parameters.emissions)[blocks.classes[:, None], blocks.columns]
    shown = jax.nn.one_hot(blocks.codes, logs.shape[-1], dtype=logs.dtype, axis=2)
    joint = jnp.einsum("glsz,glzb->gsb", logs, shown, precision="highest")
    start = parameters.start[blocks.classes, :, None]
    return jax.nn.logsumexp(jnp.where(start > 0, joint + floored_log(start), -jnp.inf), axis=1)

"""Expectation-maximisation for both forms of the RDBC, as one compiled loop.

The expected count of an event is its probability times the derivative of the log-likelihood by that
probability, so differentiating the forward pass gives the backward pass of Baum and Welch.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._bins import Floats
from pomdpcls._devices import Devices, over_rows, replicate, shard_rows
from pomdpcls.models._rdbc_blocks import Blocks, pack
from pomdpcls.models._rdbc_mixture import TINY, floored_log, mixture_log_likelihoods
from pomdpcls.models._rdbc_parameters import Parameters, initial


class Fit(NamedTuple):
    """Where EM ended, and the way there."""

    parameters: Parameters
    history: Floats  # (iterations, classes) log-likelihood plus log prior, before each update


class EM:
    """EM on one set of sequences, which are spread over the devices once."""

    def __init__(self, blocks: Blocks, devices: Devices) -> None:
        self._devices, self._cases = devices, float(blocks.weights.sum())
        with jax.enable_x64(True):
            self._chunks = shard_rows(pack(blocks, len(devices)), devices)

    def run(self, start: Parameters, prior: Parameters, tolerance: float, iterations: int) -> Fit:
        """Iterate from `start` until the objective gains less than `tolerance` per case."""
        with jax.enable_x64(True):
            start, prior = replicate((start, prior), self._devices)
            ended = _iterate(start, prior, self._chunks, tolerance * self._cases, iterations, self._devices)
            count, parameters, history = jax.device_get(ended)
        return Fit(parameters, history[:count])

    def best_of(
        self, restarts: int, prior: Parameters, tolerance: float, iterations: int, random: np.random.Generator
    ) -> Fit:
        """Run from several random starts. Classes share no parameter, so each keeps its own best run."""
        fits = [self.run(initial(prior, random), prior, tolerance, iterations) for _ in range(restarts)]
        winners = np.argmax([fit.history[-1] for fit in fits], axis=0)
        classes, longest = np.arange(len(winners)), max(len(fits[winner].history) for winner in winners)
        histories = np.stack([fit.history.take(range(longest), axis=0, mode="clip") for fit in fits])
        parameters = jax.tree.map(
            lambda *runs: np.stack(runs)[winners, classes], *(f.parameters for f in fits)
        )
        return Fit(parameters, histories[winners, :, classes].T)

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Return the log-likelihood of each class's sequences."""
        with jax.enable_x64(True):
            return np.asarray(_expect(replicate(parameters, self._devices), self._chunks, self._devices)[0])


def chain_log_likelihoods(parameters: Parameters, blocks: Blocks) -> Array:
    """Return log P(results | class, order) of each sequence (the paper's equations 2 and 3)."""

    def step(beliefs: Array, reading: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        transitions, emissions, codes = reading
        shown = jax.nn.one_hot(codes, emissions.shape[-1], dtype=beliefs.dtype, axis=1)
        joint = jnp.einsum("gst,gsb->gtb", transitions, beliefs, precision="highest")
        joint *= jnp.einsum("gsz,gzb->gsb", emissions, shown, precision="highest")
        chances = jnp.where(codes < 0, 1, jnp.maximum(joint.sum(axis=1), TINY))
        return jnp.where(codes[:, None] < 0, beliefs, joint * (1 / chances)[:, None]), jnp.log(chances)

    at = (blocks.classes, blocks.columns.T)
    start = jnp.repeat(parameters.start[blocks.classes, :, None], blocks.weights.shape[1], axis=2)
    readings = (parameters.transitions[at], parameters.emissions[at], blocks.codes.swapaxes(0, 1))
    return lax.scan(step, start, readings)[1].sum(axis=0)


@partial(jax.jit, static_argnames=("iterations", "devices"))
def _iterate(
    start: Parameters, prior: Parameters, chunks: Blocks, tolerance: float, iterations: int, devices: Devices
) -> tuple[Array, Parameters, Array]:
    def improving(state: tuple[Array, Parameters, Array]) -> Array:
        count, _, history = state
        return (count < iterations) & (
            (count < 2) | ((history[count - 1] - history[count - 2]).sum() >= tolerance)
        )

    def update(state: tuple[Array, Parameters, Array]) -> tuple[Array, Parameters, Array]:
        count, parameters, history = state
        likelihoods, counts = _expect(parameters, chunks, devices)
        objective = likelihoods + log_prior(parameters, prior)
        updated = jax.tree.map(_maximise, counts, prior)
        if parameters.transitions is not None:
            updated = updated._replace(start=parameters.start)  # the paper keeps it uniform
        return count + 1, updated, history.at[count].set(objective)

    return lax.while_loop(improving, update, (jnp.array(0), start, jnp.zeros((iterations, len(start.start)))))


def log_prior(parameters: Parameters, prior: Parameters) -> Array:
    """Return each class's log prior, up to a constant."""
    terms = jax.tree.map(lambda p, n: (n * floored_log(p)).reshape(len(p), -1).sum(axis=1), parameters, prior)
    return jnp.stack(jax.tree.leaves(terms)).sum(axis=0)


def _maximise(counts: Array, prior: Array) -> Array:
    return (counts + prior) / jnp.maximum((counts + prior).sum(axis=-1, keepdims=True), TINY)


@partial(jax.jit, static_argnames="devices")
def _expect(parameters: Parameters, chunks: Blocks, devices: Devices) -> tuple[Array, Parameters]:
    """Return each class's log-likelihood and the expected counts."""
    shares = over_rows(_expect_on_device, devices)(parameters, chunks)
    likelihoods, slopes = jax.tree.map(lambda share: share.sum(axis=0), shares)
    return likelihoods, jax.tree.map(jnp.multiply, parameters, slopes)


def _expect_on_device(parameters: Parameters, chunks: Blocks) -> tuple[Array, Parameters]:
    form = mixture_log_likelihoods if parameters.transitions is None else chain_log_likelihoods
    classes = len(parameters.start)

    def likelihood(parameters: Parameters, blocks: Blocks) -> tuple[Array, Array]:
        totals = (form(parameters, blocks) * blocks.weights).sum(axis=1)
        return totals.sum(), jax.ops.segment_sum(totals, blocks.classes, classes)

    def add(chunk: Array, sums: tuple[Array, Parameters]) -> tuple[Array, Parameters]:
        blocks = jax.tree.map(lambda array: array[chunk], chunks)
        slopes, totals = jax.grad(likelihood, has_aux=True)(parameters, blocks)
        return jax.tree.map(jnp.add, sums, (totals, slopes))

    nothing = (jnp.zeros(classes), jax.tree.map(jnp.zeros_like, parameters))
    sums = lax.fori_loop(0, chunks.weights.any(axis=(1, 2)).sum(), add, nothing)
    return jax.tree.map(lambda array: array[None], sums)

"""Expectation-maximisation for both forms of the RDBC, as one compiled loop.

The expected count of an event is its probability times the derivative of the log-likelihood by that
probability, so differentiating the forward pass gives the backward pass of Baum and Welch.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._base import all_or_nothing
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import Devices, over_rows, replicate, shard_rows
from pomdpcls.models._rdbc.blocks import Blocks, pack
from pomdpcls.models._rdbc.likelihood import TINY, chain_log_likelihoods, floored_log, mixture_log_likelihoods
from pomdpcls.models._rdbc.parameters import Parameters, side_by_side


class Fit(NamedTuple):
    """Where EM ended, and the way there."""

    parameters: Parameters
    history: Floats  # (iterations, classes) log-likelihood plus log prior, before each update


class _Data(NamedTuple):
    chunks: Blocks
    blur: Array | None


class EM:
    """EM on one set of sequences, which are spread over the devices once."""

    def __init__(self, blocks: Blocks, devices: Devices, blur: Floats | None = None) -> None:
        """`blur` (columns, results, results) says what share of a case each result counts for."""
        self._devices, self._cases = devices, float(blocks.weights.sum())
        with all_or_nothing(hold=True), jax.enable_x64(True):
            self._data = _Data(shard_rows(pack(blocks, len(devices)), devices), replicate(blur, devices))

    def run(self, start: Parameters, prior: Parameters, tolerance: float, iterations: int) -> Fit:
        """Iterate from `start` until the objective gains less than `tolerance` per case."""
        with all_or_nothing(hold=True), jax.enable_x64(True):
            start, prior = replicate((start, prior), self._devices)
            ended = _iterate(start, prior, self._data, tolerance * self._cases, iterations, self._devices)
            count, parameters, history = jax.device_get(ended)
        return Fit(parameters, history[:count])

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Return the log-likelihood of each class's sequences."""
        with all_or_nothing(hold=True), jax.enable_x64(True):
            return np.asarray(_expect(replicate(parameters, self._devices), self._data, self._devices)[0])


def combined(fits: Sequence[Fit], average: bool) -> Fit:
    """Return the mean of several runs, or each class's best run, since classes share no parameter."""
    longest = max(len(fit.history) for fit in fits)
    histories = np.stack([fit.history.take(range(longest), axis=0, mode="clip") for fit in fits])
    runs = [fit.parameters for fit in fits]
    if average:
        return Fit(side_by_side(runs), histories.mean(axis=0))
    winners, classes = histories[:, -1].argmax(axis=0), np.arange(histories.shape[2])
    best = jax.tree.map(lambda *arrays: np.stack(arrays)[winners, classes], *runs)
    return Fit(best, histories[winners, :, classes].T)


@partial(jax.jit, static_argnames=("iterations", "devices"))
def _iterate(
    start: Parameters, prior: Parameters, data: _Data, tolerance: float, iterations: int, devices: Devices
) -> tuple[Array, Parameters, Array]:
    def improving(state: tuple[Array, Parameters, Array]) -> Array:
        count, _, history = state
        gain = (history[count - 1] - history[count - 2]).sum()
        return (count < iterations) & ((count < 2) | (gain >= tolerance))

    def update(state: tuple[Array, Parameters, Array]) -> tuple[Array, Parameters, Array]:
        count, parameters, history = state
        likelihoods, counts = _expect(parameters, data, devices)
        objective = likelihoods + log_prior(parameters, prior)
        return count + 1, maximised(parameters, counts, prior), history.at[count].set(objective)

    return lax.while_loop(improving, update, (jnp.array(0), start, jnp.zeros((iterations, len(start.start)))))


def log_prior(parameters: Parameters, prior: Parameters) -> Any:
    """Return each class's log prior, up to a constant. This and the next two also run on NumPy's arrays."""
    terms = jax.tree.map(lambda p, n: (n * floored_log(p)).reshape(len(p), -1).sum(axis=1), parameters, prior)
    return sum(jax.tree.leaves(terms))


def maximised(parameters: Parameters, counts: Parameters, prior: Parameters) -> Parameters:
    """Return the likeliest parameters. A chain's start stays uniform, as in the paper."""
    totals = jax.tree.map(operator.add, counts, prior)
    found = jax.tree.map(lambda total: total / total.sum(axis=-1, keepdims=True).clip(TINY), totals)
    return found if parameters.transitions is None else found._replace(start=parameters.start)


def expected_counts(
    parameters: Parameters,
    blur: Any,
    differentiate: Callable[[Parameters], tuple[Any, Parameters]],
    einsum: Callable[..., Any],
) -> tuple[Any, Parameters]:
    """Return each class's log-likelihood and the expected counts, given a way to the likelihood's slopes.

    A blurred result's log-probability is the weighted mean of its neighbours'. That is still linear in the
    logarithms, so the objective never falls.
    """
    if blur is not None:
        logs = einsum("casy,azy->casz", floored_log(parameters.emissions), blur)
        parameters = parameters._replace(emissions=logs.__array_namespace__().exp(logs))
    likelihoods, slopes = differentiate(parameters)
    counts = jax.tree.map(operator.mul, parameters, slopes)
    if blur is not None:
        counts = counts._replace(emissions=einsum("casz,azy->casy", counts.emissions, blur))
    return likelihoods, counts


@partial(jax.jit, static_argnames="devices")
def _expect(parameters: Parameters, data: _Data, devices: Devices) -> tuple[Array, Parameters]:
    def differentiate(parameters: Parameters) -> tuple[Array, Parameters]:
        shares = over_rows(_expect_on_device, devices)(parameters, data.chunks)
        return jax.tree.map(lambda share: share.sum(axis=0), shares)

    return expected_counts(parameters, data.blur, differentiate, partial(jnp.einsum, precision="highest"))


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

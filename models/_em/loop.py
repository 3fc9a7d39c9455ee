"""Expectation-maximisation (Baum and Welch) for hidden states, whatever they emit, as one compiled loop.

The expected count of an event is its probability times the derivative of the log-likelihood by that
probability, so differentiating the forward pass gives the backward pass of Baum and Welch. Sequences without
a class are shared among the classes in the same way (Nigam, McCallum, Thrun and Mitchell 2000).
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._base import all_or_nothing
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import Devices, over_rows, replicate, shard_rows
from pomdpcls.models._em.blocks import Blocks, pack
from pomdpcls.models._em.emissions import Emissions, floored_log, shares
from pomdpcls.models._em.likelihood import chain_log_likelihoods, mixture_log_likelihoods
from pomdpcls.models._em.parameters import Parameters, side_by_side

_USUAL_HISTORY = 256  # runs that are allowed fewer iterations share their compiled code


class Fit(NamedTuple):
    """Where EM ended, and the way there."""

    parameters: Parameters
    history: Floats  # (iterations, classes) log-likelihood plus log prior, before each update


class _Data(NamedTuple):
    labelled: Blocks
    unlabelled: Blocks | None
    families: Emissions
    learns_start: Any


class EM:
    """EM on one set of sequences, which are spread over the devices once.

    With `unlabelled` sequences the parameters must have a `prevalence`.
    """

    def __init__(
        self,
        blocks: Blocks,
        devices: Devices,
        families: Emissions = Emissions(),  # noqa: B008 (it cannot change)
        unlabelled: Blocks | None = None,
        learns_start: bool = True,
    ) -> None:
        self._devices, parts = devices, (blocks, unlabelled)
        self._cases = sum(float(part.weights.sum()) for part in parts if part)
        with all_or_nothing(hold=True), jax.enable_x64(True):
            packed = shard_rows([part and pack(part, len(devices)) for part in parts], devices)
            self._data = _Data._make([*packed, *replicate((families, learns_start), devices)])

    def run(self, start: Parameters, prior: Parameters, tolerance: float, iterations: int) -> Fit:
        """Iterate from `start` until the objective gains less than `tolerance` per case."""
        with all_or_nothing(hold=True), jax.enable_x64(True):
            start, prior = replicate((start, prior), self._devices)
            history = np.zeros((max(iterations, _USUAL_HISTORY), len(start.start)))
            limits = tolerance * self._cases, iterations
            ended = _iterate(start, prior, self._data, limits, history, self._devices)
            count, parameters, history = jax.device_get(ended)
        return Fit(parameters, history[:count])

    def log_likelihoods(self, parameters: Parameters) -> Floats:
        """Return the log-likelihood of each class's sequences, with an equal share of the others'."""
        with all_or_nothing(hold=True), jax.enable_x64(True):
            return np.asarray(_expect(replicate(parameters, self._devices), self._data, self._devices)[0])


def combined(fits: Sequence[Fit], average: bool) -> Fit:
    """Return the mean of several runs, or the best. Classes that share no sequence each take their own."""
    longest = max(len(fit.history) for fit in fits)
    histories = np.stack([fit.history.take(range(longest), axis=0, mode="clip") for fit in fits])
    runs = [fit.parameters for fit in fits]
    if average:
        return Fit(side_by_side(runs), histories.mean(axis=0))
    if runs[0].prevalence is not None:
        return fits[histories[:, -1].sum(axis=1).argmax()]
    winners, classes = histories[:, -1].argmax(axis=0), np.arange(histories.shape[2])
    best = jax.tree.map(lambda *arrays: np.stack(arrays)[winners, classes], *runs)
    return Fit(best, histories[winners, :, classes].T)


@partial(jax.jit, static_argnames="devices")
def _iterate(
    start: Parameters,
    prior: Parameters,
    data: _Data,
    limits: tuple[float, int],
    history: Any,
    devices: Devices,
) -> tuple[Array, Parameters, Array]:
    tolerance, iterations = limits

    def improving(state: tuple[Array, Parameters, Array]) -> Array:
        count, _, history = state
        gain = (history[count - 1] - history[count - 2]).sum()
        return (count < iterations) & ((count < 2) | (gain >= tolerance))

    def update(state: tuple[Array, Parameters, Array]) -> tuple[Array, Parameters, Array]:
        count, parameters, history = state
        likelihoods, counts = _expect(parameters, data, devices)
        objective = likelihoods + log_prior(parameters, prior, data.families)
        found = maximised(counts, prior, data.families)
        found = found._replace(start=jnp.where(data.learns_start, found.start, parameters.start))
        return count + 1, found, history.at[count].set(objective)

    return lax.while_loop(improving, update, (jnp.array(0), start, history))


def log_prior(parameters: Parameters, prior: Parameters, families: Emissions) -> Any:
    """Return each class's log prior, up to a constant. This and the next two also run on NumPy's arrays."""
    logs = jax.tree.map(floored_log, parameters)
    logs = logs._replace(emissions=families.sharp_coefficients(parameters.emissions))
    terms = jax.tree.map(lambda log, count: (count * log).reshape(len(log), -1).sum(axis=1), logs, prior)
    return sum(jax.tree.leaves(terms))


def maximised(counts: Parameters, prior: Parameters, families: Emissions) -> Parameters:
    """Return the likeliest parameters."""
    totals = jax.tree.map(operator.add, counts, prior)
    return jax.tree.map(shares, totals)._replace(emissions=families.maximised(totals.emissions))


def expected_counts(parameters: Parameters, slopes: Parameters, families: Emissions) -> Parameters:
    """Return the counts, given the log-likelihood's derivatives. Those of emissions are by coefficient."""
    return jax.tree.map(operator.mul, parameters, slopes)._replace(
        emissions=families.counts(slopes.emissions)
    )


@partial(jax.jit, static_argnames="devices")
def _expect(parameters: Parameters, data: _Data, devices: Devices) -> tuple[Array, Parameters]:
    with jax.default_matmul_precision("highest"):
        given = parameters._replace(emissions=data.families.coefficients(parameters.emissions))
        parts = over_rows(_expect_on_device, devices)((given, data.families), data[:2])
        likelihoods, slopes = jax.tree.map(lambda part: part.sum(axis=0), parts)
        return likelihoods, expected_counts(parameters, slopes, data.families)


def _expect_on_device(
    model: tuple[Parameters, Emissions], chunks: tuple[Blocks, Blocks | None]
) -> tuple[Array, Parameters]:
    (parameters, families), classes = model, len(model[0].start)
    form = mixture_log_likelihoods if parameters.transitions is None else chain_log_likelihoods

    def joint(parameters: Parameters, blocks: Blocks) -> Array:
        logs, prevalence = form(parameters, families, blocks), parameters.prevalence
        return logs if prevalence is None else logs + floored_log(prevalence)[blocks.classes, None]

    def labelled(parameters: Parameters, blocks: Blocks) -> tuple[Array, Array]:
        totals = (joint(parameters, blocks) * blocks.weights).sum(axis=1)
        return totals.sum(), jax.ops.segment_sum(totals, blocks.classes, classes)

    def unlabelled(parameters: Parameters, blocks: Blocks) -> tuple[Array, Array]:
        as_each = jax.vmap(lambda label: joint(parameters, blocks._replace(classes=blocks.classes + label)))
        total = (jax.nn.logsumexp(as_each(jnp.arange(classes)), axis=0) * blocks.weights).sum()
        return total, jnp.full(classes, total / classes)

    def add(likelihood: Any, own: Blocks, chunk: Array, sums: Any) -> tuple[Array, Parameters]:
        blocks = jax.tree.map(lambda array: array[chunk], own)
        slopes, totals = jax.grad(likelihood, has_aux=True)(parameters, blocks)
        return jax.tree.map(jnp.add, sums, (totals, slopes))

    sums = (jnp.zeros(classes), jax.tree.map(jnp.zeros_like, parameters))
    for likelihood, own in zip((labelled, unlabelled), chunks, strict=True):
        if own is not None:
            sums = lax.fori_loop(0, own.weights.any(axis=(1, 2)).sum(), partial(add, likelihood, own), sums)
    return jax.tree.map(lambda array: array[None], sums)

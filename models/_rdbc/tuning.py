"""Discriminative fine-tuning: after EM, raise the class likelihood given the tests that a policy would buy.

Each case takes its tests in the order of what they would tell, given its results so far, with noise that
stands for the prices, which a model does not know. Every prefix of that order is a subset to predict from.
Adam (Kingma and Ba 2015) descends on the logarithms of the parameters, in one compiled loop.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from pomdpcls._base.arrays import Codes, Floats
from pomdpcls._base.devices import QUICKER_COMPILING, Devices
from pomdpcls.models._em.emissions import floored_log, shares
from pomdpcls.models._em.parameters import Parameters

# These were chosen on the tuning problems of benchmarks/held_out.py, where costs change little around them.
_BATCH = 128
_LEARNING_RATE = 0.01
_DEPTH = 24  # tests of a case; with 12, policies that read whole panels grew overconfident
_STRIDE = 3  # tests that are picked at once, since picking costs more than the descent
_NOISE = 1.5  # the scale of the Gumbel noise on the logarithm of a test's gain
# A planner also needs the chances of results to stay right, so the loss keeps some of EM's objective.
_GENERATIVE_SHARE = 0.05
_OWN_RATE = 0.5  # how fast one state's emissions move, beside those that states have in common
_SMOOTHING = 0.15  # the reach of a change that neighbouring results have in common, as a share of all
_IMPOSSIBLE = -1e4  # the logarithm of padding


class _Rows(NamedTuple):
    codes: Any  # (rows, columns) -1 for a gap
    labels: Any  # (rows, classes)


class _Logarithms(NamedTuple):
    """Logarithms of parameters, laid out so that a result picks one row of states."""

    start: Any  # (classes, states)
    transitions: Any  # (columns, classes, states, states), or None
    emissions: Any  # (columns, results, classes, states)


def emphasised(masses: Floats) -> Floats:
    """Return shares of the masses (rows, classes) in which a class counts as the square root of its size.

    Errors on rare classes tend to cost more. The true shares are put back afterwards, which is exact.
    """
    masses = masses / np.sqrt(masses.sum(axis=0).clip(1e-12))
    return masses / masses.sum()


def fine_tune(
    parameters: Parameters,
    prior: Parameters,
    codes: Codes,
    masses: Floats,
    steps: int,
    devices: Devices,
    random: np.random.Generator,
) -> Parameters:
    """Return the parameters after `steps` of Adam on the rows `codes` with their class `masses`."""
    weights = emphasised(masses)
    drawn = random.choice(len(codes), (steps, _BATCH), p=weights.sum(axis=1))
    rows, draws = np.unique(drawn, return_inverse=True)
    rows = np.resize(rows, 2 ** int(np.ceil(np.log2(len(rows)))))  # so that similar data reuse compiled code
    logs, counts = _laid_out(jax.tree.map(floored_log, parameters)), _laid_out(prior)
    counts = jax.tree.map(lambda count: count / masses.sum(), counts)
    floats = logs, counts, floored_log(weights.sum(axis=0)), shares(weights[rows])
    *floats, labels = jax.tree.map(lambda array: array.astype(np.float32), floats)
    used = jax.tree.map(lambda count: count > 0, counts)
    inputs = *floats, used, _Rows(codes[rows], labels), draws.reshape(steps, -1), random.integers(2**31)
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        found = jax.device_get(_descend(*jax.device_put(inputs, devices[0])))
    start, moves, emissions = jax.tree.map(lambda log, own: np.exp(log.astype(float)) * own, found, used)
    moves = None if moves is None else shares(moves.swapaxes(0, 1))
    emissions = shares(emissions.transpose(2, 0, 3, 1))
    return parameters._replace(start=shares(start), transitions=moves, emissions=emissions)


def _laid_out(parameters: Parameters) -> _Logarithms:
    start, moves, emissions, _ = parameters
    return _Logarithms(
        start, None if moves is None else moves.swapaxes(0, 1), emissions.transpose(1, 3, 0, 2)
    )


@jax.jit(compiler_options=QUICKER_COMPILING)
def _descend(
    first: _Logarithms,
    prior: _Logarithms,
    prevalence: Array,
    used: _Logarithms,
    cases: _Rows,
    draws: Array,
    seed: Array,
) -> _Logarithms:
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, len(draws)), b2=0.99)
    kernels = _kernels(first.emissions.shape[1])

    def normalised(changes: _Logarithms) -> _Logarithms:
        """Emissions change state by state, for a whole class, and for a state's twins in the other classes.

        What is changed in common is learned from many cases, and so with little noise.
        """
        own, of_class, of_twins = changes.emissions
        change = jnp.einsum("kzy,kaycs->azcs", kernels, _OWN_RATE * own + of_class + of_twins)
        logs = jax.tree.map(jnp.add, first, changes._replace(emissions=change))
        start, moves, emissions = jax.tree.map(lambda x, own: jnp.where(own, x, _IMPOSSIBLE), logs, used)
        if moves is not None:  # a chain's start stays uniform
            start, moves = jnp.where(used.start, 0.0, _IMPOSSIBLE), jax.nn.log_softmax(moves)
        return _Logarithms(jax.nn.log_softmax(start), moves, jax.nn.log_softmax(emissions, axis=1))

    def step(carried: tuple[Any, optax.OptState], drawn: tuple[Array, Array]) -> tuple[Any, None]:
        (changes, moments), batch = carried, _Rows._make(part[drawn[0]] for part in cases)
        logs, backwards = jax.vjp(normalised, changes)
        logs = logs._replace(start=logs.start + prevalence[:, None])
        orders = _orders(logs, batch.codes, drawn[1])
        updates, moments = optimiser.update(*backwards(jax.grad(_loss)(logs, prior, batch, orders)), moments)
        return (optax.apply_updates(changes, updates), moments), None

    each = jnp.stack([first.emissions] * len(kernels))
    nothing = jax.tree.map(jnp.zeros_like, first._replace(emissions=(each, each[..., :1], each[..., :1, :])))
    keys = jax.random.split(jax.random.key(seed), len(draws))
    return normalised(lax.scan(step, (nothing, optimiser.init(nothing)), (draws, keys))[0][0])


def _kernels(results: int) -> Any:
    """Return how a change reaches the results: one alone, or with its neighbours."""
    distances = np.subtract.outer(np.arange(results), np.arange(results)) / (_SMOOTHING * results)
    return np.stack([np.eye(results), 2 * shares(np.exp(-(distances**2) / 2))]).astype(np.float32)


def _orders(logs: _Logarithms, codes: Array, key: Array) -> Array:
    """Return each case's tests (depth, cases), picked by their Gini gain. A chain's are picked by chance."""
    (columns, results, classes, states), rows = logs.emissions.shape, jnp.arange(len(codes))
    depth, stride = min(columns, _DEPTH), min(columns, _STRIDE)
    noise = _NOISE * jax.random.gumbel(key, codes.shape)
    if logs.transitions is not None:
        return lax.top_k(noise, depth)[1].T
    shows = jnp.exp(logs.emissions).transpose(2, 3, 1, 0).reshape(classes, states, -1)

    def pick(carried: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        joint, noise = carried
        beliefs = jax.nn.softmax(joint, axis=(1, 2))
        after = jnp.einsum("bcs,csn->cbn", beliefs, shows)
        # Python's sum adds whole arrays, which XLA on a CPU does 10 to 40 times as fast as a reduction.
        purity = jnp.reshape(sum(after**2) / (sum(after) + 1e-12), (-1, results, columns)).sum(axis=1)
        gains = purity - (beliefs.sum(axis=2) ** 2).sum(axis=1, keepdims=True)
        picked = lax.top_k(jnp.log(gains.clip(1e-7)) + noise, stride)[1].T
        joint += _evidence(logs, codes, picked).sum(axis=0)
        return (joint, noise.at[rows, picked].set(-jnp.inf)), picked

    start = jnp.broadcast_to(logs.start, (len(codes), classes, states))
    return lax.scan(pick, (start, noise), length=-(-depth // stride))[1].reshape(-1, len(codes))[:depth]


def _evidence(logs: _Logarithms, codes: Array, orders: Array) -> Array:
    """Return the log-likelihood of each result that is read: (depth, cases, classes, states)."""
    results = codes[jnp.arange(len(codes)), orders]
    return jnp.where(results[..., None, None] < 0, 0, logs.emissions[orders, results])


def _filtered(logs: _Logarithms, codes: Array, orders: Array) -> Array:
    """Return log P(state, results so far) after each step: (depth, cases, classes, states)."""

    def step(joint: Array, reading: tuple[Array, Array]) -> tuple[Array, Array]:
        columns, evidence = reading
        if logs.transitions is not None:
            top = lax.stop_gradient(joint.max(axis=2, keepdims=True))
            moved = jnp.einsum("bcs,bcst->bct", jnp.exp(joint - top), jnp.exp(logs.transitions)[columns])
            gaps = codes[jnp.arange(len(codes)), columns] < 0
            joint = jnp.where(gaps[:, None, None], joint, jnp.log(moved.clip(1e-15)) + top)
        return joint + evidence, joint + evidence

    start = jnp.broadcast_to(logs.start, (len(codes), *logs.start.shape))
    return lax.scan(step, start, (orders, _evidence(logs, codes, orders)))[1]


def _loss(logs: _Logarithms, prior: _Logarithms, batch: _Rows, orders: Array) -> Array:
    """The tests that a case did not reach follow its states, as in an M-step, and do not move them."""
    (codes, labels), (columns, results, *_) = batch, logs.emissions.shape
    joint = _filtered(logs, codes, orders)
    classes = jax.nn.logsumexp(joint, axis=3)
    posterior = (jax.nn.log_softmax(classes) * labels).sum(axis=2).mean()
    generative = (classes[-1] * labels).sum(axis=1).mean()
    generative += sum(jax.tree.leaves(jax.tree.map(jnp.vdot, prior, logs)))
    if len(orders) < columns:
        unread = jax.nn.one_hot(codes.at[jnp.arange(len(codes)), orders].set(-1), results)
        beliefs = lax.stop_gradient(jax.nn.softmax(joint[-1]) * labels[..., None])
        generative += jnp.vdot(jnp.einsum("baz,bcs->azcs", unread, beliefs), logs.emissions) / len(codes)
    return -posterior - _GENERATIVE_SHARE * generative / len(orders)

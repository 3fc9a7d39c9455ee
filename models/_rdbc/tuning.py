"""Discriminative fine-tuning: after EM, raise the class likelihood given random subsets of tests."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from pomdpcls._base.arrays import Codes, Floats
from pomdpcls._base.devices import Devices
from pomdpcls.models._rdbc.em import log_prior
from pomdpcls.models._rdbc.likelihood import floored_log, forward_step
from pomdpcls.models._rdbc.parameters import Parameters

_BATCH = 128
_LEARNING_RATE = 0.03
# A planner also needs the chances of results to stay right, so the loss keeps some of EM's objective.
_GENERATIVE_SHARE = 0.3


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
    cases = masses.sum()
    drawn = random.choice(masses.size, (steps, _BATCH), p=masses.ravel() / cases)
    rows, classes = np.divmod(drawn, masses.shape[1])
    orders = random.permuted(np.tile(np.arange(codes.shape[1]), (steps, 1)), axis=1)
    batches = (orders, codes[rows[:, None], orders[:, :, None]], classes)
    with jax.enable_x64(True):
        inputs = jax.device_put((parameters, prior, masses.sum(axis=0), batches), devices[0])
        return jax.device_get(_descend(*inputs))


@jax.jit
def _descend(
    parameters: Parameters, prior: Parameters, totals: Array, batches: tuple[Array, ...]
) -> Parameters:
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, len(batches[0])))

    def probabilities(logits: Parameters) -> Parameters:
        shares = jax.tree.map(lambda x, n: jax.nn.softmax(jnp.where(n > 0, x, -1e9)) * (n > 0), logits, prior)
        return shares if shares.transitions is None else shares._replace(start=parameters.start)

    def step(carried: tuple[Parameters, optax.OptState], batch: tuple[Array, ...]) -> tuple[tuple, None]:
        logits, moments = carried
        slopes = jax.grad(lambda x: _loss(probabilities(x), prior, totals, *batch))(logits)
        updates, moments = optimiser.update(slopes, moments)
        return (optax.apply_updates(logits, updates), moments), None

    logits = jax.tree.map(floored_log, parameters)
    return probabilities(lax.scan(step, (logits, optimiser.init(logits)), batches)[0][0])


def _loss(
    parameters: Parameters, prior: Parameters, totals: Array, order: Array, codes: Array, classes: Array
) -> Array:
    """The prefixes of a random order are random subsets of every size."""
    likelihoods = _prefix_log_likelihoods(parameters, order, codes)
    truth = jax.nn.one_hot(classes, len(totals), axis=0)
    posterior = (jax.nn.log_softmax(likelihoods + floored_log(totals)[:, None], axis=1) * truth).sum(axis=1)
    generative = (likelihoods[-1] * truth).sum(axis=0).mean()
    generative += log_prior(parameters, prior).sum() / totals.sum()
    return -posterior.mean() - _GENERATIVE_SHARE * generative / len(order)


def _prefix_log_likelihoods(parameters: Parameters, order: Array, codes: Array) -> Array:
    """Return log P(results so far | class) after each step: (steps, classes, cases)."""

    def step(beliefs: Array, reading: tuple[Array, Array]) -> tuple[Array, Array]:
        column, results = reading
        transitions, emissions = jax.tree.map(lambda table: table[:, column], parameters[1:])
        joint = forward_step(beliefs, transitions, emissions, jnp.tile(results, (len(beliefs), 1)))
        probs = joint.sum(axis=1)
        return joint / probs[:, None], jnp.log(probs)

    start = jnp.repeat(parameters.start[:, :, None], codes.shape[1], axis=2)
    return lax.scan(step, start, (order, codes))[1].cumsum(axis=0)

"""A model on the device, with dense or sparse transitions, and the backup's two products with it.

The axes are named as in `_backup`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from pomdpcls._base.devices import Devices, choose_devices, replicate


class SparseTransitions(NamedTuple):
    """The transitions that can happen; every field is (entries,)."""

    actions: Array
    sources: Array
    targets: Array
    probabilities: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dynamics:
    """A model as the backup reads it, held on its devices. Build it with `prepare`."""

    transitions: Array | SparseTransitions  # if dense, (A, S, S')
    observations: Array  # (A, Z, S')
    # (Z, W) the states that can show each observation, padded with ones that cannot; or all states, as (1, S)
    supports: Array
    rewards: Array  # (A, S)
    terminal: Array  # (A,)
    discount: Array  # ()
    devices: Devices = field(metadata={"static": True})


def prepare(
    transitions: np.ndarray | Sequence[sparse.sparray],
    observations: np.ndarray,
    rewards: np.ndarray,
    discount: float = 1.0,
    *,
    terminal: np.ndarray | None = None,
    dtype: Any = np.float32,
    devices: Devices | None = None,
) -> Dynamics:
    """Put a model on the devices, in float32 or float64.

    `transitions` is an (A, S, S') array or A sparse matrices, `observations` is (A, S', Z) and may be padded
    with observations that never occur, `rewards` is (A, S), and `terminal` (A,) marks actions with no future.
    """
    devices = devices or choose_devices()
    shown = np.asarray(observations, dtype).transpose(0, 2, 1)
    dynamics = (
        _entries(transitions, dtype) if sparse.issparse(transitions[0]) else np.asarray(transitions, dtype),
        shown,
        _supports(shown.max(axis=0) > 0),
        np.asarray(rewards, dtype),
        np.zeros(len(shown), bool) if terminal is None else np.asarray(terminal, bool),
        np.asarray(discount, dtype),
    )
    with jax.enable_x64(shown.dtype == np.float64):
        return Dynamics(*replicate(dynamics, devices), devices)  # type: ignore[call-arg]


def _supports(possible: np.ndarray) -> np.ndarray:
    width, states = max(1, possible.sum(axis=1).max()), possible.shape[1]
    if states <= 32 or 2 * width > states:  # one product for all observations beats leaving out so few
        return np.arange(states, dtype=np.int32)[None]
    return np.sort(np.argsort(~possible, axis=1, kind="stable")[:, :width]).astype(np.int32)


def _entries(transitions: Any, dtype: Any) -> SparseTransitions:
    stacked = sparse.vstack(transitions, format="coo")
    actions, sources = np.divmod(stacked.row.astype(np.int32), stacked.shape[1])
    return SparseTransitions(actions, sources, stacked.col.astype(np.int32), stacked.data.astype(dtype))


def predict(dynamics: Dynamics, beliefs: Array) -> Array:
    """The distribution of the next state, (N, A, S')."""
    moves = dynamics.transitions
    if not isinstance(moves, SparseTransitions):
        return jnp.einsum("ns,ast->nat", beliefs, moves, precision="highest")
    actions, states = dynamics.rewards.shape
    flow = beliefs.T[moves.sources] * moves.probabilities[:, None]
    arrived = jax.ops.segment_sum(flow, moves.actions * states + moves.targets, actions * states)
    return arrived.T.reshape(-1, actions, states)


def _future(dynamics: Dynamics, vectors: Array, actions: Array, successors: Array) -> Array:
    """The value (N, S') of arriving in each state, before its observation is seen."""
    supports, following = dynamics.supports, successors[:, :, None]
    if len(supports) == 1:
        return (jnp.where(following < 0, 0, vectors[successors]) * dynamics.observations[actions]).sum(axis=1)
    probs = jnp.take_along_axis(dynamics.observations, supports[None], axis=2)[actions]
    shares = jnp.where(following < 0, 0, vectors[following, supports]) * probs
    return jax.ops.segment_sum(shares.reshape(len(actions), -1).T, supports.ravel(), vectors.shape[1]).T


def plan_values(dynamics: Dynamics, vectors: Array, actions: Array, successors: Array) -> Array:
    """The vectors (N, S) of plans that take `actions` (N,) and then follow `successors` (N, Z)."""
    future = _future(dynamics, vectors, actions, successors)
    moves = dynamics.transitions
    if isinstance(moves, SparseTransitions):
        flow = future.T[moves.targets] * moves.probabilities[:, None] * (moves.actions[:, None] == actions)
        expected = jax.ops.segment_sum(flow, moves.sources, future.shape[1]).T
    else:
        expected = jnp.einsum("nt,ast->nas", future, moves, precision="highest")
        expected = expected[jnp.arange(len(actions)), actions]
    return dynamics.rewards[actions] + dynamics.discount * expected

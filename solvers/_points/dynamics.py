"""A model on the device, and the backup's products with it.

Axes: T tables, A actions, S states, Z observations, E possible transitions, N beliefs. Most models have one
table. One whose beliefs stay within blocks of states has one for each block, and S counts a block's states.
There an action may lead to several blocks: its transitions and observations then come in C branches, side by
side on the axis A, and its outcomes are the C × Z observations of them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import Devices, choose_devices, replicate


class SparseTransitions(NamedTuple):
    """The transitions that can happen, padded with ones that cannot; every field is (T, A, E)."""

    sources: Any
    targets: Any
    probabilities: Any

    @staticmethod
    def of(tables: Sequence[Sequence[sparse.sparray]]) -> "SparseTransitions":
        """List the entries of each table's matrices."""
        entries = [[matrix.tocoo() for matrix in table] for table in tables]
        width = max(matrix.nnz for table in entries for matrix in table)
        return SparseTransitions._make(
            np.array([[padded(getattr(matrix, name), width, dtype) for matrix in table] for table in entries])
            for name, dtype in {"row": np.int32, "col": np.int32, "data": np.float64}.items()
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dynamics:
    """A model as the backup reads it, held on its devices. Build it with `prepare`."""

    transitions: Array | SparseTransitions | None  # if dense, (A, S, S'); None if the state never moves
    observations: Array  # (T, A, Z, S')
    rewards: Array  # (T, A, S)
    terminal: Array  # (A,)
    discount: Array  # ()
    devices: Devices = field(metadata={"static": True})
    moving: Array | None = None  # (T, M) all the branches that move a block's states, if those are few

    @property
    def branches(self) -> int:
        """The number of branches of each action."""
        return self.observations.shape[1] // self.rewards.shape[1]

    def ways(self, tables: Array | None, actions: Array) -> tuple[Array | None, Array]:
        """Return the table and the place on the axis A of every branch of each belief's action: (N × C,)."""
        if (branches := self.branches) == 1:
            return tables, actions
        assert tables is not None
        places = actions[:, None] * branches + jnp.arange(branches, dtype=actions.dtype)
        return tables.repeat(branches), places.ravel()

    def astype(self, dtype: Any) -> "Dynamics":
        """Return the same model in another floating-point type."""
        return _floats_as(self, dtype)


def prepare(
    transitions: np.ndarray | Sequence[sparse.sparray] | SparseTransitions | None,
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
    With several tables the transitions are listed already, and the next two have an axis T in front.
    """
    devices = devices or choose_devices()
    if transitions is not None and sparse.issparse(transitions[0]):
        transitions = SparseTransitions.of([transitions])  # type: ignore[list-item]
    arrays = (
        transitions,
        np.array(observations, float, ndmin=4, copy=None).swapaxes(2, 3),
        np.array(rewards, float, ndmin=3, copy=None),
        np.zeros(rewards.shape[-2], bool) if terminal is None else np.asarray(terminal, bool),
        np.asarray(discount, float),
    )
    with jax.enable_x64(dtype == np.float64):
        *placed, moving = replicate((*_floats_as(arrays, dtype), _moving(transitions, rewards)), devices)
        return Dynamics(*placed, devices=devices, moving=moving)  # type: ignore[misc]


def _moving(moves: Any, rewards: np.ndarray) -> np.ndarray | None:
    if not isinstance(moves, SparseTransitions) or len(moves.sources) == 1:
        return None
    sizes = (moves.probabilities.sum(axis=(1, 2)) / rewards.shape[-2]).round()
    still = ((moves.probabilities == 1) & (moves.sources == moves.targets)).sum(axis=2) == sizes[:, None]
    most = max(1, (~still).sum(axis=1).max())
    return still.argsort(axis=1)[:, :most].astype(np.int32) if 2 * most <= still.shape[1] else None


def _floats_as(arrays: Any, dtype: Any) -> Any:
    return jax.tree.map(
        lambda array: array.astype(dtype, copy=False) if array.dtype.kind == "f" else array, arrays
    )


def of_table(array: Array, tables: Array | None, actions: Array | None = None) -> Array:
    """Return each belief's part of a (T, A, ...) array, for all actions or for its own. It may broadcast."""
    if len(array) == 1:
        return array if actions is None else array[0, actions]
    return array[tables] if actions is None else array[tables, actions]


def predict(dynamics: Dynamics, beliefs: Array, tables: Array | None = None) -> Array:
    """The distribution of the next state after every action, (N, A, S')."""
    moves, (_, actions, _, states) = dynamics.transitions, dynamics.observations.shape
    unmoved = jnp.broadcast_to(beliefs[:, None], (len(beliefs), actions, states))
    if moves is None:
        return unmoved
    if not isinstance(moves, SparseTransitions):
        return jnp.einsum("ns,ast->nat", beliefs, moves, precision="highest")
    if dynamics.moving is not None and tables is not None:
        ways = dynamics.moving[tables]
        copies = ways.shape[1]
        moved = advance(dynamics, beliefs.repeat(copies, axis=0), tables.repeat(copies), ways.ravel())
        each = jnp.arange(len(beliefs), dtype=jnp.int32)[:, None]
        return unmoved.at[each, ways].set(moved.reshape(*ways.shape, states), mode="promise_in_bounds")
    moves = moves._replace(targets=moves.targets + states * jnp.arange(actions, dtype=jnp.int32)[:, None])
    sources, targets, probs = (of_table(part, tables).reshape(-1, part[0].size) for part in moves)
    if len(sources) > 1:
        return _flow(beliefs, sources, targets, probs, actions * states).reshape(-1, actions, states)
    # The beliefs share their entries, so each entry moves a whole row.
    arrived = jax.ops.segment_sum(beliefs.T[sources[0]] * probs.T, targets[0], actions * states)
    return arrived.T.reshape(-1, actions, states)


def advance(dynamics: Dynamics, beliefs: Array, tables: Array | None, actions: Array) -> Array:
    """The distribution of the next state after each belief's own action, (N, S')."""
    moves = dynamics.transitions
    if not isinstance(moves, SparseTransitions):
        return predict(dynamics, beliefs)[jnp.arange(len(actions)), actions]
    sources, targets, probs = (of_table(part, tables, actions) for part in moves)
    return _flow(beliefs, sources, targets, probs, beliefs.shape[1])


def plan_values(dynamics: Dynamics, following: Array, actions: Array, tables: Array | None = None) -> Array:
    """The vectors (N, S) of plans that take `actions` (N,), and then the plans `following` (N, Z, S')."""
    moves, ways, states = dynamics.transitions, dynamics.ways(tables, actions), following.shape[2]
    shown = of_table(dynamics.observations, *ways)
    future = (following.reshape(len(ways[1]), -1, states) * shown).sum(axis=1)
    if isinstance(moves, SparseTransitions):
        sources, targets, probs = (of_table(part, *ways) for part in moves)
        future = _flow(future, targets, sources, probs, states).reshape(len(actions), -1, states).sum(axis=1)
    elif moves is not None:
        future = jnp.einsum("nt,ast->nas", future, moves, precision="highest")
        future = future[jnp.arange(len(actions)), actions]
    future = jnp.where(dynamics.terminal[actions, None], 0, future)
    return of_table(dynamics.rewards, tables, actions) + dynamics.discount * future


def _flow(rows: Array, origins: Array, ends: Array, shares: Array, size: int) -> Array:
    """Send shares of each row's entries to `size` places. The other arrays are (N, E)."""
    sent = jnp.take_along_axis(rows, origins, axis=1, mode="promise_in_bounds") * shares
    each = jnp.arange(len(rows), dtype=jnp.int32)[:, None]
    return jnp.zeros((len(rows), size), rows.dtype).at[each, ends].add(sent, mode="promise_in_bounds")

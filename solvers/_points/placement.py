"""A model on JAX's devices, where its transitions may be sparse. The axes are named in `dynamics`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import Devices, choose_devices, replicate
from pomdpcls.solvers._points.dynamics import Dynamics, of_table

jax.tree_util.register_dataclass(
    Dynamics, ["transitions", "observations", "rewards", "terminal", "discount", "moving"], ["devices"]
)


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

    def predict(self, beliefs: Array, tables: Array | None, moving: Array | None) -> Array:
        """See `dynamics.predict`. If the `moving` branches are known, only those are multiplied out."""
        actions, states = self.sources.shape[1], beliefs.shape[1]
        if moving is not None and tables is not None:
            ways = moving[tables]
            copies = ways.shape[1]
            moved = self.advance(beliefs.repeat(copies, axis=0), tables.repeat(copies), ways.ravel())
            unmoved = jnp.broadcast_to(beliefs[:, None], (len(beliefs), actions, states))
            each = jnp.arange(len(beliefs), dtype=jnp.int32)[:, None]
            return unmoved.at[each, ways].set(moved.reshape(*ways.shape, states), mode="promise_in_bounds")
        moves = self._replace(targets=self.targets + states * jnp.arange(actions, dtype=jnp.int32)[:, None])
        sources, targets, probs = (of_table(part, tables).reshape(-1, part[0].size) for part in moves)
        if len(sources) > 1:
            return _flow(beliefs, sources, targets, probs, actions * states).reshape(-1, actions, states)
        # The beliefs share their entries, so each entry moves a whole row.
        arrived = jax.ops.segment_sum(beliefs.T[sources[0]] * probs.T, targets[0], actions * states)
        return arrived.T.reshape(-1, actions, states)

    def advance(self, beliefs: Array, tables: Array | None, actions: Array) -> Array:
        """See `dynamics.advance`."""
        sources, targets, probs = (of_table(part, tables, actions) for part in self)
        return _flow(beliefs, sources, targets, probs, beliefs.shape[1])

    def pull(self, values: Array, tables: Array | None, actions: Array) -> Array:
        """Return the expectation of each row of `values` (N, S') after its own action."""
        sources, targets, probs = (of_table(part, tables, actions) for part in self)
        return _flow(values, targets, sources, probs, values.shape[1])


def prepare(
    transitions: Any,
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
    With several tables, each has its list of sparse matrices, and the next two have an axis T in front.
    """
    devices, moves = devices or choose_devices(), transitions
    if transitions is not None and not isinstance(transitions[0], np.ndarray):
        moves = SparseTransitions.of([transitions] if sparse.issparse(transitions[0]) else transitions)
    arrays = (
        moves,
        np.array(observations, float, ndmin=4, copy=None).swapaxes(2, 3),
        np.array(rewards, float, ndmin=3, copy=None),
        np.zeros(rewards.shape[-2], bool) if terminal is None else np.asarray(terminal, bool),
        np.asarray(discount, float),
    )
    with jax.enable_x64(dtype == np.float64):
        *placed, moving = replicate((*_floats_as(arrays, dtype), _moving(moves, rewards)), devices)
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


def _flow(rows: Array, origins: Array, ends: Array, shares: Array, size: int) -> Array:
    """Send shares of each row's entries to `size` places. The other arrays are (N, E)."""
    sent = jnp.take_along_axis(rows, origins, axis=1, mode="promise_in_bounds") * shares
    each = jnp.arange(len(rows), dtype=jnp.int32)[:, None]
    return jnp.zeros((len(rows), size), rows.dtype).at[each, ends].add(sent, mode="promise_in_bounds")

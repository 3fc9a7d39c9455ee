"""A policy made of alpha vectors, which runs on NumPy and SciPy alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError, PathLike, warn, write_atomically
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls.solvers._points.general.vector_files import read_vectors, require_writable

NO_PROMISE = -1e100  # what a vector holds for a state in which its plan must not be followed


def best_of(vectors: np.ndarray, beliefs: Any) -> tuple[np.ndarray, np.ndarray]:
    """The highest product of each belief, dense or sparse, with a vector, and which vector gives it."""
    beliefs, is_sparse = beliefs.astype(vectors.dtype, copy=False), sparse.issparse(beliefs)
    columns = np.flatnonzero(np.bincount(beliefs.indices) if is_sparse else beliefs.any(axis=0))
    if 8 * len(columns) < beliefs.shape[1]:
        vectors, beliefs = vectors[:, columns], beliefs[:, columns]
    values, choices = np.empty(beliefs.shape[0]), np.empty(beliefs.shape[0], int)
    size = max(16, 2**20 // max(vectors.shape if is_sparse else [len(vectors)]))
    for start in range(0, len(values), size):
        rows = slice(start, start + size)
        scores = (beliefs[rows].toarray() if is_sparse else beliefs[rows]) @ vectors.T
        choices[rows] = scores.argmax(axis=1)
        values[rows] = scores[np.arange(len(scores)), choices[rows]]
    return values, choices


@dataclass(frozen=True, eq=False, repr=False)
class AlphaVectors:
    """A policy that takes the action of the vector that is highest at the belief, among the open actions.

    Vectors always hold rewards, so those of a cost model are its costs negated.
    """

    vectors: np.ndarray  # (K, S)
    actions: np.ndarray  # (K,)
    successors: np.ndarray | None = None  # (K, Z) the vector that follows each observation; -1 at the horizon
    steps: np.ndarray | None = None  # (K,) with a horizon, the step at which each applies, in rising order
    allowed: np.ndarray | None = None  # (A, S) if the model bars some actions
    takes_sparse: ClassVar[bool] = True  # a batch of beliefs may be a sparse matrix
    gives_indices: ClassVar[bool] = True  # even of actions whose names are numbers

    def __repr__(self) -> str:
        return f"AlphaVectors({len(self.actions)} vectors over {self.states} states)"

    def __call__(self, belief: ArrayLike, step: int = 0) -> np.ndarray:
        """Return the index of the action to take at a belief (S,), or at each of a batch (N, S)."""
        return self.actions[self.highest(belief, step)[1]]

    def value(self, belief: ArrayLike, step: int = 0) -> np.ndarray:
        """Return the highest vector's value at a belief, or at each of a batch."""
        return self.highest(belief, step)[0][()]

    @property
    def states(self) -> int:
        """The number of states."""
        return self.vectors.shape[1]

    @property
    def horizon(self) -> int | None:
        """The number of steps, or None if the policy goes on for ever."""
        return None if self.steps is None else int(self.steps[-1]) + 1

    def highest(self, belief: ArrayLike, step: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the highest vector's value and its index, at a belief or at each of a batch."""
        given: Any = sparse.csr_array(belief) if sparse.issparse(belief) else np.asarray(belief, float)
        if given.shape[-1:] != (self.states,) or not np.isfinite(given.sum()):
            raise InputError(
                f"a belief must be {self.states} finite numbers; this one has shape {given.shape}"
            )
        beliefs, span = given if given.ndim == 2 else given.reshape(-1, self.states), self._span(step)
        values, choices = np.empty(beliefs.shape[0]), np.empty(beliefs.shape[0], int)
        for rows, usable in self._by_open_actions(beliefs, span):
            values[rows], choices[rows] = self._among(usable, beliefs[rows])
        return values.reshape(given.shape[:-1]), choices.reshape(given.shape[:-1])

    def write(self, path: PathLike) -> None:
        """Write a `.alpha` file at full precision. With a horizon, it holds the first step's vectors."""
        rows = self._span(0)
        require_writable(len(rows) * self.states)
        if (self.horizon or 1) > 1:
            warn(
                f"{path} holds the first of {self.horizon} steps alone, and followed at every step it may "
                "earn less than was promised; the solution's own file (-o) holds them all"
            )
        entries = zip(self.actions[rows], self.vectors[rows], strict=True)
        write_atomically(path, "".join(f"{a}\n{' '.join(map(repr, v.tolist()))}\n\n" for a, v in entries))

    def write_graph(self, path: PathLike) -> None:
        """Write a `.pg` file: each vector's number, its action, and the vector after each observation."""
        if self.successors is None or self.steps is not None:
            raise InputError(
                "only a point-based solution has a policy graph, and not with a horizon, with barred "
                "actions, or where no one action is sure to reach the goal"
            )
        nodes = enumerate(zip(self.actions, self.successors.tolist(), strict=True))
        write_atomically(path, "".join(f"{k} {a}  {' '.join(map(str, after))}\n" for k, (a, after) in nodes))

    @staticmethod
    def read(path: PathLike) -> "AlphaVectors":
        """Read pomdp-solve's `.alpha` file or SARSOP's policy, whatever the file's ending."""
        members, tables, actions, states = read_vectors(path)
        if len(members) == 1 and len(members[0]) == states:
            return AlphaVectors(tables[0], actions)
        return BlockVectors(
            [*members, np.arange(0)], [*tables, np.zeros((0, 0))], NO_PROMISE, states, actions
        )

    def parts(self) -> Iterator[tuple[Indices, Floats, Indices]]:
        """Yield sets of states, each with the vectors that speak of those alone, and their indices."""
        yield np.arange(self.states), self.vectors, np.arange(len(self.actions))

    def _span(self, step: int) -> Indices:
        if self.steps is None:
            return np.arange(len(self.actions))
        if not 0 <= step <= self.steps[-1]:
            raise InputError(f"this policy is for steps 0 to {self.steps[-1]}, not {step}")
        return np.arange(*np.searchsorted(self.steps, [step, step + 1]))

    def _by_open_actions(self, beliefs: Any, span: Indices) -> Iterator[tuple[Any, Indices]]:
        """Yield rows of beliefs at which the same actions are open, and the vectors of those actions."""
        if self.allowed is None:
            yield slice(None), span
            return
        patterns, kinds = np.unique(~((beliefs > 0) @ ~self.allowed.T), axis=0, return_inverse=True)
        for kind, open_ in enumerate(patterns):
            if not len(usable := span[open_[self.actions[span]]]):
                raise InputError("no action is open at this belief: none is allowed in all of its states")
            yield np.flatnonzero(kinds.ravel() == kind), usable

    def _among(self, usable: Indices, beliefs: Any) -> tuple[Floats, Indices]:
        values, places = best_of(_rows(self.vectors, usable), beliefs)
        return values, usable[places]


class BlockVectors(AlphaVectors):
    """Vectors that each speak of one set of states, and hold a common floor elsewhere.

    Each set of `members` has a table of them. The last is only for beliefs that no other holds. The dense
    `vectors` are built on demand.
    """

    members: Sequence[Indices]
    tables: Sequence[Floats]
    floor: float
    _states: int

    def __init__(
        self,
        members: Sequence[Indices],
        tables: Sequence[Floats],
        floor: float,
        states: int,
        actions: Indices,
        successors: Indices | None = None,
        steps: Indices | None = None,
        allowed: Bools | None = None,
    ) -> None:
        vars(self).update(members=members, tables=tables, floor=floor, _states=states)
        vars(self).update(actions=actions, successors=successors, steps=steps, allowed=allowed)

    @cached_property
    def vectors(self) -> np.ndarray:  # type: ignore[override]
        dense = np.full((len(self.actions), self.states), self.floor)
        for members, table, rows in self.parts():
            dense[rows[:, None], members] = table
        return dense

    @property
    def states(self) -> int:
        return self._states

    def parts(self) -> Iterator[tuple[Indices, Floats, Indices]]:
        for members, table, first in zip(self.members, self.tables, self._firsts, strict=False):
            yield members, table, first + np.arange(len(table))

    @cached_property
    def _firsts(self) -> Indices:
        return np.cumsum([0, *map(len, self.tables)])

    @cached_property
    def _blocks(self) -> sparse.csr_array:
        """Which blocks hold each state."""
        states, ends = np.concatenate(self.members), np.cumsum([0, *map(len, self.members)])
        shape = self.states, len(self.members)
        return sparse.csc_array((np.ones(len(states)), states, ends), shape).tocsr()

    def _among(self, usable: Indices, beliefs: Any) -> tuple[Floats, Indices]:
        beliefs = sparse.csr_array(beliefs)
        values, choices = self.floor * beliefs.sum(axis=1), np.full(beliefs.shape[0], usable[0])
        overlaps, held = (beliefs.astype(bool) @ self._blocks).tocsc(), np.zeros(len(values), bool)
        bounds = np.searchsorted(usable, self._firsts)
        for block in np.flatnonzero((np.diff(overlaps.indptr) > 0) & (np.diff(bounds) > 0)).tolist():
            rows = overlaps.indices[slice(*overlaps.indptr[block : block + 2])]
            own = usable[slice(*bounds[block : block + 2])]
            if len(rows := rows[~held[rows]] if block == len(self.members) - 1 else rows):
                inside, outside = _split(beliefs[rows], self.members[block])
                found, places = best_of(_rows(self.tables[block], own - self._firsts[block]), inside)
                better = (found := found + self.floor * outside) > values[rows]
                values[rows[better]], choices[rows[better]] = found[better], own[places[better]]
                held[rows] |= outside == 0
        return values, choices


def _rows(table: Floats, rows: Indices) -> Floats:
    """Return some rows, which are in order, without a copy if they have no gaps."""
    return table[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < len(rows) else table[rows]


def _split(beliefs: sparse.csr_array, members: Indices) -> tuple[sparse.csr_array, Floats]:
    """Return beliefs over some states, which are in order, and the chance of all the others."""
    places = np.searchsorted(members, beliefs.indices).clip(max=len(members) - 1)
    inside = np.where(members[places] == beliefs.indices, beliefs.data, 0.0)
    outside = np.add.reduceat(beliefs.data - inside, beliefs.indptr[:-1])
    return sparse.csr_array((inside, places, beliefs.indptr), (beliefs.shape[0], len(members))), outside

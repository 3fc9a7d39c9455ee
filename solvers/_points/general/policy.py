"""A policy made of alpha vectors, which runs on NumPy alone, and pomdp-solve's files for it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pomdpcls._base import InputError, PathLike, write_atomically
from pomdpcls.models._pomdp.tokens import INDEX, Tokens, quoted


def best_of(vectors: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest product of each belief with a vector, and which vector gives it."""
    beliefs = beliefs.astype(vectors.dtype, copy=False)
    columns = np.flatnonzero(beliefs.any(axis=0))
    if 8 * len(columns) < beliefs.shape[1]:
        vectors, beliefs = vectors[:, columns], beliefs[:, columns]
    values, choices = np.empty(len(beliefs)), np.empty(len(beliefs), int)
    size = max(16, 2**20 // len(vectors))
    for start in range(0, len(beliefs), size):
        rows = slice(start, start + size)
        scores = beliefs[rows] @ vectors.T
        choices[rows] = scores.argmax(axis=1)
        values[rows] = scores[np.arange(len(scores)), choices[rows]]
    return values, choices


@dataclass(frozen=True, eq=False, repr=False)
class AlphaVectors:
    """A policy that takes the action of the vector that is highest at the belief.

    Vectors always hold rewards, so those of a cost model are its costs negated.
    """

    vectors: np.ndarray  # (K, S)
    actions: np.ndarray  # (K,)
    successors: np.ndarray | None = None  # (K, Z) the vector that follows each observation; -1 at the horizon
    steps: np.ndarray | None = None  # (K,) with a horizon, the step at which each applies, in rising order

    def __repr__(self) -> str:
        return f"AlphaVectors({len(self.actions)} vectors over {self._states} states)"

    def __call__(self, belief: ArrayLike, step: int = 0) -> np.ndarray:
        """Return the index of the action to take at a belief (S,), or at each of a batch (N, S)."""
        return self.actions[self._best(belief, step)[1]]

    def value(self, belief: ArrayLike, step: int = 0) -> np.ndarray:
        """Return the highest vector's value at a belief, or at each of a batch."""
        return self._best(belief, step)[0][()]

    @property
    def _states(self) -> int:
        return self.vectors.shape[1]

    def _highest(self, beliefs: np.ndarray, span: slice) -> tuple[np.ndarray, np.ndarray]:
        return best_of(self.vectors[span], beliefs)

    def _span(self, step: int) -> slice:
        if self.steps is None:
            return slice(0, len(self.actions))
        if not 0 <= step <= self.steps[-1]:
            raise InputError(f"this policy is for steps 0 to {self.steps[-1]}, not {step}")
        return slice(*np.searchsorted(self.steps, [step, step + 1]))

    def _best(self, belief: ArrayLike, step: int) -> tuple[np.ndarray, np.ndarray]:
        beliefs, states, span = np.asarray(belief, float), self._states, self._span(step)
        if beliefs.shape[-1:] != (states,) or not np.isfinite(beliefs).all():
            raise InputError(f"a belief must be {states} finite numbers; this one has shape {beliefs.shape}")
        values, choices = self._highest(beliefs.reshape(-1, states), span)
        return values.reshape(beliefs.shape[:-1]), span.start + choices.reshape(beliefs.shape[:-1])

    def write(self, path: PathLike) -> None:
        """Write a `.alpha` file at full precision. With a horizon, it holds the first step's vectors."""
        span = self._span(0)
        entries = zip(self.actions[span], self.vectors[span], strict=True)
        write_atomically(path, "".join(f"{a}\n{' '.join(map(repr, v.tolist()))}\n\n" for a, v in entries))

    def write_graph(self, path: PathLike) -> None:
        """Write a `.pg` file: each vector's number, its action, and the vector after each observation."""
        if self.successors is None or self.steps is not None:
            raise InputError("only a point-based solution without a horizon has a policy graph")
        nodes = enumerate(zip(self.actions, self.successors.tolist(), strict=True))
        write_atomically(path, "".join(f"{k} {a}  {' '.join(map(str, after))}\n" for k, (a, after) in nodes))

    @staticmethod
    def read(path: PathLike) -> "AlphaVectors":
        """Read a `.alpha` file: for each vector, a line with its action and a line with its values."""
        tokens = Tokens(path)
        actions: list[int] = []
        vectors: list[np.ndarray] = []
        for line, group in itertools.groupby(iter(tokens.take, ""), lambda _: tokens.line):
            words = list(group)
            if len(actions) == len(vectors):
                if len(words) > 1 or not INDEX.fullmatch(words[0]) or len(words[0]) > 9:
                    raise tokens.error(
                        f"expected an action's index alone, not {quoted(' '.join(words))}", line
                    )
                actions.append(int(words[0]))
                continue
            vectors.append(np.array([tokens.as_number(word, "a value", line) for word in words]))
            if len(words) != len(vectors[0]):
                raise tokens.error(f"this vector has {len(words)} values, the first {len(vectors[0])}", line)
        if not vectors or len(actions) > len(vectors):
            raise tokens.error("expected a vector, but found the end of the file")
        return AlphaVectors(np.array(vectors), np.array(actions))


class SparseAlphaVectors(AlphaVectors):
    """Vectors that each pass a common floor in few states. The dense `vectors` are built on demand."""

    _excess: sparse.csr_array
    _floor: float

    def __init__(
        self, excess: sparse.csr_array, floor: float, actions: np.ndarray, successors: np.ndarray
    ) -> None:
        vars(self).update(_excess=excess, _floor=floor, actions=actions, successors=successors)

    @cached_property
    def vectors(self) -> np.ndarray:  # type: ignore[override]
        dense = self._excess.toarray()
        dense += self._floor
        return dense

    @property
    def _states(self) -> int:
        return self._excess.shape[1]

    @cached_property
    def _by_state(self) -> sparse.csr_array:
        return self._excess.T.tocsr()

    def _highest(self, beliefs: np.ndarray, span: slice) -> tuple[np.ndarray, np.ndarray]:
        parts = np.array_split(beliefs, 1 + len(beliefs) * len(self.actions) // 2**22)
        scores = ((sparse.csr_array(part) @ self._by_state).toarray() for part in parts)
        values, choices = zip(*((part.max(axis=1), part.argmax(axis=1)) for part in scores), strict=True)
        return np.concatenate(values) + self._floor * beliefs.sum(axis=1), np.concatenate(choices)

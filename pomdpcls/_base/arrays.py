"""The types of arrays, and the few operations on them that several floors need."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]
Codes = NDArray[np.int8]  # numbered results

ROUNDING = 2e-3 + 1e-9  # a distribution that misses 1 by more is a mistake; the sum itself is rounded too
ROUND_OFF = 1e-6  # a probability so far below 0 is 0, as when it was printed to six places from 1 - p - q


def sum_by(groups: Any, amounts: Floats, count: int = 0) -> Floats:
    """Sum the rows of `amounts` (rows, parts) within each of at least `count` numbered groups."""
    return np.stack([np.bincount(groups, part, count) for part in amounts.T], axis=1, dtype=np.float64)


def sum_rows(groups: Indices, rows: Floats, count: int, weights: Any = 1.0) -> Floats:
    """Do as `sum_by` does, for wide rows, each with its weight."""
    from scipy import sparse  # a diagnosis runs without it

    each = np.arange(len(groups))
    return sparse.csr_array((weights * np.ones(len(each)), (groups, each)), (count, len(each))) @ rows


def draw(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a column for each row, in proportion to its weights."""
    sums = weights.cumsum(axis=1)
    return (sums < (1 - random.random((len(sums), 1))) * sums[:, -1:]).sum(axis=1)


def even_split(lengths: Sequence[int]) -> int:
    """Return how many axes make the first of two halves of nearly equal size."""
    return min(range(len(lengths) + 1), key=lambda k: max(math.prod(lengths[:k]), math.prod(lengths[k:])))


def reachable(successors: Indices, roots: Indices) -> Bools:
    """Return the nodes that `roots` lead to, themselves included. A negative successor is none."""
    reached = np.zeros(len(successors), dtype=bool)
    while len(roots):
        reached[roots] = True
        roots = np.unique(successors[roots])
        roots = roots[(roots >= 0) & ~reached[roots]]
    return reached


def padded(array: NDArray[Any], shape: int | tuple[int, ...], dtype: Any = None) -> NDArray[Any]:
    """Return the array with zeros after it, up to these lengths of its first axes."""
    lengths = shape if isinstance(shape, tuple) else (shape,)
    result = np.zeros((*lengths, *array.shape[len(lengths) :]), dtype or array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def thin(weights: Floats, size: int, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Keep `size` items by systematic sampling, the heaviest for certain. Return them and their chances."""
    if len(weights) <= size:
        return np.arange(len(weights)), np.ones(len(weights))
    rising = np.sort(weights)
    # With the k heaviest kept for certain, the others share size - k places; the least threshold is right.
    threshold = (rising.cumsum()[-size:] / np.arange(1, size + 1)).min()
    probs = np.minimum(1, weights / max(threshold, 1e-300))
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(random.random(), probs)))))[:size]
    return kept, probs[kept]

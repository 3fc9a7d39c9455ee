"""Training sequences, packed so that each step of EM is one small matrix product.

The sequences of a block have one class and one order of tests. Blocks are stacked into chunks that stay in
a core's cache, and the chunks are padded to a power of two, so that similar data reuse compiled code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Floats

_WIDTH = 64  # sequences in a block: wider is faster, narrower gives more distinct orders
_CHUNK = 512  # sequences in a chunk
_WIDE = 2048  # in a block that is a chunk of its own, for a large table that is read in one order


class Blocks(NamedTuple):
    """Blocks of sequences. Once packed, every field has one more axis in front, for the chunks."""

    classes: Any  # (blocks,)
    columns: Any  # (blocks, steps) the column read at each step
    readings: Any  # (blocks, steps, width) its result, or NaN where a sequence skips the step
    weights: Any  # (blocks, width) in cases; 0 for padding


def case_blocks(readings: Floats, masses: Floats, orders: int | None, random: np.random.Generator) -> Blocks:
    """Give every case `orders` random orders of its tests, or the columns' own order if that is None."""
    parts, in_order = [], np.arange(readings.shape[1])
    width = _WIDTH if orders or np.count_nonzero(masses) < 4 * _WIDE * masses.shape[1] else _WIDE
    for label, mass in enumerate(masses.T):
        for _ in range(orders or 1):
            rows = _padded(random.permutation(np.flatnonzero(mass)), width, -1).reshape(-1, width)
            columns = np.tile(in_order, (len(rows), 1))
            columns = random.permuted(columns, axis=1) if orders else columns
            results = np.where(rows[:, None] < 0, np.nan, readings[rows[:, None], columns[:, :, None]])
            weights = np.where(rows < 0, 0, mass[rows] / (orders or 1))
            parts.append(Blocks(np.full(len(rows), label), columns, results, weights))
    return Blocks(*map(np.concatenate, zip(*parts, strict=True)))


def logged_blocks(sequences: Sequence[Sequence[tuple[int, float]]], masses: Floats) -> Blocks:
    """Keep each sequence's own order. Those of one class and order share blocks."""
    alike: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for row, label in zip(*np.nonzero(masses), strict=True):
        alike.setdefault((label, tuple(column for column, _ in sequences[row])), []).append(row)
    width = min(_WIDTH, 2 ** int(np.log2(np.count_nonzero(masses) / len(alike)))) if alike else 1
    groups = [(*key, rows[i : i + width]) for key, rows in alike.items() for i in range(0, len(rows), width)]
    steps = max(map(len, sequences))
    blocks = Blocks(
        np.array([label for label, _, _ in groups], dtype=int),
        np.zeros((len(groups), steps), dtype=int),
        np.full((len(groups), steps, width), np.nan, dtype=np.float32),
        np.zeros((len(groups), width)),
    )
    for block, (label, columns, rows) in enumerate(groups):
        blocks.columns[block, : len(columns)] = columns
        results = [[reading for _, reading in sequences[row]] for row in rows]
        blocks.readings[block, : len(columns), : len(rows)] = np.transpose(results)
        blocks.weights[block, : len(rows)] = masses[rows, label]
    return blocks


def pack(blocks: Blocks, devices: int) -> Blocks:
    """Stack blocks into chunks, dealt out so that each device's share ends with its part of the padding."""
    count = max(1, len(blocks.classes))
    needed = 2 ** int(np.ceil(np.log2(-(-count // devices))))  # a few long logs fill no chunk
    height = max(1, _CHUNK // blocks.weights.shape[1])
    height = height if blocks.weights.shape[1] >= _WIDTH else min(height, needed)
    share = max(4, 2 ** int(np.ceil(np.log2(count / (height * devices)))))

    def dealt(array: NDArray[Any], filler: float) -> NDArray[Any]:
        chunks = _padded(array, share * devices * height, filler).reshape(share, devices, height, -1)
        return chunks.swapaxes(0, 1).reshape(-1, height, *array.shape[1:])

    return Blocks(*map(dealt, blocks, (0, 0, np.nan, 0)))


def _padded(array: NDArray[Any], multiple: int, filler: float) -> NDArray[Any]:
    padding = [(0, -len(array) % multiple if len(array) else multiple)] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, padding, constant_values=filler)

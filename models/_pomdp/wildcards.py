"""A table given as a `.pomdp` file gives it: by rules with wildcards, of which the last that fits holds."""

import math
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

ANY = -1  # the wildcard


class WildcardTable:
    """Rules are kept as written, so memory follows the file's length and not the table's."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self.reach = 0  # how many cells the rules make non-zero, counting repeats
        self._places, self._values, self._lines = array("q"), array("d"), array("q")

    def add(self, place: Iterable[int], value: float, line: int) -> None:
        """Set the cells at `place`, which has an index or ANY for each axis."""
        self._places.extend(place)
        self._values.append(value)
        self._lines.append(line)
        if value:
            latest = self._places[-len(self.shape) :]
            self.reach += math.prod(n for n, index in zip(self.shape, latest, strict=True) if index == ANY)

    def _table(self) -> np.ndarray:
        return np.array(self._places).reshape(-1, len(self.shape))

    def depends_on(self, axis: int) -> bool:
        """Whether any rule names an index on this axis."""
        return bool((self._table()[:, axis] != ANY).any())

    def candidates(self) -> tuple[np.ndarray, ...]:
        """The indices of every cell that some rule makes non-zero."""
        places = self._table()[np.array(self._values) != 0]
        cells = [np.zeros(0, int)]
        for named, rules in _by_pattern(places):
            flat = np.unique(np.ravel_multi_index(tuple(places[rules].clip(0).T), self.shape))
            for axis in np.flatnonzero(~named):
                stride = math.prod(self.shape[axis + 1 :])
                flat = np.add.outer(flat, stride * np.arange(self.shape[axis])).ravel()
            cells.append(flat)
        return np.unravel_index(np.unique(np.concatenate(cells)), self.shape)

    def values_at(self, *indices: np.ndarray) -> np.ndarray:
        """The values at cells whose indices broadcast together; 0 where no rule fits."""
        places, latest = self._table(), np.array(-1)
        for named, rules in _by_pattern(places):
            wanted = [index if use else 0 for index, use in zip(indices, named, strict=True)]
            keys = np.ravel_multi_index(tuple(places[rules].clip(0).T), self.shape)
            order, asked = np.argsort(keys, kind="stable"), np.ravel_multi_index(wanted, self.shape)
            found = order[np.searchsorted(keys[order], asked, side="right") - 1]
            latest = np.maximum(latest, np.where(keys[found] == asked, rules[found], -1))
        return np.append(self._values, 0.0)[latest]

    def last_line(self, *row: int) -> int | None:
        """The last line that touched a row."""
        heads = self._table()[:, : len(row)]
        fitting = np.flatnonzero(((heads == row) | (heads == ANY)).all(axis=1))
        return self._lines[fitting[-1]] if len(fitting) else None


def _by_pattern(places: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Group rules by which axes they name."""
    codes = (places != ANY) @ (1 << np.arange(places.shape[1]))
    for code in np.unique(codes):
        rules = np.flatnonzero(codes == code)
        yield places[rules[0]] != ANY, rules

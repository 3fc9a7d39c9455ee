"""Where the numbers lay inside each bin, so that a model of bins can give real values."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.bins import Column

UNROUNDED = 7  # in place of a number of decimals, if none below it fits


class Ranges(NamedTuple):
    """For each result of each numeric column, its least, mean and greatest value. Padding is 0."""

    values: Floats  # (columns, 3, results)
    decimals: Indices  # (columns,) to which the values were given

    @classmethod
    def guessed(cls, columns: Sequence[Column]) -> Self:
        """Fill the bins evenly. The two outer ones are taken to be as wide as the others."""
        values = np.zeros((len(columns), 3, max(column.size for column in columns)))
        for own, column in zip(values, columns, strict=True):
            if column.levels:
                own[:, : column.size] = column.levels
            elif column.edges:
                edges = np.array(column.edges)
                width = np.ptp(edges) / len(edges) or abs(edges[0]) or 1.0
                lows, highs = np.append(edges[0] - width, edges), np.append(edges, edges[-1] + width)
                own[:, : column.size] = lows + np.outer([0.01, 0.5, 1], highs - lows)
        return cls(values, np.full(len(columns), UNROUNDED))

    def learn(self, position: int, column: Column, numbers: Floats, weights: Floats) -> None:
        """Take a column's figures from training, for the bins that hold any of its `numbers`."""
        codes, (least, mean, most) = column.codes(numbers), self.values[position]
        totals = np.bincount(codes, weights + 1e-12, len(mean))
        least[totals > 0], most[totals > 0] = np.inf, -np.inf
        np.minimum.at(least, codes, numbers)
        np.maximum.at(most, codes, numbers)
        means = np.bincount(codes, (weights + 1e-12) / totals[codes] * numbers, len(mean))
        mean[:] = np.where(totals > 0, means, mean).clip(least, most)
        fitting = (count for count in range(UNROUNDED) if (_rounded(numbers, count) == numbers).all())
        self.decimals[position] = next(fitting, UNROUNDED)

    def cuts(self, position: int, size: int) -> Floats:
        """Return the middle of the space between each bin's numbers and the next's."""
        least, _, most = self.values[position]
        return most[: size - 1] / 2 + least[1:size] / 2

    def drawn(self, position: int, codes: Indices, random: np.random.Generator) -> Floats:
        """Draw a number inside each of these bins, from a beta distribution that has the bin's mean."""
        least, mean, most = self.values[position][:, codes]
        share = np.divide(mean - least, most - least, np.full(len(codes), 0.5), where=most > least)
        odds = (share / (1 - share).clip(1e-3)).clip(1e-3)
        numbers = least + (most - least) * random.beta(odds.clip(1), (1 / odds).clip(1))
        return self.rounded(position, numbers).clip(least, most)

    def rounded(self, position: int, numbers: Floats) -> Floats:
        """Return numbers in as many decimals as the column had."""
        return numbers if self.decimals[position] == UNROUNDED else _rounded(numbers, self.decimals[position])


def _rounded(numbers: Floats, decimals: int) -> Floats:
    return np.where(abs(numbers) < 1e15, numbers.clip(-1e15, 1e15).round(decimals), numbers)

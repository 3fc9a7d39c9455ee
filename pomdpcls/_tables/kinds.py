"""Settling, on a whole table, what each column holds, so that no split of its rows can read it otherwise."""

from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pomdpcls._base import fold, warn
from pomdpcls._base.arrays import Indices
from pomdpcls._tables.bins import MOST_RESULTS
from pomdpcls._tables.columns import cell, holds_numbers, merged_words, numbers, position_of, words
from pomdpcls._tables.meaning import Meaning
from pomdpcls._tables.spellings import DASHES, is_slip


def settled(
    table: pd.DataFrame, names: Iterable[str], classes: Indices, meanings: Mapping[str, Mapping[str, Any]]
) -> pd.DataFrame:
    """Return the table with the named columns as numbers or as categories, each in its commonest spelling.

    `meanings` is the costs' `[columns]`. Codes for no result become gaps, and labels become codes.
    """
    table = table.copy(deep=False)
    for name, entry in meanings.items():
        position = position_of(table, name)
        table.isetitem(position, Meaning.of(entry).checked(table.iloc[:, position]))
    textual = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    for name in names if textual.any() else ():
        if textual[position := position_of(table, name)]:
            series = table.iloc[:, position]
            table.isetitem(position, numbers(series) if holds_numbers(series) else _worded(series, classes))
    return table


def _worded(series: pd.Series, classes: Indices) -> pd.Categorical:
    indices, categories = merged_words(series)
    if len(categories) <= MOST_RESULTS:
        for complaint in (
            *_misspelt(series, indices, categories),
            *_wrongly_merged(series, indices, classes),
        ):
            warn(complaint)
    if len(categories) == 1 and DASHES & set(map(fold, series[indices < 0].unique())):
        warn(
            f"column {series.name!r} holds only {categories[0]!r} and dashes, which are read as no result; "
            "if they are negative results, write a word for them"
        )
    return pd.Categorical.from_codes(indices, categories)


def _misspelt(series: pd.Series, indices: Indices, categories: list[str]) -> Iterable[str]:
    """Name each rare category that is a slip of the keys away from a common one."""
    counts = np.bincount(indices[indices >= 0])
    for rare, common in permutations(range(len(categories)), 2):
        if 5 * counts[rare] <= counts[common] and is_slip(categories[rare], categories[common]):
            yield (
                f"{cell(series, indices == rare)}: {categories[rare]!r} is read as a result of its own; "
                f"correct it if it means {categories[common]!r}"
            )


def _wrongly_merged(series: pd.Series, indices: Indices, classes: Indices) -> Iterable[str]:
    """Name spellings that are read as one result, though their cases' classes differ far beyond chance."""
    typed, spellings = words(series)
    counts, results = np.zeros((len(spellings) + 1, classes.max() + 1)), np.empty(len(spellings) + 1, int)
    np.add.at(counts, (typed, classes), 1)
    results[typed] = indices
    for result in np.flatnonzero(np.bincount(results[:-1]) > 1):
        alike = np.flatnonzero(results[:-1] == result)
        seen = counts[alike][:, counts[alike].any(axis=0)]
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
        ratio = 2 * (seen * np.log(np.maximum(seen, 1) / expected)).sum()
        if seen.shape[1] > 1 and chdtrc((len(seen) - 1) * (seen.shape[1] - 1), ratio) < 1e-4:
            yield (
                f"column {series.name!r}: {' and '.join(repr(spellings[n]) for n in alike[:4])} are read as "
                "one result, though their classes differ; if they are not one, give them different names"
            )

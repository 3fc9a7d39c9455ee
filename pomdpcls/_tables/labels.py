"""What a case has besides its results: its class, its weight and its own outcome costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold, locate
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._tables.columns import cell, column_of, filled_words, numbers, words

MOST_CLASSES = 100


def read_classes(y: Any, index: pd.Index | None = None) -> tuple[tuple[Any, ...], Indices]:
    """Return the sorted classes of `y`, each in its commonest spelling, and every row's class."""
    if index is not None and len(y) != len(index):
        raise InputError(f"there are {len(index)} cases but {len(y)} classes")
    if np.ndim(y) != 1:
        raise InputError(f"the classes must be one column, not of shape {np.shape(y)}")
    series = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, list) else np.asarray(y), index)
    series = series.rename("class") if series.name is None else series
    indices, spellings = filled_words(series, "the class is missing (NaN or empty)")
    commonest: dict[str, Any] = {}
    for position in np.argsort(-np.bincount(indices), kind="stable"):
        label = spellings[position]
        commonest.setdefault(fold(label), label.item() if isinstance(label, np.generic) else label)
    if len(commonest) > MOST_CLASSES:
        raise InputError(
            f"column {series.name!r} has {len(commonest)} classes and the limit is {MOST_CLASSES}; "
            "is it the right column?"
        )
    classes = tuple(sorted(commonest.values(), key=lambda label: (isinstance(label, str), label)))
    positions = {fold(label): position for position, label in enumerate(classes)}
    return classes, np.array([positions[fold(word)] for word in spellings], dtype=np.intp)[indices]


def read_labels(y: Any, index: pd.Index) -> tuple[tuple[Any, ...], Floats]:
    """Return the classes, and each row's probability of each."""
    if isinstance(y, pd.DataFrame) and y.shape[1] > 1 and len(y) == len(index):
        labels = y.to_numpy(dtype=np.float64)
        if (bad := (labels < 0).any(axis=1) | ~(np.abs(labels.sum(axis=1) - 1) < 1e-6)).any():
            raise InputError(f"row {y.index[bad.argmax()]}: the class probabilities must sum to 1")
        return tuple(y.columns.tolist()), labels
    classes, indices = read_classes(y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y, index)
    return classes, np.eye(len(classes))[indices]


def read_partly_labelled(y: Any, index: pd.Index) -> tuple[tuple[Any, ...], Floats]:
    """Return `read_labels` with one more column, for having no class. With no labels, the class is "all"."""
    if y is not None and np.ndim(y) == 1 and len(y) == len(index):
        series = y if isinstance(y, pd.Series) else pd.Series(list(y), index, object)
        if not (known := words(series)[0] >= 0).all():
            classes, labels = read_partly_labelled(series[known] if known.any() else None, index[known])
            rows = np.eye(len(classes) + 1)[np.full(len(index), -1 if known.any() else 0)]
            rows[known] = labels
            return classes, rows
    classes, labels = (("all",), np.ones((len(index), 1))) if y is None else read_labels(y, index)
    return classes, np.pad(labels, ((0, 0), (0, 1)))


def read_weights(sample_weight: Any, rows: int) -> Floats:
    """Return weights that sum to the sample size."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; {rows} cases need ({rows},)")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must be finite and not negative, and not all weights may be zero")
    return weights * (np.count_nonzero(weights) / weights.sum()) if (weights % 1).any() else weights


def read_amounts(table: pd.DataFrame, names: Sequence[str]) -> dict[str, Floats]:
    """Return the columns that hold outcome costs per case."""
    amounts = {}
    for name in names:
        locate(name, table.columns, f"the outcome cost {name!r} is neither a number nor a column")
        series = column_of(table, name)
        amounts[name] = numbers(series)
        if np.isnan(amounts[name]).any():
            raise InputError(f"{cell(series, np.isnan(amounts[name]))}: the cost is missing")
    return amounts


def reweighed(
    labels: Floats, weights: Floats, prevalence: Mapping[Any, float], classes: Sequence[Any]
) -> tuple[Floats, Floats]:
    """Return the labels and weights of cases, or of hidden states, under other class shares."""
    masses = labels * weights[:, None]
    current = masses.sum(axis=0) / weights.sum()
    masses = masses * _shares(prevalence, classes, current) / np.maximum(current, 1e-300)
    weights = masses.sum(axis=1)
    return np.divide(masses, weights[:, None], labels.copy(), where=weights[:, None] > 0), weights


def _shares(prevalence: Mapping[Any, float], classes: Sequence[Any], current: Floats) -> Floats:
    """Return every class's share. Classes left out share the rest as they do in `current`."""
    shares = np.full(len(classes), np.nan)
    for label, share in prevalence.items():
        if not 0 < share < 1:
            raise InputError(f"the prevalence of {label!r} must lie between 0 and 1, not {share}")
        shares[locate(label, classes, f"the prevalence names no such class as {label!r}")] = share
    rest, left = np.isnan(shares), 1 - np.nansum(shares)
    if left <= 0 if rest.any() else abs(left) > 1e-6:
        raise InputError(f"the prevalences sum to {1 - left:g}; with all classes they must sum to 1")
    if rest.any():
        shares[rest] = left * current[rest] / current[rest].sum()
    return shares


def stratified_folds(classes: Indices, count: int, random: np.random.Generator) -> list[Indices]:
    """Deal rows at random into `count` folds with the same mix of classes. A class's only case is in none."""
    order = random.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    order = order[np.bincount(classes)[classes[order]] > 1]
    return [order[fold::count] for fold in range(min(count, len(order)))]

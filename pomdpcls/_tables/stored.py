"""Columns and classes as plain data, for the files of policies and models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pomdpcls._base import InputError, fold
from pomdpcls._base.container import require
from pomdpcls._tables.bins import MOST_COLUMNS, MOST_RESULTS, Column
from pomdpcls._tables.labels import MOST_CLASSES


def pack_columns(columns: Sequence[Column]) -> list[dict[str, Any]]:
    """Return columns as plain data."""
    bins = ("edges", "levels", "categories")
    return [{"name": c.name} | {key: getattr(c, key) for key in bins if getattr(c, key)} for c in columns]


def unpack_columns(packed: Any) -> tuple[Column, ...]:
    """Return the columns that `pack_columns` described."""
    require(0 < len(packed) <= MOST_COLUMNS, "wrong number of columns")
    return tuple(_column(**entry) for entry in packed)


def pack_spans(columns: Sequence[Column], which: str = "span") -> dict[str, Any]:
    """Return the ends of the numbers that each column held in training: of all, or of the "usual" ones."""
    return {column.name: getattr(column, which) for column in columns if getattr(column, which)}


def with_spans(columns: Sequence[Column], packed: Any, which: str = "span") -> tuple[Column, ...]:
    """Return the columns with what `pack_spans` described."""
    spans: dict[str, Any] = {name: (float(least), float(most)) for name, (least, most) in packed.items()}
    require(all(-math.inf < least <= most < math.inf for least, most in spans.values()), "a range is wrong")
    return tuple(replace(column, **{which: spans.get(column.name, ())}) for column in columns)


def pack_classes(classes: Sequence[Any]) -> list[Any]:
    """Return class labels as plain data, which keeps their types."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    for label in labels:
        if not _is_label(label):
            raise InputError(f"cannot save the class {label!r}: use text, numbers, or True and False")
    return labels


def unpack_classes(packed: Any, least: int = 2) -> tuple[Any, ...]:
    """Return the labels that `pack_classes` described."""
    require(isinstance(packed, list) and least <= len(packed) <= MOST_CLASSES, "wrong number of classes")
    require(all(map(_is_label, packed)), "a class is neither text nor a number")
    require(len(set(map(fold, packed))) == len(packed), "a class is listed twice")
    return tuple(packed)


def _is_label(label: Any) -> bool:
    return isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))


def _column(name: Any, edges: Any = (), levels: Any = (), categories: Any = ()) -> Column:
    require(all(isinstance(text, str) for text in (name, *categories)), "a column's name is not text")
    column = Column(name, tuple(map(float, edges)), tuple(map(float, levels)), tuple(categories))
    require(column.size <= MOST_RESULTS and not (categories and edges), f"wrong results for {name}")
    require(len(levels) in (0, column.size), f"wrong levels for {name}")
    require(np.isfinite(column.edges).all() and (np.diff(column.edges) >= 0).all(), f"wrong bins for {name}")
    return column

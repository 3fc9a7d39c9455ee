"""Finding the action or observation that a user means, by name or by index."""

import numbers
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Indices
from pomdpcls.models._pomdp.tokens import NUMBER

_TRUTHS = {"False": 0.0, "True": 1.0}


def indices_of(given: Any, names: tuple[str, ...], kind: str, size: int) -> Indices:
    """Return `size` indices, for names or indices that are given once or `size` times."""
    places = _places(names)
    given = np.asarray(given) if hasattr(given, "__array__") else given
    if isinstance(given, np.ndarray) and given.dtype != object:
        items, inverse = np.unique(given, return_inverse=True)
        listed, inverse = items.tolist(), inverse.reshape(given.shape)
    else:
        given = given.tolist() if isinstance(given, np.ndarray) else given
        several = (
            isinstance(given, Sequence) and not isinstance(given, str | bytes) and str(given) not in places
        )
        listed, inverse = (given, np.arange(len(given))) if several else ([given], np.array(0))
    indices = np.array([_index(item, names, places, kind) for item in listed], np.intp)[inverse]
    if indices.shape not in ((), (size,)):
        raise InputError(f"give one {kind}, or one for each of the {size} beliefs")
    return np.broadcast_to(indices, size)


def _index(item: Any, names: tuple[str, ...], places: dict[Any, int], kind: str) -> int:
    named = places.get(str(item), places.get(item) if isinstance(item, numbers.Real | np.bool_) else None)
    if named is None and isinstance(item, str) and item.isdecimal() and len(item) < 10:
        item = int(item)  # an index as text, which is its name in a model that gives none
    is_index = (type(item) is int or isinstance(item, np.integer)) and 0 <= item < len(names)
    if is_index and named is not None and named != item:
        raise InputError(
            f"{item} may be the {kind} named {names[named]!r}, or the index of {names[item]!r}; give the "
            f"name as text, and for an index {kind}_names[index]"
        )
    if named is None and not is_index:
        raise InputError(f"there is no {kind} {item!r}: give a name or an index below {len(names)}")
    return int(item) if named is None else named


@lru_cache(maxsize=4)
def _places(names: tuple[str, ...]) -> dict[Any, int]:
    """Return each name's index, under its text and under any number that it equals."""
    equals = ((float(n) if NUMBER.fullmatch(n) else _TRUTHS.get(n, n), at) for at, n in enumerate(names))
    return dict(equals) | {name: at for at, name in enumerate(names)}

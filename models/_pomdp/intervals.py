"""Observations that stand for intervals of a number. Their names hold the cuts, so any file keeps them.

The names are such as the `.pomdp` format allows: `below_1p5`, `from_1p5_to_3`, `from_3`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats

_START = re.compile(r"from_(-?\d+(?:p\d+)?)(?:_to_.*)?")


def interval_names(cuts: Sequence[float] | Floats) -> tuple[str, ...]:
    """Name the intervals between rising cuts, each of which belongs to the interval above it."""
    words = [np.format_float_positional(cut + 0.0, trim="-").replace(".", "p") for cut in cuts]
    between = (f"from_{low}_to_{high}" for low, high in zip(words, words[1:], strict=False))
    return f"below_{words[0]}", *between, f"from_{words[-1]}"


@lru_cache(maxsize=4)
def cuts_of(names: tuple[str, ...]) -> Floats | None:
    """Undo `interval_names`, if these are such."""
    if not names[0].startswith("below_"):
        return None
    cuts = [float(match[1].replace("p", ".")) for match in map(_START.fullmatch, names) if match]
    return np.array(cuts) if cuts and cuts == sorted(cuts) and interval_names(cuts) == names else None


def interval_of(reading: Any, names: tuple[str, ...]) -> int | None:
    """Return the interval in which a number lies, or None if it is no number or these are no intervals."""
    if (cuts := cuts_of(names)) is None:
        return None
    try:
        value = float(reading)
    except (TypeError, ValueError):
        return None
    return int(np.searchsorted(cuts, value, "right")) if np.isfinite(value) else None

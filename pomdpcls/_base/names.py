"""Checking what people type. In a name, letter case, stray spaces and "_" for " " do not count."""

import difflib
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from pomdpcls._base.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def fold(name: Any) -> str:
    """Return the spelling under which two names are the same: " Sick" and "sick", 1.0 and "1"."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split()).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def find(name: Any, names: Iterable[Any]) -> int | None:
    """Return the position of `name`, preferring its exact spelling, or None."""
    names = list(names)
    matches = [i for i, other in enumerate(names) if str(other) == str(name)]
    matches = matches or [i for i, other in enumerate(names) if fold(other) == fold(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} appears {len(matches)} times; give each its own name")
    return matches[0] if matches else None


def locate(name: Any, names: Iterable[Any], complaint: str) -> int:
    """Return the position of `name`, or raise `complaint` with the nearest name as a hint."""
    names = list(names)
    position = find(name, names)
    if position is None:
        spellings = {fold(other): str(other) for other in names}
        near = difflib.get_close_matches(fold(name), spellings, n=1)
        listed = ", ".join(list(spellings.values())[:12]) + (", ..." if len(names) > 12 else "")
        hint = f"did you mean {spellings[near[0]]!r}?" if near else f"known: {listed or 'none'}"
        raise InputError(f"{complaint} ({hint})")
    return position


def is_number(value: Any) -> bool:
    """Tell whether `value` is a real number, which True and False are not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def require_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    """Refuse an option that is not a whole number in its range."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")

"""Checking the entries of a file that a person typed: tables of names, keys, lists and numbers."""

from collections.abc import Iterable
from typing import Any

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import fold, is_number, locate

LARGEST_COST = 1e15


def named(given: Any, where: str) -> dict[str, Any]:
    """Return a table in which no name stands twice."""
    if not hasattr(given, "items"):
        raise InputError(f"{where} must be a table of names, not {given!r}")
    table, seen = {}, set()
    for name, value in given.items():
        if fold(name) in seen:
            raise InputError(f"{where}: {name!r} is listed twice")
        seen.add(fold(name))
        table[str(name).strip()] = value
    return table


def options(given: Any, keys: Iterable[str], where: str) -> dict[str, Any]:
    """Return a table whose names are all among `keys`, and spelled as there."""
    entries, keys = named(given, where).items(), list(keys)
    return {spelled(key, keys, f"{where}: unknown key"): value for key, value in entries}


def spelled(name: Any, names: Iterable[str], complaint: str) -> str:
    """Return `name` as `names` spell it."""
    names = list(names)
    return names[locate(name, names, f"{complaint} {name!r}")]


def listed(given: Any) -> list[Any]:
    """Return a list, of which one item may be given alone."""
    return list(given) if isinstance(given, list | tuple) else [given]


def amount(value: Any, where: str, most: float = LARGEST_COST) -> float:
    """Return a finite number."""
    if not is_number(value) or not abs(value) <= most:
        raise InputError(f"{where} must be a finite number of at most {most:g}, not {value!r}")
    return float(value)


def price(value: Any, where: str) -> float:
    """Return a number that is not negative."""
    if amount(value, where) < 0:
        raise InputError(f"{where} is negative: {value}")
    return float(value)


def probability(value: Any, where: str) -> float:
    """Return a number from 0 to 1, which may be written as "96%"."""
    try:
        share = float(value.strip()[:-1].replace(",", ".")) / 100 if str(value).strip()[-1:] == "%" else value
    except ValueError:
        share = value
    if not is_number(share) or not 0 <= share <= 1:
        raise InputError(f'{where} must lie from 0 to 1, as in 0.96 or "96%", and is {value!r}')
    return float(share)

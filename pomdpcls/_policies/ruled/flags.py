"""Red flags laid over a tariff's columns and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, and_list, find, printable
from pomdpcls._base.arrays import Bools, Floats
from pomdpcls._costs.rules import directions
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import BOUNDS, Rule
from pomdpcls._policies.wording import condition_in_words
from pomdpcls._tables.bins import Column
from pomdpcls._tables.meaning import as_code
from pomdpcls._tables.spellings import spelling

Forbidden = frozenset[int]  # verdicts

_MOST_SETS = 32  # of forbidden verdicts, since each may need a plan of its own


class RedFlag(NamedTuple):
    """A result that forbids a verdict. Having no result raises no flag."""

    verdict: int
    position: int  # of its column in the tariff
    column: Column  # that column, with any word that only the flags know
    rule: Rule

    def raised(self, values: Floats) -> Bools:
        """Tell which of its column's values raise it."""
        return self.rule.fits(values, self.column.categories)

    def __str__(self) -> str:
        return condition_in_words(self.rule, self.column.name, self.column.meaning)


def red_flags(tariff: Tariff) -> list[RedFlag]:
    """Return the flags of the costs, but for those whose verdict is a class that the policy does not know."""
    columns, found = list(tariff.columns), []
    for entry in tariff.costs.rules.get("never", ()):
        position = tariff.column(entry["when"])
        columns[position], terms = _read(columns[position], entry)
        if (verdict := find(entry["verdict"], tariff.verdicts)) is not None:
            found.append((verdict, position, Rule(columns[position].name, terms)))
    return [RedFlag(verdict, position, columns[position], rule) for verdict, position, rule in found]


def red_flag_notes(tariff: Tariff) -> list[str]:
    """Tell a reader of the red flags, if there are any."""
    rules = "; ".join(f"never {tariff.verdicts[flag.verdict]} when {flag}" for flag in red_flags(tariff))
    return [printable(f"Red flags: {rules}. A result that is unavailable raises no flag.")] * bool(rules)


def _read(column: Column, entry: Mapping[str, Any]) -> tuple[Column, dict[str, Any]]:
    """Return a flag's condition in its column's own terms, and the column with any new word."""
    if "equals" not in entry:
        if column.categories:
            raise InputError(f"rules: never: {column.name!r} holds text, so use equals")
        return column, {key: entry[key] for key in BOUNDS if key in entry}
    results = column.meaning.coded(entry["equals"])
    codes = list(map(as_code, results))
    if not column.categories and all(isinstance(code, float) for code in codes):
        return column, {"equals": codes}
    if column.kind == "number":
        raise InputError(f"rules: never: {column.name!r} holds numbers, not {max(map(str, results))!r}")
    pairs = zip(results, column.positions(results), strict=True)
    words = [spelling(result) if at is None else column.categories[at] for result, at in pairs]
    return replace(column, categories=tuple(dict.fromkeys([*column.categories, *words]))), {"equals": words}


def probes(column: Column, rules: Sequence[Rule]) -> Floats:
    """Return a value of each kind that some conditions on a column tell apart, in rising order."""
    if column.categories:
        return np.arange(float(len(column.categories)))
    marks = np.array([mark for rule in rules for mark in (*rule.listed, *rule.bounds.values())], dtype=float)
    return np.unique([marks, np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)])


def by_column(flags: Sequence[RedFlag]) -> dict[int, list[RedFlag]]:
    """Return the flags on each column."""
    return {p: [flag for flag in flags if flag.position == p] for p in (flag.position for flag in flags)}


def forbidden_by(flags: Sequence[RedFlag], values: Floats) -> list[Forbidden]:
    """Return what the flags on one column forbid at each of its values."""
    rows = np.transpose([flag.raised(values) for flag in flags])
    return [frozenset(flag.verdict for flag, up in zip(flags, row, strict=True) if up) for row in rows]


def possible_sets(flags: Sequence[RedFlag], tariff: Tariff) -> set[Forbidden]:
    """Return every set of verdicts that some case may be forbidden. Refuse rules that cannot all be kept."""
    sets = {Forbidden()}
    for own in by_column(flags).values():
        along = forbidden_by(own, probes(own[0].column, [flag.rule for flag in own]))
        _require_agreement(own, along, tariff)
        sets |= {before | more for before in sets for more in set(along)}
        if len(sets) > _MOST_SETS:
            raise InputError(f"rules: never: the red flags split the cases more than {_MOST_SETS} ways")
    if any(len(forbidden) == len(tariff.verdicts) for forbidden in sets):
        raise InputError(
            f"rules: never: one case may raise red flags against every verdict ({and_list(flags)}). "
            "Drop a flag, or price a verdict such as refer for those cases"
        )
    return sets


def _require_agreement(flags: Sequence[RedFlag], along: Sequence[Forbidden], tariff: Tariff) -> None:
    """Refuse a direction that might break where the flags on its column hand a case to another plan.

    It holds if the case could not have had the verdict before, or can have no other afterwards.
    """
    everything = frozenset(range(len(tariff.verdicts)))
    for key, name, column, sign in directions(tariff.costs.rules):
        if tariff.column(column) != flags[0].position or (verdict := find(name, tariff.verdicts)) is None:
            continue
        ordered = along[::sign]
        for before, after in zip(ordered, ordered[1:], strict=False):
            if before != after and verdict not in before and after != everything - {verdict}:
                raise InputError(
                    f"rules: {name} {key} with {column}, and a case might lose that verdict by crossing the "
                    f"red flag {and_list(flags)}; leave {column} out of {key}, or drop the flag"
                )

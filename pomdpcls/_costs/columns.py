"""What a cost file says of its columns: units, possible ranges, labels for codes, and codes for no result."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pomdpcls._base import InputError, fold, is_number, printable
from pomdpcls._base.entries import amount, listed, named, options, spelled
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.meaning import UNBOUNDED, Meaning, as_code
from pomdpcls._tables.spellings import DASHES, NO_RESULT, sameness, spelling


def read_columns(given: Any, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return `[columns]` checked, with each column as the tests spell it."""
    return {
        spelled(name, columns, "columns: no test reveals"): _column(entry, f"column {name!r}")
        for name, entry in named(given, "columns").items()
    }


def explained(columns: Sequence[Column], entries: Mapping[str, Mapping[str, Any]]) -> tuple[Column, ...]:
    """Return the columns, each with the meaning that `[columns]` gives it, if any."""
    meanings = {fold(name): Meaning.of(entry) for name, entry in entries.items()}
    return tuple(column.with_meaning(meanings.get(fold(column.name), Meaning())) for column in columns)


def _column(entry: Any, where: str) -> dict[str, Any]:
    readers = {"unit": _text, "range": _range, "labels": _labels, "missing": _missing}
    given = options(entry, readers, where)
    column = {key: readers[key](value, f"{where}: {key}") for key, value in given.items()}
    meaning = Meaning.of(column)
    if meaning.range and any(isinstance(code, str) for code in meaning.codes):
        raise InputError(f"{where} has a range, so the codes of its labels must be numbers")
    for code, label in zip(meaning.codes, meaning.labels, strict=True):
        if fold(label) in NO_RESULT - DASHES or meaning.is_gap(label):
            raise InputError(f"{where}: {label!r} stands for no result, so list its code under missing")
        number = as_code(label)
        if meaning.label(label) not in ("", label) or (isinstance(number, float) and number != as_code(code)):
            raise InputError(f"{where}: the label {label!r} would pass for another result; use a word")
    return column


def _text(given: Any, where: str) -> str:
    if not isinstance(given, str):
        raise InputError(f"{where} must be text in quotation marks, not {given!r}")
    return spelling(printable(given))


def _range(given: Any, where: str) -> list[float]:
    ends = [
        math.copysign(UNBOUNDED, end) if end in (-math.inf, math.inf) else amount(end, where, UNBOUNDED)
        for end in listed(given)
    ]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{where} must be the least and the most, as in [0, 600] or [0, inf]")
    return ends


def _labels(given: Any, where: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f'{where} must be a table of codes, as in {{ 0 = "no", 1 = "yes" }}')
    if any(isinstance(label, Mapping) for label in given.values()):
        raise InputError(f'{where}: put a code with a decimal point in quotation marks, as in "0.5" = "half"')
    if len(given) > MOST_RESULTS:
        raise InputError(f"{where}: there are {len(given)}, and the limit is {MOST_RESULTS}")
    labels = {spelling(code): _text(label, f"{where}: that of {code}") for code, label in given.items()}
    for words in ([*map(as_code, given)], [*labels.values()]):
        keys = list(map(sameness(words), words))
        if twice := [word for word, key in zip(words, keys, strict=True) if keys.count(key) > 1]:
            raise InputError(f"{where}: {twice[0]!r} is listed twice")
    return labels


def _missing(given: Any, where: str) -> list[Any]:
    for code in listed(given):
        if not isinstance(code, str) and not (is_number(code) and abs(code) <= UNBOUNDED):
            raise InputError(f'{where} must list finite numbers or text, as in [-999, "n.d."], not {code!r}')
    return [code if type(code) in (int, str) else as_code(code) for code in listed(given)]

"""How the SQL export reads a row's cells: as `Column.values` does, or not at all.

Portable SQL has no regular expressions and no Unicode folding. So a cell is tidied only in ways that `fold`
would repeat, and is then looked up among spellings whose meaning `Column.values` itself has given. Any other
cell counts as an unlisted word only if no folding could make it a listed one, and otherwise stops the case.
"""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold
from pomdpcls._show.exports.sql_text import among, by_dialect, first_that_fits, lines, literal
from pomdpcls._tables.bins import UNSEEN, Column
from pomdpcls._tables.columns import MISSING_AMONG_NUMBERS
from pomdpcls._tables.meaning import numbers_among, written
from pomdpcls._tables.spellings import NO_RESULT, STRAY_ENDINGS, SYNONYMS, TRUTHS, bare, case_counts

_UNLISTED, _UNREAD = "''", "' '"  # no category is spelled so
_NO_RESULT = NO_RESULT | MISSING_AMONG_NUMBERS
_LONGEST_NUMBER, _LARGEST_POWER = 50, 250  # so that no cast overflows, which would abort the query
_LAST_FOLDED = 0x2FA1D  # Unicode has no decomposition and no letter case beyond this character
_ASCII = "".join(map(chr, range(32, 127)))
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # all that SQLite's LOWER does
_TABLES = """\
texts AS (SELECT
{texts}
  ), tidied AS (SELECT texts.*,
{tidied}
    FROM texts
  ), readings AS (SELECT
{readings}
    FROM tidied
  ), results AS (SELECT readings.*,
{results}
    FROM readings
  )"""


def cell_tables(columns: Mapping[int, Column]) -> str:
    """Return tables for a WITH. The last, `results`, has a result_N for each column of the row of `cases`.

    That is a number, a word as the protocol spells it, '' for any other word, or NULL for no result.
    """
    if not columns:
        return "results AS (SELECT 0 AS nothing_read)"
    texts, tidied, readings, results = (list[str]() for _ in range(4))
    for n, column in columns.items():
        spaced = f"REPLACE(REPLACE(COALESCE({_text(column)}, ''), '\t', ' '), '\xa0', ' ')"
        texts.append(f"{_single_spaced(spaced)} AS text_{n}")
        # İ is the one letter whose lower case in a database does not fold as the letter itself does.
        lowered = f"LOWER(REPLACE(REPLACE(text_{n}, '_', ' '), 'İ', {literal('İ'.casefold())}))"
        tidied.append(f"{_single_spaced(lowered)} AS key_{n}")
        if column.kind == "number":
            texts += [f"{_cell(column)} AS cell_{n}", f"LOWER(TRIM({_text(column)})) AS numeral_{n}"]
            readings += [f"{_number(n, column)} AS reading_{n}", f"key_{n}"]
        else:
            readings.append(f"{_word(n, column)} AS reading_{n}")
        codes = numbers_among(column.meaning.missing) if column.kind == "number" else []
        gaps = [(among(f"reading_{n}", codes), "NULL")] if codes else []
        results.append(f"{first_that_fits(gaps, f'reading_{n}')} AS result_{n}")
    if worded := [column for column in columns.values() if column.kind != "number"]:
        plain, lookalikes = _alphabets(word for column in worded for word in _spellings(column))
        texts += [f"{literal(plain)} AS plain", f"{literal(lookalikes)} AS lookalikes"]
    stages = {"texts": texts, "tidied": tidied, "readings": readings, "results": results}
    return _TABLES.format(**{name: lines(stage, 4, ",") for name, stage in stages.items()})


def unread_cells(columns: Mapping[int, Column]) -> Iterator[tuple[str, str]]:
    """Yield the conditions on `results` under which a cell could not be read, each with its complaint."""
    for n, column in columns.items():
        if column.kind == "number":
            meanings = _meanings(column, sorted(_spellings(column)))
            given = among(f"key_{n} NOT", [word for word, result in meanings.items() if result == "NULL"])
            condition, complaint = f"reading_{n} IS NULL AND {given}", "is not a number"
        else:
            condition, complaint = f"result_{n} = {_UNREAD}", "has a spelling that SQL cannot read; tidy it"
        yield condition, _only(column) if column.meaning.is_closed else f"{column.name} {complaint}"


def impossible_results(columns: Mapping[int, Column]) -> Iterator[tuple[str, str]]:
    """Yield the conditions under which `Column.impossible` holds, each with its complaint."""
    for n, column in columns.items():
        if column.kind == "number" and (meaning := column.meaning).is_numeric:
            possible = [f"result_{n} BETWEEN {' AND '.join(map(literal, meaning.range))}"] * bool(
                meaning.range
            )
            possible += [among(f"result_{n}", meaning.codes)] * bool(meaning.codes)
            yield f"NOT ({' OR '.join(possible)})", _only(column)


def _only(column: Column) -> str:
    return f"{column.name} can only be {column.meaning.possible}"


def _cell(column: Column) -> str:
    return 'cases."' + column.name.replace('"', '""') + '"'


def _text(column: Column) -> str:
    return f"CAST({_cell(column)} AS TEXT)"


def _single_spaced(text: str) -> str:
    return f"TRIM(REPLACE({text}, '  ', ' '))"


def _number(n: int, column: Column) -> str:
    """Return the value of a label, or of a sign, digits with at most one point, and any exponent."""
    numeral, digits = f"numeral_{n}", string.digits
    unsigned = f"LTRIM({numeral}, '+-')"
    figures, exponent = f"LTRIM({unsigned}, '.')", f"LTRIM({unsigned}, '.{digits}')"
    power = f"LTRIM({exponent}, 'e+-')"
    small = f"LENGTH({power}) IN (1, 2) OR LENGTH({power}) = 3 AND {power} <= '{_LARGEST_POWER}'"
    conditions = [
        f"LENGTH({numeral}) <= {_LONGEST_NUMBER}",
        f"LENGTH({numeral}) - LENGTH({unsigned}) <= 1",
        f"{numeral} NOT LIKE '%.%.%'",
        f"LTRIM({figures}, '{digits}') <> {figures}",
        f"({exponent} = '' OR RTRIM({exponent}, '{digits}') IN ('e', 'e+', 'e-') AND ({small}))",
    ]
    truths = [(f"key_{n} = '{word}'", digit) for word, digit in TRUTHS.items() if column.is_binary]
    # Through its text a 4-byte 5.7 stays 5.7. SQLite has no such type, and its text has only 15 digits.
    value = f"CAST({by_dialect(sqlite=f'cell_{n}', others=numeral)}      AS DOUBLE PRECISION)"
    subject, words = (
        (f"text_{n}", _names(column)) if _case_counts(column) else (f"key_{n}", _spellings(column))
    )
    labels = {
        word: result
        for word, result in _meanings(column, sorted(words)).items()
        if result not in ("NULL", _UNREAD)
    }
    return first_that_fits([(" AND ".join(conditions), value), *_looked_up(subject, labels), *truths], "NULL")


def _word(n: int, column: Column) -> str:
    text, key = f"text_{n}", f"key_{n}"
    spellings = sorted(_spellings(column))
    whole = _meanings(column, spellings)
    other = _UNREAD if column.meaning.codes else _UNLISTED
    if _case_counts(column):
        exact = _meanings(column, sorted(_names(column)))
        gaps = {word: result for word, result in whole.items() if result == "NULL"}
        lookups = {key: gaps, text: exact}
    else:
        stems = sorted({word.rstrip(STRAY_ENDINGS) for word in spellings} - {""})
        by_stem = _meanings(column, stems, "!")
        by_stem = {stem: result for stem, result in by_stem.items() if result != other}
        integers = [f"{stem}." for stem in stems if re.fullmatch(r"-?\d+", stem)]
        lookups = {
            key: {w: r for w, r in whole.items() if r != by_stem.get(w.rstrip(STRAY_ENDINGS), other)},
            f"RTRIM({key}, {literal(STRAY_ENDINGS)})": by_stem,
            f"RTRIM({key}, '0')": _meanings(column, integers, "0"),
        }
    cases = [case for subject, table in lookups.items() for case in _looked_up(subject, table)]
    if numbers_among(column.meaning.missing):  # which has more spellings than any list holds
        cases.append((f"LTRIM({key}, '+-.e{string.digits}') = ''", _UNREAD))
    # The cell is unlisted if its key is its fold, or if it has a letter that folds into no listed word.
    folded = f"LTRIM({key}, plain) = '' AND {key} NOT LIKE '%  %'"
    folded += f" AND {text} NOT LIKE '%  %'" * (text in lookups)
    foreign = f"SUBSTR(LTRIM({text}, lookalikes), 1, 1) > '~'"
    return first_that_fits([*cases, (folded, other), (foreign, other)], _UNREAD)


def _looked_up(subject: str, results: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return each result with the condition that `subject` is one of its words."""
    return [
        (among(subject, [word for word in results if results[word] == result]), result)
        for result in dict.fromkeys(results.values())
    ]


def _case_counts(column: Column) -> bool:
    return any(map(case_counts, (column.categories, column.meaning.labels, column.meaning.codes)))


def _names(column: Column) -> set[str]:
    """Return a column's categories, labels and codes as they are written."""
    codes = (*column.meaning.codes, *column.meaning.missing)
    return {*column.categories, *column.meaning.labels, *map(written, codes)}


def _spellings(column: Column) -> set[str]:
    """Return the keys that usual spellings of a column's results, and of no result, come to."""
    words = {" ".join(word.replace("_", " ").split()) for word in _names(column)}
    words |= {form(word) for word in words for form in (fold, bare)}
    words |= {form(word) for word in words for form in (str.upper, str.lower, str.capitalize, str.title)}
    words |= {unicodedata.normalize(form, word) for word in words for form in ("NFC", "NFD")}
    words = {word.replace("İ", "İ".casefold()) for word in words}
    keys = {key for word in words for key in (word.lower(), word.translate(_ASCII_LOWER)) if "\0" not in key}
    return keys | _NO_RESULT | {word for word, same in SYNONYMS.items() if same in keys}


def _meanings(column: Column, words: list[str], ending: str = "") -> dict[str, str]:
    """Return the result that Python reads for each word with that ending, as SQL."""
    try:
        values = column.values(pd.Series([word + ending for word in words], dtype=object)).tolist()
    except InputError:
        if len(words) == 1:
            return {words[0]: _UNREAD}
        half = len(words) // 2
        return _meanings(column, words[:half], ending) | _meanings(column, words[half:], ending)
    return {word: _result(column, value) for word, value in zip(words, values, strict=True)}


def _result(column: Column, value: float) -> str:
    if np.isnan(value):
        return "NULL"
    if column.kind == "number":
        return literal(value)
    return literal(column.categories[int(value)]) if column.categories and value != UNSEEN else _UNLISTED


def _alphabets(words: Iterable[str]) -> tuple[str, str]:
    """Return the characters that `fold` leaves alone in any text, and all that can fold into these words."""
    letters, (folds, joining) = {*_decomposed(" ".join(words)), *STRAY_ENDINGS, "0"}, _foldings()
    lookalikes = letters | {character for character, parts in folds.items() if letters.issuperset(parts)}
    lookalikes = {character for character in lookalikes if character > "~"}
    stable = (c for c in lookalikes - joining if fold(c) == c and not unicodedata.combining(c))
    return _ASCII + "".join(sorted(stable)), _ASCII + "".join(sorted(lookalikes))


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFKD", fold(text))


@cache
def _foldings() -> tuple[dict[str, str], set[str]]:
    """Return what each character folds to, if not itself, and those that compose with the one before."""
    every = map(chr, range(128, _LAST_FOLDED + 1))
    changed = [c for c in every if c.isspace() or unicodedata.normalize("NFKD", c).casefold() != c]
    joining = {part for character in changed for part in unicodedata.normalize("NFD", character)[1:]}
    return {character: _decomposed(character) for character in changed}, joining

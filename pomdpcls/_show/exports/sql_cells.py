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

from pomdpcls._base import fold
from pomdpcls._show.exports.sql_text import among, by_dialect, first_that_fits, lines, literal
from pomdpcls._tables.bins import UNSEEN, Column
from pomdpcls._tables.columns import MISSING_AMONG_NUMBERS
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
  ), results AS (SELECT
{results}
    FROM tidied
  )"""


def cell_tables(columns: Mapping[int, Column]) -> str:
    """Return tables for a WITH. The last, `results`, has a result_N for each column of the row of `cases`.

    That is a number, a word as the protocol spells it, '' for any other word, or NULL for no result.
    """
    if not columns:
        return "results AS (SELECT 0 AS nothing_read)"
    texts, tidied, results = list[str](), list[str](), list[str]()
    for n, column in columns.items():
        spaced = f"REPLACE(REPLACE(COALESCE({_text(column)}, ''), '\t', ' '), '\xa0', ' ')"
        texts.append(f"{_single_spaced(spaced)} AS text_{n}")
        # İ is the one letter whose lower case in a database does not fold as the letter itself does.
        lowered = f"LOWER(REPLACE(REPLACE(text_{n}, '_', ' '), 'İ', {literal('İ'.casefold())}))"
        tidied.append(f"{_single_spaced(lowered)} AS key_{n}")
        if column.kind == "number":
            texts += [f"{_cell(column)} AS cell_{n}", f"LOWER(TRIM({_text(column)})) AS numeral_{n}"]
            results += [f"{_number(n, column)} AS result_{n}", f"key_{n}"]
        else:
            results.append(f"{_word(n, column)} AS result_{n}")
    if worded := [column for column in columns.values() if column.kind != "number"]:
        plain, lookalikes = _alphabets(word for column in worded for word in _spellings(column))
        texts += [f"{literal(plain)} AS plain", f"{literal(lookalikes)} AS lookalikes"]
    stages = {"texts": texts, "tidied": tidied, "results": results}
    return _TABLES.format(**{name: lines(stage, 4, ",") for name, stage in stages.items()})


def unread_cells(columns: Mapping[int, Column]) -> Iterator[tuple[str, str]]:
    """Yield the conditions on `results` under which a cell could not be read, each with its complaint."""
    for n, column in columns.items():
        if column.kind == "number":
            given = among(f"key_{n} NOT", sorted(_NO_RESULT))
            yield f"result_{n} IS NULL AND {given}", f"{column.name} is not a number"
        else:
            yield f"result_{n} = {_UNREAD}", f"{column.name} has a spelling that SQL cannot read; tidy it"


def _cell(column: Column) -> str:
    return 'cases."' + column.name.replace('"', '""') + '"'


def _text(column: Column) -> str:
    return f"CAST({_cell(column)} AS TEXT)"


def _single_spaced(text: str) -> str:
    return f"TRIM(REPLACE({text}, '  ', ' '))"


def _number(n: int, column: Column) -> str:
    """Return the cell's value if it is a sign, digits with at most one point, and perhaps an exponent."""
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
    return first_that_fits([(" AND ".join(conditions), value), *truths], "NULL")


def _word(n: int, column: Column) -> str:
    text, key = f"text_{n}", f"key_{n}"
    spellings = sorted(_spellings(column))
    whole = _meanings(column, spellings)
    if case_counts(column.categories):
        exact = {word: literal(word) for word in column.categories}
        gaps = {word: result for word, result in whole.items() if result == "NULL"}
        lookups = {key: gaps, text: exact}
    else:
        stems = sorted({word.rstrip(STRAY_ENDINGS) for word in spellings} - {""})
        by_stem = _meanings(column, stems, "!")
        by_stem = {stem: result for stem, result in by_stem.items() if result != _UNLISTED}
        integers = [f"{stem}." for stem in stems if re.fullmatch(r"-?\d+", stem)]
        lookups = {
            key: {w: r for w, r in whole.items() if r != by_stem.get(w.rstrip(STRAY_ENDINGS), _UNLISTED)},
            f"RTRIM({key}, {literal(STRAY_ENDINGS)})": by_stem,
            f"RTRIM({key}, '0')": _meanings(column, integers, "0"),
        }
    cases = [
        (among(subject, [word for word in table if table[word] == result]), result)
        for subject, table in lookups.items()
        for result in dict.fromkeys(table.values())
    ]
    # The cell is unlisted if its key is its fold, or if it has a letter that folds into no listed word.
    folded = f"LTRIM({key}, plain) = '' AND {key} NOT LIKE '%  %'"
    folded += f" AND {text} NOT LIKE '%  %'" * (text in lookups)
    foreign = f"SUBSTR(LTRIM({text}, lookalikes), 1, 1) > '~'"
    return first_that_fits([*cases, (folded, _UNLISTED), (foreign, _UNLISTED)], _UNREAD)


def _spellings(column: Column) -> set[str]:
    """Return the keys that usual spellings of a column's results, and of no result, come to."""
    words = {" ".join(word.replace("_", " ").split()) for word in column.categories}
    words |= {form(word) for word in words for form in (fold, bare)}
    words |= {form(word) for word in words for form in (str.upper, str.lower, str.capitalize, str.title)}
    words |= {unicodedata.normalize(form, word) for word in words for form in ("NFC", "NFD")}
    words = {word.replace("İ", "İ".casefold()) for word in words}
    keys = {key for word in words for key in (word.lower(), word.translate(_ASCII_LOWER)) if "\0" not in key}
    return keys | _NO_RESULT | {word for word, same in SYNONYMS.items() if same in keys}


def _meanings(column: Column, words: list[str], ending: str = "") -> dict[str, str]:
    """Return the result that Python reads for each word with that ending, as SQL."""
    values = column.values(pd.Series([word + ending for word in words], dtype=object))
    listed = (values != UNSEEN) & bool(column.categories)
    return {
        word: "NULL" if np.isnan(value) else literal(column.categories[int(value)]) if known else _UNLISTED
        for word, value, known in zip(words, values, listed, strict=True)
    }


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

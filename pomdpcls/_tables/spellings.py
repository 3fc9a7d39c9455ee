"""Which words stand for no result, and which of a column's words are the same result."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from pomdpcls._base import fold

MISSING_SPELLINGS = frozenset(
    ["", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "n.a", "#n/a", "<na>", "nan", "nat", "null"]
    + ["missing", "unavailable", "not available", "not done", "not measured"]
)
NO_RESULT = MISSING_SPELLINGS | {f"{word}." for word in MISSING_SPELLINGS}  # all that a folded cell may be
DASHES = frozenset(["-", "--", "–", "—"])
TRUTHS = {"false": "0", "true": "1"}
# A file's reader makes the grade +1 a number where all the other cells are numbers.
SYNONYMS = TRUTHS | dict.fromkeys("−–—", "-") | {f"+{grade}": grade for grade in "12345"}
STRAY_ENDINGS = ".,;:! "

_PLUS = re.compile(r"(\w+ ?)?\(\++\)|\++( \w+)?|\+ ?/? ?[-−–]|[-−–] ?/ ?\+|±")
_GRADE = re.compile(r"[1-5] ?\+|\+[1-5]|trace")
_NUMBER = re.compile(r"[-+−]?[\d.,]*[1-9][\d.,]*")
_ALLELES = re.compile(r"(?:([a-z])/?\1 ?)+")


def spelling(word: Any) -> str:
    """Return a word as it is shown."""
    return " ".join(str(word).split())


def bare(word: Any) -> str:
    """Return a word folded, without a stray full stop or the like, and in place of its SYNONYMS."""
    text = fold(word).rstrip(STRAY_ENDINGS) or fold(word)
    return SYNONYMS.get(text, text)


def is_graded(folded: Collection[str]) -> bool:
    """Tell whether words lie on a scale such as -, +/-, 1+, 2+, on which a dash is a result."""
    if any(map(_PLUS.fullmatch, folded)):
        return True
    others = [word for word in folded if not _GRADE.fullmatch(word)]
    return len(others) < len(folded) and not any(map(_NUMBER.fullmatch, others))


def dash_is_result(categories: Sequence[str]) -> bool:
    """Tell whether a dash is a negative result in a column with these categories, and not a missing one."""
    folded = list(map(fold, categories))
    return not DASHES.isdisjoint(folded) or is_graded(folded)


def case_counts(words: Iterable[Any]) -> bool:
    """Tell whether words are genotypes such as AA, Aa and aa, in which letter case is the result."""
    distinct = set(map(spelling, words))
    pairs = [word for word in distinct if _ALLELES.fullmatch(word.lower())]
    if any(not (word.islower() or word.isupper()) for word in pairs):
        return 2 * len(pairs) > len(distinct)
    return len(pairs) == len(distinct) > len(set(map(fold, pairs)))


def sameness(words: Iterable[Any]) -> Callable[[Any], str]:
    """Return the function under which two of a column's words are the same result."""
    return spelling if case_counts(words) else bare


def positions(words: Iterable[Any], categories: Sequence[str]) -> list[int | None]:
    """Return the category of each word, preferring the nearest spelling, or None."""
    keys = (spelling,) if case_counts(categories) else (spelling, fold, bare)
    known = [(key, {key(category): n for n, category in enumerate(categories)}) for key in keys]
    return [next((table[key(word)] for key, table in known if key(word) in table), None) for word in words]


def priced_results(tests: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return by column the results that the tests' extra prices name."""
    named: dict[str, list[str]] = {}
    for rule in (rule for test in tests.values() for rule in test.get("extra", ()) if "equals" in rule):
        named.setdefault(rule["when"], []).append(rule["equals"])
    return named


def is_slip(typed: Any, meant: str) -> bool:
    """Tell whether one result is a slip of the keys away from another."""
    pairs = zip(fold(typed).split(), fold(meant).split(), strict=False)
    return [_is_near(*pair) for pair in pairs if pair[0] != pair[1]] == [True]


def _is_near(typed: str, word: str) -> bool:
    if typed[0] != word[0] or not word.isalpha() or not set(word) - set("ivx"):  # II is no slip for III
        return False
    near = (
        len(word) > 3 and abs(len(typed) - len(word)) < 2 and SequenceMatcher(a=typed, b=word).ratio() >= 0.8
    )
    return near or sorted(typed) == sorted(word)

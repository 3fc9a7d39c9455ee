"""A commented cost file for a table, for the user to fill in."""

import re
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, fold, printable, warn
from pomdpcls._costs.file import entry
from pomdpcls._costs.spec import CostSpec
from pomdpcls._tables.bins import MOST_RESULTS
from pomdpcls._tables.columns import holds_numbers, merged_words, numbers, parsed, words
from pomdpcls._tables.labels import read_classes
from pomdpcls._tables.meaning import written
from pomdpcls._tables.suspects import are_codes, suspected_codes

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?\.?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d)([ t:].*)?"
)
_DATE_NAME = re.compile(r"\b(date|dob|datum|fecha|timestamp|datetime)\b")
_ID_NAME = re.compile(r"\b(id|mrn|uuid|identifier|unnamed)\b")
_NUMBERING_NAME = re.compile(r"\b(no|nr|number|code|patient|case|record|subject|index|row)\b|#")
_ENOUGH_TO_JUDGE = 12  # rows, before a column of all-different cells is taken for an ID

_TEMPLATE = """\
# Costs for {source}. Change the numbers; use one unit throughout, such as euros or minutes.

# The price of each test. Only the columns listed here are tests: delete any
# that would not be available at the time of the decision. Other forms:
#   age = {{ known = true }}                       known from the start, at no cost
#   glucose = {{ cost = 15.5, group = "blood" }}   shares a fee with its group
#   culture = {{ cost = 10, wait = 48 }}           its result takes time
[tests]
{tests}

# A fee that is paid once, with the first test of its group.
[groups]
{groups}

# What each wrong verdict costs: true class = {{ verdict = cost }}.
# To allow a verdict such as "refer", give it a cost on every line.
[outcomes]
{outcomes}

# Bounds that hold for every single case.
[limits]
# budget = 50
# max_tests = 3

# What each unit of time costs while a case waits for results.
[waiting]
# cost = 5

# What outcomes and tests do to health, in a unit such as the QALY, if [outcomes] holds money alone.
[effects]
# worth = 20000
# tests = {{ biopsy = -0.002 }}
# outcomes = {{ ill = {{ ill = 9.5, well = 8.6 }}, well = {{ ill = 9.93, well = 10 }} }}

# What the results mean. To use a line, fill it in and take the # from its start.
#   unit      is shown with every number
#   range     is what is possible, not what is normal: anything else is refused
#   labels    name the codes, as in {{ 0 = "female", 1 = "male" }}; any other code is refused
#   missing   lists the codes that stand for no result
[columns]
{columns}"""


def cost_template(X: pd.DataFrame, y: pd.Series, source: str, known: CostSpec | None = None) -> str:
    """Return a cost file that lists a table's tests and classes, at `known` costs or at round ones."""
    classes, indices = read_classes(y)
    if len(classes) < 2:
        raise InputError(
            f"column {y.name!r} has one class only, {classes[0]!r}; name the right one with --target"
        )
    tests, meanings, left_out, seen = [], [], [], set()
    for name, series in X.items():
        if reason := "its name is used twice" if fold(name) in seen else _why_no_test(series):
            left_out.append(f"# {printable(name)} is left out: {reason}")
        else:
            price = known.to_dict()["tests"][name] if known else 1.0
            tests.append((entry(str(name), price), _summary(series)))
            meanings.append(_meaning(series))
        seen.add(fold(name))
    if not tests:
        raise InputError(f"no column besides {y.name!r} looks like a test")
    outcomes = []
    for true, count in zip(map(str, classes), np.bincount(indices), strict=True):
        row = (
            known.outcomes[true] if known else {str(label): 100.0 for label in classes if str(label) != true}
        )
        outcomes.append((entry(true, row), f"{count} cases with {y.name} = {true}"))
    return _TEMPLATE.format(
        source=printable(source),
        tests="\n".join(_aligned(tests) + left_out),
        groups="\n".join(entry(*fee) for fee in (known.groups if known else {}).items()) or "# blood = 2.1",
        outcomes="\n".join(_aligned(outcomes)),
        columns="".join(meanings),
    )


def _aligned(entries: list[tuple[str, str]]) -> list[str]:
    width = min(48, max(len(line) for line, _ in entries))
    return [f"{line:{width}}  # {printable(comment)}" for line, comment in entries]


def _why_no_test(series: pd.Series) -> str | None:
    """Say why a column is no test, or return None if it may be one."""
    indices, spellings = words(series)
    distinct, present = {fold(word) for word in spellings}, int((indices >= 0).sum())
    name = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(series.name)))
    if len(merged_words(series)[1]) < 2:
        return "it is the same for every case" if distinct else "it is empty"
    if _DATE_NAME.search(name) and len(distinct) > 2:
        return "it looks like a date"
    if 2 * sum(bool(_DATE.fullmatch(word)) for word in distinct) > len(distinct):
        return "it holds dates or times"
    unique = present >= _ENOUGH_TO_JUDGE and len(distinct) >= 0.95 * present
    numeric, whole = holds_numbers(series), all(map(str.isdecimal, distinct))
    counting = whole and unique and np.median(np.diff(numbers(series))) == 1
    numbered = whole and unique and _NUMBERING_NAME.search(name)
    if (_ID_NAME.search(name) and len(distinct) > 2) or counting or numbered or (unique and not numeric):
        return "it looks like an ID"
    if not numeric and len(distinct) > MOST_RESULTS:
        return f"it has {len(distinct)} different texts, like a note"
    return None


def _meaning(series: pd.Series) -> str:
    """Return a column's line under `[columns]`, as a comment, or "" if there is nothing to offer."""
    codes, offer = suspected_codes(series), dict[str, Any]()
    if holds_numbers(series):
        values = np.setdiff1d(parsed(words(series)[1]), parsed(codes))
        values = values[np.isfinite(values)]
        if are_codes(values):
            offer["labels"] = {f"{value:.0f}": f"{value:.0f}" for value in values}
        else:
            offer = {"unit": ""} | ({"range": [0, np.inf]} if values.min() >= 0 else {})
    remark = ""
    if codes:
        offer["missing"] = [code if isinstance(code, str) or code % 1 else int(code) for code in codes]
        remark = f"  # does {' or '.join(map(written, codes))} mean no result?"
    return f"# {printable(entry(str(series.name), offer) + remark)}\n" if offer else ""


def _summary(series: pd.Series) -> str:
    indices, _ = words(series)
    missing = f"; {count} missing" if (count := (indices < 0).sum()) else ""
    if not holds_numbers(series):
        return textwrap.shorten(", ".join(sorted(merged_words(series)[1])), 50, placeholder=" ...") + missing
    try:
        values = numbers(series)
    except InputError as error:
        warn(str(error))
        return str(error)
    return f"{np.nanmin(values):.10g} to {np.nanmax(values):.10g}{missing}"

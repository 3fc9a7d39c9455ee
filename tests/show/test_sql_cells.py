"""The SQL export on odd spellings and column types: it agrees with `predict`, or gives no verdict."""

import sqlite3
import sys
import unicodedata
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from protocols import written

from pomdpcls import CostSpec, DiagnosisClassifier, InputError
from pomdpcls._base import fold

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
ENGINES = {"sqlite": lambda: sqlite3.connect(":memory:"), "duckdb": duckdb.connect}
ROADS = ["a", "b", "c", "other", "gap"]
OUTCOMES = {true: {said: 1 for said in ROADS if said != true} for true in "ab"}
VOCABULARIES = [
    ["élevé", "very high", "Groß"],
    ["+", "-", "+/-"],
    ["+1", "2+", "trace"],
    ["AA", "Aa", "aa"],
    [True, "2", "1.5"],
    ["pozitif", "İyi", "ΘΕΤΙΚΌΣ"],
    ["положительный", "阳性", "양성"],
    ["none", "n_a b", "it's"],
    [],
]
OTHERS = ["", "-", "–", "−", "--", "N/A", "not done", "unknown", "nil", "low", "1", "2.00", "false", "très"]
NOISE = " \t\r\n\xa0\u2003\u2028\x1c\x85\u200b_.,;!0+e\u0301"
SLIPS = [
    str.upper,
    str.title,
    str.swapcase,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace(" ", "  "),
    lambda text: text.replace(" ", "\xa0"),
    lambda text: text.replace(" ", " _   "),
    lambda text: text.replace("i", "İ"),
    lambda text: text.replace("ss", "ß").replace("ß", "SS"),
    lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),  # full width
    lambda text: text.replace("n", "𝐧").replace("a", "ª"),
]


@pytest.fixture(params=list(ENGINES))
def engine(request):
    return ENGINES[request.param]


def protocol(folder, conditions, column="t"):
    """One step, with a verdict of its own for each condition, for any other result, and for none."""
    rules = [condition | {"then": road} for condition, road in zip(conditions, ROADS, strict=False)]
    step = {"order": column, "rules": rules, "otherwise": "other", "unavailable": "gap"}
    return written(folder, {"s": step}, CostSpec({column: 1}, OUTCOMES))


def in_sql(engine, policy, folder, cells, kind="TEXT", column="t"):
    """Return each row's verdict. One that has none must have a note."""
    policy.export(folder / "p.sql")
    with closing(engine()) as database:
        database.execute(f'CREATE TABLE cases (id INTEGER, "{column}" {kind})')
        rows = [part for row in enumerate(cells) for part in row]
        database.execute("INSERT INTO cases VALUES " + ", ".join(["(?, ?)"] * len(cells)), rows)
        found = database.execute((folder / "p.sql").read_text(encoding="utf-8")).fetchall()
    assert all((verdict is None) != (note is None) for verdict, note, *_ in found)
    return [verdict for verdict, *_ in sorted(found, key=lambda row: row[2])]


def in_python(policy, cell, dtype=object):
    try:
        return policy.predict(pd.DataFrame({"t": pd.Series([cell], dtype=dtype)}))[0]
    except InputError:
        return None


def assert_agrees_or_abstains(found, policy, cells, dtype=object):
    for verdict, cell in zip(found, cells, strict=True):
        assert verdict in (None, in_python(policy, cell, dtype)), repr(cell)


@st.composite
def mistyped(draw, words):
    text = str(draw(st.sampled_from(words)))
    for slip in draw(st.lists(st.sampled_from(SLIPS), max_size=2)):
        text = slip(text)
    return draw(st.text(NOISE, max_size=1)) + text + draw(st.text(NOISE, max_size=2))


@pytest.mark.parametrize("words", VOCABULARIES, ids=range(len(VOCABULARIES)))
@given(data=st.data())
def test_any_spelling_of_a_word_gets_the_verdict_of_predict_or_none(engine, tmp_path, words, data):
    policy = protocol(tmp_path, [{"equals": word} for word in words] or [{"unavailable": False}])
    odd = st.one_of(mistyped(words or OTHERS), mistyped(OTHERS), st.text(max_size=3))
    cells = data.draw(st.lists(odd, min_size=12, max_size=12))
    assert_agrees_or_abstains(in_sql(engine, policy, tmp_path, cells), policy, cells)
    together = policy.predict(pd.DataFrame({"t": cells}, dtype=object))
    assert together.tolist() == [in_python(policy, cell) for cell in cells]


def test_usual_spellings_get_a_verdict_and_control_characters_none(engine, tmp_path):
    policy = protocol(tmp_path, [{"equals": "élevé"}, {"equals": "very high"}, {"equals": ["阳性", "2"]}])
    roads = {
        "a": ["Élevé", "ÉLEVÉ", unicodedata.normalize("NFD", "élevé"), " élevé."],
        "b": ["very\xa0high", "Very  High", "very high,", "VERY_HIGH\t"],
        "c": ["阳性", "2.00", "+2"],
        "other": ["low", "très bas", "été", "阴性", "Отрицательный", "20"],
        "gap": [None, "", "N/A", "-", "not done."],
        None: ["N/A\r", "ｖｅｒｙ ｈｉｇｈ", "very\u2003high"],
    }
    cells = [cell for listed in roads.values() for cell in listed]
    found = in_sql(engine, policy, tmp_path, cells)
    assert found == [road for road, listed in roads.items() for _ in listed]
    assert_agrees_or_abstains(found, policy, cells)


def test_no_other_letter_is_lowered_by_duckdb_to_one_that_folds_otherwise():
    letters = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) in ("Lu", "Lt")]
    lowered = duckdb.execute("SELECT LOWER(?)", [" ".join(letters)]).fetchone()[0].split()
    assert [c for c, low in zip(letters, lowered, strict=True) if fold(c) != fold(low)] == ["İ"]


BOUNDS = [{"above": 5.7}, {"at_least": 5.7}, {"above": 0.1 + 0.2}]
NOT_NUMBERS = ["+", "+++", "1.2.3", "2020-01-01", "1e", "e5", "1e5.0", "1e+-5", "+-1", "1 2", "1_0", "1e999"]


@given(st.lists(st.text("0157+-.eE _,\xa0\r", max_size=7), min_size=25, max_size=25))
@example([*NOT_NUMBERS, "inf", "-nan", "0x10", "true", "9" * 400, "+5\0x", "1e-999"])
def test_any_text_under_a_numeric_rule_gets_the_verdict_of_predict_or_none(engine, tmp_path, cells):
    policy = protocol(tmp_path, BOUNDS)
    assert_agrees_or_abstains(in_sql(engine, policy, tmp_path, cells), policy, cells)


def test_numbers_as_text_are_read_and_what_is_no_number_is_not(engine, tmp_path):
    policy, numbers = protocol(tmp_path, BOUNDS), [" 6 ", "+5.70", "57E-1", ".5", "5.", "-1e+120", "none"]
    found = in_sql(engine, policy, tmp_path, numbers + NOT_NUMBERS)
    assert found == ["a", "b", "b", "c", "c", "other", "gap"] + [None] * len(NOT_NUMBERS)


@given(st.floats(-1e6, 1e6))
@example(5.7)
@example(0.1 + 0.2)
def test_a_double_is_held_to_its_last_bit(engine, tmp_path, bound):
    bound = bound if abs(bound) > 1e-9 else 0.5
    policy = protocol(tmp_path, [{"above": bound}, {"at_least": bound}])
    cells = [float(np.nextafter(bound, np.inf)), bound, float(np.nextafter(bound, -np.inf))]
    assert in_sql(engine, policy, tmp_path, cells, "DOUBLE") == ["a", "b", "other"]


@pytest.mark.parametrize(
    ("kind", "cells", "roads"),
    [
        ("REAL", [5.6, 5.7, 5.8, None], ["c", "b", "a", "gap"]),
        ("DECIMAL(9, 4)", ["5.6", "5.7", "5.8"], ["c", "b", "a"]),
        ("BIGINT", [-(2**62), 5, 6], ["other", "c", "a"]),
        ("DOUBLE", [float("inf"), float("nan")], [None, "gap"]),
        ("DATE", ["2020-01-01"], [None]),
        ("TIME", ["05:07:00"], [None]),
    ],
)
def test_each_type_of_column_under_a_numeric_rule(engine, tmp_path, kind, cells, roads):
    assert in_sql(engine, protocol(tmp_path, BOUNDS), tmp_path, cells, kind) == roads


def test_a_truth_value_is_read_where_it_is_listed_or_was_learned_and_aborts_nothing(engine, tmp_path):
    cells = [True, False, None]
    listed = protocol(tmp_path, [{"equals": True}])
    assert in_sql(engine, listed, tmp_path, cells, "BOOLEAN") == ["a", "other", "gap"]
    bounded = protocol(tmp_path, [{"at_least": 1}])
    assert_agrees_or_abstains(in_sql(engine, bounded, tmp_path, cells, "BOOLEAN"), bounded, cells)
    costs = CostSpec({"t": 0.01}, {"a": {"b": 1}, "b": {"a": 1}})
    learned = DiagnosisClassifier(costs, "ao-star").fit(pd.DataFrame({"t": [1, 0] * 5}), ["a", "b"] * 5)
    assert in_sql(engine, learned.policy_, tmp_path, cells[:2], "BOOLEAN") == ["a", "b"]


@pytest.mark.parametrize("name", ["protocol_end", "PROTOCOL_END", "prediction", "state", "result_0", "plain"])
def test_a_column_may_bear_a_name_that_the_query_uses(engine, tmp_path, name):
    policy = protocol(tmp_path, [{"above": 6}], name)
    assert in_sql(engine, policy, tmp_path, [-1, 7, -2], "INTEGER", name) == ["other", "a", "other"]


def test_the_query_runs_on_its_own_output(engine, tmp_path):
    protocol(tmp_path, [{"above": 6}]).export(tmp_path / "p.sql")
    with closing(engine()) as database:
        database.execute("CREATE TABLE cases AS SELECT 'b' AS prediction, 7 AS t, -2 AS protocol_end")
        assert database.execute((tmp_path / "p.sql").read_text(encoding="utf-8")).fetchone()[0] == "a"

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomdpcls._base.errors import DataWarning, InputError
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.template import cost_template
from pomdpcls.data import NAMES, load

TEXT = """\
[tests]
"âge" = 1.00
glucose = { cost = 15.51, group = "blood" }
[groups]
blood = 2.10
[outcomes]
sick = { well = 100 }
well = { sick = 80 }
"""
COSTS = CostSpec(
    {"âge": 1, "glucose": {"cost": 15.51, "group": "blood"}},
    {"sick": {"well": 100}, "well": {"sick": 80}},
    {"blood": 2.1},
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "costs.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return CostSpec.read(tmp_path / "costs.toml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_cost_file_reads_the_same_from_any_editor(read, encoding, newline):
    typed = TEXT.replace("[tests]", "[Tests]").replace("blood =", "Blood\xa0=").replace('"blood"', '"Blood"')
    assert read(TEXT.replace("\n", newline).encode(encoding)) == COSTS
    assert read(typed.replace("\n", newline).encode(encoding)).groups == {"Blood": 2.1}


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("bmi = 1,50", "decimal point"),
        ("bmi = $1.50", "without a currency"),
        ("bmi = 1.50 EUR", "without a currency"),
        ("bmi = .5", "as in 0.5"),
        ("bmi =", "the value is missing"),
        ("bmi: 1", "write ="),
        ("blood pressure = 1", "name in quotation marks"),
        ("größe = 1", "name in quotation marks"),
        ("“blood pressure” = 1", "straight quotation marks"),
        ("bmi = { known = True }", "small letters"),
        ("bmi = { cost = 1, group = blood }", "a name goes in quotation marks"),
        ("bmi = { cost = 1,", "on one line"),
        ("glucose = 2", "listed twice"),
        ("bmi,1.5", "not a table"),
    ],
)
def test_a_slip_in_a_cost_file_gets_its_line_and_its_cure(read, line, hint):
    with pytest.raises(InputError, match=f"costs.toml: line 4, .*{hint}"):
        read(TEXT.replace("[groups]", f"{line}\n[groups]"))


@pytest.mark.parametrize(
    ("content", "message"),
    [("a = " + "[" * 5000, "nested"), ("#" * 1_000_001, "larger than"), (TEXT.replace("1.00", "nan"), "âge")],
    ids=["nested", "large", "nan"],
)
def test_an_unusable_cost_file_is_named(read, content, message):
    with pytest.raises(InputError, match=f"costs.toml: .*{message}"):
        read(content)


@given(st.text(st.sampled_from("a.é \"'\\=#[{\n\x1b\x7f"), max_size=6))
def test_any_name_survives_writing_and_reading(tmp_path_factory, odd):
    name, path = f"x{odd}x", tmp_path_factory.getbasetemp() / "any.toml"
    tests = {
        name: {"cost": 1 / 3, "group": name},
        "b": {"cost": 2, "extra": [{"cost": 1, "when_class": name}]},
    }
    costs = CostSpec(tests, {name: {"b": name}, "b": {name: -1}}, {name: 1}, budget=9, max_tests=2)
    costs.write(path)
    assert CostSpec.read(path) == costs


@pytest.mark.parametrize("name", NAMES)
def test_the_template_of_bundled_data_holds_its_costs(read, name):
    X, y, costs = load(name)
    assert read(cost_template(X, y, name, costs)) == costs


def test_the_template_leaves_out_ids_dates_and_notes(read):
    rng, rows = np.random.default_rng(0), np.arange(200)
    tests = {
        "blood pressure": rng.integers(60, 120, 200),
        "platelets": rng.permutation(10**5 + 37 * rows),
        "number of births": rows % 5,
        "lipid": rng.random(200),
        '=1+1 "x"': rng.choice(["yes", "no"], 200),
    }
    others = {
        "PatientID": rows // 2,
        "n": rows + 1,
        "Record no.": rng.permutation(977 * rows),
        "name": [f"P{row}" for row in rows],
        "seen": [f"{1 + row % 28}/03/2024" for row in rows],
        "visit date": 45000 + rows % 90,
        "notes": [f"note {row % 99}" for row in rows],
        "site": "A",
    }
    text = cost_template(pd.DataFrame(others | tests), pd.Series(rows % 3, name="grade"), "cases.csv")
    assert list(read(text).tests) == list(tests)
    assert read(text).outcomes["2"] == {"0": 100, "1": 100}
    assert all(f"# {name} is left out" in text for name in others)


def test_the_template_points_at_a_stray_word():
    X = pd.DataFrame({"glucose": [1, 2, "high", 4]}, index=[2, 3, 4, 5])
    with pytest.warns(DataWarning, match="row 4, column 'glucose'"):
        assert "glucose = 1.0  # row 4" in cost_template(X, pd.Series(list("abab"), name="y"), "cases.csv")

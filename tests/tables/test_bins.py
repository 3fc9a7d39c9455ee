import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from pomdpcls import Cases, InputError, data
from pomdpcls._tables.rounding import roundest

# Bayer Zubek 2003, Tables 5.1 and 5.2.
GAINS = {
    "bupa": [0.0428408, 0.0203466, 0.0369976, 0.0557107, 0.0599615],
    "pima": [0.0460019, 0.173206, 0.0204929, 0.0387898, 0.0613776, 0.0891406, 0.0285451, 0.0818478],
}


def column(values, bins="infogain:3"):
    return Cases.from_table(pd.DataFrame({"x": values}), np.arange(len(values)) % 2, bins=bins).columns[0]


@pytest.mark.parametrize("name", GAINS)
def test_bins_give_the_published_information_gains(name):
    X, y, _ = data.load(name)
    gains = [mutual_info_score(codes, y) / np.log(2) for codes in Cases.from_table(X, y).codes.T]
    assert gains == pytest.approx(GAINS[name], abs=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_no_thresholds_have_more_gain(seed, count):
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 7, 40), np.append([0, 1], random.integers(0, 3, 38))
    best = max(mutual_info_score(np.searchsorted(cuts, x), y) for cuts in combinations(range(6), count - 1))
    assert mutual_info_score(
        Cases.from_table(x[:, None], y, bins=f"infogain:{count}").codes[:, 0], y
    ) == pytest.approx(best)


def test_uniform_and_quantile_bins_cut_where_they_should():
    values = [0, 1, 2, 3, 4, 5, 6, 100]
    assert column(values, "uniform:4").edges == (25, 50, 75)
    assert column(values, "quantile:4").edges == (1, 3, 5)
    assert column([3, 7, 3, 9], "uniform:4").levels == (3, 7, 9)


def test_results_are_described_in_the_columns_own_units():
    glucose = Cases.from_table(*data.load("pima")).columns[1]
    assert [glucose.describe([code]) for code in range(3)] == [
        "glucose ≤ 101",
        "101 < glucose ≤ 154",
        "glucose > 154",
    ]
    assert [glucose.code(value) for value in (101, "101.5", 999, "N/A", None)] == [0, 1, 2, -1, -1]


def test_spellings_of_one_category_are_one_result():
    assert column(["Yes", " yes", "Yes", "no", "?", None]).categories == ("no", "Yes")


def test_a_dash_is_a_result_beside_a_plus_and_otherwise_missing():
    signs = column(["+", "-", "-", "++"])
    assert (signs.categories, signs.code("-")) == (("+", "++", "-"), 2)
    assert column(["yes", "-", "no", "no"]).code("-") == -1


@pytest.mark.parametrize(
    ("values", "bins", "message"),
    [
        (["1", "2", "high", "4"], "infogain:3", "row 2, column 'x': 'high' is not a number"),
        ([1, 2, np.inf, 4], "infogain:3", "row 2, column 'x': the value is infinite"),
        ([f"id{i}" for i in range(70)], "infogain:3", "70 different texts"),
        (pd.date_range("2020-01-01", periods=4), "infogain:3", "dates"),
        ([1, 2, 3, 4], "equal:3", "bins must be"),
        ([1, 2, 3, 4], "uniform:1", "bins must be"),
    ],
)
def test_a_bad_column_is_named(values, bins, message):
    with pytest.raises(InputError, match=message):
        column(values, bins)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_the_roundest_number_lies_in_its_gap_and_none_there_has_fewer_digits(low, width):
    number, high = roundest(low, low + width), low + width
    assert low <= number < high
    for power in range(-3, 8):
        inside = [
            n for n in (float(f"{math.ceil(low / 10**power) + k}e{power}") for k in (0, 1)) if low <= n < high
        ]
        assert not inside or number == float(f"{round(number / 10**power)}e{power}")


@pytest.mark.parametrize(("low", "high"), [(0.98, 2), (0.42, 0.43), (-1, 0.005)])
def test_adaptive_bins_cut_a_rare_class_out_exactly_at_round_numbers(low, high):
    values = np.random.default_rng(0).random(5000)
    ill = (low < values) & (values <= high)
    cases = Cases.from_table(values[:, None], ill, bins="adaptive:6")
    assert not set(cases.codes[ill, 0]) & set(cases.codes[~ill, 0])
    assert cases.columns[0].size <= 6 and all(edge == round(edge, 4) for edge in cases.columns[0].edges)

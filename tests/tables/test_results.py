"""Results that could be misread: signs, grades, genotypes, slips of the keys and truth values."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from protocols import written

from pomdpcls import (
    Cases,
    CostSpec,
    DataWarning,
    DiagnosisClassifier,
    InputError,
    compare,
    frontier,
    read_table,
)
from pomdpcls._costs.template import cost_template
from pomdpcls._tables.rounding import as_typed

pytestmark = pytest.mark.filterwarnings("error::pomdpcls.DataWarning")
ERRORS = {"ill": {"well": 100}, "well": {"ill": 100}}
COSTS = CostSpec({"test": 1}, ERRORS)


def fitted(well, ill):
    X = pd.DataFrame({"test": (well + ill) * 6})
    y = (["well"] * len(well) + ["ill"] * len(ill)) * 6
    return DiagnosisClassifier(COSTS, "ao-star").fit(X, y), X, y


@pytest.mark.parametrize(
    "ill", [["+"], ["1+", "2+"], ["+/-"], ["±"], ["(+)"], ["+1", "+2"], ["trace"], ["+ weak"]]
)
@pytest.mark.parametrize("dash", "-–")
def test_a_dash_among_grades_is_a_result_that_is_paid_for(ill, dash, tmp_path):
    _, X, y = fitted([dash], ill)
    X.assign(y=y).to_csv(tmp_path / "all.csv", index=False)
    classifier = DiagnosisClassifier(COSTS, "ao-star").fit(read_table(tmp_path / "all.csv"), y)
    assert classifier.evaluate(X, y).total_cost == pytest.approx(1)
    (tmp_path / "one.csv").write_text("id,test\n7,-\n")
    assert classifier.diagnose(read_table(tmp_path / "one.csv")).iloc[0].tolist() == ["well", ("test",), 1]


@pytest.mark.parametrize("others", [["+1", "-2", "+3", "4"], ["18-40", "65+"], ["pos", "neg"]])
def test_elsewhere_a_dash_is_no_result(others):
    cases = Cases.from_table(pd.DataFrame({"test": ["-", *others]}), [0, 1] + [0] * (len(others) - 1))
    assert np.isnan(cases.values[:, 0]).tolist() == [True] + [False] * len(others)


def test_dashes_beside_one_word_get_a_warning():
    with pytest.warns(DataWarning, match="only 'positive' and dashes"):
        Cases.from_table(pd.DataFrame({"test": ["-", "positive"]}), [0, 1])


@pytest.mark.parametrize(
    ("well", "ill"), [(["AA", "Aa"], ["aa"]), (["DD"], ["dd"]), (["AaBB"], ["aaBB", "aabb"])]
)
def test_genotypes_stay_apart(well, ill):
    classifier, X, y = fitted(well, ill)
    assert sorted(classifier.model_.columns_[0].categories) == sorted(well + ill)
    assert classifier.predict(X).tolist() == y
    assert "\ntest = 1.0" in cost_template(X, pd.Series(y), "cases")


def test_other_spellings_are_one_result_and_a_warning_says_if_their_classes_differ():
    classifier, *_ = fitted(["negative"] * 3 + ["Negative", "negative."], ["II", "Ii", "II", "I", "III"])
    assert classifier.model_.columns_[0].categories == ("I", "II", "III", "negative")
    assert classifier.predict(pd.DataFrame({"test": ["NEGATIVE;"]})) == "well"
    with pytest.warns(DataWarning, match="'K' and 'k' are read as one result, though their classes differ"):
        fitted(["K"] * 3, ["k"] * 3)


@pytest.mark.parametrize("slip", ["negatve", "negaitve", "negativ"])
def test_a_rare_slip_of_the_keys_is_pointed_out(slip):
    with pytest.warns(DataWarning, match=f"row 5, column 'test': '{slip}' .* if it means 'negative'"):
        fitted(["negative"] * 5 + [slip], ["positive"])


@pytest.mark.parametrize("pair", [("typical", "atypical"), ("stage III", "stage II"), ("type 1", "type 2")])
def test_a_rare_category_that_only_looks_like_another_is_left_alone(pair):
    assert len(fitted([pair[0]] * 9, [pair[1]])[0].model_.columns_[0].categories) == 2


@pytest.mark.parametrize("given", [[0, 1], [0.0, 1.0], [False, True], ["FALSE", "true"]])
@pytest.mark.parametrize("trained", [[0, 1], [False, True]])
def test_truth_values_and_zero_and_one_stand_for_each_other(trained, given):
    classifier, *_ = fitted(trained[:1], trained[1:])
    assert classifier.predict(pd.DataFrame({"test": given})).tolist() == ["well", "ill"]


def test_every_way_in_warns_of_a_result_that_training_never_met():
    classifier, *_ = fitted(["no"], ["yes"])
    new, policy = pd.DataFrame({"test": ["no", "maybe"]}), classifier.policy_
    for use in (
        lambda: classifier.predict(new),
        lambda: policy.evaluate(new, ["well", "ill"]),
        lambda: policy.diagnose(lambda name: "maybe"),
        lambda: policy.session().observe("maybe"),
        lambda: classifier.model_.predict_proba([{"test": "maybe"}]),
    ):
        with pytest.warns(DataWarning, match=r"'maybe' never came up in training \(no, yes\)"):
            use()


@pytest.mark.filterwarnings("ignore:.*(no result|missing):pomdpcls.DataWarning")
@pytest.mark.parametrize("method", ["voi-l", "ao-star", "naive-bayes", "auto"])
def test_a_rare_value_outside_a_training_split_stops_nothing(method):
    y = ["ill", "well"] * 12
    X = pd.DataFrame(
        {
            "test": ["high", "low"] * 12,
            "seldom done": ["positive"] + [None] * 23,
            "mostly words": ["1", "2", "a", "b", "c"] + [None] * 19,
            "culture": ["sterile"] * 23 + ["growth"],
        }
    )
    extra = {"cost": 1, "extra": [{"cost": 25, "when": "culture", "equals": "growth"}]}
    costs = CostSpec(dict.fromkeys(X, 1) | ({} if method == "naive-bayes" else {"culture": extra}), ERRORS)
    assert compare(X, y, costs, [method], splits=6).means["total_cost"][method] < 10
    assert DiagnosisClassifier(costs, method, cv=3).fit(X, y).cv_cost_ < 10
    if method == "voi-l":
        assert len(frontier(X, y, costs, method, points=2, splits=6)) == 2


def test_a_column_that_was_empty_in_training_takes_words_later():
    X = pd.DataFrame({"test": ["yes", "no"] * 5, "seldom": None})
    classifier = DiagnosisClassifier(CostSpec({"test": 1, "seldom": 1}, ERRORS), "voi").fit(
        X, ["ill", "well"] * 5
    )
    assert classifier.predict(X.assign(seldom="positive")).tolist() == ["ill", "well"] * 5


def rule(folder, **condition):
    step = {
        "order": "test",
        "rules": [condition | {"then": "ill"}],
        "otherwise": "well",
        "unavailable": "ask",
    }
    outcomes = {true: row | {"ask": 1} for true, row in ERRORS.items()}
    return written(folder, {"s": step}, CostSpec({"test": 1}, outcomes))


@pytest.mark.parametrize(
    ("condition", "verdicts"),
    [
        ({"equals": "positive"}, {"-": "ask", "+": "well", "positive": "ill"}),
        ({"equals": "+"}, {"-": "well", "+": "ill", "7": "well"}),
        ({"at_least": 1}, {"-": "ask", "+1": "ill", True: "ill", None: "ask", 0: "well"}),
        ({"unavailable": False}, {"-": "ask", "+": "ill", 3: "ill", 4: "ill", "none": "ill", "nd": "ask"}),
    ],
)
def test_a_case_gets_one_verdict_whatever_rows_stand_beside_it(tmp_path, condition, verdicts):
    warnings.simplefilter("ignore", DataWarning)
    policy = rule(tmp_path, **condition)
    informed = policy.with_cases(pd.DataFrame({"test": [*verdicts]}), ["ill"] * len(verdicts))
    for size in range(1, len(verdicts) + 1):
        for cells in combinations(verdicts, size):
            for each in (policy, informed) if "unavailable" not in condition else (policy,):
                assert each.predict(pd.DataFrame({"test": cells})).tolist() == [verdicts[c] for c in cells]


def test_a_column_that_only_a_price_reads_must_still_hold_numbers(tmp_path):
    dearer = {"cost": 1, "extra": [{"cost": 9, "when": "age", "above": 50}]}
    step = {"order": "test", "rules": [{"above": 0, "then": "ill"}], "otherwise": "well"}
    policy = written(tmp_path, {"s": step}, CostSpec({"age": {"known": True}, "test": dearer}, ERRORS))
    assert policy.diagnose(pd.DataFrame({"age": ["70", "30"], "test": 1}))["test_cost"].tolist() == [10, 1]
    with pytest.raises(InputError, match="'>90' is not a number"):
        policy.diagnose(pd.DataFrame({"age": [">90"], "test": 1}))


def test_a_file_of_positive_grades_alone_is_read_as_grades(tmp_path):
    classifier, *_ = fitted(["-"], ["+1", "+2"])
    (tmp_path / "new.csv").write_text("id,test\n7,+1\n8,+2\n")
    assert classifier.predict(read_table(tmp_path / "new.csv")).tolist() == ["ill", "ill"]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16", "category", "Sparse[float32]", object])
def test_a_narrow_float_meets_the_bound_that_it_was_typed_as(tmp_path, dtype):
    X = pd.DataFrame({"test": pd.Series([*np.float32([5.0, 5.1, 5.3, 5.4, np.nan])], dtype=dtype)})
    found = rule(tmp_path, at_least=5.1, at_most=5.3).predict(X)
    assert found.tolist() == ["well", "ill", "ill", "well", "ask"]


@given(st.lists(st.floats(width=32)), st.integers(-999_999, 999_999), st.integers(-30, 30))
def test_widening_loses_nothing_and_gives_back_six_typed_digits(numbers, digits, power):
    np.testing.assert_array_equal(as_typed(np.float32(numbers)).astype(np.float32), numbers)
    assert as_typed(np.float32([typed := float(f"{digits}e{power}")])) == [typed]

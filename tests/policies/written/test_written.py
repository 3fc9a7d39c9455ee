import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from printed import fits
from protocols import COSTS, GUIDELINE, by_session, follow, random_cases, random_protocol, written

from pomdpcls import CostSpec, DataWarning, InputError, Policy, data

X, Y, THYROID = data.load("hypothyroid")


def step(name="s", order="a", **more):
    return {name: {"order": order, "otherwise": "well"} | more}


@pytest.mark.filterwarnings("ignore:.*never the first")
@given(st.integers(0, 10_000), st.booleans())
def test_a_protocol_does_what_a_plain_reader_of_its_tables_does(tmp_path, seed, limited):
    (tables, costs), (cases, _) = random_protocol(seed, limited), random_cases(seed, 60)
    policy = written(tmp_path, tables, costs)
    expected = [follow(tables, costs, case) for _, case in cases.iterrows()]
    assert (
        list(policy.diagnose(cases)[["prediction", "test_cost", "wait"]].itertuples(index=False)) == expected
    )
    sessions = (by_session(policy, case) for _, case in cases[:12].iterrows())
    assert [(session.verdict, session.spent, session.waited) for session in sessions] == expected[:12]
    policy.export(tmp_path / "again.toml")
    assert Policy.load(tmp_path / "again.toml", policy.costs).diagnose(cases).equals(policy.diagnose(cases))


def test_the_first_printed_line_that_fits_is_the_one_that_is_taken(tmp_path):
    rules = [{"when": "a", "above": 3, "then": "ill"}, {"when": "b", "at_most": 1, "then": "ill"}]
    policy = written(tmp_path, step(order=["a", "b"], rules=rules, unavailable="refer"), COSTS)
    lines = re.findall(r"─ (.*): decide (\w+)", str(policy))
    cases = random_cases(0)[0]
    read = [
        next(said for rule, said in lines if rule == "otherwise" or fits(rule, case))
        for _, case in cases.iterrows()
    ]
    assert read == policy.predict(cases).tolist()
    assert "s: order a and b together (3.00 + 5.00 + 1.50 for lab; wait 7)" in str(policy)


def test_the_guideline_costs_what_its_rules_give_by_hand(tmp_path):
    second = ~(X["TSH"] <= 6)
    called = second & (X["FTI"] <= 64)
    tsh, fti, ill = X["TSH"].notna(), second & X["FTI"].notna(), Y == "hypothyroid"
    costs = 20.68 * tsh + 21.72 * fti + 6 * (tsh | fti) + 2000 * (ill & ~called) + 200 * (called & ~ill)
    assert written(tmp_path, GUIDELINE, THYROID).evaluate(X, Y).case_costs == pytest.approx(costs.to_numpy())


def test_letter_case_and_spaces_make_no_difference(tmp_path):
    sloppy = (
        GUIDELINE.replace('"TSH"', '" tsh"').replace("at_most", '"At most"').replace('"confirm"', '"Confirm"')
    )
    clean = written(tmp_path, GUIDELINE, THYROID).diagnose(X)
    assert written(tmp_path, sloppy.replace('"negative"', '"NEGATIVE"'), THYROID).diagnose(X).equals(clean)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (step(otherwise="t") | step("t", otherwise="s"), "step '[st]' is in a loop: . → . → ."),
        (step(otherwise="s"), "step 's' is in a loop"),
        (step() | step("t"), "step 't' cannot be reached"),
        (step(order="aa"), "step 's': the costs list no test 'aa'"),
        (step(otherwise="wel"), "step 's': there is no step.*'wel'.*did you mean 'well'"),
        (step(rules=[{"above": 1, "then": "sick"}]), "step 's': there is no step.*'sick'"),
        (step(rules=[{"over": 1, "then": "ill"}]), "step 's': rule 1: unknown key 'over'"),
        (step(rules=[{"above": "1,5", "then": "ill"}]), "step 's': above in rule 1 must be a finite number"),
        (step(rules=[{"above": 1}]), "step 's': rule 1 has no then"),
        (step(rules=[{"then": "ill"}]), "step 's': rule 1 needs bounds"),
        (
            step(order=["a", "b"], rules=[{"above": 1, "then": "ill"}]),
            "step 's': rule 1 must say which result",
        ),
        (step(rules=[{"when": "b", "above": 1, "then": "ill"}]), "step 's' reads b, but a case may come"),
        ({"s": {"order": "a"}}, "step 's': it leads nowhere"),
        ({"s": {"order": "a", "rules": [{"above": 6, "then": "ill"}]}}, "step 's': no rule fits a = 6;"),
        ({"s": {"order": "a", "rules": [{"at_most": 6, "then": "ill"}]}}, "no rule fits a just above 6;"),
        (step("well"), "step 'well' has the name of a verdict"),
        (
            step(rules=[{"above": 1, "then": "ill"}, {"equals": "x", "then": "ill"}]),
            "a number and step 's' as text",
        ),
        (step(otherwise="t") | step("t", start=3), "step 't': only the first step"),
        (step(rules=[{"leader": "total", "then": "ill"}]), "step 's': rule 1: leader and by compare several"),
        ({"order": "a"}, "stands above the first step"),
        (COSTS, "is no protocol"),
    ],
)
def test_a_fault_is_named_with_its_file_and_step(tmp_path, tables, message):
    with pytest.raises(InputError, match=f"protocol.toml: .*{message}"):
        written(tmp_path, tables, COSTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"limits": {"budget": 9}}, "a, b may cost 9.50, and the budget is 9.00"),
        ({"limits": {"max_tests": 1}}, "a, b are more tests than max_tests"),
        ({"tests": COSTS["tests"] | {"b": {"cost": 1, "requires": "c"}}}, "b requires a result of c first"),
        ({"tests": COSTS["tests"] | {"b": {"cost": 1, "requires": "a"}}}, "b requires a result of a first"),
    ],
)
def test_a_broken_limit_or_prerequisite_is_found_before_any_case_is_run(tmp_path, change, message):
    tables = step(otherwise="t", unavailable="t") | step("t", "b")
    with pytest.raises(InputError, match=f"step 't' breaks the costs' rules: {message}"):
        written(tmp_path, tables, COSTS | change)


def test_a_case_that_no_rule_fits_is_named_with_its_row_and_step(tmp_path):
    policy = written(tmp_path, {"s": {"order": "w", "rules": [{"equals": "red", "then": "ill"}]}}, COSTS)
    cases = random_cases(0, 3)[0].set_axis([5, 6, 7])
    assert policy.predict(cases.assign(w="Red")).tolist() == ["ill"] * 3
    with pytest.raises(InputError, match="row 6: step 's' has no rule for this result of w; add otherwise"):
        policy.predict(cases.assign(w=["red", "blue", "red"]))
    with pytest.raises(InputError, match="row 7: step 's' has no rule for having no result for w"):
        policy.predict(cases.assign(w=["red", "red", None]))
    with pytest.raises(InputError, match="step 's' has no rule"):
        policy.session().observe(None)
    assert "w unavailable: no rule, so no verdict" in str(policy)


def test_a_word_that_would_slip_past_its_rule_is_warned_of(tmp_path):
    policy, cases = (
        written(tmp_path, step(order="w", rules=[{"equals": "positive", "then": "ill"}]), COSTS),
        random_cases(0, 3)[0],
    )
    with pytest.warns(DataWarning, match="row 1, column 'w': 'postive' is not 'positive'"):
        policy.predict(cases.assign(w=["positive", "postive", "negative"]))
    with pytest.warns(DataWarning, match="looks for w = positive, which no case has: the table has yes, no"):
        policy.predict(cases.assign(w=["yes", "no", "no"]))
    with pytest.warns(DataWarning, match="step 's': rule 2 is never the first"):
        written(tmp_path, step(rules=[{"above": 1, "then": "ill"}, {"above": 2, "then": "refer"}]), COSTS)


@pytest.mark.parametrize("given", [1, True, "1"])
@pytest.mark.parametrize("cells", [[1, 0], [1.0, 0.0], [True, False]])
def test_one_and_true_are_the_same_result(tmp_path, given, cells):
    policy = written(tmp_path, step(rules=[{"equals": given, "then": "ill"}]), COSTS)
    assert policy.predict(random_cases(0, 2)[0].assign(a=cells)).tolist() == ["ill", "well"]


def test_past_cases_give_it_counts_and_probabilities_and_change_no_verdict(tmp_path):
    bare = written(tmp_path, GUIDELINE, THYROID)
    with pytest.raises(InputError, match="no probabilities"):
        bare.predict_proba(X)
    policy, low = bare.with_cases(X, Y), X["TSH"] <= 6
    assert policy.diagnose(X).equals(bare.diagnose(X))
    ill = (Y[low] == "hypothyroid").sum()
    assert policy.predict_proba(X[low])[:, 0] == pytest.approx(
        (ill + (Y == "hypothyroid").mean()) / (low.sum() + 1)
    )
    assert f"{ill} + {low.sum() - ill}  26.68" in str(policy)
    policy.save(tmp_path / "p")
    for copy in Policy.load(tmp_path / "p"), pickle.loads(pickle.dumps(policy)):
        assert str(copy) == str(policy)
        assert np.array_equal(copy.predict_proba(X), policy.predict_proba(X))


def test_classes_that_are_numbers_meet_the_names_in_the_costs(tmp_path):
    costs = CostSpec({"a": 1}, {0: {1: 10}, 1: {0: 30}})
    policy = written(
        tmp_path, {"s": {"order": "a", "rules": [{"above": 0, "then": 1}], "otherwise": 0}}, costs
    )
    cases, truth = pd.DataFrame({"a": [0, 1, 1, 0]}), [0, 1, 0, 1]
    assert policy.evaluate(cases, truth).case_costs.tolist() == [1, 1, 11, 31]
    assert policy.with_cases(cases, truth).predict(cases).tolist() == [0, 1, 1, 0]


def test_a_protocol_needs_costs_and_a_stored_policy_may_have_any_name(tmp_path):
    written(tmp_path, GUIDELINE, THYROID).save(tmp_path / "stored.toml")
    assert Policy.load(tmp_path / "stored.toml").costs == THYROID
    with pytest.raises(InputError, match="holds no prices"):
        Policy.load(tmp_path / "protocol.toml")

"""Protocols that break a rule are warned of, and the cases are counted."""

import json
import warnings

import numpy as np
import pytest
from commands import run_fixture  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from protocols import COSTS, GUIDELINE, follow, random_cases, random_protocol, written

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, data

RULES = {
    "always": ["c"],
    "never": [
        {"verdict": "well", "when": "k", "at_least": 3},
        {"verdict": "ill", "when": "c", "equals": [1, 1.5]},
    ],
    "rises": {"ill": ["a"]},
    "falls": {"refer": ["b"]},
}
VALUES = np.arange(-1, 18) / 4  # on, between and beyond every threshold of a random protocol


def loaded(folder, tables, costs):
    """Return a protocol, and its warnings about the rules."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        policy = written(folder, tables, costs)
    return policy, [str(warning.message) for warning in caught if " the rule " in str(warning.message)]


@settings(max_examples=12)
@given(st.integers(0, 10_000))
@pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
def test_the_cases_that_break_a_rule_are_those_that_a_plain_reader_finds(tmp_path, seed):
    (tables, costs), (X, y) = random_protocol(seed), random_cases(seed, 40)
    policy, said = loaded(tmp_path, tables, costs | {"rules": RULES})
    found, cases = policy.evaluate(X, y).breaches, X.to_dict("records")
    verdicts = np.array([follow(tables, costs, case)[0] for case in cases])

    def loses(case, verdict, column, sign):
        moved = (case | {column: value} for value in VALUES if sign * (value - case[column]) > 0)
        return follow(tables, costs, case)[0] == verdict and any(
            follow(tables, costs, m)[0] != verdict for m in moved
        )

    assert found["never well when k ≥ 3"].tolist() == ((X.k >= 3) & (verdicts == "well")).tolist()
    assert (
        found["never ill when c = 1 or 1.5"].tolist() == (X.c.isin([1, 1.5]) & (verdicts == "ill")).tolist()
    )
    assert found["ill rises with a"].tolist() == [loses(case, "ill", "a", 1) for case in cases]
    assert found["refer falls with b"].tolist() == [loses(case, "refer", "b", -1) for case in cases]
    for rule, broken in found.items():  # no rule is broken without a warning
        assert not broken.any() or any(rule in warning for warning in said)


def thyroid(**rules):
    X, y, costs = data.load("hypothyroid")
    return X, y, CostSpec.from_dict(costs.to_dict() | {"rules": rules})


def test_each_warning_names_the_step_and_the_rule(tmp_path):
    never = [{"verdict": "negative", "when": "TSH", "above": 50}]
    X, y, costs = thyroid(always=["FTI", "TSH"], never=never, rises={"hypothyroid": ["TSH", "FTI"]})
    policy, said = loaded(tmp_path, GUIDELINE, costs)
    assert [warning.split("protocol.toml: ")[1] for warning in said] == [
        "step 'screen' breaks the rule always FTI: it decides without that test",
        "step 'confirm' may break the rule never negative when TSH > 50",
        "step 'confirm' breaks the rule that hypothyroid rises with FTI: a case may lose that verdict by "
        "moving past 64, and get negative here",
    ]
    assert policy.evaluate(X, y).breaches["always FTI"].tolist() == (X.TSH <= 6).tolist()


def test_a_protocol_that_keeps_the_rules_loads_in_silence(tmp_path):
    never = [{"verdict": "hypothyroid", "when": "TSH", "at_most": 6}]
    directions = {"rises": {"hypothyroid": "TSH"}, "falls": {"hypothyroid": "FTI"}}
    X, y, costs = thyroid(always="TSH", never=never, **directions)
    policy, said = loaded(tmp_path, GUIDELINE, costs)
    assert not said and policy.evaluate(X, y).breaches.sum().tolist() == [0] * 4


def test_a_test_for_everybody_that_comes_second_is_a_breach(tmp_path):
    tables = {"s0": {"order": "a", "otherwise": "s1"}, "s1": {"order": "c", "otherwise": "well"}}
    never = {"verdict": "well", "when": "w", "equals": "Grey"}  # a word that the protocol never names
    policy, said = loaded(tmp_path, tables, COSTS | {"rules": {"always": ["c", "w"], "never": never}})
    X, y = random_cases(0)
    found = policy.evaluate(X, y).breaches
    assert "step 's0' breaks the rule always c: it orders a before that test" in said[0]
    assert found["always c"].tolist() == (X.a.notna() & X.c.notna()).tolist() and found["always w"].all()
    assert found["never well when w = Grey"].tolist() == (X.w == "grey").tolist()


def test_a_policy_that_was_learned_without_the_rules_is_held_to_them():
    X, y, plain = data.load("pima")
    policy = DiagnosisClassifier(plain, "voi", bins="quantile:5").fit(X, y).policy_
    costs = CostSpec.from_dict(plain.to_dict() | {"rules": {"rises": {y.iloc[0]: "age"}}})
    with pytest.warns(DataWarning, match="not made under all the rules"):
        found = policy.with_costs(costs).evaluate(X, y)
    had, ages = policy.predict(X) == y.iloc[0], np.unique(X.age)
    lost = [policy.predict(X.assign(age=np.maximum(X.age, age))) != y.iloc[0] for age in ages[::2]]
    assert found.breaches.iloc[:, 0].tolist() == (had & np.any(lost, axis=0)).tolist()
    assert sum(part.breaches.sum().sum() for part in found.by(y).values()) == found.breaches.sum().sum() > 0
    unheard = {"tests": plain.tests | {"exam": 1}, "rules": {"always": "exam"}}
    with pytest.raises(InputError, match="need exam, which the policy has never heard of"):
        policy.with_costs(CostSpec.from_dict(plain.to_dict() | unheard))


def test_fit_prices_the_rules_and_evaluate_counts_the_breaches(run):
    X, _, costs = thyroid(always="TSH", never={"verdict": "negative", "when": "TSH", "above": 20})
    costs.write("ruled.toml")
    free = json.loads(run("fit hypothyroid --method voi -o free --json").out)
    bound = json.loads(run("fit hypothyroid --method voi --costs ruled.toml -o bound --json").out)
    price = bound["expected_cost"] - free["expected_cost"]
    assert free["rules_price"] is None and bound["rules_price"] == pytest.approx(price)
    said = " ".join(run("fit hypothyroid --method voi --costs ruled.toml").out.split())
    assert f"The rules cost {price:.2f} a case, against the same method without them (under the model" in said
    assert "It breaks no rule" in run("evaluate bound hypothyroid").out
    figures = json.loads(run("evaluate free hypothyroid --costs ruled.toml --json").out)
    assert figures["breaches"] >= figures["breaches_by_rule"]["never negative when TSH > 20"] > 0
    text = run("evaluate free hypothyroid --costs ruled.toml").out
    assert f"It breaks a rule in {figures['breaches']} of the {len(X)} cases" in text

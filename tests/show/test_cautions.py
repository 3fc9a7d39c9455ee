"""What `ask`, `diagnose` and the printed protocol say of gaps, doubtful results, waits and scores."""

import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from commands import run_fixture  # noqa: F401
from protocols import (
    COSTS,
    JOINT_COSTS,
    by_dialogue,
    by_session,
    follow,
    joint,
    random_cases,
    random_protocol,
    written,
)
from small_policies import alpha, chained, every_case, untested

from pomdpcls import CostSpec, DiagnosisClassifier, InputError
from pomdpcls._policies.steps import Extent
from pomdpcls._show.text import cost_of

pytestmark = pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")


@pytest.fixture
def ask(run, monkeypatch):
    def asked(policy, *answers):
        policy.save("p")
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{answer}\n" for answer in answers)))
        return " ".join(run("ask p").out.split())

    return asked


def test_a_verdict_on_no_result_says_that_first_and_then_whose_figures_it_has(ask, tmp_path):
    assert ask(joint(tmp_path, cases=True), *["n/a"] * 4).endswith(
        "The verdict rests on no result at all. The verdict was reached past missing results: TSH, T4, sex "
        "and FTI. Probability, by past cases: well 82%, ill 18%. "  # (1 + 0.1) / (5 + 1)
        "Real past cases that end this way, with or without such gaps: ill 1, well 4. Verdict: well"
    )
    bare = ask(joint(tmp_path), "n/a", "n/a", 1, "n/a")
    assert "No test gave a result: the verdict rests only on sex." in bare and "%" not in bare
    assert "no past cases, so there is no probability" in bare
    assert "by the model: sick 50%, well 50%. The policy has no count of real" in ask(alpha(), *["n/a"] * 3)
    assert "rests on no result at all" in ask(untested())


def test_the_real_cases_behind_a_trees_verdict_are_the_training_cases_on_its_way():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(2, size=(300, 2)), columns=["a", "b"])
    y = np.where(random.random(300) < 0.05 + 0.6 * X["a"] + 0.3 * X["b"] * (1 - X["a"]) + 0.1, "ill", "well")
    costs = CostSpec({"a": 1, "b": 1}, {"ill": {"well": 200}, "well": {"ill": 100}})
    policy = DiagnosisClassifier(costs, form="tree").fit(X, y).policy_
    dialogue, same = by_dialogue(policy, {"a": 0, "b": None}), y[X["a"] == 0]
    assert dialogue.cautions()[-1].endswith(f"ill {sum(same == 'ill')}, well {sum(same == 'well')}.")
    assert by_dialogue(policy, {"a": 0, "b": 1}).cautions() == []


def test_ask_refuses_questions_and_marks_results_by_what_their_columns_mean(ask, tmp_path):
    policy = joint(tmp_path, meanings=True, cases=True)
    out = ask(policy, -9.7, "<0.01", 12, 12, 100, 0.5, "Male")
    assert "TSH (usual in past cases: 0.7 to 9.7 mU/L): -9.7 TSH cannot be -9.7, only 0 to 600 mU/L" in out
    assert "0.009 for <0.01" in out and "sex (female / male): 0.5 sex cannot be 0.5" in out
    assert "spent so far 30.00; waited 6, which costs 3.00; 33.00 in all Overridden: 12 mU/L is rare" in out
    assert "Overridden" not in ask(policy, 70, 70, "back", 7, 100, "male")
    assert "past missing results: TSH." in ask(policy, -999, 100, 0, 100)


def test_a_bare_protocol_questions_what_its_own_numbers_make_unlikely(ask, tmp_path):
    out = ask(joint(tmp_path), -9.7, 9.7, 100, 0.5, 0, 100)
    assert "-9.7 is negative" in out and "0.5 is none of the known results of sex" in out
    assert out.count("Correct it") == 2 and "Overridden" not in out


def test_a_panel_is_ordered_once_though_its_first_result_is_missing(ask, tmp_path):
    rules = [{"when": name, "above": 1, "then": "ill"} for name in "xy"]
    steps = {
        "one": {"order": "lab", "rules": rules[:1], "otherwise": "well", "unavailable": "two"},
        "two": {"order": "lab", "rules": rules[1:], "otherwise": "well", "unavailable": "well"},
    }
    policy = written(tmp_path, steps, JOINT_COSTS | {"tests": {"lab": {"cost": 3, "reveals": ["x", "y"]}}})
    assert ask(policy, "n/a", 2).count("Order lab") == str(policy).count("order lab") == 1


def test_sessions_and_tables_read_codes_and_refuse_what_is_impossible(tmp_path):
    policy, case = joint(tmp_path, meanings=True), {"TSH": -999, "T4": 100, "sex": "male", "FTI": 50}
    assert by_session(policy, case).spent == policy.diagnose(pd.DataFrame([case]))["test_cost"][0] == 15
    with pytest.raises(InputError, match="TSH cannot be -9.7"):
        policy.session().observe(-9.7)
    with pytest.raises(InputError, match="row 1: TSH cannot be -9.7"):
        policy.predict(pd.DataFrame([case, case | {"TSH": -9.7}]))


@pytest.mark.parametrize("name", ["tree", "alpha", "written"])
def test_diagnose_counts_the_gaps_that_a_session_meets(tmp_path, name):
    policy, X = {"tree": chained(), "alpha": alpha()}.get(name), every_case()
    if policy is None:
        policy, X = written(tmp_path, *random_protocol(5)), random_cases(5, 60)[0]
    found = policy.diagnose(X, gaps=True)
    for row, case in X.iterrows():
        given = [result for _, result in by_session(policy, case).results]
        gaps = sum(result in (None, "cigars") for result in given)
        assert (found["results"][row], found["gaps"][row]) == (len(given) - gaps, gaps)
    assert found["gaps"].any() and found.drop(columns=["results", "gaps"]).equals(policy.diagnose(X))


def test_predict_reports_gaps_and_adds_their_columns_only_on_request(run):
    chained().save("p")
    pd.DataFrame({"glucose": [90, 120, None], "smoker": ["no", None, None], "insulin": [1, 99, None]}).to_csv(
        "c.csv", index_label="id"
    )
    plain = run("predict p c.csv")
    assert "2 of 3 cases were decided past missing results, 1 of them on no result at all" in plain.err
    assert plain.out.startswith("prediction,tests,test_cost\n")
    assert pd.read_csv(io.StringIO(run("predict p c.csv --gaps").out))["results"].tolist() == [1, 2, 0]


def test_printed_cards_order_a_test_once_add_up_the_wait_and_explain_the_score(tmp_path):
    shown = " ".join(str(joint(tmp_path, meanings=True)).split())
    assert "order TSH and T4 together" in shown and "second: check T4 (ordered earlier)" in shown
    assert "score ≥ 3: decide ill at most 50.00 = 35.00 + 15.00 for a wait of 30" in shown
    assert "add for each result the points" in shown and "A higher score speaks for ill." in shown
    assert "TSH > 6 mU/L: +2" in shown and "sex = male: +1" in shown and "total" not in shown


@pytest.mark.parametrize("seed", range(12))
def test_no_case_costs_more_than_its_card_says(tmp_path, seed):
    tables, costs = random_protocol(seed)
    stepper, X = written(tmp_path, tables, costs).stepper, random_cases(seed, 60)[0]
    most = {}
    for line in (end for card in stepper.steps().sheet(Extent()).roots for end in card.branches):
        if line.verdict is not None:
            stated = float(re.search(r"[\d.]+", cost_of(stepper.tariff, line))[0])
            most[line.instruction.name] = max(stated, most.get(line.instruction.name, 0))
    for _, case in X.iterrows():
        verdict, spent, wait = follow(tables, costs, case)
        assert spent + COSTS["waiting"]["cost"] * wait <= most[verdict]


def test_a_tree_prints_the_cost_of_each_path_with_its_wait():
    policy = chained(tests={"glucose": {"cost": 15, "wait": 3}, "smoker": {"cost": 1, "wait": 2}}, waiting=4)
    assert "36.00 = 15.00 + 1.00 + 20.00 for a wait of 5" in str(policy)

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import random_problem, toy
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, cost_scorer, data
from pomdpcls._fitting.methods import METHODS

PIMA = data.load("pima")
IN_JAX = ("rdbc", "naive-bayes", "value-iteration")
OUTCOMES = {"p": {"q": 100}, "q": {"p": 100}}


@pytest.mark.slow
@parametrize_with_checks([DiagnosisClassifier(), DiagnosisClassifier(method="voi-l")])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rarer", ["a", "z"])
def test_the_verdict_is_the_argmax_of_the_probabilities_even_in_a_tie(rarer):
    X, y = pd.DataFrame({"t": [0, 0, 1, 1, 1, 2, 2]}), ["m", rarer, "m", "m", "m", rarer, rarer]
    fitted = DiagnosisClassifier(
        CostSpec({"t": {"known": True}}, {"m": {rarer: 1}, rarer: {"m": 1}}), "norton"
    )
    probabilities = fitted.fit(X, y).predict_proba(X)
    assert probabilities[0] == pytest.approx([0.5, 0.5], abs=1e-15)
    assert fitted.classes_[probabilities.argmax(axis=1)].tolist() == fitted.predict(X).tolist()


@pytest.mark.parametrize(
    "method",
    [pytest.param(m, marks=[pytest.mark.slow] * (m in IN_JAX)) for m in METHODS if m != "rdbc-paper"],
)
def test_every_method_finds_its_policy_of_the_toy_and_claims_a_proof_only_if_it_has_one(method):
    plain, base = toy(), method.removesuffix("-l")
    fitted = DiagnosisClassifier(plain.spec, method).fit(plain.X, plain.y)
    blind_to_errors = base in ("infogain", "norton", "tan", "nunez")  # these also buy insulin (chapter 3)
    assert fitted.evaluate(plain.X, plain.y).total_cost == pytest.approx(28.99 if blind_to_errors else 22)
    proves = base in ("ao-star", "value-iteration", "dynamic", "auto", "rdbc", "naive-bayes")
    assert fitted.solution_.optimal == proves
    assert not proves or fitted.solution_.lower_bound == pytest.approx(fitted.solution_.expected_cost)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "ao-star", "voi-l", "naive-bayes"])
@pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
def test_scrambling_the_results_that_were_not_bought_changes_nothing(method):
    X, y, costs = data.load("hepatitis")
    fitted = DiagnosisClassifier(costs, method).fit(X[::2], y[::2])
    diagnoses, scrambled, random = fitted.diagnose(X), X.copy(), np.random.default_rng(0)
    for name in X:
        unbought = X[name].notna() & np.array([name not in tests for tests in diagnoses["tests"]])
        scrambled.loc[unbought, name] = random.choice(X[name].dropna().to_numpy(), unbought.sum())
    assert (scrambled != X).to_numpy().mean() > 0.25
    assert fitted.diagnose(scrambled).equals(diagnoses)
    assert np.array_equal(fitted.predict_proba(scrambled), fitted.predict_proba(X))


def twin_tests():
    y = pd.Series(np.tile(["p", "q"], 100))
    X = pd.DataFrame({"cheap": y + "!", "dear": y + "!", "constant": 1.0})
    return X, y, CostSpec({"cheap": 1, "dear": 5, "constant": 0.5}, OUTCOMES)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "ao-star", "sp-l", "norton", "value-iteration", "rdbc"])
def test_an_unavailable_test_is_free_and_an_unseen_result_is_not_and_both_lead_to_the_alternative(method):
    X, y, costs = twin_tests()
    cases = pd.DataFrame(
        {"cheap": ["q!", None, "odd", None], "dear": ["p!", "q!", "q!", None], "constant": 1}
    )
    diagnoses = DiagnosisClassifier(costs, method).fit(X, y).diagnose(cases)
    assert diagnoses["tests"].tolist() == [("cheap",), ("dear",), ("cheap", "dear"), ()]
    assert diagnoses["test_cost"].tolist() == [1, 5, 6, 0]
    assert diagnoses["prediction"][:3].tolist() == ["q"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "ao-star", "mc-tan-l"])
@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_limits_and_prerequisites_hold_for_every_case_even_off_the_plan(method, seed):
    plain = random_problem(seed, "budget", "cap", "requires", "groups", "extras", rows=120, columns=8)
    gappy = plain.X.mask(np.random.default_rng(seed).random(plain.X.shape) < 0.3)
    diagnoses = (
        DiagnosisClassifier(plain.spec, method).fit(plain.X, plain.y).diagnose(pd.concat([plain.X, gappy]))
    )
    assert diagnoses["test_cost"].max() <= plain.spec.budget
    for tests in diagnoses["tests"]:
        assert len(tests) <= 2
        assert "b" not in tests or tests[0] == "c"


def test_a_price_may_depend_on_a_number_known_from_the_start():
    X, y, _ = twin_tests()
    X["age"] = np.repeat([0.5, 1, 1.5, 40], 50)
    tests = {
        "age": {"known": True},
        "cheap": {"cost": 1, "extra": [{"cost": 9, "when": "age", "at_most": 1}]},
        "dear": 5,
    }
    diagnoses = DiagnosisClassifier(CostSpec(tests, OUTCOMES)).fit(X, y).diagnose(X)
    assert diagnoses["tests"].tolist() == [("dear",)] * 100 + [("cheap",)] * 100


def test_a_function_is_asked_only_for_what_is_ordered():
    fitted, asked = DiagnosisClassifier(PIMA.costs, "ao-star").fit(PIMA.X, PIMA.y), []
    diagnosis = fitted.diagnose(lambda name: asked.append(name) or PIMA.X[name][0])
    assert diagnosis.equals(fitted.diagnose(PIMA.X[:1]))
    assert tuple(asked) == diagnosis["tests"][0]


def test_columns_go_by_name_and_arrays_by_the_order_of_fitting():
    fitted = DiagnosisClassifier(PIMA.costs, "voi-l").fit(PIMA.X, PIMA.y)
    shuffled = PIMA.X.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(id="x")
    from_arrays = DiagnosisClassifier(PIMA.costs, "voi-l").fit(PIMA.X.to_numpy(), PIMA.y.to_numpy())
    for verdicts in (
        fitted.predict(shuffled),
        fitted.predict(PIMA.X.to_numpy()),
        from_arrays.predict(PIMA.X.to_numpy()),
    ):
        assert np.array_equal(verdicts, fitted.predict(PIMA.X))


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (PIMA.X.drop(columns="bmi"), PIMA.y, {}, "no column 'bmi'"),
        (PIMA.X, PIMA.y.mask(PIMA.y.index == 3, "unsure"), {}, "class 'unsure' has no outcome costs"),
        (PIMA.X, PIMA.y.mask(PIMA.y.index == 3), {}, "row 3, column 'diagnosis': the class is missing"),
        (PIMA.X[:1], PIMA.y[:1], {}, "one class only"),
        (PIMA.X[:0], PIMA.y[:0], {}, "empty"),
        (PIMA.X, PIMA.y[:9], {}, "768 cases but 9 classes"),
        (PIMA.X, PIMA.y, {"method": "aostar"}, "did you mean 'ao-star'"),
        (PIMA.X, PIMA.y, {"method": "sp", "max_leaves": 4}, "sp cannot honour max_leaves"),
        (PIMA.X, PIMA.y, {"method": "sp", "time_limit": -1}, "time limit"),
        (PIMA.X, PIMA.y, {"method": "voi", "min_sensitivity": {"flu": 0.9}}, "no such class as 'flu'"),
    ],
)
def test_bad_input_is_named(X, y, options, message):
    with pytest.raises(InputError, match=message):
        DiagnosisClassifier(PIMA.costs, **options).fit(X, y)


def test_gaps_that_go_with_the_class_are_warned_of_and_others_are_not(recwarn):
    chance = np.random.default_rng(0).random(768)
    DiagnosisClassifier(PIMA.costs, "voi").fit(PIMA.X.assign(bmi=PIMA.X["bmi"].mask(chance < 0.3)), PIMA.y)
    assert not recwarn.list
    with pytest.warns(DataWarning, match="insulin"):
        gaps = (chance < 0.5) & (PIMA.y == "healthy")
        DiagnosisClassifier(PIMA.costs, "voi").fit(
            PIMA.X.assign(insulin=PIMA.X["insulin"].mask(gaps)), PIMA.y
        )


def test_replanning_equals_fitting_with_those_costs_or_that_prevalence():
    plain = random_problem(3, rows=200)
    fitted, dearer = (
        DiagnosisClassifier(plain.spec, "ao-star").fit(plain.X, plain.y),
        CostSpec(dict.fromkeys("abcd", 2), OUTCOMES),
    )
    weights = np.where(plain.y == "p", 3, 1)
    replanned = fitted.replan(dearer, prevalence={"p": weights[plain.y == "p"].sum() / weights.sum()})
    refitted = DiagnosisClassifier(dearer, "ao-star").fit(plain.X, plain.y, weights)
    assert replanned.solution_.expected_cost == pytest.approx(refitted.solution_.expected_cost)
    assert fitted.solution_.expected_cost == pytest.approx(plain.optimum())


def test_a_least_sensitivity_is_met_on_new_cases_and_has_a_price():
    random = np.random.default_rng(0)
    y = random.choice(["p", "q"], 9000, p=[0.3, 0.7])
    X = pd.DataFrame({name: random.normal(y == "p") for name in "ab"})
    options = {"costs": CostSpec({"a": 1, "b": 1}, OUTCOMES), "method": "voi-l", "bins": "quantile:8"}
    plain = DiagnosisClassifier(**options).fit(X[:3000], y[:3000]).evaluate(X[3000:], y[3000:])
    fitted = DiagnosisClassifier(**options, min_sensitivity={"p": 0.9}).fit(X[:3000], y[:3000])
    bound = fitted.evaluate(X[3000:], y[3000:])
    assert plain.rates.loc["p", "sensitivity"] < 0.7 < 0.88 < bound.rates.loc["p", "sensitivity"] < 0.96
    assert fitted.sensitivity_price_ == pytest.approx(bound.total_cost - plain.total_cost, rel=0.25)
    assert fitted.policy_.costs == options["costs"]


def test_rates_and_their_intervals_match_scikit_learn_and_wilsons_definition():
    fitted = DiagnosisClassifier(PIMA.costs, "voi").fit(PIMA.X, PIMA.y)
    verdicts, rates = fitted.predict(PIMA.X), fitted.evaluate(PIMA.X, PIMA.y).rates.loc["diabetes"]
    expected = [
        score(PIMA.y, verdicts, pos_label=label)
        for score in (recall_score, precision_score)
        for label in ("diabetes", "healthy")
    ]
    assert rates[["sensitivity", "specificity", "ppv", "npv"]].tolist() == pytest.approx(expected)
    for bound in rates[["sensitivity_low", "sensitivity_high"]]:  # Wilson's are where the score test rejects
        assert abs(expected[0] - bound) / np.sqrt(bound * (1 - bound) / 268) == pytest.approx(1.959964)
    assert fitted.evaluate(PIMA.X, PIMA.y).error_rate == pytest.approx((verdicts != PIMA.y).mean())


def test_a_grid_search_over_a_pipeline_prefers_the_cheaper_method_and_pickles():
    pipeline = make_pipeline(StandardScaler(), DiagnosisClassifier(PIMA.costs))
    grid = {"diagnosisclassifier__method": ["infogain", "voi-l"]}
    search = GridSearchCV(pipeline, grid, scoring=cost_scorer, cv=3).fit(PIMA.X, PIMA.y)
    assert search.best_params_ == {"diagnosisclassifier__method": "voi-l"}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(PIMA.X), search.predict(PIMA.X))


@pytest.mark.slow
def test_importing_every_public_name_changes_no_global_setting():
    script = """
import os, warnings, jax, matplotlib, numba, numpy, pandas, sklearn.ensemble, optax
def settings():
    return (dict(os.environ), dict(jax.config.values), dict.copy(matplotlib.rcParams), numpy.geterr(),
            numpy.get_printoptions(), numpy.random.get_state()[1].tolist(), sklearn.get_config())
before = settings()
from pomdpcls import *
from pomdpcls.models import *
from pomdpcls.solvers import *
from pomdpcls.experiments import *
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)

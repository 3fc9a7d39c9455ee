"""The default with rare diseases and missing results."""

import warnings

import numpy as np
import pandas as pd
import pytest
from commands import run_fixture  # noqa: F401

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, Policy, compare, data, frontier

pytestmark = pytest.mark.filterwarnings("ignore:being missing goes with the class")

HYPOTHYROID = data.load("hypothyroid")
TRAINING, TEST = ((HYPOTHYROID.X[rows], HYPOTHYROID.y[rows]) for rows in (np.s_[:2108], np.s_[2108:]))
ERRORS = {"ill": {"well": 1000}, "well": {"ill": 1000}}


def ordered_only_for_the_ill():
    """Records in which few of the well had the marker measured. The scan tells as much, for more."""
    random = np.random.default_rng(0)
    ill = random.random(600) < 0.2
    X = pd.DataFrame(random.normal(size=(600, 2)) + 4 * ill[:, None], columns=["marker", "scan"])
    X.loc[~ill & (random.random(600) < 0.7), "marker"] = np.nan
    return X, np.where(ill, "ill", "well"), CostSpec({"marker": 5, "scan": 10}, ERRORS)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "rdbc"])
@pytest.mark.parametrize(("low", "high"), [(0.98, 1.0), (0.42, 0.44)])
def test_a_rare_class_in_a_tail_or_a_band_is_found_with_one_test(method, low, high):
    marker = np.random.default_rng(0).random(8000).round(3)
    X, y = pd.DataFrame({"marker": marker}), np.where((low < marker) & (marker <= high), "ill", "well")
    fitted = DiagnosisClassifier(CostSpec({"marker": 1}, ERRORS), method).fit(X[:4000], y[:4000])
    assert fitted.evaluate(X[4000:], y[4000:]).total_cost == pytest.approx(1)
    assert f"marker ≤ {low}: decide well" in str(fitted.policy_)
    assert method != "auto" or fitted.model_.bandwidth_ == 0


@pytest.mark.slow
def test_thyroid_costs_less_than_a_tree_that_is_blind_to_prices():
    X, y, costs = data.load("thyroid")
    assert DiagnosisClassifier(costs).fit(X[:3772], y[:3772]).evaluate(X[3772:], y[3772:]).total_cost < 33.7


@pytest.mark.slow
def test_many_weak_results_are_added_up_to_near_the_optimum():
    random = np.random.default_rng(0)
    y = random.integers(2, size=43_000)
    X = random.normal(size=(len(y), 15)) + np.outer(y, np.linspace(1, 0.4, 15))
    costs = CostSpec({f"x{i}": 1 for i in range(15)}, {0: {1: 500}, 1: {0: 500}})
    fitted = DiagnosisClassifier(costs).fit(X[:3000], y[:3000])
    assert fitted.solution_.planner == "staged score"
    assert fitted.evaluate(X[3000:], y[3000:]).total_cost < 1.08 * 48.96  # see benchmarks/problems.py


@pytest.mark.slow
@pytest.mark.parametrize("form", ["auto", "tree", "score"])
def test_hypothyroidism_is_found_without_any_one_test_and_whatever_the_history(form):
    fitted, (X, y) = DiagnosisClassifier(HYPOTHYROID.costs, form=form).fit(*TRAINING), TEST
    for test in ("TSH", "T3", "TT4", "T4U", "FTI"):
        assert fitted.evaluate(X.assign(**{test: np.nan}), y).rates["sensitivity"]["hypothyroid"] >= 0.9
    history = X.columns[2:13]
    plain = {"age": 50, "sex": "F", **dict.fromkeys(history, "f")}
    ill = {"TSH": 150, "T3": 0.3, "TT4": 5, "T4U": 1.2, "FTI": 4}
    well = {"TSH": 0.5, "T3": 2.5, "TT4": 160, "T4U": 1.3, "FTI": 123}
    for results, verdict in ((ill, "hypothyroid"), (ill | {"TT4": None}, "hypothyroid"), (well, "negative")):
        patients = pd.DataFrame([plain | results | {sign: "t"} for sign in history])
        assert set(fitted.predict(patients)) == {verdict}


@pytest.mark.slow
def test_the_three_patients(shared):
    fitted = DiagnosisClassifier(HYPOTHYROID.costs).fit(*TRAINING)
    verdicts = fitted.predict(pd.read_csv(shared / "cases" / "three_patients.csv"))
    assert verdicts.tolist() == ["hypothyroid", "hypothyroid", "negative"]


@pytest.mark.slow
def test_a_leaf_limit_gives_a_good_small_tree_and_more_leaves_never_cost_more():
    content = HYPOTHYROID.costs.to_dict()
    content["tests"]["TT4"]["cost"] = 18
    classifier, costs = DiagnosisClassifier(CostSpec.from_dict(content), cv=None), []
    for most in (2, 3, 5, 6, 8):
        fitted = classifier.set_params(max_leaves=most).fit(*TRAINING)
        assert fitted.policy_.stepper.tree.leaves <= most
        assert most < 3 or fitted.evaluate(*TEST).total_cost < 44.2
        costs.append((fitted.solution_.expected_cost, fitted.evaluate(*TRAINING).total_cost))
    assert (np.diff(costs, axis=0) <= 1e-9).all()


def test_a_leaf_limit_that_leaves_no_test_is_given_as_the_reason(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((300, 2)) > 0.5, columns=["a", "b"])
    fitted = DiagnosisClassifier(CostSpec({"a": 300, "b": 1}, ERRORS), max_leaves=2)
    fitted.fit(X, np.where(X["a"] ^ X["b"], "ill", "well")).policy_.save(tmp_path / "p")
    shown = " ".join(str(Policy.load(tmp_path / "p")).split())
    assert "No test is ordered, because no tree within the limit of 2 leaves pays; one with 4 does" in shown


@pytest.mark.parametrize("form", ["tree", "score"])
def test_absence_is_evidence_only_when_asked_for(form):
    X, y, costs = ordered_only_for_the_ill()
    lost = pd.DataFrame({"marker": [np.nan], "scan": [2.9]})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "a verdict rests")
        blind = DiagnosisClassifier(costs, form=form).fit(X, y)
        told = DiagnosisClassifier(costs, form=form, missing="informative").fit(X, y)
    assert (blind.predict(lost)[0], told.predict(lost)[0]) == ("ill", "well")
    assert "Warning" not in str(blind.policy_) and "Warning: a verdict rests on" in str(told.policy_)


def test_exact_methods_keep_their_reading_and_warn_of_it():
    X, y, costs = ordered_only_for_the_ill()
    with pytest.warns(DataWarning, match="a verdict rests on having no result for marker"):
        fitted = DiagnosisClassifier(costs, "voi").fit(X, y)
    assert fitted.predict(pd.DataFrame({"marker": [np.nan], "scan": [5.0]}))[0] == "well"
    with pytest.warns(DataWarning, match="with voi, a verdict rests"):
        assert len(compare(X, y, costs, ["voi"], splits=2).warnings) == 2


@pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")
def test_compare_and_frontier_hand_on_what_a_missing_result_means():
    ill = np.arange(120) % 3 == 0  # only the ill lack the result, which says nothing else
    X, y = pd.DataFrame({"t": np.where(ill, np.nan, np.arange(120) % 2)}), np.where(ill, "ill", "well")
    costs, told = CostSpec({"t": 1}, {"ill": {"well": 100}, "well": {"ill": 100}}), {"missing": "informative"}
    blind, result = (compare(X, y, costs, ["auto", "naive-bayes"], splits=1, **more) for more in ({}, told))
    for method in ("auto", "naive-bayes"):
        assert result.means["outcome_cost"][method] == 0 < blind.means["outcome_cost"][method]
    passed_over = compare(X, y, costs, ["naive-bayes", "voi"], splits=1, missing="uninformative").warnings
    assert "voi cannot honour that reading of missing results, and ran without" in passed_over
    assert frontier(X, y, costs, points=2, splits=1, **told)["outcome_cost"].min() == 0
    with pytest.raises(InputError, match="voi cannot honour missing='uninformative'"):
        frontier(X, y, costs, "voi", missing="uninformative")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("voi", {"missing": "uninformative"}, "voi cannot honour missing='uninformative'"),
        ("voi", {"form": "score"}, "voi cannot honour form='score'"),
        ("rdbc", {"form": "tree"}, "rdbc cannot honour form='tree'"),
        ("rdbc-paper", {"missing": "informative"}, "a chain cannot honour missing='informative'"),
        ("auto", {"missing": "zero"}, "a missing result cannot be 'zero'"),
    ],
)
def test_a_reading_or_form_that_a_method_lacks_is_refused(method, options, message):
    X, y, costs = ordered_only_for_the_ill()
    with pytest.raises(InputError, match=message):
        DiagnosisClassifier(costs, method, **options).fit(X, y)


@pytest.mark.slow
def test_the_flags_reach_the_method_and_the_warnings_reach_the_report(run, tmp_path):
    X, y, costs = ordered_only_for_the_ill()
    X.assign(state=y).to_csv(tmp_path / "t.csv", index=False)
    costs.write(tmp_path / "c.toml")
    shown = run("fit t.csv --costs c.toml --form Score --missing informative --cv 0").out
    assert "Keep a score" in shown and "marker unavailable: -" in shown
    run("compare t.csv --costs c.toml --method voi --quick --report r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "being missing goes with the class" in page and "with voi, a verdict rests on" in page


@pytest.mark.parametrize("method", ["voi", "ao-star", "value-iteration"])
def test_an_option_that_says_how_a_method_always_works_changes_nothing(method):
    X, y, costs = data.load("bupa")
    plain, told = (
        DiagnosisClassifier(costs, method, **options).fit(X, y)
        for options in ({}, {"form": "tree", "missing": "informative"})
    )
    assert str(told.policy_) == str(plain.policy_)

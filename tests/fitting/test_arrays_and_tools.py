"""Columns without names, and scikit-learn's tools around the estimator."""

import numpy as np
import pytest
import sklearn
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, InputError, Policy, cost_scorer, data

X, Y, COSTS = data.load("pima")
FEW = CostSpec({"bmi": 1, "glucose": 17.61, "age": 1}, COSTS.outcomes)


@pytest.mark.parametrize("columns", [["age", "glucose", "bmi"], list(X)])
def test_an_array_means_the_same_to_the_estimator_and_to_its_policy(columns, tmp_path):
    table = X[columns]
    fitted = DiagnosisClassifier(FEW, "voi-l").fit(table, Y)
    fitted.policy_.save(tmp_path / "saved")
    for predictor in (fitted, fitted.policy_, fitted.replan().policy_, Policy.load(tmp_path / "saved")):
        with pytest.warns(DataWarning, match=f"stand as they did in fit: {', '.join(columns)}"):
            assert (predictor.predict(table.to_numpy()) == fitted.predict(table)).all()


@pytest.mark.filterwarnings("error::pomdpcls.DataWarning")
def test_a_pipeline_that_drops_the_names_gets_a_warning_with_the_remedy():
    pipeline, table = (
        make_pipeline(SimpleImputer(), DiagnosisClassifier(FEW, "voi-l")),
        X[["age", "glucose", "bmi"]],
    )
    with pytest.warns(DataWarning, match="as in the costs: bmi, glucose, age.*set_output"):
        pipeline.fit(table, Y)
    direct = DiagnosisClassifier(FEW, "voi-l").fit(table, Y).predict(table)
    assert (pipeline.set_output(transform="pandas").fit(table, Y).predict(table) == direct).all()
    DiagnosisClassifier(method="voi-l").fit(X.to_numpy(), Y).policy_.predict(X.to_numpy())  # names nothing


def test_the_scorer_looks_inside_a_search_and_takes_routed_weights():
    plain, weights, folds = DiagnosisClassifier(COSTS, "voi-l"), 1 + 4 * (Y == "diabetes"), StratifiedKFold(2)
    fits = [(sklearn.clone(plain).fit(X.iloc[rows], Y.iloc[rows]), out) for rows, out in folds.split(X, Y)]
    costs = [(fit.evaluate(X.iloc[out], Y.iloc[out]).case_costs, weights.iloc[out]) for fit, out in fits]
    options = {"cv": folds, "scoring": cost_scorer, "error_score": "raise"}
    search = GridSearchCV(plain, {"bins": [None]}, **options)
    assert cross_validate(search, X, Y, **options)["test_score"] == pytest.approx(
        [-c.mean() for c, _ in costs]
    )
    with sklearn.config_context(enable_metadata_routing=True):
        unweighted = plain.set_fit_request(sample_weight=False)
        scores = cross_validate(unweighted, X, Y, params={"sample_weight": weights}, **options)["test_score"]
    assert scores == pytest.approx([-np.average(cost, weights=shares) for cost, shares in costs])


def test_recoded_classes_are_never_guessed_and_the_remedy_works():
    with pytest.raises(InputError, match="recode y yourself"):
        cross_val_predict(DiagnosisClassifier(COSTS, "voi-l"), X, Y, method="predict_proba")
    coded = DiagnosisClassifier(CostSpec(FEW.tests, {0: {1: 200}, 1: {0: 400}}), "voi-l")
    ill = (Y == "diabetes").astype(int)
    chances = cross_val_predict(coded, X, ill, method="predict_proba")[:, 1]
    assert chances[ill == 1].mean() > chances[ill == 0].mean() + 0.1

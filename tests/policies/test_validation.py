"""Discrimination, calibration and net benefit, against their definitions and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from protocols import GUIDELINE, written
from scipy import optimize, special, stats

from pomdpcls import DiagnosisClassifier, data
from pomdpcls._policies.disparities import disparities

X, Y, COSTS = data.load("pima")
ILL = (Y == "diabetes").to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return DiagnosisClassifier(COSTS, "voi-l").fit(X[:400], Y[:400])


def by_definition(chances, ill):
    auc = stats.mannwhitneyu(chances[ill], chances[~ill]).statistic / ill.sum() / (~ill).sum()
    design = np.column_stack([special.logit(chances), np.ones(len(ill))])
    slope = optimize.fsolve(lambda b: design.T @ (ill - special.expit(design @ b)), [1, 0])[0]
    return auc, np.mean((chances - ill) ** 2), slope


def test_the_measures_and_their_intervals_are_those_of_the_definitions_and_the_bootstrap(fitted):
    chances, row = fitted.predict_proba(X)[:, 0], fitted.evaluate(X, Y).validation.loc["diabetes"]
    assert row[["auc", "brier", "slope"]].tolist() == pytest.approx(by_definition(chances, ILL))
    samples = np.random.default_rng(0).integers(0, len(X), (1000, len(X)))
    ends = np.quantile([by_definition(chances[rows], ILL[rows]) for rows in samples], [0.025, 0.975], axis=0)
    for name, (low, high) in zip(("auc", "brier", "slope"), ends.T, strict=True):
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx([low, high], abs=0.1 * (high - low))


def test_the_decision_curve_is_vickers_and_elkins(fitted):
    curve = fitted.evaluate(X, Y).decision_curve.set_index(["class", "threshold"]).loc["diabetes"]
    chances = fitted.predict_proba(X)[:, 0]
    for threshold, row in curve.iterrows():
        ways = {
            "verdicts": fitted.predict(X) == "diabetes",
            "probabilities": chances >= threshold,
            "all": True,
        }
        for way, treated in ways.items():
            benefit = (treated & ILL).mean() - (treated & ~ILL).mean() * threshold / (1 - threshold)
            assert row[way] == pytest.approx(benefit)
        assert row["verdicts_low"] < row["verdicts"] < row["verdicts_high"] and row["none"] == 0


def test_weights_that_are_counts_stand_for_so_many_rows(fitted):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    weighted, repeated = fitted.policy_.evaluate(X, Y, counts), fitted.evaluate(X.iloc[rows], Y.iloc[rows])
    pd.testing.assert_frame_equal(weighted.validation, repeated.validation)
    pd.testing.assert_frame_equal(weighted.decision_curve, repeated.decision_curve)


def test_what_cannot_be_measured_is_missing_and_a_perfect_auc_is_not_sure(fitted, tmp_path):
    cases, classes, costs = data.load("hypothyroid")
    score = written(tmp_path, GUIDELINE, costs).evaluate(cases, classes)
    assert score.validation.isna().all(axis=None) and score.decision_curve["verdicts"].notna().all()
    assert fitted.evaluate(X[ILL], Y[ILL]).validation[["auc", "slope"]].isna().all(axis=None)
    said = fitted.predict(X[:12])
    perfect = fitted.evaluate(X[:12], said).validation.loc["diabetes"]
    assert perfect["auc"] == 1 and perfect["auc_low"] < 0.7 and np.isnan(perfect["slope"])


def test_a_subgroup_that_does_worse_is_found_and_chance_seldom_raises_an_alarm(fitted):
    score, random = fitted.evaluate(X, Y), np.random.default_rng(0)
    missed = ILL & (fitted.predict(X) != "diabetes")
    wards = np.where(random.random(len(X)) < np.where(missed, 0.7, 0.15), "east", "west")
    (found,) = disparities(score.by(wards), ["diabetes"])
    east, west = (1 - missed[ILL & (wards == ward)].mean() for ward in ("east", "west"))
    assert found[:3] == ("east", "diabetes", "sensitivity") and found[3:5] == pytest.approx((east, west))
    alarms = [bool(disparities(score.by(random.integers(0, 6, len(X))), ["diabetes"])) for _ in range(60)]
    assert sum(alarms) <= 4

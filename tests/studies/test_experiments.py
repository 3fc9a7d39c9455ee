import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from pomdpcls import DiagnosisClassifier, InputError, compare, data, frontier
from pomdpcls._studies.reproduce.dissertation import reproduce_dissertation
from pomdpcls._studies.reproduce.domains import DOMAINS
from pomdpcls.experiments import (
    anytime_curve,
    bdeltacost,
    chess_scores,
    cost_levels,
    replicas,
    wins_ties_losses,
)

PIMA = data.load("pima")


@given(st.lists(st.integers(2, 40), min_size=2, max_size=4), st.integers(0, 99))
def test_replicas_hold_out_a_third_of_each_class(sizes, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    for train, test in replicas(y, 3, seed=seed):
        assert sorted([*train, *test]) == list(range(len(y)))
        assert np.bincount(y[test]).tolist() == [round(size / 3) for size in sizes]


def test_a_groups_rows_stay_on_one_side():
    patients = np.random.default_rng(0).integers(0, 60, 768)
    for train, test in replicas(PIMA.y, 5, groups=patients):
        assert not set(patients[train]) & set(patients[test])
        assert len(test) == pytest.approx(256, abs=25)
    with pytest.raises(InputError, match="one group only"):
        replicas(PIMA.y, groups=["Site", "site "] * 384)


@given(st.integers(0, 10**6), st.floats(-0.5, 0.5))
def test_bdeltacost_agrees_with_scipys_bootstrap(seed, shift):
    first, second = np.random.default_rng(seed).exponential(size=(2, 100)) + [[shift], [0]]
    low, high = bootstrap([first - second], np.mean, method="percentile", random_state=0).confidence_interval
    results = {int(high + slack < 0) - int(low - slack > 0) for slack in (-0.04, 0.04)}
    assert bdeltacost(first, second) in results


def test_a_chess_score_is_wins_plus_half_the_ties():
    ones = np.ones(30)
    results = wins_ties_losses({"a": [ones, ones], "b": [ones, 2 * ones], "c": [3 * ones, 3 * ones]})
    assert results.loc["a", "b"].tolist() == [1, 1, 0]
    assert chess_scores(results).to_dict() == {"a": 3.5, "b": 2.5, "c": 0}


@pytest.mark.parametrize("domain", DOMAINS)
def test_the_cost_levels_are_the_published_ones_but_for_four(domain):
    healthy, published = DOMAINS[domain]
    differing = {"pima": {2, 4}, "heart": {1, 2}}.get(domain, set())
    levels = cost_levels(*data.load(domain), healthy)
    assert {i for i in range(5) if levels[i] != published[i]} == differing


def test_the_anytime_curve_ends_at_ao_stars_policy_having_overfitted():
    [(train, test)] = replicas(PIMA.y, 1)
    X, y = PIMA.X.iloc, PIMA.y.iloc
    curve = anytime_curve(X[train], y[train], X[test], y[test], PIMA.costs)
    fitted = DiagnosisClassifier(PIMA.costs, "ao-star").fit(X[train], y[train])
    assert curve["training"].tolist() == pytest.approx(curve["expected_cost"].tolist())
    assert curve["lower_bound"].iloc[-1] == pytest.approx(fitted.solution_.expected_cost)
    assert curve["test"].iloc[-1] == pytest.approx(fitted.evaluate(X[test], y[test]).total_cost)
    assert curve["test"].min() < 0.9 * curve["test"].iloc[-1]


def test_compare_scores_each_method_on_the_same_splits_beside_the_baselines():
    comparison = compare(*PIMA, ["VOI-L", "infogain"], splits=6, seed=3)
    costs = []
    for train, test in replicas(PIMA.y, 6, seed=3):
        fitted = DiagnosisClassifier(PIMA.costs, "voi-l").fit(PIMA.X.iloc[train], PIMA.y.iloc[train])
        costs.append(fitted.evaluate(PIMA.X.iloc[test], PIMA.y.iloc[test]).total_cost)
    assert comparison.means.loc["voi-l", "total_cost"] == pytest.approx(np.mean(costs))
    assert comparison.spreads.loc["voi-l", "total_cost"] == pytest.approx(np.std(costs, ddof=1))
    assert comparison.means.loc[["test nothing", "test everything"], "test_cost"].tolist() == pytest.approx(
        [0, 46.39]
    )
    assert comparison.significant.loc["voi-l", ["voi-l", "test nothing"]].tolist() == [0, 1]
    assert comparison.significant.loc["test everything", "voi-l"] == -1
    assert comparison.confusions["voi-l"].to_numpy().sum() == 6 * 256
    assert comparison.chess_scores.sum() == 6


def test_the_frontier_runs_from_no_tests_to_fewer_errors():
    table = frontier(*PIMA, "voi-l", points=6)
    efficient = table[table["efficient"]].sort_values("test_cost")
    assert table.attrs["positive"] == "diabetes"
    assert efficient["test_cost"].iloc[0] == 0
    assert efficient["outcome_cost"].is_monotonic_decreasing
    assert (efficient["sensitivity"] + efficient["specificity"]).iloc[[0, -1]].tolist() == pytest.approx(
        [1, 1.45], abs=0.06
    )


@pytest.mark.slow
def test_a_quick_reproduction_writes_its_tables_and_shows_overfitting(tmp_path):
    summary = reproduce_dissertation(tmp_path, quick=True)
    runs = pd.read_csv(tmp_path / "runs.csv")
    means = (
        runs.query("domain == 'pima' and level == 3")
        .groupby("method")[["training_cost", "total_cost"]]
        .mean()
    )
    assert len(runs) == 5 * 3 * 2 * 14
    assert means.loc["ao-star", "training_cost"] < means.loc["ao-star-l", "training_cost"]
    assert means.loc["ao-star", "total_cost"] > means.loc["ao-star-l", "total_cost"]
    assert "(302.5)" in summary
    assert (tmp_path / "costs.png").read_bytes().startswith(b"\x89PNG")

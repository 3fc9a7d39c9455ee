"""Every figure means what it says."""

import itertools

import numpy as np
import pandas as pd
import pytest
from reference import random_problem
from scipy.stats import binomtest

from pomdpcls import CostSpec, DataWarning, DiagnosisClassifier, compare, data
from pomdpcls._show.validity import rate_in_words
from pomdpcls._studies.findings import conclusion, cost_rows
from pomdpcls._studies.statistics import effective_groups, margin, replicas
from pomdpcls.solvers import AOStar

PIMA = data.load("pima")


def under_model(model, policy, costs):
    """A policy's cost by the model's own public probabilities, through every path."""

    def value(history):
        session = policy.session()
        for _, result in history:
            session.observe(result)
        if session.done:
            chances = zip(model.classes_, model.predict_proba([history])[0], strict=True)
            return sum(chance * costs.outcomes[true].get(session.verdict, 0) for true, chance in chances)
        [column] = (column for column in model.columns_ if column.name == session.column)
        results = zip(column.categories, model.result_proba([history], column.name)[0], strict=True)
        return session.price + sum(p * value([*history, (column.name, result)]) for result, p in results if p)

    return value([])


@pytest.mark.parametrize("method", ["dynamic", "es", "es-l", "sp-l", "ppp-l", "norton-l", "naive-bayes"])
@pytest.mark.parametrize("options", [{}, {"min_sensitivity": {"q": 0.8}}], ids=["plain", "sensitive"])
def test_the_expected_cost_is_the_policys_cost_under_the_fitted_model(method, options):
    problem = random_problem(3, "groups", rows=80)
    options = {} if method == "norton-l" else options  # which ignores the costs of errors
    fitted = DiagnosisClassifier(problem.spec, method, **options).fit(problem.X, problem.y)
    assert fitted.solution_.expected_cost == pytest.approx(
        under_model(fitted.model_, fitted.policy_, problem.spec)
    )


def test_dynamic_proves_nothing_of_a_model_that_it_swapped():
    fitted = DiagnosisClassifier(PIMA.costs, "dynamic").fit(PIMA.X, PIMA.y)
    found, best = fitted.solution_, AOStar().solve(fitted.model_, PIMA.costs)
    assert "with Laplace" in found.planner and not found.optimal and found.lower_bound is None
    assert (
        best.expected_cost < found.expected_cost == pytest.approx(fitted.evaluate(PIMA.X, PIMA.y).total_cost)
    )


def exact_shares():
    """Three tests for pulmonary embolism that are independent given the class."""
    positive, rows = {"pe": (0.96, 0.6, 0.93), "no": (0.55, 0.03, 0.03)}, []
    for (label, prevalence), signs in itertools.product(
        {"pe": 0.15, "no": 0.85}.items(), np.ndindex(2, 2, 2)
    ):
        share = prevalence * np.prod(np.where(signs, positive[label], 1 - np.array(positive[label])))
        rows.append([*np.where(signs, "pos", "neg"), label, share])
    table = pd.DataFrame(rows, columns=["ddimer", "us", "ctpa", "y", "w"])
    return table, CostSpec({"ddimer": 20, "us": 90, "ctpa": 300}, {"pe": {"no": 20_000}, "no": {"pe": 3000}})


@pytest.mark.parametrize("method", ["auto", "ao-star-l", "sp", "naive-bayes"])
def test_the_shares_of_an_exact_table_are_not_taken_for_sixteen_cases(method):
    table, costs = exact_shares()
    with pytest.warns(DataWarning, match="say nothing of the sample size"):
        fitted = DiagnosisClassifier(costs, method, cv=3).fit(table, table["y"], table["w"])
    real = fitted.evaluate(table, table["y"], table["w"]).total_cost
    assert [fitted.solution_.expected_cost, real, fitted.cv_cost_] == pytest.approx([485.4455] * 3, abs=1e-3)


def test_a_table_of_counts_is_cross_validated_by_case_and_other_weights_get_a_warning():
    table, costs = exact_shares()
    counted = DiagnosisClassifier(costs, "voi-l", cv=5).fit(table, table["y"], (table["w"] * 1e5).round())
    assert counted.cv_cost_ == pytest.approx(counted.solution_.expected_cost, rel=0.01)
    with pytest.warns(DataWarning, match="taken for 16 cases"):
        DiagnosisClassifier(costs, "voi-l").fit(table, table["y"], table["w"] * 1000)


def test_an_interval_counts_the_cases_that_relative_weights_are_worth():
    policy, ill = DiagnosisClassifier(PIMA.costs, "voi-l").fit(PIMA.X, PIMA.y).policy_, PIMA.y == "diabetes"
    hits, ends = (
        int((policy.predict(PIMA.X)[ill] == "diabetes").sum()),
        ["sensitivity_low", "sensitivity_high"],
    )
    for weights, copies in ((None, 1), (np.where(ill, 50.5, 0.1), 1), (np.where(ill, 3, 1), 3)):
        found = policy.evaluate(PIMA.X, PIMA.y, weights).rates.loc["diabetes", ends]
        expected = binomtest(hits * copies, int(ill.sum()) * copies).proportion_ci(method="wilson")
        assert found.tolist() == pytest.approx(list(expected))


def test_a_rate_with_a_miss_never_prints_as_all():
    assert rate_in_words({"x": 0.9998, "x_low": 0.9989, "x_high": 0.99996}, "x") == "99.98% (99.9–99.996)"
    assert rate_in_words({"x": 1.0, "x_low": 0.93, "x_high": 1.0}, "x") == "100% (93–100)"


@pytest.mark.parametrize("splits", [1, 5])
@pytest.mark.parametrize("groups", [np.arange(768) % 5, np.arange(768).clip(700)], ids=["five", "one large"])
def test_too_few_groups_are_said_to_be_too_few(groups, splits):
    with pytest.warns(DataWarning, match="too few groups"):
        result = compare(*PIMA, ["voi-l"], splits=splits, groups=groups)
    assert not result.significant.any(axis=None) and result.margins.isna().all(axis=None)
    assert not result.wins["wins"].any() and "too few groups" in conclusion(result)


@pytest.mark.parametrize(("count", "splits"), [(10, 5), (12, 20), (30, 5), (50, 20)])
def test_groups_that_differ_by_chance_alone_are_told_apart_at_most_one_time_in_twenty(count, splits):
    random, groups = np.random.default_rng(0), np.arange(count).repeat(20)
    divisions = replicas(random.random(len(groups)) < 0.4, 100, groups=groups)
    shares = np.array([np.bincount(groups[rows], minlength=count) / len(rows) for _, rows in divisions])
    savings = np.array(
        [random.choice(shares, splits, False) @ (random.exponential(size=count) - 1) for _ in range(4000)]
    )
    assert 0.01 < np.mean(abs(savings.mean(axis=1)) > margin(savings.T, effective_groups(groups))) < 0.055


def test_many_groups_still_show_a_real_difference_and_no_interval_goes_below_zero():
    assert compare(*PIMA, ["voi-l"], groups=np.arange(768) // 4).significant.loc["voi-l", "test nothing"] == 1
    result = compare(*PIMA, ["ao-star", "norton"], splits=2)
    assert (result.margins > result.means)[["total_cost", "test_cost", "outcome_cost"]].any(axis=None)
    assert not any("-" in cell for row in cost_rows(result, True) for cell in row[1:])

"""How often `compare` finds a difference that is not there."""

import numpy as np
import pandas as pd
import pytest
from commands import run_fixture  # noqa: F401
from protocols import written

from pomdpcls import CostSpec, DataWarning, compare
from pomdpcls._studies.statistics import effective_groups, margin, replicas, share_covariance

COSTS = CostSpec({"t": 9}, {"sick": {"well": 100}, "well": {"sick": 100}})
STEPS = {"s": {"order": "t", "rules": [{"at_least": 1, "then": "sick"}], "otherwise": "well"}}


def false_rate(rows, prevalence, splits, visits=1, samples=1000):
    """A test finds 90% of the sick, at a price that is just what it saves. Each visit is a row."""
    random, found = np.random.default_rng(0), []
    groups = np.arange(rows) // visits if visits > 1 else None
    while len(found) < samples:
        sick = (random.random(rows // visits) < prevalence).repeat(visits)
        if sick.sum() < 3 * visits:
            continue
        savings = 100 * (sick & (random.random(rows) < 0.9)) - 90 * prevalence
        held_out = [test for _, test in replicas(sick, splits, groups=groups, seed=len(found))]
        means = np.array([savings[test].mean() for test in held_out])
        pooled = np.concatenate(held_out)
        by_class = np.bincount(sick[pooled], savings[pooled]) / np.bincount(sick[pooled])
        between = by_class @ share_covariance(sick.astype(int), groups) @ by_class
        worth = np.inf if groups is None else effective_groups(groups)
        found.append(abs(means.mean()) > margin(means, worth, between))
    return np.mean(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "prevalence", "splits", "visits"),
    [(600, 0.1, 5, 1), (600, 0.1, 20, 1), (150, 0.4, 3, 1), (600, 0.02, 5, 1), (300, 0.3, 5, 5)],
)
def test_equal_costs_that_differ_by_class_are_told_apart_at_most_7_times_in_100(
    rows, prevalence, splits, visits
):
    assert 0.005 < false_rate(rows, prevalence, splits, visits) <= 0.07


def test_testing_nothing_has_the_interval_of_the_prevalence_and_a_gap_within_it_is_chance(tmp_path):
    sick = np.arange(600) < 66  # one in ten is sick, and this sample has 11%
    X, y = pd.DataFrame({"t": 1 * (np.arange(600) < 60)}), np.where(sick, "sick", "well")
    result = compare(X, y, COSTS, [written(tmp_path, STEPS, COSTS)], splits=20)
    reach = result.margins.loc["test nothing"]
    assert reach["total_cost"] == pytest.approx(196 * np.sqrt(0.11 * 0.89 / 600), rel=0.03)
    assert reach["accuracy"] == pytest.approx(reach["total_cost"] / 100) and reach["test_cost"] == 0
    assert np.ptp(result.means["total_cost"][["protocol", "test nothing"]]) > 0.7
    assert result.significant.loc["protocol", "test nothing"] == 0


def test_a_quick_comparison_tells_a_large_difference_and_two_splits_say_that_they_may_not(run):
    assert 'significantly cheaper than "test nothing"' in run("compare heart --method voi-l --quick").out
    assert "Two splits can leave" in " ".join(run("compare heart --method voi-l --splits 2").out.split())


def test_exact_shares_have_no_sampling_error_and_other_fractions_keep_theirs(tmp_path):
    policy, X = written(tmp_path, STEPS, COSTS), pd.DataFrame({"t": [0, 1, 0, 1]})
    y, shares = ["sick", "sick", "well", "well"], np.array([0.01, 0.09, 0.9, 0])
    with pytest.warns(DataWarning, match="taken as exact"):
        exact = policy.evaluate(X, y, shares)
    assert exact.total_cost_interval == pytest.approx((10, 10))
    assert exact.rates.loc["sick", ["sensitivity_low", "sensitivity_high"]].tolist() == pytest.approx(
        [0.9, 0.9]
    )
    assert exact.rates.loc["sick", ["specificity_low", "specificity_high"]].tolist() == [1, 1]
    sampled = policy.evaluate(pd.concat([X, X], ignore_index=True), y * 2, np.tile(shares / 2, 2))
    assert np.ptp(sampled.total_cost_interval) > 1


@pytest.mark.parametrize("command", ["evaluate p bupa", "what-if p bupa", "plan a.toml --costs c.toml"])
def test_a_repeated_rival_is_refused(run, command):
    ran = run(command, "--against first --against=second")
    assert ran.status == 2 and "--against takes one value, and is given 2 times" in ran.err


def test_any_other_repeated_option_warns_that_the_last_counts(run):
    ran = run("compare bupa --method voi --method voi-l --splits 9 --splits 1")
    assert "1 random split." in ran.out
    assert ran.err.count("warning") == 1 and "--splits takes one value, and is given 2 times" in ran.err

"""Planning within a capacity, against the best mixture of all protocols."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pathways import TABLES, every_protocol, random_pathway, with_capacity
from scipy.optimize import linprog
from small_models import random_costs, random_rdbc, true_cost

from pomdpcls import CostSpec, DiagnosisClassifier, InputError, data, plan
from pomdpcls.solvers import AOStar


@settings(max_examples=10)
@example(115476, 0.5, "ab")  # each protocol of the mixture passes one capacity
@given(st.integers(0, 10**6), st.floats(0.02, 0.6), st.sampled_from(["a", "ab"]))
def test_the_plan_keeps_within_it_and_the_mixture_is_the_best_of_all(seed, most, scarce):
    accuracy, tables = random_pathway(seed)
    solution = plan(accuracy, with_capacity(tables, **dict.fromkeys(scarce, most)))
    trees = every_protocol(accuracy, tables)
    net, uses = trees[:, :2] @ [1, -tables["effects"]["worth"]], trees[:, 2 : 2 + len(scarce)]
    best = linprog(net - net.min(), uses.T, [most] * len(scarce), [np.ones(len(net))], [1])
    shares, prices = ([solution.capacities[name][field] for name in scarce] for field in (1, 2))
    is_ours = np.isclose(net, solution.expected_cost, rtol=1e-11) & np.isclose(uses, shares).all(axis=1)
    assert is_ours.any() and max(shares) <= most + 1e-9
    gain = solution.mixture.gain if solution.mixture else 0
    assert solution.expected_cost - gain - net.min() == pytest.approx(best.fun, abs=1e-3)
    assert solution.lower_bound - net.min() == pytest.approx(best.fun, abs=1e-3)
    assert prices == pytest.approx(-best.ineqlin.marginals, abs=1e-3)
    assert solution.optimal == (not solution.mixture)
    if mixture := solution.mixture:
        assert sum(s * own["a"] for s, own in zip(mixture.shares, mixture.uses, strict=True)) <= most + 1e-4


def test_a_capacity_of_nothing_bars_the_test_and_an_ample_one_changes_nothing():
    accuracy, tables = random_pathway(115476)
    free, trees = plan(accuracy, CostSpec.from_dict(tables)), every_protocol(accuracy, tables)
    barred, ample = (plan(accuracy, with_capacity(tables, a=most)) for most in (0, 1))
    without = (trees[trees[:, 2] == 0, :2] @ [1, -tables["effects"]["worth"]]).min()
    assert barred.expected_cost == pytest.approx(without, rel=1e-11) and without > free.expected_cost + 1
    assert ample.expected_cost == free.expected_cost


def test_under_hidden_states_the_share_is_that_of_the_model():
    model, tables = random_rdbc(1, chain=False), random_costs(1).to_dict()
    solution = AOStar().solve(model, with_capacity(tables, a=0.3))
    dearer = CostSpec.from_dict(tables | {"tests": tables["tests"] | {"a": tables["tests"]["a"] + 1}})
    cost = true_cost(model, solution.policy)
    assert solution.expected_cost == pytest.approx(cost) and solution.capacities["a"].shadow_price > 0
    share = true_cost(model, solution.policy.with_costs(dearer)) - cost
    assert solution.capacities["a"].share == pytest.approx(share) and share <= 0.3


@pytest.mark.parametrize("method", ["voi-l", pytest.param("auto", marks=pytest.mark.slow)])
def test_a_learned_protocol_keeps_within_it_on_the_real_cases(method):
    X, y, _ = data.load("pima")
    outcomes = {"diabetes": {"healthy": 600}, "healthy": {"diabetes": 300}}
    tables = {"tests": {"age": 1, "bmi": 1, "glucose": 17}, "outcomes": outcomes}
    free, scarce = (
        DiagnosisClassifier(costs, method).fit(X, y).evaluate(X, y).usage["glucose"]
        for costs in (CostSpec.from_dict(tables), with_capacity(tables, glucose=0.4))
    )
    assert 0.1 < scarce <= 0.4 < free


def test_a_capacity_that_no_protocol_can_meet_is_named():
    with pytest.raises(InputError, match="capacity of test 'scan': the rules order it always"):
        with_capacity(TABLES | {"rules": {"always": ["scan"]}}, scan=0.5)
    with pytest.raises(InputError, match="the capacity of test 'scan'"):
        with_capacity(TABLES, scan=10)
    X, y, costs = data.load("pima")
    blind = with_capacity({"tests": {"glucose": 17}, "outcomes": costs.outcomes}, glucose=0.5)
    with pytest.raises(InputError, match="capacity of test 'glucose', 50%: at any price"):
        DiagnosisClassifier(blind, "infogain").fit(X, y)

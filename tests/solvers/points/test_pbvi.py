import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import tiger
from small_models import TESTS, brute_force_optimum, random_costs, random_rdbc, true_cost

from pomdpcls import CostSpec, Policy
from pomdpcls._base.arrays import thin
from pomdpcls._base.errors import InputError
from pomdpcls._policies.tree import TreeStepper
from pomdpcls._policies.walk import mean_cost
from pomdpcls._tables.cases import Cases
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import PBVI, AOStar, Greedy

FEATURES = [None, "groups", "budget", "cap", "requires", "known", "panel"]
seeds = st.integers(0, 10_000)


def errors(cost, reward=0):
    return {"c0": {"c0": -reward, "c1": cost}, "c1": {"c0": cost, "c1": -reward}}


def every_row(seed):
    """Cases in which each combination of results occurs, so that every seed has the same shapes."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(itertools.product(range(2), range(3), range(2), range(2)), columns=list(TESTS))
    y = pd.DataFrame(random.dirichlet([0.3] * 3, len(X)), columns=["c0", "c1", "c2"])
    return X, Cases.from_table(X, y, sample_weight=random.integers(1, 5, len(X)))


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("chain", [False, True])
@given(seeds)
@settings(max_examples=3)
def test_with_every_belief_pbvi_equals_brute_force(chain, feature, seed):
    model, costs = random_rdbc(seed, chain=chain), random_costs(seed, feature)
    solution = PBVI().solve(model, costs)
    assert solution.optimal
    assert solution.lower_bound == solution.expected_cost == pytest.approx(brute_force_optimum(model, costs))
    assert true_cost(model, solution.policy) == pytest.approx(solution.expected_cost)


@pytest.mark.slow
@pytest.mark.parametrize("chain", [False, True])
@given(seeds)
@settings(max_examples=8)
def test_ao_star_on_an_rdbc_equals_pbvi(chain, seed):
    model, costs = random_rdbc(seed, chain=chain), random_costs(seed, "groups")
    expected = AOStar().solve(model, costs).expected_cost
    assert PBVI().solve(model, costs).expected_cost == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@given(seeds, st.sampled_from(FEATURES[:-1]))
@settings(max_examples=15)
def test_pbvi_on_the_empirical_model_equals_ao_star_and_keeps_no_rows(seed, feature):
    cases, costs = every_row(seed)[1], random_costs(seed, feature)
    model = EmpiricalModel().fit(cases)
    solution = PBVI().solve(model, costs)
    assert isinstance(solution.policy.stepper, TreeStepper)
    assert solution.expected_cost == pytest.approx(AOStar().solve(model, costs).expected_cost, abs=1e-9)
    assert mean_cost(solution.policy.stepper, cases) == pytest.approx(solution.expected_cost)


@pytest.mark.slow
@given(seeds, st.sampled_from(FEATURES[:-1]))
@settings(max_examples=25)
def test_on_sampled_beliefs_the_policy_keeps_every_rule_and_costs_what_it_says(seed, feature):
    model, costs = random_rdbc(seed, chain=True), random_costs(seed, feature)
    solution = PBVI(beliefs=1, sweeps=4, random_state=seed).solve(model, costs)
    assert true_cost(model, solution.policy) == pytest.approx(solution.expected_cost)
    optimum = brute_force_optimum(model, costs)
    assert (
        optimum - 1e-9
        <= solution.expected_cost
        <= min(solution.policy.session().verdict_costs.values()) + 1e-9
    )
    assert solution.lower_bound in (None, pytest.approx(optimum))


@pytest.fixture(scope="module")
def wide():
    model = random_rdbc(3, chain=False, states=(4, 4), sizes=(2,) * 22)
    prices = np.random.default_rng(0).uniform(1, 3, 22)
    return model, CostSpec(
        {c.name: price for c, price in zip(model.columns_, prices, strict=True)}, errors(100)
    )


@pytest.mark.slow
def test_with_22_tests_more_sweeps_never_cost_more_and_beat_greedy(wide):
    first, last = (PBVI(beliefs=32, sweeps=sweeps).solve(*wide) for sweeps in (1, 4))
    assert not last.optimal
    assert true_cost(wide[0], last.policy) == pytest.approx(last.expected_cost)
    assert last.expected_cost < min(first.expected_cost, Greedy(criterion="voi").solve(*wide).expected_cost)


@pytest.mark.slow
def test_a_seed_fixes_the_policy_and_a_time_limit_leaves_the_first_sweep(wide):
    hurried, once = PBVI(beliefs=32, time_limit=1e-6).solve(*wide), PBVI(beliefs=32, sweeps=1).solve(*wide)
    np.testing.assert_array_equal(hurried.policy.stepper.alpha.vectors, once.policy.stepper.alpha.vectors)


@pytest.mark.slow
def test_an_unavailable_test_is_not_charged_and_the_best_other_one_is_ordered():
    model = random_rdbc(0, chain=False, states=(1, 1), sizes=(2, 2, 2))
    model.start_ = np.array([0.5, 0.5])
    model.emissions_ = np.array([[[p, 1 - p], [1 - p, p]] for p in (0.6, 0.99, 0.9)])
    policy = PBVI().solve(model, CostSpec({"a": 3, "b": 4, "c": 5}, errors(100))).policy
    found = policy.diagnose(pd.DataFrame({"a": [0, 0, 1], "b": [1, None, None], "c": [1, 1, None]}))
    assert found["tests"].tolist() == [("b",), ("c",), ("a",)]
    assert found["test_cost"].tolist() == [4, 5, 3]
    assert found["prediction"].tolist() == ["c1"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["diagnosis", "paper"])
def test_a_policy_survives_saving_and_pickling(mode, tmp_path):
    policy = PBVI(mode, sweeps=1).solve(random_rdbc(1, chain=True), random_costs(1)).policy
    X = every_row(0)[0].mask(np.random.default_rng(0).random((24, 4)) < 0.2)
    policy.save(tmp_path / "p")
    for copy in (Policy.load(tmp_path / "p"), pickle.loads(pickle.dumps(policy))):
        pd.testing.assert_frame_equal(copy.diagnose(X), policy.diagnose(X))


@pytest.fixture(scope="module")
def noisy():
    """One test that is right three times in four, where c1 is rare."""
    model = random_rdbc(0, chain=False, states=(1, 1), sizes=(2,))
    model.start_, model.emissions_ = np.array([0.8, 0.2]), np.array([[[0.75, 0.25], [0.25, 0.75]]])
    return model, CostSpec({"a": 1}, errors(100, reward=50))


@pytest.mark.slow
def test_the_papers_mode_equals_value_iteration_on_the_random_walk_of_beliefs(noisy):
    sick = 1 / (1 + 3.0 ** -np.arange(-20, 21))
    values, up = np.zeros(41), 0.25 + 0.5 * sick
    for _ in range(2000):
        test = 1 + 0.95 * (up * np.roll(values, -1) + (1 - up) * np.roll(values, 1))
        values = np.minimum(test, 100 - 150 * np.maximum(sick, 1 - sick) + 0.95 * test[20])
    alpha = PBVI("paper").solve(*noisy).policy.stepper.alpha
    assert (alpha.vectors @ alpha.start).min() == pytest.approx(test[20], rel=1e-3)


@pytest.mark.slow
def test_the_papers_mode_pays_for_repeats_and_reports_the_cap(noisy):
    solution = PBVI("paper", max_steps=2).solve(noisy[0], CostSpec({"a": 1}, errors(1000, reward=50)))
    score = solution.policy.evaluate(pd.DataFrame({"a": [0, 1]}), ["c0", "c1"])
    assert (score.test_cost, score.repetition, score.capped, score.accuracy) == (2, 0.5, 1, 1)
    assert solution.expected_cost == pytest.approx(true_cost(noisy[0], solution.policy))


@pytest.mark.slow
def test_the_papers_mode_ignores_the_class_shares(noisy):
    model, costs = noisy
    X = pd.DataFrame({"a": [0, 1]})
    first, second = (
        PBVI("paper").solve(m, costs).policy for m in (model, model.with_prevalence({"c1": 0.9}))
    )
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize(
    ("solver", "costs", "message"),
    [
        (PBVI("paper"), CostSpec({"a": 1}, errors(9)), "needs a reward"),
        (PBVI("paper"), CostSpec({"a": 1}, errors(9, 1), budget=3), "a budget"),
        (
            PBVI(),
            CostSpec({"a": {"cost": 1, "extra": {"cost": 1, "when_class": "c1"}}}, errors(9)),
            "depend on",
        ),
        (PBVI(), CostSpec({"a": 1}, {"c0": {"c1": "loss"}, "c1": {"c0": 1}}), "per-case"),
        (PBVI("greedy"), CostSpec({"a": 1}, errors(9)), "mode must be"),
        (PBVI(beliefs=0), CostSpec({"a": 1}, errors(9)), "beliefs must be"),
        (PBVI(discount=1), CostSpec({"a": 1}, errors(9)), "discount"),
        (PBVI(time_limit=-1), CostSpec({"a": 1}, errors(9)), "time limit"),
    ],
)
def test_what_pbvi_cannot_honour_is_refused_by_name(noisy, solver, costs, message):
    with pytest.raises(InputError, match=message):
        solver.solve(noisy[0], costs)


def test_pbvi_refuses_laplace_counts():
    with pytest.raises(InputError, match="Laplace"):
        PBVI().solve(EmpiricalModel(laplace=True).fit(every_row(0)[1]), random_costs(0))


def test_thinning_keeps_the_heaviest_and_is_unbiased():
    weights, random, seen = 0.7 ** np.arange(20.0), np.random.default_rng(0), np.zeros(20)
    for _ in range(2000):
        kept, chances = thin(weights, 8, random)
        assert len(kept) == 8 and kept[0] == 0
        seen[kept] += weights[kept] / chances / 2000
    np.testing.assert_allclose(seen, weights, atol=0.005)


@pytest.mark.parametrize("option", [{"mode": "paper"}, {"beliefs": 9}, {"sweeps": 9}, {"discount": 0.5}])
def test_for_a_pomdp_an_option_of_a_diagnosis_is_refused(option):
    with pytest.raises(InputError, match=f"for a POMDP, PBVI cannot honour {[*option][0]}: use PointBased"):
        PBVI(**option).solve(tiger())

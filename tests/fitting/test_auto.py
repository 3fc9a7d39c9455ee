from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import FEATURES, random_problem
from scipy.stats import norm

from pomdpcls import Cases, CostSpec, DiagnosisClassifier, InputError, data
from pomdpcls._base import Clock, tuned
from pomdpcls._costs.features import CostFeature
from pomdpcls._policies.walk import mean_cost
from pomdpcls.models import SmoothedModel
from pomdpcls.models._smoothed.copula import complete, resemble
from pomdpcls.solvers import Greedy, Rollout
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._trees.evidence import Evidence
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.rollout.trees import TreePlanner
from pomdpcls.solvers._trees.rollout.trim import Prunings

PIMA = data.load("pima")
OUTCOMES = {0: {1: 100}, 1: {0: 100}}


def test_it_comes_near_the_bayes_cost_of_a_known_problem():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 20_400)
    X = random.normal(size=(len(y), 6))
    X[:, 3] += 2 * y
    costs = CostSpec({f"x{i}": 3 for i in range(6)}, OUTCOMES)
    fitted = DiagnosisClassifier(costs).fit(X[:400], y[:400])
    assert fitted.evaluate(X[400:], y[400:]).total_cost == pytest.approx(3 + 100 * norm.cdf(-1), rel=0.04)
    assert fitted.solution_.planner == "look-ahead"


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True])
def test_it_finds_two_tests_that_are_useless_alone(binary):
    X = np.random.default_rng(0).normal(size=(3000, 6))
    y = ((X[:, 1] > 0) ^ (X[:, 4] > 0)).astype(int)
    X = X > 0 if binary else X
    fitted = DiagnosisClassifier(CostSpec({f"x{i}": 2 for i in range(6)}, OUTCOMES)).fit(X[:600], y[:600])
    assert fitted.evaluate(X[600:], y[600:]).total_cost < (4.01 if binary else 12)
    assert fitted.solution_.planner == ("exact search" if binary else "look-ahead")


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sets(st.sampled_from([name for name in FEATURES if name != "missing"])))
def test_a_small_problem_is_solved_to_within_the_slack_of_brute_force(seed, features):
    plain = random_problem(seed, *features, rows=150, classes=2 + seed % 2)
    solution, optimum = Rollout().solve(plain.model, plain.spec), plain.optimum()
    shift = problem_of(plain.model, plain.spec, "test", CostFeature).shift
    assert solution.policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(solution.expected_cost)
    assert solution.lower_bound == pytest.approx(optimum)
    assert -1e-9 <= solution.expected_cost - optimum <= 0.003 * (optimum - shift) + 1e-9


def test_looking_ahead_reports_its_true_cost_and_on_average_is_within_2_per_cent_of_brute_force(monkeypatch):
    monkeypatch.setattr(tuned, "EXACT_STATES", 0)
    monkeypatch.setattr(tuned, "LEAST_ROWS_SAVED", 0)  # these rows are the truth, not a sample of it
    ours, greedy = [], []
    for seed in range(33):
        plain = random_problem(seed, FEATURES[seed % 11], rows=150, classes=2 + seed % 2)
        solution, shift = (
            Rollout().solve(plain.model, plain.spec),
            problem_of(plain.model, plain.spec, "test", CostFeature).shift,
        )
        assert solution.planner == "look-ahead"
        assert solution.policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(solution.expected_cost)
        ours.append((solution.expected_cost - shift) / (plain.optimum() - shift))
        greedy.append(
            (Greedy().solve(plain.model, plain.spec).expected_cost - shift) / (plain.optimum() - shift)
        )
    assert min(ours) > 1 - 1e-9 and np.mean(ours) < 1.02 < 1.2 < np.mean(greedy)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_trimming_finds_the_best_pruning_of_every_size(seed):
    plain = random_problem(seed, columns=3)
    problem = problem_of(plain.model, plain.spec, "test", CostFeature)
    plan = greedy_plan(problem, "mc-infogain", lambda: False)
    tree, best = TreePlanner(Evidence(problem, None), Clock(None)).adopt(plan), {}

    def every_pruning(node):
        yield 1, node.stop
        for parts in product(*map(every_pruning, node.kids)) if node.kids else ():
            yield sum(leaves for leaves, _ in parts), node.spend + sum(cost for _, cost in parts)

    for leaves, cost in every_pruning(tree):
        best[leaves] = min(best.get(leaves, np.inf), cost)
    for leaves, cost in best.items():
        pruned = Prunings(tree).of(leaves)
        assert (pruned.leaves, pruned.cost) == (leaves, pytest.approx(cost))


def test_fewer_leaves_cost_more():
    model = SmoothedModel(5000).fit(Cases.from_table(*PIMA, bins="quantile:16"))
    solutions = {most: Rollout(max_leaves=most).solve(model, PIMA.costs) for most in (1, 2, 6, 1000)}
    assert all(solution.policy.stepper.tree.leaves <= most for most, solution in solutions.items())
    assert (np.diff([solution.expected_cost for solution in solutions.values()]) < 0).all()
    assert solutions[6].expected_cost == pytest.approx(mean_cost(solutions[6].policy.stepper, model.cases_))


@pytest.mark.slow
def test_the_cross_validated_cost_is_honest_where_the_training_cost_flatters():
    random = np.random.default_rng(1)
    X, y = random.normal(size=(120, 10)), np.arange(120) % 2
    fitted = DiagnosisClassifier(CostSpec({f"x{i}": 0.01 for i in range(10)}, OUTCOMES), cv=3).fit(X, y)
    assert fitted.evaluate(X, y).total_cost < 45 < fitted.cv_cost_  # any policy costs 50 on new cases
    assert DiagnosisClassifier(method="voi").fit(X, y).cv_cost_ is None


def test_imagined_cases_keep_each_columns_values_gaps_and_correlations():
    random = np.random.default_rng(0)
    values = random.multivariate_normal([0, 0, 0], [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]], 500)
    values[:50, 2] = np.nan
    donors, parents = resemble(values, np.ones(500), 5000, 0.6, random)
    rows = np.take_along_axis(values, donors, axis=0)
    np.testing.assert_array_equal(np.sort(rows, axis=0)[::10], np.sort(values, axis=0))
    assert np.array_equal(np.isnan(rows), np.isnan(values[parents]))
    assert np.corrcoef(rows[:, :2].T)[0, 1] == pytest.approx(0.8, abs=0.06)
    assert (rows[:, 0] != values[parents, 0]).mean() > 0.9


@pytest.mark.slow
def test_many_classes_a_rare_class_categories_and_empty_columns_are_learned():
    kinds = np.append(np.repeat(list("abcdefgh"), 30), ["i", "i", "j"])
    X = pd.DataFrame({"kind": kinds, "constant": 1, "empty": np.nan})
    fitted = DiagnosisClassifier().fit(X, np.char.upper(kinds))
    assert fitted.predict(X[:240]).tolist() == np.char.upper(kinds[:240]).tolist()
    assert fitted.model_.cases_.masses.sum(axis=0) == pytest.approx([30] * 8 + [2, 1], rel=0.01)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_policy_whatever_the_order_of_rows():
    first, second = (DiagnosisClassifier(PIMA.costs).fit(PIMA.X[::step], PIMA.y[::step]) for step in (1, -1))
    assert first.diagnose(PIMA.X).equals(second.diagnose(PIMA.X))


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(InputError, match="1001 test columns and the limit is 1000"):
        DiagnosisClassifier().fit(np.zeros((4, 1001)), [0, 1, 0, 1])


def test_gaps_are_filled_with_the_spread_and_correlation_of_the_results_that_were_lost():
    random = np.random.default_rng(0)
    whole = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    values = np.where(np.arange(3000)[:, None] < [0, 1000], np.nan, whole)
    filled = np.take_along_axis(values, complete(values, np.ones(3000), random), axis=0)
    assert np.array_equal(filled[1000:], whole[1000:])
    assert np.corrcoef(filled[:1000].T)[0, 1] == pytest.approx(0.8, abs=0.15)
    assert filled[:1000, 1].std() == pytest.approx(1, abs=0.1)

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import FEATURES, Plain, PlainAOStar, random_problem, toy

from pomdpcls import Cases, CostSpec, InputError, data
from pomdpcls._costs.features import CostFeature
from pomdpcls._studies.reproduce.domains import DOMAINS, level_costs
from pomdpcls.models import EmpiricalModel
from pomdpcls.solvers import AOStar, Greedy
from pomdpcls.solvers._problem import problem_of
from pomdpcls.solvers._trees.aostar.best_first import BestFirst
from pomdpcls.solvers._trees.aostar.regularisers import halves
from pomdpcls.solvers._trees.plan import following

seeds = st.integers(0, 10**6)
Z = 1.959963984540054


def bundled(name, laplace=False):
    X, y, costs = data.load(name)
    return EmpiricalModel(laplace).fit(Cases.from_table(X, y, costs))


def test_the_three_policies_of_the_toy_have_their_published_values():
    plain = toy()
    problem = problem_of(plain.model, plain.spec, "test", CostFeature)
    stop = [-1, -1, -1]  # results are numbered alphabetically: large, small; high, low
    bmi_first = [0, 1, -1, -1, -1], [[1, 2, -1], [3, 4, -1], stop, stop, stop]
    insulin_first = [1, -1, 0, -1, -1], [[1, 2, -1], stop, [3, 4, -1], stop, stop]

    # The text's 40.138 comes from probabilities rounded to two places; Table 2.2's counts give 39.95.
    def insulin_first_value(low, small, sick_if_small, sick_if_high):
        return (
            22.78
            + low * (1 + small * sick_if_small * 100 + (1 - small) * 24)
            + (1 - low) * sick_if_high * 100
        )

    exact = 57 / 100, 17 / 57, 2 / 17, 5 / 43
    assert insulin_first_value(*np.round(exact, 2)) == pytest.approx(40.138)
    for rule, value in ((bmi_first, 28.99), (insulin_first, insulin_first_value(*exact))):
        plan = following(problem, *rule)
        scored = problem.policy(plan.finished()).evaluate(plain.X, plain.y).total_cost
        assert scored == pytest.approx(plan.cost()) == pytest.approx(value)
    solution = AOStar().solve(plain.model, plain.spec)
    assert (solution.expected_cost, solution.lower_bound, solution.optimal) == (
        pytest.approx(22),
        pytest.approx(22),
        True,
    )


def check_against_brute_force(plain):
    solutions = [AOStar(best_first=order).solve(plain.model, plain.spec) for order in (False, True)]
    for solution in solutions:
        assert solution.optimal
        assert solution.expected_cost == pytest.approx(plain.optimum())
        if not plain.laplace:
            assert solution.policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(plain.optimum())
    return solutions


@pytest.mark.parametrize("feature", FEATURES)
@settings(max_examples=6)
@given(seeds, st.integers(2, 3))
def test_each_kind_of_cost_gives_the_brute_force_optimum(feature, seed, classes):
    check_against_brute_force(random_problem(seed, feature, classes=classes))


@pytest.mark.slow
@settings(max_examples=80)
@given(seeds, st.sets(st.sampled_from(FEATURES)), st.integers(2, 3))
def test_kinds_of_cost_together_give_the_brute_force_optimum(seed, features, classes):
    check_against_brute_force(random_problem(seed, *features, classes=classes))


@given(seeds, st.sets(st.sampled_from(sorted(set(FEATURES) - {"extras", "per-case"}))))
def test_laplace_gives_the_brute_force_optimum(seed, features):
    check_against_brute_force(random_problem(seed, *features, laplace=True))


@given(seeds, st.booleans())
def test_both_orders_of_search_break_ties_alike(seed, laplace):
    plain = random_problem(seed, rows=25)
    costs = {"tests": dict.fromkeys("abcd", 1), "outcomes": {"p": {"q": 20}, "q": {"p": 20}}}
    first, second = check_against_brute_force(Plain(plain.rows, costs, laplace))
    assert first.policy.diagnose(plain.X).equals(second.policy.diagnose(plain.X))


def test_a_tie_goes_to_the_verdict_and_then_to_the_first_test():
    rows = [{"a": value, "b": value, "y": label} for value, label in ("up", "vq")]
    for price, tests in ((5, ()), (4, ("a",))):
        plain = Plain(rows, {"tests": {"a": price, "b": price}, "outcomes": {"p": {"q": 10}, "q": {"p": 10}}})
        for solution in check_against_brute_force(plain):
            assert solution.policy.diagnose(plain.X)["tests"].tolist() == [tests, tests]


@given(seeds, st.sampled_from([None, Z]), st.booleans())
def test_the_search_takes_the_steps_of_the_plain_version(seed, z, laplace):
    plain = random_problem(seed, rows=60, columns=3 + (seed % 4 == 0), laplace=laplace)
    search = BestFirst(problem_of(plain.model, plain.spec, "test", CostFeature), 1e7, z)
    for bounds in PlainAOStar(plain, z).steps():
        assert search.bounds == pytest.approx(bounds)
        ended = search.advance(1)
    assert ended
    assert search.bounds == pytest.approx(bounds)


@given(seeds, st.sets(st.sampled_from(FEATURES)))
def test_the_bounds_close_in_on_the_optimum_from_both_sides(seed, features):
    plain = random_problem(seed, *features)
    search = BestFirst(problem_of(plain.model, plain.spec, "test", CostFeature), 1e7)
    bounds = [search.bounds]
    while not search.advance(1):
        bounds.append(search.bounds)
    lower, upper = np.array([*bounds, search.bounds]).T
    assert (np.diff(lower) > -1e-9).all()
    assert (np.diff(upper) < 1e-9).all()
    assert [lower[-1], upper[-1]] == pytest.approx([plain.optimum()] * 2)


@settings(max_examples=20)
@given(seeds, st.booleans(), st.booleans())
def test_pruning_matches_the_plain_version(seed, statistical, laplace):
    plain = random_problem(seed, rows=60, columns=3 + (seed % 4 == 0), laplace=laplace)
    slow = PlainAOStar(plain, Z if statistical else None)
    list(slow.steps())
    solution = AOStar(statistical_pruning=statistical, post_pruning=True).solve(plain.model, plain.spec)
    assert solution.expected_cost == pytest.approx(slow.post_pruned(Z)[1])
    assert not solution.optimal


def plain_halves(plain, laplace):
    numbered = Cases.from_table(np.arange(len(plain.rows))[:, None], plain.y)
    first, second = ([plain.rows[int(row)] for row in half.values[:, 0]] for half in halves(numbered, 0))
    return Plain(first, plain.costs, laplace), Plain(second, plain.costs)


@settings(max_examples=15)
@given(seeds, st.booleans())
def test_early_stopping_keeps_the_policy_that_is_best_on_the_other_half(seed, laplace):
    plain = random_problem(seed, rows=90, columns=3, laplace=laplace)
    training, holdout = plain_halves(plain, laplace)
    slow = PlainAOStar(training)
    scores = [np.mean([slow.case_cost(row, Plain.root) for row in holdout.rows]) for _ in slow.steps()]
    # Unlike `solve`, this keeps the results in the plain version's order, which breaks ties between states.
    policy = AOStar(early_stopping=True)._search(plain.model, plain.spec).policy
    assert policy.evaluate(holdout.X, holdout.y).total_cost == pytest.approx(min(scores))


@settings(max_examples=15)
@given(seeds)
def test_the_dynamic_method_uses_laplace_when_it_wins_on_the_other_half(seed):
    plain, scores = random_problem(seed, rows=90, columns=3), []
    for laplace in (False, True):
        training, holdout = plain_halves(plain, laplace)
        list((slow := PlainAOStar(training)).steps())
        scores.append(np.mean([slow.case_cost(row, Plain.root) for row in holdout.rows]))
    list((slow := PlainAOStar(Plain(plain.rows, plain.costs, bool(scores[1] < scores[0] - 1e-9)))).steps())
    expected = np.mean([slow.case_cost(row, Plain.root) for row in plain.rows])  # under the model as given
    assert AOStar(dynamic=True).solve(plain.model, plain.spec).expected_cost == pytest.approx(expected)


def test_a_known_policy_is_the_incumbent_and_does_not_change_the_optimum():
    model, costs = bundled("pima"), data.load("pima").costs
    greedy = Greedy("mc-norton").solve(model, costs)
    cramped = AOStar(best_first=True, memory_limit=0.4).solve(model, costs)
    helped = AOStar(start=greedy.policy, memory_limit=0.4).solve(model, costs)
    assert helped.expected_cost <= greedy.expected_cost + 1e-9 < cramped.expected_cost
    assert AOStar(start=greedy.policy).solve(model, costs).expected_cost == pytest.approx(30.522327)


@pytest.mark.parametrize("best_first", [False, True])
@pytest.mark.parametrize("limit", [{"memory_limit": 1}, {"time_limit": 0.01}])
def test_a_limit_returns_a_policy_between_true_bounds(limit, best_first):
    X, y, _ = data.load("spect")
    solution = AOStar(best_first=best_first, **limit).solve(bundled("spect"), level_costs("spect")[4])
    assert not solution.optimal
    assert solution.lower_bound < 9.748993 < solution.expected_cost
    assert solution.policy.evaluate(X, y).total_cost == pytest.approx(solution.expected_cost)


@pytest.mark.slow
@pytest.mark.parametrize("best_first", [False, True])
def test_ctrl_c_returns_the_best_policy_so_far(best_first):
    model, costs = bundled("spect", laplace=True), level_costs("spect")[4]
    for order in (False, True):
        AOStar(best_first=order, time_limit=0.01).solve(model, costs)  # compile first
    threading.Timer(0.5, _thread.interrupt_main).start()
    solution = AOStar(best_first=best_first).solve(model, costs)
    assert not solution.optimal
    assert solution.lower_bound < solution.expected_cost < 51


@given(seeds)
def test_weights_and_soft_labels_count_as_the_rows_they_stand_for(seed):
    plain = random_problem(seed, rows=80, columns=3)
    counts = pd.crosstab([plain.X[name] for name in "abc"], plain.y)
    weights = counts.sum(axis=1)
    cases = Cases.from_table(counts.index.to_frame(), counts.div(weights, axis=0), sample_weight=weights)
    for laplace in (False, True):
        for solver in (AOStar(), AOStar(statistical_pruning=True, post_pruning=True), Greedy("mc-tan")):
            merged, listed = (
                solver.solve(EmpiricalModel(laplace).fit(c), plain.spec) for c in (cases, plain.model.cases_)
            )
            assert merged.expected_cost == pytest.approx(listed.expected_cost)


def test_too_many_tests_are_refused():
    X = np.random.default_rng(0).integers(0, 2, (20, 64))
    costs = CostSpec({f"x{i}": 1 for i in range(64)}, {0: {1: 9}, 1: {0: 9}})
    with pytest.raises(InputError, match="at most 63 tests"):
        AOStar().solve(EmpiricalModel().fit(Cases.from_table(X, X[:, 0])), costs)


@pytest.mark.slow
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_published_optima_are_reached(shared, domain):
    optima = pd.read_csv(shared / "data" / "optima.csv").query("dataset == @domain")
    prices = (
        pd.read_csv(shared / "data" / "test_costs.csv").query("dataset == @domain").fillna({"shared_part": 0})
    )
    grouped = {
        row.test: {"cost": row.cost_alone - row.shared_part}
        | ({"group": row.group} if row.shared_part else {})
        for row in prices.itertuples()
    }
    fees, model = prices.dropna().groupby("group")["shared_part"].first(), bundled(domain)
    for costs, row in zip(level_costs(domain), optima.itertuples(), strict=True):
        checks = [(costs, row.optimum), (CostSpec(grouped, costs.outcomes, fees), row.optimum_with_groups)]
        for spec, optimum in checks[: 0 if np.isnan(row.optimum) else 1 + bool(len(fees))]:
            for best_first in (False, True)[: 1 if domain == "spect" else 2]:
                solution = AOStar(best_first=best_first).solve(model, spec)
                assert solution.optimal
                assert solution.expected_cost == pytest.approx(optimum, abs=1e-6)

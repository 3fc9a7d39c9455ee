"""What is solved on dense tables: staged models, exact solves, limits, batches and thresholds."""

import itertools
import runpy
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import python
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import (
    TIGER_VALUE,
    distributions,
    promise_excess,
    puzzle,
    random_pomdp,
    random_staged,
    staged_outcomes,
    staged_value,
    tiger,
    tree_value,
)

from pomdpcls import DataWarning, InputError
from pomdpcls._base import Clock
from pomdpcls.models import POMDP
from pomdpcls.solvers import AlphaVectors, PointBased, POMDPSolution
from pomdpcls.solvers._points.general import settings as numbers
from pomdpcls.solvers._points.general.dense.grid import BeliefGrid
from pomdpcls.solvers._points.general.dense.pruning import pruned

SAMPLES = Path(__file__).parents[2] / "samples"


@cache
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/screening.py"))


@given(
    st.integers(0, 1000),
    st.booleans(),
    st.sampled_from(["reward", "cost"]),
    st.sampled_from(["guided", "exact"]),
)
def test_a_staged_models_bounds_and_policy_meet_the_search_of_all_histories(seed, before, values, method):
    model = random_staged(seed, before=before, states=4, values=values)
    solution, best = PointBased(precision=1e-9, method=method).solve(model), staged_value(model)
    assert (solution.lower, solution.upper, staged_value(model, solution.policy)) == pytest.approx(
        (best,) * 3, abs=1e-8
    )


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 400))
def test_the_grid_reproduces_any_linear_function_and_never_falls_below_a_convex_one(seed, states, most):
    random = np.random.default_rng(seed)
    grid = BeliefGrid.around(distributions(random, 9, states), np.ones(9), most, np.ones((1, 1, 1, states)))
    masses, vectors = 3 * distributions(random, 50, states), random.normal(size=(5, states))
    np.testing.assert_allclose(
        grid.interpolated(grid.points @ vectors[0], masses), masses @ vectors[0], atol=1e-9
    )
    above = grid.interpolated((grid.points @ vectors.T).max(axis=1), masses)
    assert (above >= (masses @ vectors.T).max(axis=1) - 1e-9).all() and (grid.points >= 0).all()


def test_screening_has_the_exact_solutions_thresholds_at_every_age(tmp_path):
    model = benchmark()["screening"](40)
    quick, exact = (PointBased(method=method).solve(model) for method in ("guided", "exact"))
    assert quick.lower - 1e-9 <= exact.lower <= quick.upper <= quick.lower + 1e-3
    for risk in ("early", "late", {"early": 3, "late": 7}):
        found, true = (s.thresholds("screen", risk).groupby("step")["from"].min() for s in (quick, exact))
        np.testing.assert_allclose(found, true, rtol=0.1)
    quick.draw_thresholds(tmp_path / "risks.svg", "screen", ["early", "late"])
    assert "chance of early or late" in " ".join(
        ElementTree.parse(tmp_path / "risks.svg").getroot().itertext()
    )


def test_thresholds_are_where_the_actions_cross():
    table = PointBased(horizon=1).solve(tiger()).thresholds(0, 0)  # listening costs 1; a door, 110 p - 10
    np.testing.assert_allclose(table, [[0, 0.1, 0.9]], atol=1e-7)
    doors = POMDP(tiger().transitions, tiger().observations, [[-1, -1], [-2, -2], [10, -100]])
    assert PointBased(horizon=1).solve(doors).thresholds(1, 0)["from"].isna().all()


@pytest.mark.slow
def test_the_screening_case_has_its_optimum_and_its_plain_solvers_thresholds(shared):
    case = runpy.run_path(str(shared / "cases/screening.py"))
    model = POMDP.staged(*case["tables"](), start=case["START"], terminal_values=case["TERMINAL"])
    solution = PointBased().solve(model)
    plain = case["solve"](*case["tables"]())
    risks = np.geomspace(1e-4, 0.5, 2000)
    assert (solution.lower, solution.upper) == pytest.approx((40.2217,) * 2, abs=1e-3)
    beliefs = np.eye(6)[0] + risks[:, None] * [-1, 0.3, 0.7, 0, 0, 0]
    theirs = [risks[plain(beliefs, step).argmax()] for step in range(120)]
    np.testing.assert_allclose(
        solution.thresholds(1, {1: 3, 2: 7}).groupby("step")["from"].min(), theirs, rtol=0.2
    )


@pytest.mark.parametrize("horizon", [None, 6])
def test_the_policy_is_optimal_at_beliefs_that_the_user_gives(horizon):
    model, beliefs = random_pomdp(11, 0.8, states=5), distributions(np.random.default_rng(0), 6, 5)
    exact = PointBased(method="exact", horizon=horizon, precision=1e-6).solve(model).policy
    found = PointBased(horizon=horizon).solve(model, beliefs=beliefs).policy
    np.testing.assert_allclose(found.value(beliefs), exact.value(beliefs), atol=1e-3)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_pruning_keeps_the_upper_surface_and_only_vectors_that_touch_it(seed, states):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(60, states))
    vectors = np.tile(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), (2, 1))
    rows, witnesses, loss = pruned(vectors, np.eye(states)[:1], 1e-10, Clock(None))
    beliefs = distributions(random, 3000, states)
    np.testing.assert_allclose(
        (beliefs @ vectors[rows].T).max(axis=1), (beliefs @ vectors.T).max(axis=1), atol=1e-9
    )
    np.testing.assert_allclose(
        (witnesses * vectors[rows]).sum(axis=1), (witnesses @ vectors.T).max(axis=1), atol=1e-6
    )
    assert loss < 1e-9 and len(set(rows % 60)) == len(rows)


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_the_exact_policy_is_right_at_any_belief(seed):
    model = random_pomdp(seed, 0.9)
    policy = PointBased(method="exact", horizon=3).solve(model).policy
    for belief in distributions(np.random.default_rng(seed), 3, 4):
        there = POMDP(model.transitions, model.observations, model.rewards, 0.9, belief)
        assert (policy.value(belief), tree_value(there, 3, policy)) == pytest.approx(
            (tree_value(there, 3),) * 2, abs=1e-6
        )


def test_tiger_is_solved_exactly_to_convergence():
    solution = PointBased(method="exact", precision=1e-6).solve(tiger())
    assert solution.policy.value([[0.5, 0.5], [1, 0]]) == pytest.approx(
        [TIGER_VALUE, 10 + 0.95 * TIGER_VALUE], abs=2e-6
    )
    assert solution.stopped == "precision" and promise_excess(tiger(), solution.policy) < 1e-9


@pytest.mark.parametrize("name", ["tiger", "4x4", "cheese", "paint"])
def test_exact_values_match_pomdp_solves_at_every_belief(shared, name):
    model = POMDP.read(shared / f"pomdp/{name}.pomdp")
    theirs = AlphaVectors.read(shared / f"pomdp/exact/{name}.alpha")
    beliefs = np.vstack([np.eye(theirs.states), distributions(np.random.default_rng(0), 2000, theirs.states)])
    ours = PointBased(method="exact").solve(model).policy
    np.testing.assert_allclose(ours.value(beliefs), theirs.value(beliefs), atol=1e-4)  # 4x4's file is rounded


@pytest.mark.parametrize("horizon", [None, 3])
def test_vectors_that_explode_end_the_solve_with_advice_and_true_bounds(monkeypatch, horizon):
    monkeypatch.setattr(numbers, "MOST_CROSS_SUM_CELLS", 5)
    with pytest.warns(DataWarning, match="reached the memory limit.*Use the default method"):
        solution = PointBased(method="exact", horizon=horizon).solve(tiger())
    best = tree_value(tiger(), 3) if horizon else TIGER_VALUE
    assert solution.stopped == "memory limit" and solution.lower - 1e-6 <= best <= solution.upper + 1e-6


@pytest.mark.parametrize(
    ("options", "model", "message"),
    [
        ({"method": "exact"}, tiger(1), "exact method is not for a model without an end"),
        ({"method": "exact"}, puzzle(8, 0.9, bars=0.2), "barred actions"),
        ({"horizon": 2}, random_staged(0), "its own 3 steps"),
        ({"method": "qmdp"}, random_staged(0), "guided or exact"),
    ],
)
def test_what_a_method_cannot_do_is_refused(options, model, message):
    with pytest.raises(InputError, match=message):
        PointBased(**options).solve(model)


def all_plans(model, mass, step=0):
    """The total and the uses of action 1 of every deterministic policy."""
    if step == model.horizon or not mass.any():
        return np.array([[mass @ model.terminal_values, 0]])
    found = []
    for action in range(2):
        onward = [
            all_plans(model, after, step + 1) * [model.discount, 1]
            for after in staged_outcomes(model, step, mass, action)
        ]
        now = np.array([mass @ model.rewards[step, action], action * mass[:-1].sum()])
        found += [now + sum(rest) for rest in itertools.product(*onward)]
    return np.array(found)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0, 1.2))
def test_a_limit_is_kept_and_its_bound_is_the_best_mixtures(seed, most):
    model = random_staged(seed, 2)
    solution, plans = PointBased(precision=1e-7).solve(model, limits={1: most}), all_plans(model, model.start)
    found, limit = model.evaluate(solution.policy), solution.limits["1"]
    assert found.counts["1"] == pytest.approx(limit.uses) and limit.uses <= most + 1e-9
    assert (
        solution.lower == pytest.approx(found.value)
        and plans[plans[:, 1] <= most, 0].max() <= solution.upper + 1e-9
    )

    def dual(price):
        return (plans[:, 0] + price * (most - plans[:, 1])).max()

    assert solution.upper == pytest.approx(dual(limit.shadow_price), abs=1e-4)
    assert solution.upper <= min(map(dual, np.append(0, np.geomspace(1e-3, 1e3, 300)))) + 1e-4


def test_limits_hold_in_a_plain_model_for_ever_and_over_a_discounted_horizon():
    for horizon in (None, 4):
        solution = PointBased(horizon=horizon).solve(tiger(values="cost"), limits={1: 0.2, "2": 0.2})
        found = tiger(values="cost").evaluate(solution.policy)
        assert max(found.counts["1"], found.counts["2"]) <= 0.2 and found.value == pytest.approx(
            solution.upper
        )
        assert solution.lower > PointBased(horizon=horizon).solve(tiger(values="cost")).upper
        assert min(solution.shadow_prices.values()) > 0


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({0: 0.1, 1: 0.1}, "no policy was found within the limits: the nearest"),
        ({"x": 1}, "no action 'x'"),
        ({0: -1}, "at least 0"),
    ],
)
def test_a_limit_that_cannot_be_met_or_read_is_named(limits, message):
    with pytest.raises(InputError, match=message):
        PointBased().solve(random_staged(1), limits=limits)


def test_a_staged_solution_within_limits_is_stored_whole(tmp_path):
    solution = PointBased().solve(random_staged(0, before=True), limits={1: 0.5})
    solution.save(tmp_path / "solution")
    for copy in map(POMDPSolution.load, (tmp_path / "solution", SAMPLES / "staged-2.solution")):
        assert copy.limits["1"] == pytest.approx(solution.limits["1"], abs=1e-4)
        assert staged_value(copy.model, copy.policy) == pytest.approx(solution.lower)
        assert "none within the limits" in copy.describe() and "[step 1: " in copy.describe()
    assert staged_value(POMDP.read(SAMPLES / "staged-1.model")) == pytest.approx(staged_value(solution.model))


@pytest.mark.parametrize("before", [False, True])
def test_models_solved_together_each_get_their_own_optimum(before):
    models = [
        random_staged(seed, before=before, discount=1 - seed / 20, values=["reward", "cost"][seed % 2])
        for seed in range(12)
    ]
    for model, solution in zip(models, PointBased().solve_many(models), strict=True):
        best = staged_value(model)
        assert solution.lower - 1e-9 <= best <= solution.upper + 1e-9 <= solution.lower + 1e-3
        assert (
            staged_value(model, solution.policy) == pytest.approx(best, abs=1e-3) and solution.model is model
        )


@pytest.mark.slow
def test_draws_of_screening_need_the_one_program_alone_which_lowers_for_cuda(monkeypatch):
    from test_sweeps import assert_lowers_for_cuda, spy_on

    from pomdpcls.solvers._points.general.dense import many

    models, program, calls = benchmark()["draws"](15, 60), many.induce, spy_on(monkeypatch, many, "induce")
    monkeypatch.setattr(PointBased, "solve", None)
    for model, solution in zip(models, PointBased().solve_many(models), strict=True):
        assert (
            solution.upper - 1e-3
            <= solution.lower
            <= model.evaluate(solution.policy).value + 1e-9
            <= solution.upper + 1e-8
        )
        assert solution.lower == pytest.approx(benchmark()["plain_numpy"](model), abs=1e-3)
    assert_lowers_for_cuda(program, calls[0])


def test_models_without_a_horizon_are_solved_in_turn_and_unlike_ones_are_refused():
    assert [round(s.lower, 2) for s in PointBased().solve_many([tiger(), tiger(0.75)])] == [19.37, 1.93]
    with pytest.raises(InputError, match="one shape, and number 1 is"):
        PointBased().solve_many([random_staged(0), random_staged(0, 4)])


def test_a_small_solve_never_loads_jax(tmp_path):
    tiger().write(tmp_path / "tiger.pomdp")
    printed = python("-X", "importtime", "-m", "pomdpcls", "solve", "tiger.pomdp", cwd=tmp_path)
    assert "19.37137" in printed.stdout and " numpy" in printed.stderr and " jax" not in printed.stderr

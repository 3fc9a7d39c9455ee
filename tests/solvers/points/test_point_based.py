import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pomdps import TIGER_VALUE, promise_excess, random_pomdp, solve_sweeps, tiger, tree_value

from pomdpcls._base.errors import DataWarning, InputError
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.rock_sample import rock_sample
from pomdpcls.solvers._points.general import schedule
from pomdpcls.solvers._points.general import settings as numbers
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.solver import PointBased


@pytest.fixture(params=["on the host", "on the device"])
def route(request, monkeypatch):
    if request.param == "on the device":
        monkeypatch.setattr(numbers, "SMALL_STATES", 0)


either_way = pytest.mark.usefixtures("route")


@either_way
@pytest.mark.parametrize("method", ["guided", "pbvi"])
def test_tiger_is_solved_to_its_known_value(method):
    solution = PointBased(method=method).solve(tiger())
    assert solution.stopped == "precision"
    assert solution.upper - 1e-3 <= solution.lower <= TIGER_VALUE + 1e-6 <= solution.upper + 2e-6
    assert solution.policy([[0.5, 0.5], [0.85, 0.15], [0.97, 0.03], [0.03, 0.97]]).tolist() == [0, 0, 2, 1]
    assert promise_excess(tiger(), solution.policy) < 1e-10


@either_way
def test_tigers_policy_is_a_graph_of_a_few_nodes():
    assert len(PointBased().solve(tiger()).policy.vectors) <= 9  # the exact solution has 9


@either_way
def test_a_cost_model_is_minimised_and_bounded_in_costs():
    solution = PointBased().solve(tiger(values="cost"))
    assert solution.upper - 1e-3 <= solution.lower <= -TIGER_VALUE + 1e-6 <= solution.upper + 2e-6


@either_way
@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([0.0, 0.7, 1.0]))
def test_with_a_horizon_the_bounds_and_the_policy_meet_the_search_of_all_histories(seed, horizon, discount):
    model = random_pomdp(seed, discount)
    solution, best = PointBased(horizon=horizon, precision=1e-9).solve(model), tree_value(model, horizon)
    assert (solution.lower, solution.upper) == pytest.approx((best, best), abs=1e-8)
    assert tree_value(model, horizon, solution.policy) == pytest.approx(best, abs=1e-8)


@either_way
@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_without_a_horizon_the_bounds_hold_the_value_of_a_deep_search(seed):
    model = random_pomdp(seed, 0.15)
    best, tail = tree_value(model, 5), abs(model.rewards).max() * 0.15**5 / 0.85
    solution = PointBased(precision=1e-5).solve(model)
    assert solution.upper - 1e-5 <= solution.lower <= best + tail
    assert solution.upper >= best - tail


@pytest.mark.parametrize("horizon", [None, 4])
def test_qmdp_acts_as_if_the_state_were_about_to_show_and_its_bounds_are_true(horizon):
    solution = PointBased(method="qmdp", horizon=horizon, precision=1e-8).solve(tiger())
    later = 0.95 * 10 * (20 if horizon is None else 1 + 0.95 + 0.95**2)
    np.testing.assert_allclose(solution.policy.vectors[:3], tiger().rewards + later)
    earned = TIGER_VALUE if horizon is None else tree_value(tiger(), 4, solution.policy)
    assert solution.lower <= earned <= solution.upper < later - 1


@pytest.mark.slow
def test_a_sparse_float32_solve_cut_short_earns_its_lower_bound():
    model = rock_sample(3, [(0, 0), (1, 2), (2, 1)])
    solution = solve_sweeps(model, 5, precision=0)
    assert solution.stopped == "interrupt"
    assert 12 < solution.lower < solution.upper  # walking straight out earns 9.025
    assert promise_excess(model, solution.policy) < 1e-10
    totals = model.simulate(solution.policy, steps=150, episodes=1600)
    assert solution.lower - totals.std() / 10 < totals.mean() < solution.upper + totals.std() / 10


@pytest.mark.slow
def test_float32_gives_way_to_float64_for_a_precision_that_it_cannot_reach():
    model, copies = tiger(), 17
    wide = POMDP(
        [np.kron(np.full((copies, copies), 1 / copies), matrix.toarray()) for matrix in model.transitions],
        np.tile(model.observations, (1, copies, 1)),
        np.tile(model.rewards, copies) + 1e5,
        0.95,
    )
    solution = PointBased().solve(wide)
    assert (solution.lower, solution.upper) == pytest.approx((2e6 + TIGER_VALUE,) * 2, abs=1e-3)


@either_way
def test_a_limit_too_short_for_any_backup_still_gives_true_bounds():
    with pytest.warns(DataWarning, match="blind policy.*the time limit ended before the first backup"):
        solution = PointBased(time_limit=1e-9).solve(tiger())
    assert solution.stopped == "time limit before the first backup" and "is blind" in solution.describe()
    assert solution.lower == pytest.approx(-20) and solution.upper > TIGER_VALUE
    assert promise_excess(tiger(), solution.policy) < 1e-10


def test_a_policy_that_outgrows_its_memory_ends_the_solve(monkeypatch):
    monkeypatch.setattr(numbers, "SMALL_STATES", 0)
    usual = schedule.choose_shape
    monkeypatch.setattr(schedule, "choose_shape", lambda *given: usual(*given)._replace(pool=32, archive=40))
    solution = PointBased().solve(tiger())
    assert solution.stopped == "memory limit"
    assert -20 < solution.lower < TIGER_VALUE < solution.upper


@either_way
def test_the_same_seed_gives_the_same_policy():
    first, again = (PointBased(seed=3, precision=0.01).solve(random_pomdp(2, 0.8)) for _ in range(2))
    np.testing.assert_array_equal(first.policy.vectors, again.policy.vectors)
    assert first.upper == again.upper


@pytest.mark.parametrize(
    ("options", "discount", "message"),
    [
        ({}, 1, "give a horizon"),
        ({"horizon": 0}, 1, "from 1 to 10,000"),
        ({"horizon": 2.5}, 1, "whole number"),
        ({"time_limit": np.nan}, 0.9, "positive number of seconds"),
        ({"precision": -1}, 0.9, "at least 0"),
        ({"method": "sarsop"}, 0.9, "guided, exact, pbvi, qmdp"),
        ({"device": "abacus"}, 0.9, "unknown device"),
    ],
)
def test_a_bad_option_names_its_cause(options, discount, message):
    with pytest.raises(InputError, match=message):
        PointBased(**options).solve(tiger(discount))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiger", "4x4", "cheese", "paint"])
def test_both_bounds_match_pomdp_solves_exact_value(shared, name):
    model = POMDP.read(shared / f"pomdp/{name}.pomdp")
    exact = AlphaVectors.read(shared / f"pomdp/exact/{name}.alpha").value(model.start)
    solution = PointBased().solve(model)
    assert (solution.lower, solution.upper) == pytest.approx((exact, exact), abs=1e-3)


@pytest.mark.slow
def test_bounds_overlap_sarsops_and_are_earned_on_the_small_standard_models(shared):
    rows = csv.DictReader((shared / "pomdp/bounds.csv").read_text().splitlines())
    for row in (row for row in rows if row["lower"] and int(row["states"]) <= 12):
        model = POMDP.read(shared / f"pomdp/{row['name']}.pomdp")
        solution, printing = solve_sweeps(model, 5), 1e-5 * abs(float(row["upper"]))
        assert solution.lower <= float(row["upper"]) + printing, row["name"]
        assert solution.upper >= float(row["lower"]) - printing, row["name"]
        assert promise_excess(model, solution.policy) < 1e-9, row["name"]


def test_qmdp_says_when_its_time_cut_it_short():
    model = random_pomdp(0, 0.95)
    assert PointBased(method="qmdp").solve(model).stopped == "done"
    assert PointBased(method="qmdp", time_limit=1e-9).solve(model).stopped == "time limit"

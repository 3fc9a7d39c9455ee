"""Runs that end, barred actions, terminal values and observed variables, against a search of all beliefs."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pomdps import DeadEnd, endless_value, puzzle, random_pomdp, solve_sweeps, tiger, tree_value
from small_models import random_costs, random_rdbc

from pomdpcls import InputError
from pomdpcls.models import MDP, POMDP, rock_sample
from pomdpcls.solvers import PBVI, AOStar, PointBased, ValueIteration
from pomdpcls.solvers._points.general import settings as tuned


@pytest.fixture(autouse=True)
def few_shapes(monkeypatch):
    """Pad further than usual, so that random models share their compiled code."""
    monkeypatch.setattr(tuned, "SMALLEST_SHAPE", (4, 32, 8))
    monkeypatch.setattr(tuned, "SPANS", (25,))


def repair(discount):
    """One of two parts has failed. A check costs 1 and is right 85 times in 100; a wrong repair costs 100."""
    ending, unsure = np.eye(3)[[2, 2, 2]], np.full((3, 2), 0.5)
    shown, costs = (
        [[[0.85, 0.15], [0.15, 0.85], [1, 0]], unsure, unsure],
        [[1, 1, 0], [0, 100, 0], [100, 0, 0]],
    )
    return POMDP([np.eye(3), ending, ending], shown, costs, discount, [0.5, 0.5, 0], values="cost")


@pytest.mark.parametrize("discount", [1, 0.99999])
def test_a_repair_costs_what_walds_best_test_costs_within_a_few_rounds(discount):
    leads = np.arange(1, 9)  # of one reading over the other, at which to stop: the gambler's ruin
    wrong = 1 / (1 + (0.85 / 0.15) ** leads)
    best = (100 * wrong + leads * (1 - 2 * wrong) / 0.7).min()
    solution = solve_sweeps(repair(discount), 25)
    assert solution.stopped == "precision"
    assert solution.lower - 1e-9 <= best <= solution.upper + 30 * (1 - discount) < best + 2e-3


def assert_solved(model, horizon=None, ends=None):
    solver = PointBased(precision=1e-4, horizon=horizon, terminal_values=ends)

    def value(policy=None):
        return tree_value(model, horizon, policy, ends) if horizon else endless_value(model, policy)

    try:
        best = value()
    except DeadEnd:
        with pytest.raises(InputError, match="no action is open at the belief|no policy is sure"):
            solver.solve(model)
        return
    if best < -1e4:
        with pytest.raises(InputError, match="no policy is sure to get there"):
            solver.solve(model)
        return
    solution = solver.solve(model)
    assert solution.stopped == "precision"
    assert solution.lower - 2e-5 <= value(solution.policy) <= best + 2e-5 <= solution.upper + 4e-5


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([0, 9]))
def test_without_a_discount_traps_and_free_loops_leave_the_bounds_true(seed, prize):
    assert_solved(puzzle(seed, 1, prize=prize))


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([0.8, 1]), st.sampled_from([None, "abc"]))
@example(387, 1, "abc")  # the views differ in their open actions
def test_a_policy_takes_only_actions_that_are_open_in_all_the_states_that_it_holds_possible(
    seed, discount, views
):
    assert_solved(puzzle(seed, discount, bars=0.2, views=views))


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0, 0.2]))
@example(0, 0.2)  # some sets of states are first met as the horizon ends
def test_a_horizon_ends_in_the_terminal_values(seed, bars):
    model, random = random_pomdp(seed, 0.9), np.random.default_rng(seed)
    allowed = (random.random((3, 4)) >= bars) | np.eye(3, dtype=bool)[[0, 0, 1, 1]].T
    model = POMDP(model.transitions, model.observations, model.rewards, 0.9, model.start, allowed=allowed)
    assert_solved(model, 3, 10 * random.normal(size=4))


def test_terminal_values_are_costs_in_a_cost_model_and_serve_an_mdp_too():
    costs, ends, solver = tiger(values="cost"), np.array([3.0, 40]), {"horizon": 2, "precision": 1e-9}
    best = tree_value(tiger(), 2, ends=-ends)
    assert PointBased(terminal_values=ends, **solver).solve(costs).upper == pytest.approx(-best)
    seen = MDP(costs.transitions, costs.rewards, values="cost")
    values = ValueIteration(terminal_values=ends, horizon=1).solve(seen).values
    np.testing.assert_allclose(values, [1 + 3, -10 + 21.5])  # listen in one state, and open in the other
    with pytest.raises(InputError, match="for the end of a horizon"):
        PointBased(terminal_values=ends).solve(costs)


def doors(**options):
    """Either door ends the run from one state, and from the other leads to a pit. Waiting shows nothing."""
    moves = np.eye(4)[[[0, 1, 2, 3], [2, 3, 2, 3], [3, 2, 2, 3]]]
    names = {"state_names": ["left", "right", "out", "pit"], "action_names": ["wait", "l", "r"]}
    return POMDP(moves, np.ones((4, 1)), [[-1, -1, 0, -1]], start=[0.5, 0.5, 0, 0], **names | options)


def test_a_goal_that_only_a_seer_could_be_sure_of_is_refused():
    with pytest.raises(InputError, match="no policy is sure .* cannot tell the states apart"):
        PointBased().solve(doors())


def test_a_belief_with_no_open_action_is_named_with_the_way_to_it():
    allowed = [[0, 0, 1, 0], [1, 1, 0, 1], [0, 0, 0, 0]]
    with pytest.raises(InputError, match="after 'l' shows '0': .* 'out' and 'pit'"):
        PointBased().solve(model := doors(discount=0.9, allowed=allowed))
    with pytest.raises(InputError, match="'wait' is barred in state 'left'"):
        model.update(model.start, "wait", 0)


@pytest.mark.slow
def test_a_prize_at_the_end_of_free_steps_is_found_and_not_put_off():
    rocks = rock_sample(4, [(0, 3), (3, 0)])
    model = POMDP(rocks.transitions, rocks.observations, rocks.rewards, 1, rocks.start)
    solution = solve_sweeps(model, 15)
    assert 19.9 < solution.lower <= 20 <= solution.upper  # half of the rocks are worth 10, and so is leaving
    assert model.simulate(solution.policy, steps=500, episodes=400).mean() == pytest.approx(20, abs=1.2)


def test_too_many_supports_are_refused_with_a_way_out(monkeypatch):
    monkeypatch.setattr(tuned, "MOST_SUPPORTS", 1)
    with pytest.raises(InputError, match="size limit of 1 sets .* a large cost instead"):
        PointBased().solve(doors())


@pytest.mark.slow
@pytest.mark.parametrize(("chain", "feature"), [(False, "groups"), (True, "budget")])
def test_an_rdbc_as_a_pomdp_needs_no_horizon_and_costs_what_pbvi_and_ao_star_find(chain, feature):
    model, costs = random_rdbc(4, chain=chain, sizes=(2, 3, 2, 2)), random_costs(4, feature)
    solution = PBVI().solve(model.to_pomdp(costs, repeats=False))
    assert solution.stopped == "precision"
    for solver in [PBVI()] + [AOStar()] * (not chain):
        assert solution.lower - 1e-5 <= solver.solve(model, costs).expected_cost <= solution.upper + 1e-5

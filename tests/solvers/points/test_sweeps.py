"""What makes a sweep fast and right on an accelerator, shown on any device."""

import logging
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pomdps import (
    begin,
    distributions,
    promise_excess,
    random_pomdp,
    schedule_for,
    solve_sweeps,
    tree_value,
)
from small_models import random_costs, random_rdbc

from pomdpcls._base import Clock
from pomdpcls.models import MDP, POMDP, rock_sample
from pomdpcls.solvers import PBVI, PointBased, ValueIteration
from pomdpcls.solvers._mdp import iteration
from pomdpcls.solvers._points.diagnosis import sweeper
from pomdpcls.solvers._points.dynamics import predict
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import lay_out
from pomdpcls.solvers._points.general.lower import bound as lower
from pomdpcls.solvers._points.general.lower import shape
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem
from pomdpcls.solvers._points.general.reduction.regions import find_regions
from pomdpcls.solvers._points.placement import prepare

ROCKS = rock_sample(4, [(0, 0), (1, 2), (2, 1), (3, 3)])
WIDE = random_pomdp(1, 0.7, states=40)


def spy_on(monkeypatch, module, name):
    """Return a list of the arguments of each call, with shapes in place of arrays."""
    calls, usual = [], getattr(module, name)

    def outline(part):
        return jax.ShapeDtypeStruct(part.shape, part.dtype) if isinstance(part, jax.Array) else part

    def spy(*arguments):
        calls.append(jax.tree.map(outline, arguments))
        return usual(*arguments)

    monkeypatch.setattr(module, name, spy)
    return calls


def shape_as_on_a_gpu(monkeypatch, **changes):
    def small_gpu(layout, seconds):
        return shape._on_accelerator(layout, 0)[0]._replace(walkers=32, pool=128, **changes), 2**23

    monkeypatch.setattr(shape, "_on_cpu", small_gpu)


@pytest.mark.slow
def test_a_sweep_is_one_call_that_works_in_place_and_sends_back_two_numbers(monkeypatch, caplog):
    monkeypatch.setattr(settings, "FIRST_POLICY_ITERATION", 1000)
    monkeypatch.setattr(settings, "STALLS_FOR_FLOAT64", 1000)
    with jax.enable_x64(True):
        begin(schedule := schedule_for(WIDE, Clock(None)), monkeypatch)
        bound = schedule.lower
        calls, fetched = spy_on(monkeypatch, lower, "sweep"), spy_on(monkeypatch, jax, "device_get")
        looks, place = spy_on(monkeypatch, bound, "look"), bound._archive.vectors.unsafe_buffer_pointer()
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            for _ in range(100):
                schedule.take_turn(1.0)
    assert len(calls) == 100 and "Compiling" not in caplog.text
    assert [[part.shape for part in jax.tree.leaves(call)] for call in fetched] == [[(), ()]] * 100
    assert len(looks) < 20  # only these read the pool, and each wait is a quarter longer than the last
    assert bound._archive.vectors.unsafe_buffer_pointer() == place


@pytest.mark.slow
@pytest.mark.parametrize(("model", "horizon"), [(WIDE, None), (WIDE, 12), (ROCKS, None)])
def test_a_solve_compiles_at_most_five_programs_whatever_its_length(caplog, model, horizon):
    jax.clear_caches()
    jax.config.update("jax_log_compiles", True)  # the context manager would not reach the compiling thread
    try:
        solve_sweeps(model, 30, precision=0, horizon=horizon)
    finally:
        jax.config.update("jax_log_compiles", False)
    programs = [line for line in caplog.messages if line.startswith("Compiling")]
    assert 1 <= sum("jit(sweep)" in line for line in programs) <= 2 and len(programs) <= 5, programs


@pytest.mark.slow
@pytest.mark.parametrize("model", [WIDE, ROCKS])
def test_ranking_in_bfloat16_never_makes_a_bound_false(monkeypatch, model):
    moves, shown, rewards = model.transitions, model.observations, model.rewards + 1000
    model = POMDP(moves, shown, rewards, model.discount, model.start)
    careful = solve_sweeps(model, 10)
    shape_as_on_a_gpu(monkeypatch, rough=jnp.bfloat16)
    rough = solve_sweeps(model, 10)
    assert promise_excess(model, rough.policy) < 1e-9
    assert rough.lower == pytest.approx(rough.policy.value(model.start), rel=1e-14)
    assert careful.lower - 0.5 < rough.lower <= careful.upper and rough.upper >= careful.lower


def assert_lowers_for_cuda(program, arguments):
    with jax.enable_x64(True):
        exported = jax.export.export(program, platforms=["cuda"])(*arguments)
    assert exported.platforms == ("cuda",) and "callback" not in exported.mlir_module()


@pytest.mark.slow
@pytest.mark.parametrize("model", [WIDE, ROCKS])
def test_a_gpus_sweep_lowers_for_cuda(monkeypatch, model):
    shape_as_on_a_gpu(monkeypatch)
    program, calls = lower.sweep, spy_on(monkeypatch, lower, "sweep")
    assert promise_excess(model, solve_sweeps(model, 2).policy) < 1e-10
    *arrays, sizes = calls[-1]  # jax.export would take NumPy's scalar types for arrays
    named = sizes._replace(dtype=sizes.dtype.__name__, rough=sizes.rough and sizes.rough.__name__)
    assert_lowers_for_cuda(program, (*arrays, named))


@pytest.mark.slow
def test_a_diagnosis_takes_one_call_a_sweep_which_lowers_for_cuda(monkeypatch):
    program, calls = sweeper.sweep, spy_on(monkeypatch, sweeper, "sweep")
    model = random_rdbc(0, chain=False, sizes=(6, 6, 6, 6))
    assert not PBVI(beliefs=1, sweeps=3).solve(model, random_costs(0)).optimal
    assert len(calls) == 3
    assert_lowers_for_cuda(program, calls[0])


@pytest.mark.parametrize("actions", [1, 3])
def test_an_mdps_sweeps_in_a_gpus_strides_give_the_same_values_and_lower_for_cuda(monkeypatch, actions):
    mdp = MDP(WIDE.transitions[:actions], WIDE.rewards[:actions], 0.9)
    plain = ValueIteration().solve(mdp)
    monkeypatch.setattr(iteration, "_speed_of", lambda devices: 100)
    program, calls = iteration.iterate, spy_on(monkeypatch, iteration, "iterate")
    strided = ValueIteration().solve(mdp)
    assert abs(strided.values - plain.values).max() <= strided.error + plain.error <= 2e-6
    assert_lowers_for_cuda(program, calls[0])
    with jax.enable_x64(True):
        assert str(program.trace(*calls[0]).jaxpr).count("while[") == 1  # the other loops' lengths are fixed


def test_the_rovers_place_is_found_to_be_always_known():
    owners = find_regions(ROCKS)
    assert sorted(np.bincount(owners)) == [1] + [16] * 16
    for block in range(17):
        assert all(len(set(owners[matrix[owners == block].indices])) == 1 for matrix in ROCKS.transitions)
    assert find_regions(POMDP(ROCKS.transitions, ROCKS.observations, ROCKS.rewards, 0.95)) is None


def test_only_the_actions_that_move_a_blocks_states_are_multiplied_out():
    layout = lay_out(PlainProblem.of(ROCKS), find_regions(ROCKS))
    dynamics, layer = prepare(*layout.tables(), 0.95), layout.locate(np.eye(257)[::5], 0)
    assert dynamics.moving.shape[1] < ROCKS.shape[0] / 2
    quick, plain = (predict(d, *map(jnp.asarray, layer)) for d in (dynamics, replace(dynamics, moving=None)))
    np.testing.assert_array_equal(quick, plain)


def weather(seed):
    """Five kinds of weather, which change by chance and are seen, and eight hidden states."""
    hidden, random = random_pomdp(seed, 0.15, states=8), np.random.default_rng(seed)
    moves = [np.kron(distributions(random, 5, 5), matrix.toarray()) for matrix in hidden.transitions]
    shown, start = [np.kron(np.eye(5), table) for table in hidden.observations], np.tile(hidden.start, 5) / 5
    return POMDP(moves, shown, random.normal(size=(3, 40)), 0.15, start, views="abcde")


@pytest.mark.slow
@pytest.mark.parametrize("wide", [False, True])
def test_blocks_that_only_an_observation_tells_apart_give_the_value_of_a_deep_search(monkeypatch, wide):
    monkeypatch.setattr(settings, "FEWEST_STATES_FOR_REGIONS", 1)
    monkeypatch.setattr(settings, "WIDE", 1 if wide else 256)
    assert np.bincount(find_regions(model := weather(2))).tolist() == [8] * 5
    solution, tail = PointBased(precision=1e-4).solve(model), abs(model.rewards).max() * 0.15**3 / 0.85
    assert solution.stopped == "precision" and promise_excess(model, solution.policy) < 1e-10
    assert solution.lower == pytest.approx(tree_value(model, 3), abs=tail)


@pytest.mark.slow
def test_blocks_give_the_value_that_whole_beliefs_give(monkeypatch):
    rocks, solver = rock_sample(3, [(0, 0), (1, 2), (2, 1)]), PointBased(precision=0.01, time_limit=300)
    whole = solver.solve(rocks)
    monkeypatch.setattr(settings, "FEWEST_STATES_FOR_REGIONS", 1)
    assert find_regions(rocks) is not None
    in_blocks = solver.solve(rocks)
    assert in_blocks.stopped == whole.stopped == "precision"
    assert max(in_blocks.lower, whole.lower) <= min(in_blocks.upper, whole.upper) + 1e-9
    assert promise_excess(rocks, in_blocks.policy) < 1e-10

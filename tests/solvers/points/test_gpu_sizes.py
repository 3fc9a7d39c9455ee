"""A GPU's sizes and timing of sweeps, forced on any device."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from pomdps import (
    TIGER_VALUE,
    begin,
    distributions,
    promise_excess,
    random_pomdp,
    schedule_for,
    tiger,
    tree_value,
)

from pomdpcls._base import Clock
from pomdpcls.models import POMDP, rock_sample
from pomdpcls.solvers import PointBased
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import lay_out
from pomdpcls.solvers._points.general.lower import bound as lower
from pomdpcls.solvers._points.general.lower import shape
from pomdpcls.solvers._points.general.lower.plans import as_policy
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem

GB = 2**30
WIDE = random_pomdp(1, 0.95, states=40)


def card(memory):
    return (SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": memory}),)


def talkative(states, actions, signals):
    random = np.random.default_rng(0)
    tables = (distributions(random, actions, states, width) for width in (states, signals))
    return POMDP(*tables, random.normal(size=(actions, states)), 0.95)


def as_on_a_gpu(monkeypatch, memory=GB, **changes):
    def sizes(layout, _):
        wish, cells = shape._on_accelerator(layout, memory)
        return wish._replace(**changes), cells

    monkeypatch.setattr(shape, "_on_cpu", sizes)


class Compiled(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "horizon", "memory"),
    [
        (talkative(30, 8, 64), None, 4 * GB),
        (talkative(100, 20, 300), None, GB),
        (talkative(100, 5, 20), 12, GB),
        (rock_sample(4, [(0, 0), (1, 2), (2, 1), (3, 3)]), None, GB),
    ],
)
def test_the_largest_sweep_takes_under_a_third_of_the_card(monkeypatch, model, horizon, memory):
    def measure(*arguments, program=lower.sweep):
        *arrays, sizes = arguments
        loops = str(program.trace(*arguments).jaxpr).count("while[")
        assert loops == 2  # of unknown length: over the strides of the walk, and of the backups
        raise Compiled(program.lower(*arrays, sizes).compile().memory_analysis())

    as_on_a_gpu(monkeypatch, memory)
    monkeypatch.setattr(lower, "sweep", measure)
    with jax.enable_x64(True), pytest.raises(Compiled) as caught:
        bound = (schedule := schedule_for(model, Clock(None), horizon)).lower
        bound.shape = bound.shape.exact()._replace(pool=bound.shape.pool * bound.shape.growth)
        schedule.compile()
    (used,) = caught.value.args
    assert used.temp_size_in_bytes < memory / 8
    assert used.temp_size_in_bytes + used.argument_size_in_bytes < memory / 3


def test_the_first_pool_follows_the_model_and_the_largest_the_card():
    def sizes(model, memory):
        found = shape.choose_shape(lay_out(PlainProblem.of(model)), card(memory), 60, True, 8)
        return found.pool, found.pool * found.growth

    assert sizes(tiger(), 60 * GB) == (256, 8192)
    assert sizes(talkative(92, 5, 17), 60 * GB) == (8192, 8192)
    assert [sizes(talkative(30, 8, 64), memory * GB)[1] for memory in (4, 16, 60)] == [256, 1024, 2048]


@pytest.mark.slow
def test_a_crowded_pool_grows_and_the_policy_keeps_its_promise(monkeypatch):
    as_on_a_gpu(monkeypatch, walkers=8, pool=16, growth=4)
    monkeypatch.setattr(settings, "TURN", 0)  # one sweep to a turn, however fast the machine
    with jax.enable_x64(True):
        schedule, values = schedule_for(WIDE, Clock(None)), []
        bound = schedule.lower
        begin(schedule, monkeypatch)
        schedule._compiling = 0.0
        for _ in range(4):
            schedule.take_turn(0.01)
            values.append(bound.value)
        policy = as_policy(bound.plans(), schedule._layout, schedule._seed.initial)
    assert (bound.shape.pool, bound.shape.growth) == (64, 1) and np.diff(values).min() > -1e-12
    assert promise_excess(WIDE, policy) < 1e-10 and policy.value(WIDE.start) == pytest.approx(bound.value)


@pytest.mark.slow
def test_sweeps_in_strides_solve_for_ever_and_for_a_horizon(monkeypatch):
    as_on_a_gpu(monkeypatch, walkers=16)
    assert PointBased().solve(tiger()).lower == pytest.approx(TIGER_VALUE, abs=1e-3)
    assert PointBased(horizon=5).solve(tiger()).lower == pytest.approx(tree_value(tiger(), 5), abs=1e-3)


class SlowCard(Clock):
    """A clock that runs only while the card works, at half a second a layer."""

    seconds = 0.0

    def timing(self, program):
        def timed(world, plans, scores, orders, sizes):
            self.seconds += 0.5 * int(orders.depth)
            return program(world, plans, scores, orders, sizes)

        return timed


@pytest.mark.slow
def test_a_slow_card_keeps_the_time_limit_and_gives_the_upper_bound_as_long(monkeypatch):
    as_on_a_gpu(monkeypatch, walkers=8, pool=16, growth=1)
    clock = SlowCard(60)
    monkeypatch.setattr(lower, "sweep", clock.timing(lower.sweep))
    with jax.enable_x64(True):
        begin(schedule := schedule_for(WIDE, clock), monkeypatch)
        while not clock.spent():
            before = clock.seconds
            schedule.take_turn(1.0)
            assert schedule.granted[-1] == pytest.approx(clock.seconds - before)
    assert len(schedule.granted) > 2 and 50 < clock.seconds <= 60

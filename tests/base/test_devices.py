import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from commands import run_fixture  # noqa: F401
from pomdps import TIGER_VALUE, promise_excess, random_pomdp, solve_sweeps, tiger
from small_models import random_costs, random_rdbc

from pomdpcls import Runner
from pomdpcls._base.devices import choose_devices
from pomdpcls._base.errors import InputError
from pomdpcls.models import MDP
from pomdpcls.solvers import PBVI, PointBased, ValueIteration

HAS_GPU = jax.default_backend() == "gpu"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def assert_devices_agree_with_one_cpu(kind):
    assert PointBased(device=kind).solve(tiger()).lower == pytest.approx(TIGER_VALUE, abs=1e-3)
    pomdp, diagnosis = random_pomdp(0, 0.7, states=40), random_rdbc(0, chain=False, sizes=(6, 6, 6, 6))
    ours, theirs = (solve_sweeps(pomdp, 20, device=device) for device in (kind, "cpu:0"))
    assert ours.lower == pytest.approx(theirs.lower, abs=2e-3) and promise_excess(pomdp, ours.policy) < 1e-10
    for options in ({}, {"beliefs": 3}):
        ours, theirs = (PBVI(device=d, **options).solve(diagnosis, random_costs(0)) for d in (kind, "cpu:0"))
        assert ours.expected_cost == pytest.approx(theirs.expected_cost)
    for horizon in (None, 5):
        solvers = (ValueIteration(device=device, horizon=horizon) for device in (kind, "cpu:0"))
        ours, theirs = (solver.solve(MDP(pomdp.transitions, pomdp.rewards, 0.9)) for solver in solvers)
        np.testing.assert_allclose(ours.values, theirs.values, atol=2e-6)


@pytest.mark.slow
def test_work_sharded_over_three_devices_gives_one_devices_result():
    script = (
        "from test_devices import *; assert len(choose_devices('cpu')) == 3;"
        "assert_devices_agree_with_one_cpu('cpu')"
    )
    flags = "--xla_force_host_platform_device_count=3 --xla_backend_optimization_level=0"
    forced = os.environ | {"XLA_FLAGS": flags}
    forced["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    run = subprocess.run([sys.executable, "-c", script], env=forced, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
def test_a_gpu_gives_the_cpus_result():
    assert_devices_agree_with_one_cpu("gpu")


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_what_to_install():
    with pytest.raises(InputError, match=r"\.\[cuda\]"):
        choose_devices("gpu")


@pytest.mark.parametrize(("name", "message"), [("cpu:99", "the last is cpu:"), ("cpu:x", "unknown device")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        choose_devices(name)


@pytest.mark.slow
def test_workers_reserve_no_gpu_memory_and_the_callers_settings_stay(monkeypatch):
    monkeypatch.delenv(PREALLOCATE, raising=False)
    assert Runner(jobs=2).map(os.getenv, [(PREALLOCATE,)] * 2) == ["false"] * 2
    assert Runner().map(os.getenv, [(PREALLOCATE,)]) == [None]


@pytest.mark.parametrize(("chosen", "used"), [(None, "false"), ("true", "true")])
def test_a_command_shares_the_card_and_says_in_a_line_what_to_lower(run, monkeypatch, chosen, used):
    monkeypatch.delenv(PREALLOCATE, raising=False)
    if chosen:
        monkeypatch.setenv(PREALLOCATE, chosen)

    def exhaust(*model, **options):
        assert os.environ[PREALLOCATE] == used
        if chosen:
            raise ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.")
        jax.numpy.zeros(2**50).block_until_ready()

    monkeypatch.setattr(PointBased, "solve", exhaust)
    tiger().write("tiger.pomdp")
    ran = run("solve tiger.pomdp")
    assert ran.status == 1 and ran.err.startswith("error: out of memory: lower --time-limit (on a CPU)")
    assert "MEM_FRACTION" in ran.err
    assert len(ran.err.splitlines()) == 1

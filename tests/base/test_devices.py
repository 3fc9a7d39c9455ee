import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from pomdps import TIGER_VALUE, random_pomdp, tiger

from pomdpcls._base.devices import choose_devices
from pomdpcls._base.errors import InputError
from pomdpcls.solvers._points.backup import back_up
from pomdpcls.solvers._points.dynamics import prepare
from pomdpcls.solvers._points.general.solver import PointBased

HAS_GPU = jax.default_backend() == "gpu"


def assert_backups_agree(devices, others):
    model, random = random_pomdp(0, 0.9, states=40), np.random.default_rng(0)
    beliefs, vectors = random.dirichlet(np.ones(40), 50), random.normal(size=(20, 40))
    arrays = (model.transitions, model.observations, model.rewards, 0.9)
    ours, theirs = (back_up(prepare(*arrays, devices=d), beliefs, vectors) for d in (devices, others))
    assert ours.vectors.devices() == set(devices)
    for field, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(field, expected, atol=1e-5)


def assert_devices_agree_with_one_cpu(kind):
    assert_backups_agree(choose_devices(kind), choose_devices("cpu:0"))
    assert PointBased(device=kind).solve(tiger()).lower == pytest.approx(TIGER_VALUE, abs=1e-3)


@pytest.mark.slow
def test_beliefs_sharded_over_three_devices_give_one_devices_result():
    script = (
        "from test_devices import *; assert len(choose_devices('cpu')) == 3;"
        "assert_devices_agree_with_one_cpu('cpu')"
    )
    forced = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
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

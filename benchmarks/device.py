"""Backups per second on a device, and their share of its measured matrix-product rate.

Only the backup's useful products are counted: predicting the next states, scoring every vector after every
action and observation, and one transition product for the new vector. On an accelerator the CPU runs too.
"""

import argparse
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from pomdpcls._base.devices import Devices, choose_devices, replicate, shard_rows
from pomdpcls.solvers._points.backup import back_up
from pomdpcls.solvers._points.dynamics import prepare

ACTIONS, OBSERVATIONS, VECTORS = 5, 20, 1024
SIZES = {"usual": 100, "tenfold": 1000}  # states


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(action())
    return time.perf_counter() - started


def measure(devices: Devices, states: int) -> float:
    random, on_cpu = np.random.default_rng(0), devices[0].platform == "cpu"
    count, side = (512, 2048) if on_cpu else (8192, 8192)
    count *= len(devices)
    moves = random.dirichlet(np.ones(states), (ACTIONS, states))
    shown = random.dirichlet(np.ones(OBSERVATIONS), (ACTIONS, states))
    dynamics = prepare(moves, shown, random.random((ACTIONS, states)), 0.95, devices=devices)
    beliefs = shard_rows(random.dirichlet(np.ones(states), count).astype(np.float32), devices)
    vectors = replicate(random.random((VECTORS, states), np.float32), devices)
    left = shard_rows(random.random((side * len(devices), side), np.float32), devices)
    right = replicate(random.random((side, side), np.float32), devices)

    # Taking turns lets both see the same load on the machine.
    actions = (
        lambda: back_up(dynamics, beliefs, vectors),
        lambda: jnp.matmul(left, right, precision="highest"),
    )
    cold, *warm = ([seconds(action) for action in actions] for _ in range(8))
    backing_up, multiplying = np.min(warm, axis=0)
    peak = 2 * len(left) * side**2 / multiplying
    rate = 2 * count * states * (ACTIONS * OBSERVATIONS * VECTORS + (ACTIONS + 1) * states) / backing_up
    print(
        f"  {states:5} states: {count / backing_up:9,.0f} backups/s = {rate / 1e9:,.0f} GFLOP/s, "
        f"{rate / peak:.0%} of {peak / 1e9:,.0f}; compiled in {cold[0] - backing_up:.1f} s"
    )
    return count / backing_up


def report(devices: Devices) -> np.ndarray:
    print(f"{len(devices)} × {devices[0].device_kind}")
    return np.array([measure(devices, states) for states in SIZES.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    devices = choose_devices(parser.parse_args().device)
    print(f"Dense float32 backups: {ACTIONS} actions, {OBSERVATIONS} observations, {VECTORS} vectors")
    rates = report(devices)
    if devices[0].platform != "cpu":
        for size, ratio in zip(SIZES, rates / report(choose_devices("cpu")), strict=True):
            print(f"At the {size} size, {ratio:.0f} times the CPU's speed")


if __name__ == "__main__":
    main()

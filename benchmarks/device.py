"""Whole jobs on whatever device JAX finds and, if that is an accelerator, on the CPU beside it.

Every job runs in a new process with no compilation cache. "Again" is a second run, with nothing left to
compile. Models whose files are not in the folder are left out; RockSample needs none.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import jax
import mdp
import numpy as np
import pandas as pd
import pomdp
import screening
from processes import in_new_process, peak_gigabytes

from pomdpcls import Cases, CostSpec, data
from pomdpcls._base.devices import choose_devices
from pomdpcls.models import MDP, RDBC, EmpiricalModel
from pomdpcls.solvers import PBVI, PointBased, ValueIteration
from pomdpcls.solvers._mdp.sweeps import back_up, first_step, put

# Seconds on a CPU, and on an accelerator.
LIMITS = dict.fromkeys(("hallway2", "tag_avoid", "fourth", "rock_sample_7_8"), (10, 6))
LIMITS["rock_sample_11_11"] = 20, 20


class Result(NamedTuple):
    """What a job prints, and the time by which devices are compared, if it has one."""

    line: str
    seconds: float | None = None


def seconds_of(action: Callable[[], Any], runs: int) -> list[float]:
    times = [perf_counter()]
    for _ in range(runs):
        jax.block_until_ready(action())
        times.append(perf_counter())
    return np.diff(times).tolist()


def any_pomdp(folder: Path, name: str, device: str) -> Result:
    limit, values = LIMITS[name][choose_devices(device)[0].platform != "cpu"], []
    solution = PointBased(time_limit=limit, device=device).solve(pomdp.load(folder, name), values.append)
    gains = [now.seconds for now in values if now.lower > values[0].lower]
    first = f"first gain at {gains[0]:.1f} s" if gains else "no gain"
    return Result(
        f"{solution.lower:.3f} (gap {solution.upper - solution.lower:.3f}) in {solution.seconds:.1f} s, "
        f"{first}, {peak_gigabytes():.1f} GB"
    )


def twice(solver: Any, *problem: Any) -> Result:
    cold, warm = (solver.solve(*problem) for _ in range(2))
    return Result(f"{cold.seconds:.2f} s, again {warm.seconds:.2f} s: {warm.planner}", warm.seconds)


def dependent_tests(bins: str) -> tuple[Cases, CostSpec]:
    """Return 4,000 cases of 20 tests that depend on each other."""
    random = np.random.default_rng(0)
    y, kinds = random.integers(2, size=4000), random.integers(8, size=4000)
    X = pd.DataFrame(random.normal(size=(4000, 20)) + 0.6 * random.normal(size=(2, 8, 20))[y, kinds])
    X = X.add_prefix("t")
    costs = CostSpec(dict.fromkeys(X, 1), {0: {1: 500}, 1: {0: 500}})
    return Cases.from_table(X, y, costs, bins=bins), costs


def diagnosis(beliefs: int, device: str) -> Result:
    cases, costs = dependent_tests("quantile:5")
    model = RDBC(32, form="mixture", restarts=1, max_iterations=30, device="cpu").fit(cases)
    return twice(PBVI(beliefs=beliefs, device=device), model, costs)


def whole_fit(device: str) -> Result:
    """EM, fine-tuning and PBVI with 2 × 128 states."""
    cases, costs = dependent_tests("adaptive:16")
    model = RDBC(
        128, form="mixture", restarts=1, max_iterations=30, tolerance=0, fine_tune=400, device=device
    )
    cold, warm = seconds_of(lambda: PBVI(device=device).solve(model.fit(cases), costs).expected_cost, 2)
    return Result(f"{cold:.1f} s, again {warm:.1f} s", warm)


def lattice(device: str) -> Result:
    X, y, costs = data.load("heart")
    return twice(ValueIteration(device=device), EmpiricalModel().fit(Cases.from_table(X, y, costs)), costs)


def many_models(count: int, device: str) -> Result:
    return Result(*screening.batch(count, 120, device))


def plain_mdp(states: int, device: str) -> Result:
    tables = mdp.tables(states, "near")
    model = MDP(tables.matrices(), tables.rewards, mdp.DISCOUNT)
    line, seconds = twice(ValueIteration(precision=mdp.PRECISION, device=device), model)
    (peer,) = seconds_of(lambda: mdp.scipy_loop(tables, mdp.PRECISION), 1)
    return Result(f"{line}; the scipy loop takes {peer / seconds:.1f} times as long", seconds)


def one_sweep(states: int, device: str) -> Result:
    """The heart of `plain_mdp`, without the copying to the device."""
    tables, devices, values = mdp.tables(states, "near"), choose_devices(device), np.zeros(states)
    matrices = tables.matrices()
    there = put(matrices, tables.rewards, np.float32, devices)
    sweep = partial(jax.jit(back_up), there, first_step(values, there, devices).values, mdp.DISCOUNT)
    ours = min(seconds_of(sweep, 6))
    peer = min(seconds_of(lambda: mdp.returns(tables, matrices, values).max(axis=0), 3))
    return Result(f"{1000 * ours:.2f} ms; scipy takes {peer / ours:.1f} times as long", ours)


def describe(device: str) -> tuple[str, str]:
    devices = choose_devices(device)
    return devices[0].platform, f"{len(devices)} × {devices[0].device_kind}, jax {jax.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), help="holds hallway2.pomdp and so on")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--states", type=int, default=10**7, help="of the plain MDP")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="the jobs whose titles have one"
    )
    options = parser.parse_args()
    jobs: dict[str, Callable[[str], Result]] = {
        name: partial(any_pomdp, options.folder, name)
        for name in LIMITS
        if pomdp.exists(options.folder, name)
    }
    jobs |= {f"PBVI on an RDBC, {beliefs} beliefs": partial(diagnosis, beliefs) for beliefs in (128, 512)}
    jobs["fitting and planning an RDBC of 256 states"] = whole_fit
    jobs["solve_many on 200 screening models"] = partial(many_models, 200)
    jobs["value iteration on heart"] = lattice
    jobs[f"an MDP of {options.states:,} states"] = partial(plain_mdp, options.states)
    jobs["one sweep of it"] = partial(one_sweep, options.states)
    platform, description = in_new_process(describe, options.device)
    print(description)
    for title, job in jobs.items():
        if not any(word in title for word in options.only):
            continue
        found = in_new_process(job, options.device)
        print(f"{title}\n  {platform}  {found.line}", flush=True)
        if platform != "cpu":
            line, seconds = in_new_process(job, "cpu")
            ratio = f" ({seconds / found.seconds:.1f} times as long)" if seconds and found.seconds else ""
            print(f"  cpu  {line}{ratio}", flush=True)


if __name__ == "__main__":
    main()

"""Many models of one shape and one horizon in one compiled program: backward induction and Lovejoy's bound.

Their mean is solved first, on the host, to see which beliefs to back up and where the grid must be fine.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pomdpcls._base.arrays import padded
from pomdpcls._base.devices import (
    QUICKER_COMPILING,
    Devices,
    over_rows,
    replicate,
    shard_rows,
)
from pomdpcls.solvers._points.backup import among, choose
from pomdpcls.solvers._points.dynamics import Array, plan_values
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.grid import BeliefGrid
from pomdpcls.solvers._points.general.dense.induction import spread
from pomdpcls.solvers._points.general.dense.problem import DenseProblem, StepTables
from pomdpcls.solvers._points.general.dense.rounds import HorizonRounds
from pomdpcls.solvers._points.general.job import Bounded, Job

jax.tree_util.register_dataclass(BeliefGrid, ["knots", "points"], ["order", "corners", "revealing"])


class _Batch(NamedTuple):
    """Each field has the model as its first axis."""

    tables: StepTables
    discounts: Array
    terminal: Array
    firsts: Array  # (models, M, S) each start, times its chance


def solve_together(jobs: Sequence[Job], devices: Devices) -> Iterator[Bounded]:
    """Yield each job's result, until the time runs out."""
    problems, job = _alike(jobs), jobs[0]
    mean = replace(
        problems[0],
        tables=StepTables._make(sum(t) / len(t) for t in zip(*(p.tables for p in problems), strict=True)),
    )
    pilot = HorizonRounds(mean, job._replace(precision=job.precision * settings.PILOT_PRECISION))
    gap = (found := pilot.run(1, settings.SHARED_BELIEFS)).upper - found.lower
    points = settings.FIRST_GRID * np.clip(
        gap / max(job.precision * settings.PILOT_PRECISION, 1e-300), 1 / 8, settings.GRID_GROWTH
    )
    grid = BeliefGrid.around(
        pilot.met,
        pilot.weights,
        max(mean.states, int(2 ** (math.ceil(2 * math.log2(points)) / 2))),
        mean.tables.shown,
    )
    met = pilot.lower.met(settings.SHARED_BELIEFS // 8)[0]
    beliefs = np.array(
        [
            np.concatenate([*own, spread(pilot.met, pilot.weights, settings.SHARED_BELIEFS, pilot.random)])[
                : settings.SHARED_BELIEFS
            ]
            for own in zip(met, pilot.lower.witnesses, strict=True)
        ]
    )
    most = max(len(stage.actions) for stage in pilot.lower.stages)
    pool = min(settings.SHARED_BELIEFS, settings.SHARED_POOL * math.ceil(most / settings.SHARED_POOL / 2))
    on_cpu = devices[0].platform == "cpu"
    cells = sum(table.size for table in mean.tables) + len(beliefs) * pool * (mean.states + mean.slots)
    size = min(
        settings.CPU_MODELS if on_cpu else settings.GPU_MODELS, max(1, settings.BATCH_CELLS // cells)
    ) * len(devices)
    with jax.enable_x64(True):
        common = replicate((beliefs, grid), devices)
    views = max(len(problem.start_probabilities) for problem in problems)

    def solve(some: list[DenseProblem]) -> list[Bounded]:
        if job.clock.expired():
            return []
        rows = [_row(problem, views) for problem in some + some[-1:] * (size - len(some))]
        with jax.enable_x64(True):
            batch = shard_rows(jax.tree.map(lambda *parts: np.stack(parts), *rows), devices)
            results = jax.device_get(induce(common, batch, pool, devices))
        return [_bounded(job, *parts) for parts in zip(some, *results, strict=False)]

    first, *others = (problems[start : start + size] for start in range(0, len(problems), size))
    yield from solve(first)  # alone, since it compiles
    with ThreadPoolExecutor(settings.BATCHES_AT_ONCE) as threads:
        for results in itertools.takewhile(len, threads.map(solve, others)):
            yield from results


def _row(problem: DenseProblem, views: int) -> _Batch:
    firsts = padded(problem.start_probabilities[:, None] * problem.first_beliefs, views)
    return _Batch(problem.tables, np.float64(problem.discount), problem.terminal, firsts)


def _bounded(job: Job, problem: DenseProblem, *parts: Array) -> Bounded:
    """Return one model's share of what `induce` gives."""
    vectors, actions, successors, used, upper = parts
    lower = problem.at_start(vectors[0])
    policy = problem.joined(vectors[used], actions[used], successors[used], used.nonzero()[0])
    return Bounded(policy, lower, float(upper), "precision" if upper - lower <= job.goal(upper) else "")


def _alike(jobs: Sequence[Job]) -> list[DenseProblem]:
    """Return problems that leave out the same states and observations."""
    problems = [DenseProblem.of(job.model, job.horizon, job.terminal) for job in jobs]
    live, signals = (
        np.unique(np.concatenate([getattr(p, name) for p in problems])) for name in ("live", "signals")
    )
    if all(p.states == len(live) and p.slots == len(signals) for p in problems):
        return problems
    return [
        DenseProblem.of(job.model, job.horizon, job.terminal, live, np.arange(job.model.shape[2]))
        for job in jobs
    ]


@partial(jax.jit, static_argnames=("pool", "devices"), compiler_options=QUICKER_COMPILING)
def induce(common: tuple[Array, BeliefGrid], batch: _Batch, pool: int, devices: Devices) -> tuple[Array, ...]:
    """Return each step's `pool` of plans, which of those are distinct, and the upper bound at the start."""
    return over_rows(jax.vmap(partial(_induce_one, pool), (None, 0)), devices)(common, batch)


def _induce_one(pool: int, common: tuple[Array, BeliefGrid], model: _Batch) -> tuple[Array, ...]:
    beliefs, grid = common

    def step(
        later: tuple[Array, ...], now: tuple[StepTables, Array]
    ) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        (vectors, values, _, count), dynamics = later, now[0].dynamics(model.discounts)
        actions, _, successors = choose(dynamics, jnp.concatenate([model.firsts, now[1]]), among(vectors))
        keys = (
            successors * np.random.default_rng(0).integers(2**31, size=successors.shape[1], dtype=np.int32)
        ).sum(axis=1, dtype=np.int32) + actions
        is_first = ~jnp.tril(keys[:, None] == keys, -1).any(axis=1)
        rows = jnp.flatnonzero(is_first, size=pool, fill_value=0)  # a spare place repeats the first plan
        actions, successors, used = actions[rows], successors[rows], (rows > 0).at[0].set(True)
        successors = jnp.where(successors < count, successors, 0)
        vectors = plan_values(dynamics, vectors[successors], actions)
        return (vectors, grid.backed_up(dynamics, values, grid.points), values, used.sum()), (
            vectors,
            actions,
            successors,
            used,
        )

    last = grid.points @ model.terminal
    (_, _, second, _), plans = lax.scan(
        step, (jnp.tile(model.terminal, (pool, 1)), last, last, 1), (model.tables, beliefs), reverse=True
    )
    first = StepTables._make(table[0] for table in model.tables).dynamics(model.discounts)
    return *plans, grid.backed_up(first, second, model.firsts).sum()

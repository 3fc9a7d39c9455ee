"""Solving an MDP for ever, until its runs end, or for a horizon, each with a proved bound on the error."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import QUICK_COMPILING, Devices
from pomdpcls.models._mdp import MDP
from pomdpcls.models._pomdp.tables import named
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._mdp.enclosure import enclose
from pomdpcls.solvers._mdp.goals import EndlessLoop
from pomdpcls.solvers._mdp.iteration import Iteration
from pomdpcls.solvers._mdp.process import Process
from pomdpcls.solvers._mdp.solution import MDPSolution
from pomdpcls.solvers._mdp.sweeps import Tables, back_up, first_step, put

MOST_CHOICES = 10**9  # horizon × states
_LARGEST_REWARD, _LARGEST_FLOAT32 = 1e280, 1e30  # each leaves room for sums


@partial(jax.jit, compiler_options=QUICK_COMPILING)
def _step_back(tables: Tables, values: Array, discount: Array, size: Array) -> tuple[Array, Array, Array]:
    values, policy = back_up(tables, values, discount)
    return values, policy, jnp.maximum(size, abs(values).max())


def solve_mdp(
    mdp: MDP,
    precision: float,
    horizon: int | None,
    devices: Devices,
    clock: Clock,
    terminal: Floats | None = None,
) -> MDPSolution:
    """Return the solution. A first sweep is always made."""
    sign = 1 if mdp.values == "reward" else -1
    # A vaster penalty is cut down, which changes nothing unless it is paid.
    rewards = np.where(mdp.allowed, (sign * mdp.rewards).clip(-_LARGEST_REWARD), -np.inf)
    process = Process(mdp.transitions, rewards, mdp.discount)
    _require_room(rewards.max(axis=0))
    with jax.enable_x64(True):
        try:
            if horizon:
                last = sign * end_values(terminal, mdp.shape[1], horizon)
                found = _for_a_horizon(process, horizon, last, devices, clock)
            else:
                for_ever = _discounted if mdp.discount < 1 else _until_the_end
                found = for_ever(process, precision, devices, clock)
        except EndlessLoop as loop:
            raise InputError(
                f"without a discount, state {named(mdp.state_names, loop.state)} has no finite total: it is "
                f"in an endless loop, since {loop.reason}. Give a discount below 1, or a horizon "
                "(--horizon STEPS)"
            ) from None
    _require_room(process.rewards[found.policy, np.arange(process.states)])
    late = "interrupt" if clock.interrupted else "time limit" if clock.spent() else "rounding"
    stopped = "precision" if found.error <= precision else late
    values = sign * found.values + 0.0
    return replace(
        found, values=values, stopped=stopped, seconds=clock.seconds, model=mdp, terminal_values=terminal
    )


def _require_room(rewards: Floats) -> None:
    if abs(rewards).max() >= _LARGEST_REWARD:
        raise InputError("totals could pass 1e+300: give the rewards in larger units")


def _discounted(process: Process, precision: float, devices: Devices, clock: Clock) -> MDPSolution:
    """Half of the precision is left for rounding. Float32 is tried where that looks to be enough."""
    steps = 1 / (1 - process.discount)
    largest = abs(process.rewards.max(axis=0)).max() * steps  # of the optimal values
    if process.rounding(largest, np.float32) * steps < precision / 2 and largest < _LARGEST_FLOAT32:
        found = _settled(Iteration(process, np.float32, devices, clock), precision)
        if found.error <= precision or clock.expired():
            return found
    return _settled(Iteration(process, np.float64, devices, clock), precision)


def _settled(iteration: Iteration, precision: float) -> MDPSolution:
    """What is yet to come lies between the least and the greatest change, summed for ever (MacQueen 1966)."""
    process, steps = iteration.process, 1 / (1 - iteration.process.discount)
    iteration.settle(min(precision / steps / 2, _LARGEST_FLOAT32))
    low, high, common = (
        (steps - 1) * float(getattr(iteration.step, name)) for name in ("low", "high", "common")
    )
    common = min(max(common, low), high)
    # A row that misses 1 by rounding also changes what the common change comes to.
    drift = process.rounding(max(high, -low), iteration.dtype)
    error = max(high - common, common - low) + (iteration.rounding + drift) * steps
    return MDPSolution(iteration.values + common, iteration.policy, error, "", _planner(iteration))


def _until_the_end(given: Process, precision: float, devices: Devices, clock: Clock) -> MDPSolution:
    if (enclosure := enclose(given, precision, devices, clock)) is None:
        first = _for_a_horizon(given, 1, np.zeros(given.states), devices, clock)
        return replace(first, error=np.inf, policies=None)
    return MDPSolution(*enclosure[:3], "", _planner(enclosure.iteration))


def _for_a_horizon(
    process: Process, horizon: int, terminal: Floats, devices: Devices, clock: Clock
) -> MDPSolution:
    """Induct backwards. Cut short, the steps that are left repeat the last policy, and the error says so."""
    if horizon * process.states > MOST_CHOICES:
        raise InputError(
            f"a horizon of {horizon:,} is past the size limit: for this model it can be at most "
            f"{MOST_CHOICES // process.states:,}"
        )
    tables = put(process.moves, process.rewards, np.float64, devices)
    start = first_step(terminal, tables, devices)
    values, size = start.values, start.size
    policies = np.empty((horizon, process.states), np.min_scalar_type(-process.actions))
    for left in reversed(range(horizon)):
        before, (values, policy, size) = values, _step_back(tables, values, process.discount, size)
        policies[left] = np.asarray(policy)[: process.states]
        if clock.expired():
            break
    policies[:left], found = policies[left], np.asarray(values)[: process.states]
    changes, powers = found - np.asarray(before)[: process.states], process.discount ** np.arange(horizon + 1)
    low, high = powers[1 : left + 1].sum() * np.array([changes.min(), changes.max()])
    rounding = process.rounding(float(size) + max(high, -low)) * powers.sum()
    planner = f"backward induction over {horizon - left:,} steps"
    return MDPSolution(
        found + (low + high) / 2,
        policies[0].astype(np.intp),
        float((high - low) / 2 + rounding),
        "",
        planner,
        policies=policies,
    )


def _planner(iteration: Iteration) -> str:
    solves = f", and {iteration.solves:,} linear solves of policy iteration" * bool(iteration.solves)
    return f"{int(iteration.step.sweeps):,} sweeps in {iteration.dtype.__name__}{solves}"

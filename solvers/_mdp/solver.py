"""Solving an MDP for ever, until its runs end, or for a horizon, each with a proved bound on the error."""

from dataclasses import replace

import jax
import numpy as np

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import QUICK_COMPILING, Devices
from pomdpcls.models._mdp import MDP
from pomdpcls.models._pomdp.tables import named
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._mdp.goals import EndlessLoop, GoalProcess
from pomdpcls.solvers._mdp.iteration import Iteration
from pomdpcls.solvers._mdp.process import Process
from pomdpcls.solvers._mdp.solution import MDPSolution
from pomdpcls.solvers._mdp.sweeps import back_up, first_step, put

MOST_CHOICES = 10**9  # horizon × states
_LARGEST_VALUE = 1e300
_back_up = jax.jit(back_up, compiler_options=QUICK_COMPILING)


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
    process = Process(mdp.transitions, np.where(mdp.allowed, sign * mdp.rewards, -np.inf), mdp.discount)
    if process.largest_reward > _LARGEST_VALUE / 1e20:
        raise InputError(f"totals could pass {_LARGEST_VALUE:g}: give the rewards in larger units")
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
    late = "interrupt" if clock.interrupted else "time limit" if clock.spent() else "rounding"
    stopped = "precision" if found.error <= precision else late
    values = sign * found.values + 0.0
    return replace(
        found, values=values, stopped=stopped, seconds=clock.seconds, model=mdp, terminal_values=terminal
    )


def _discounted(process: Process, precision: float, devices: Devices, clock: Clock) -> MDPSolution:
    """Half of the precision is left for rounding. Float32 is tried where that looks to be enough."""
    steps = 1 / (1 - process.discount)
    if (process.widest + 4) * 2.0**-23 * process.largest_reward * (1 + steps) * steps < precision / 2:
        found = _settled(Iteration(process, np.float32, devices, clock), precision)
        if found.error <= precision or clock.expired():
            return found
    return _settled(Iteration(process, np.float64, devices, clock), precision)


def _settled(iteration: Iteration, precision: float) -> MDPSolution:
    """What is yet to come lies between the least and the greatest change, summed for ever (MacQueen 1966)."""
    process, steps = iteration.process, 1 / (1 - iteration.process.discount)
    iteration.settle(precision / steps)
    low, high = ((steps - 1) * float(change) for change in (iteration.step.low, iteration.step.high))
    # A row that misses 1 by rounding also changes what the common change comes to.
    drift = max(high, -low) * (process.widest + 4) * float(np.finfo(iteration.dtype).eps)
    error = (high - low) / 2 + (iteration.rounding + drift) * steps
    return MDPSolution(iteration.values + (low + high) / 2, iteration.policy, error, "", _planner(iteration))


def _until_the_end(given: Process, precision: float, devices: Devices, clock: Clock) -> MDPSolution:
    """Solve twice, with a small bonus and a small toll on every step.

    If a sweep with the bonus gains less than the bonus anywhere, a plain one loses everywhere, so the values
    are too high. With the toll they are too low likewise, and the policy earns at least as much.
    """
    process = GoalProcess(given)
    iteration = Iteration(process, np.float64, devices, clock)
    losses = -process.rewards[(process.rewards < 0) & (process.rewards > -np.inf)]
    toll, best = min(precision / 1000, losses.min(initial=np.inf) / 1000), None
    while True:
        toll, bounds = max(toll, 4 * iteration.rounding), []
        for bonus in (toll, -toll):
            if (
                iteration.settle(toll / 4, bonus)
                and max(iteration.step.high, -iteration.step.low) + 2 * iteration.rounding < toll
            ):
                bounds.append(iteration.values)
            elif bonus > 0:
                break
        if len(bounds) == 2:
            best = (bounds[0] + bounds[1]) / 2, iteration.policy, float((bounds[0] - bounds[1]).max()) / 2
            if best[2] <= precision or toll <= 8 * iteration.rounding:
                break
            toll *= precision / best[2] / 2
        elif clock.expired() or iteration.least_loss <= 8 * iteration.rounding:
            break
        else:
            toll = min(toll, iteration.least_loss / 2)
    values, policy, error = best or (iteration.values, iteration.policy, np.inf)
    return MDPSolution(*process.restored(values, policy), error, "", _planner(iteration))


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
    values = first_step(terminal, tables, devices).values
    policies = np.empty((horizon, process.states), np.min_scalar_type(-process.actions))
    for left in reversed(range(horizon)):
        before, (values, policy) = values, _back_up(tables, values, process.discount)
        policies[left] = np.asarray(policy)[: process.states]
        if clock.expired():
            break
    policies[:left], found = policies[left], np.asarray(values)[: process.states]
    changes, powers = found - np.asarray(before)[: process.states], process.discount ** np.arange(horizon + 1)
    low, high = powers[1 : left + 1].sum() * np.array([changes.min(), changes.max()])
    largest = process.largest_reward * powers.sum() + abs(terminal).max()
    rounding = (process.widest + 4) * 2.0**-52 * largest * powers.sum()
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

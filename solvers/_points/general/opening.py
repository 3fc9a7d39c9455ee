"""The plans with which a solve begins: one for each action."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lgmres

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.devices import Devices
from pomdpcls._base.graphs import leads_to, mixed
from pomdpcls.models._mdp import MDP
from pomdpcls.solvers._mdp.process import Process
from pomdpcls.solvers._mdp.solver import solve_mdp
from pomdpcls.solvers._points.general.openness import can_idle
from pomdpcls.solvers._points.general.pomdp import HostPOMDP

_SPANS = 25, 50, 100, 200, 400, 1000  # the steps that a run may be reckoned to take; each compiles anew
_TOLL = 0.01  # as a share of the precision
_HASTE = 1e-4  # as a share of the largest reward: the toll by which the walkers are guided


class Opening(NamedTuple):
    """What each action earns at least, if a simple policy follows it."""

    values: list[Floats]  # (A, S) for each step of a horizon, and for its end
    follows: Indices | None  # (A,) the action that is then repeated for ever; None if it is chosen afresh
    haste: Floats | None = None  # (A, S) what to add to an upper bound, so that it leads somewhere


def opening_of(
    problem: HostPOMDP, habit: Floats | None, precision: float, devices: Devices, clock: Clock
) -> Opening:
    """Return the blind plans, which repeat one action, or else those that go on by a habit.

    For a model with goals this also settles the problem's span, ceiling, toll and penalty.
    """
    each = np.arange(problem.actions)
    if habit is None and not problem.has_goals:
        return Opening(problem.blind_values(precision / 100, clock), each)
    if problem.has_goals and problem.discount < 1 and _has_traps(problem):
        problem.ceiling = _ceiling(problem, precision, devices)
    if habit is None:
        habits = [*np.eye(problem.actions)[:, :, None], np.full((problem.actions, 1), 1 / problem.actions)]
        values, steps = zip(*(_totals(problem, shares, 0.0) for shares in habits), strict=True)
        problem.span = _span_for(min(steps))
        return Opening([np.array(values[:-1])], each)

    def step(values: Floats) -> Floats:
        return problem.blind_step(np.broadcast_to((habit * values).sum(axis=0), values.shape))

    if not problem.has_goals:
        stages = (
            problem.stages(step) if problem.horizon else [problem.iterate(step, -1, precision / 100, clock)]
        )
        return Opening(stages, None)
    toll, haste = 0.0, None
    if problem.discount == 1 and problem.rewards.max() > 0:
        problem.ceiling = _ceiling(problem, precision, devices)
        if can_idle(problem.model):
            # With a prize ahead, the highest vector could put it off for ever; not with a toll.
            toll, going = max(_TOLL * precision, 1e-13 * problem.rewards.max()), ~problem.model.ended
            hurried = _ceiling(problem, precision, devices, _HASTE * problem.rewards.max() * going)
            problem.toll, delays = toll * going, hurried - problem.ceiling
            haste = np.array([move @ delays for move in problem.moves])
    after, longest = _totals(problem, habit, toll)
    problem.span = _span_for(longest)
    if problem.discount == 1:
        problem.bar(after.min(), problem.ceiling.max())
    repeated = problem.model.allowed is None and habit[habit[:, 0].argmax()].min() == 1
    values = problem.blind_step(np.broadcast_to(after, habit.shape)) - problem.toll
    return Opening([values], np.full_like(each, habit[:, 0].argmax()) if repeated else None, haste)


def _has_traps(problem: HostPOMDP) -> bool:
    """Tell whether some state never ends. Plain sweeps would be slow to find its value."""
    return not leads_to(problem.model.ended, sum(problem.transitions)).all()


def _span_for(steps: float) -> float:
    return next((span for span in _SPANS if span >= steps), _SPANS[-1])


def _ceiling(problem: HostPOMDP, precision: float, devices: Devices, toll: Any = 0.0) -> Floats:
    """Return what could be earned with the state in view. Refuse a loop that earns for ever."""
    model = problem.model
    seen = MDP(model.transitions, problem.rewards - toll, model.discount, model.allowed)
    seen.state_names = model.state_names
    solution = solve_mdp(seen, precision / 100, None, devices, Clock(None))
    if not np.isfinite(solution.error):
        raise InputError(
            "without a discount these totals cannot be bounded in float64; give a discount below 1"
        )
    return np.where(model.ended, 0.0, solution.values + solution.error)


def _totals(problem: HostPOMDP, habit: Floats, toll: float) -> tuple[Floats, float]:
    """Return a lower bound on a habit's totals, which each step beats by `toll`, and its longest mean run."""
    habit = np.broadcast_to(habit, problem.rewards.shape)
    chain, rewards = mixed(problem.transitions, habit), (habit * problem.rewards).sum(axis=0)
    totals = np.zeros(problem.states)
    if not len(going := np.flatnonzero(leads_to((habit * problem.rewards).any(axis=0), chain))):
        return totals, 1.0
    chain, rewards = chain[going][:, going], rewards[going]
    system = sparse.eye_array(len(going)) - problem.discount * chain
    values, steps = (
        _solved(chain, system, each, problem.discount) for each in (rewards, np.ones(len(going)))
    )
    # The solutions may be rough, so they are moved by as much as it takes to make the bound true.
    if not (slack := (system @ steps).min()) > 0.5 or not np.isfinite(values).all():
        raise InputError(
            "runs in this model can last too long for float64; give a lower discount, or a horizon"
        )
    totals[going] = values - (max((system @ values - rewards).max(), 0.0) + toll) * steps / slack
    return totals, float(steps.max())


def _solved(chain: sparse.csr_array, system: sparse.csr_array, rewards: Floats, discount: float) -> Floats:
    process, policy = Process([chain], rewards[None], discount), np.zeros(len(rewards), np.intp)
    order, work = process.ordering(policy)
    if work > 1e10:
        return lgmres(system, rewards, rtol=1e-10, maxiter=100)[0]
    try:
        return process.evaluate(policy, order, 0.0)
    except RuntimeError:  # it is singular in float64
        return np.full(len(rewards), np.nan)

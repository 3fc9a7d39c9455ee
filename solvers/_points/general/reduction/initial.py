"""The initial lower bound: blind policies (Hauskrecht 2000), or a default policy that is sure to end."""

from dataclasses import replace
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
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.reduction.allowed import can_idle
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem
from pomdpcls.solvers._points.general.reduction.values import blind, in_view, iterated


class InitialPlans(NamedTuple):
    """What each action earns at least, if a simple policy follows it."""

    values: list[Floats]  # (A, S) for each step of a horizon, and for its end
    follows: Indices | None  # (A,) the action that is then repeated for ever; None if it is chosen afresh
    delay_penalties: Floats | None = None  # (A, S) what to add to an upper bound, so that it leads somewhere


def initial_plans(
    problem: PlainProblem, default_policy: Floats | None, precision: float, devices: Devices, clock: Clock
) -> tuple[PlainProblem, InitialPlans]:
    """Return the blind plans, which repeat one action, or else those that go on by the default policy.

    With them comes the problem, whose span, ceiling and penalties follow from them if it has goals.
    """
    tolerance = precision * settings.INITIAL_TOLERANCE
    if problem.has_goals:
        return _for_goals(problem, default_policy, precision, devices)
    if default_policy is not None:
        step = in_view(problem, lambda values: (default_policy * values).sum(axis=0))
        return problem, InitialPlans(iterated(problem, step, tolerance, clock).stages, None)
    least = problem.rewards.min(axis=1, keepdims=True).repeat(problem.states, 1) * problem.span
    cells = problem.actions * problem.plan_cells + settings.SWEEP_OVERHEAD_CELLS
    sweeps = max(settings.FEWEST_BLIND_SWEEPS, settings.BLIND_CELLS // cells)
    found = iterated(problem, blind(problem), tolerance, clock, least, apart=True, sweeps=sweeps)
    return problem, InitialPlans(found.stages, np.arange(problem.actions))


def _for_goals(
    problem: PlainProblem, default_policy: Floats | None, precision: float, devices: Devices
) -> tuple[PlainProblem, InitialPlans]:
    """Iteration would be slow here or never end, so the MDP solver evaluates each policy."""
    each, prize = np.arange(problem.actions), problem.rewards.max() if problem.discount == 1 else 0.0
    if prize > 0 or (problem.discount < 1 and _has_traps(problem)):
        problem = replace(problem, ceiling=_ceiling(problem, precision, devices))
    if default_policy is None:
        policies = [*np.eye(problem.actions)[:, :, None], np.full((problem.actions, 1), 1 / problem.actions)]
        blind_values, steps = zip(*(_totals(problem, shares, 0.0) for shares in policies), strict=True)
        return replace(problem, span=_span_for(min(steps))), InitialPlans([np.array(blind_values[:-1])], each)
    step_penalty, delay_penalties = 0.0, None
    if prize > 0 and can_idle(problem.model):
        # With a prize ahead, the highest vector could put it off for ever; not if each step costs.
        step_penalty, going = max(settings.STEP_PENALTY * precision, 1e-13 * prize), ~problem.model.ended
        hurried = _ceiling(problem, precision, devices, settings.DELAY_PENALTY * prize * going)
        delay_penalties = np.array([move @ (hurried - problem.ceiling) for move in problem.moves])
        problem = replace(problem, step_penalty=np.where(going, step_penalty, 0.0))
    after, longest = _totals(problem, default_policy, step_penalty)
    problem = replace(problem, span=_span_for(longest))
    if problem.discount == 1:
        problem = problem.with_bars(after.min(), problem.ceiling.max())
    values = blind(problem)(np.broadcast_to(after, default_policy.shape)) - problem.step_penalty
    usual = default_policy[:, 0].argmax()
    repeated = problem.model.allowed is None and default_policy[usual].min() == 1
    return problem, InitialPlans([values], np.full_like(each, usual) if repeated else None, delay_penalties)


def _has_traps(problem: PlainProblem) -> bool:
    """Tell whether some state never ends. Plain sweeps would be slow to find its value."""
    return not leads_to(problem.model.ended, sum(problem.model.transitions)).all()


def _span_for(steps: float) -> float:
    return next((span for span in settings.SPANS if span >= steps), settings.SPANS[-1])


def _ceiling(problem: PlainProblem, precision: float, devices: Devices, step_penalty: Any = 0.0) -> Floats:
    """Return what could be earned with the state in view. Refuse a loop that earns for ever."""
    model = problem.model
    seen = MDP(model.transitions, problem.rewards - step_penalty, model.discount, model.allowed)
    seen.state_names = model.state_names
    solution = solve_mdp(seen, precision * settings.INITIAL_TOLERANCE, None, devices, Clock(None))
    if not np.isfinite(solution.error):
        raise InputError(
            "without a discount these totals cannot be bounded in float64; give a discount below 1"
        )
    return np.where(model.ended, 0.0, solution.values + solution.error)


def _totals(problem: PlainProblem, default_policy: Floats, step_penalty: float) -> tuple[Floats, float]:
    """Return a lower bound on a policy's totals that each step beats by the penalty, and its longest run."""
    default_policy = np.broadcast_to(default_policy, problem.rewards.shape)
    chain = mixed(problem.model.transitions, default_policy)
    rewards = (default_policy * problem.rewards).sum(axis=0)
    totals = np.zeros(problem.states)
    if not len(
        going := np.flatnonzero(leads_to(abs(default_policy * problem.rewards).sum(axis=0) > 0, chain))
    ):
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
    totals[going] = values - (max((system @ values - rewards).max(), 0.0) + step_penalty) * steps / slack
    return totals, float(steps.max())


def _solved(chain: sparse.csr_array, system: sparse.csr_array, rewards: Floats, discount: float) -> Floats:
    process, policy = Process([chain], rewards[None], discount), np.zeros(len(rewards), np.intp)
    order, work = process.ordering(policy)
    if work > settings.MOST_FACTORING_WORK:
        return lgmres(system, rewards, rtol=1e-10, maxiter=100)[0]
    values = process.evaluate(policy, order, 0.0)
    return np.full(len(rewards), np.nan) if values is None else values

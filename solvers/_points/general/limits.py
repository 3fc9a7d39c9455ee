"""Solving within limits on the expected uses of actions, by Lagrangian relaxation.

Each limited action is given a price, and the priced model is solved. The next prices are the duals of the
best mixture of the policies so far: column generation, as in Walraven and Spaan (2018). At any prices, the
priced optimum plus the price of the limits bounds what any policy within them can earn.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import Clock, InputError, and_list, is_number
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.mixtures import cheapest_blend
from pomdpcls.models._pomdp.evaluation import ended_by_step
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.solution import Limit, POMDPSolution, Progress, as_rewards


class _Candidate(NamedTuple):
    """A policy, with what it earns at least as a reward, and how often it takes the limited actions."""

    solution: POMDPSolution
    value: float
    uses: Floats
    is_within: bool


def solve_within(
    solver: Any,
    model: POMDP,
    run: tuple[int | None, Floats],
    limits: Mapping[Any, float],
    beliefs: Floats | None,
    progress: Callable[[Progress], object] | None,
) -> POMDPSolution:
    """Return the best policy found. `solver` is a `PointBased`; `run` is a horizon and terminal values."""
    actions, most = _checked(model, limits)
    clock = Clock(solver.time_limit)
    sign = 1 if model.values == "reward" else -1
    names = [model.action_names[a] for a in actions]
    span = run[0] or min(1 / max(1 - model.discount, 1e-300), settings.SPANS[-1])
    dearest = settings.DEAREST_PRICE * (span * np.ptp(np.append(model.rewards, 0)) + np.ptp(run[1]) or 1.0)
    columns, history, prices, upper = list[_Candidate](), list[Progress](), np.zeros(len(most)), np.inf
    for turn in itertools.count():
        share = max(1e-9, (clock.limit - clock.seconds) * settings.PRICED_SHARE)
        priced = _priced(model, run, actions, sign * prices)
        ends = {"horizon": None, "terminal_values": None} if priced.horizon else {}
        solution = replace(solver, time_limit=share, **ends).solve(priced, beliefs=beliefs)
        low, high = as_rewards(model, solution.lower, solution.upper)
        found = model.evaluate(solution.policy, seed=solver.seed, terminal_values=run[1] if run[0] else None)
        uses, errors = (
            np.array([figures[name] for name in names]) for figures in (found.counts, found.count_errors)
        )
        value = sign * found.value - settings.SURE_ERRORS * found.error
        value = max(value, float(low + prices @ (uses - settings.SURE_ERRORS * errors).clip(0)))
        columns.append(
            _Candidate(solution, value, uses, (uses + settings.SURE_ERRORS * errors <= most + 1e-9).all())
        )
        upper = min(upper, here := float(high + prices @ most))
        best = max(
            (column for column in columns if column.is_within), key=lambda column: column.value, default=None
        )
        if best is not None:
            bounds = as_rewards(model, best.value, max(best.value, upper))
            history.append(Progress(*bounds, len(best.solution.policy.actions), clock.seconds))
            if progress:
                progress(history[-1])
        blend = cheapest_blend([-own.value for own in columns], [own.uses for own in columns], most, dearest)
        tried, mixed, prices = prices, -blend.cost, blend.prices
        # Prices are right if nothing at them betters the mixture, as far as the solve can tell.
        slack = high - low + solver.precision / 100
        settled = np.allclose(tried, prices, rtol=1e-6, atol=0) or (
            turn and here - mixed <= slack and tried.max() < dearest
        )
        if solution.stopped.startswith("interrupt"):
            stopped = "interrupt"
        elif settled or turn >= settings.MOST_PRICES:
            stopped = "precision" if best and upper - best.value <= solver.precision else "done"
        elif clock.seconds > (1 - settings.PRICED_SHARE / 8) * clock.limit:
            stopped = "time limit"
        else:
            continue
        break
    if best is None:
        nearest = min(columns, key=lambda column: (column.uses - most).clip(0).sum())
        taken = and_list(
            [f"{name!r} {uses:.4g} times" for name, uses in zip(names, nearest.uses, strict=True)]
        )
        hurried = "" if stopped == "done" else " in the time"
        raise InputError(f"no policy was found within the limits{hurried}: the nearest takes {taken}")
    lower, upper, _, seconds = history[-1]
    return POMDPSolution(
        best.solution.policy,
        lower,
        upper,
        seconds,
        stopped,
        model,
        tuple(history),
        best.solution.terminal_values,
        solver.method,
        {
            name: Limit(*map(float, figures))
            for name, *figures in zip(names, most, best.uses, prices, strict=True)
        },
    )


def _checked(model: POMDP, limits: Mapping[Any, float]) -> tuple[Indices, Floats]:
    if not isinstance(limits, Mapping):
        raise InputError('limits must map actions to their most uses, as in {"screen": 11}')
    for name, most in limits.items():
        if not (is_number(most) and 0 <= most < np.inf):
            raise InputError(f"the limit on {name!r} must be a number of at least 0, not {most!r}")
    actions = np.concatenate([indices_of(name, model.action_names, "action", 1) for name in limits])
    if len(set(actions)) < len(actions):
        raise InputError("an action has two limits")
    return actions, np.array([*limits.values()], float)


def _priced(model: POMDP, run: tuple[int | None, Floats], actions: Indices, prices: Floats) -> POMDP:
    """Return the model in which each use that counts is paid for. Over a horizon, that is not discounted."""
    (horizon, terminal), fees = run, np.zeros((model.shape[0], 1))
    fees[actions, 0], ended = prices, ended_by_step(model, terminal)
    options: dict[str, Any] = {
        "values": model.values,
        "state_names": model.state_names,
        "action_names": model.action_names,
    }
    if not model.horizon and (not horizon or model.discount == 1):
        tables = model.transitions, model.observations, model.rewards - fees * ~next(ended)
        return POMDP(
            *tables, model.discount, model.start, allowed=model.allowed, views=model.views, **options
        )
    if model.allowed is not None or model.views or not model.discount:
        raise InputError(
            "limits over a horizon need a discount of 1 with barred actions or views, and above 0 always"
        )
    live = ~np.array([*itertools.islice(ended, horizon)]) / model.discount ** np.arange(horizon or 1)[:, None]
    moves = model.transitions if model.horizon else [matrix.toarray() for matrix in model.transitions]
    rewards = model.rewards - fees * live[:, None]
    return POMDP.staged(
        moves, model.observations, rewards, model.discount, model.start, terminal_values=terminal, **options
    )

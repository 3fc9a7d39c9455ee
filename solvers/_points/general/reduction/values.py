"""Values by state, from Bellman operators: a policy's own, and QMDP and the fast informed bound above it.

The bounds are Hauskrecht's (2000). An operator maps values (rows, S) to those with one more step to go.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem

Operator = Callable[[Floats], Floats]


class Values(NamedTuple):
    """Bounds on an operator's fixed point."""

    stages: list[Floats]  # for each step of a horizon and for its end, or one for ever
    converged: bool = True


def blind(problem: PlainProblem) -> Operator:
    """Each action is repeated for ever."""

    def step(values: Floats) -> Floats:
        totals = np.empty_like(problem.rewards)
        for total, move, row, rewards in zip(totals, problem.moves, values, problem.rewards, strict=True):
            np.multiply(move @ row, problem.discount, out=total)
            total += rewards
        return totals

    return step


def in_view(problem: PlainProblem, choose: Operator) -> Operator:
    """After each action, `choose` makes the state's value (S,) of its actions' values."""
    step = blind(problem)
    return lambda values: step(np.broadcast_to(choose(values), values.shape))


def qmdp(problem: PlainProblem) -> Operator:
    """The best action is taken with the state in view (Littman, Cassandra and Kaelbling 1995)."""
    return in_view(problem, lambda values: values.max(axis=0))


def fast_informed(problem: PlainProblem) -> Operator:
    """The best action is taken knowing the observation and the last state."""

    def step(values: Floats) -> Floats:
        future = []
        for move, shown in zip(problem.moves, problem.model.observations, strict=True):
            joint = (values.T[:, :, None] * shown[:, None, :]).reshape(problem.states, -1)
            future.append((move @ joint).reshape(problem.states, problem.actions, -1).max(axis=1).sum(axis=1))
        return problem.rewards + problem.discount * np.array(future)

    return step


def iterated(
    problem: Any,
    step: Operator,
    tolerance: float,
    clock: Clock,
    guess: Floats | None = None,
    *,
    above: bool = False,
    apart: bool = False,
    sweeps: float = np.inf,
    spare: Callable[[], bool] = bool,
) -> Values:
    """Bound a fixed point from below, or from `above`, however early this stops (MacQueen 1966).

    This is the exact evaluator of a policy. Rows that do not depend on each other are bounded `apart`. It
    takes at most so many `sweeps` and its share of the time limit, or longer while there is time to `spare`.
    Without a discount it only bounds from above, by falling from the ceiling. Given a `guess`, it reads
    only the discount and the span of a problem without a horizon.
    """
    if problem.horizon:
        stages = [np.tile(problem.terminal, (problem.actions, 1))]
        while len(stages) <= problem.horizon:
            stages.append(step(stages[-1]))
        return Values(stages[::-1])
    values = np.tile(problem.ceiling, (problem.actions, 1)) if guess is None else guess
    steps = 1 / (1 - problem.discount) if problem.discount < 1 else problem.span
    deadline, axis = clock.seconds + clock.limit * settings.ITERATION_SHARE, 1 if apart else None
    for sweep in count(1):
        before, values = values, step(values)
        # The change that remains lies between the extremes of the last, summed for ever.
        change, factor = values - before, problem.discount * steps
        low, high = factor * change.min(axis, keepdims=True), factor * change.max(axis, keepdims=True)
        rounding = 1e-14 * max(values.max(), -values.min()) * steps
        converged = (high - low).max() <= max(tolerance, rounding)
        if converged or sweep >= sweeps or clock.expired() or (clock.seconds > deadline and not spare()):
            break
    return Values([values + (high if above else low) if problem.discount < 1 else values], converged)


def informed_bound(
    problem: PlainProblem, tolerance: float, clock: Clock, spare: Callable[[], bool] = bool
) -> Values:
    """Return the fast informed bound, begun from QMDP's. A large model gets only that."""
    if problem.actions * problem.model.observations.size > settings.MOST_INFORMED_PRODUCTS:
        return iterated(problem, qmdp(problem), tolerance, clock, above=True, spare=spare)
    if problem.horizon:
        return iterated(problem, fast_informed(problem), tolerance, clock)
    (rough,), began = iterated(problem, qmdp(problem), tolerance, clock, above=True, spare=spare)
    (fine,), ended = iterated(
        problem, fast_informed(problem), tolerance, clock, rough, above=True, spare=spare
    )
    return Values([np.minimum(rough, fine)], began and ended)

"""The QMDP baseline (Littman, Cassandra and Kaelbling 1995): act as if the state were about to show."""

import numpy as np

from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.job import Bounded, Job
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.allowed import settled
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem
from pomdpcls.solvers._points.general.reduction.values import in_view, informed_bound, iterated, qmdp


def solve_by_qmdp(job: Job) -> Bounded:
    """QMDP's vectors promise too much: its lower bound is the worst that can follow its first action."""
    settled(job.model, job.horizon)  # refuses a belief without an open action
    problem, clock = PlainProblem.of(job.model, job.horizon, job.terminal), job.clock
    tolerance, (probabilities, starts) = job.precision * settings.INFORMED_TOLERANCE, job.model.starts
    best = iterated(problem, qmdp(problem), tolerance, clock, above=True)
    worst = iterated(problem, in_view(problem, lambda values: values.min(axis=0)), tolerance, clock)
    informed, stages = informed_bound(problem, tolerance, clock), best.stages[: problem.horizon]
    steps, actions = np.indices((len(stages), problem.actions)).reshape(2, -1)
    when = steps if problem.horizon else None
    policy = AlphaVectors(np.concatenate(stages), actions, None, when, problem.model.allowed)
    lower = probabilities @ (starts * worst.stages[0][policy(starts)]).sum(axis=1)
    done = best.converged and worst.converged and informed.converged
    stopped = "done" if done else "interrupt" if clock.interrupted else "time limit"
    return Bounded(policy, float(lower), problem.at_start(informed.stages[0]), stopped)

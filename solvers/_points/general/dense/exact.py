"""Exact solving by incremental pruning (Cassandra, Littman and Zhang 1997), right at every belief.

Without a horizon, policy iteration follows each exact backup (Hansen 1998), and the Bellman residual says
when the policy is within the precision everywhere.
"""

from typing import NamedTuple

import numpy as np

from pomdpcls._base import Clock, warn
from pomdpcls._base.arrays import Floats, Indices, sum_by
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.induction import spread
from pomdpcls.solvers._points.general.dense.iteration import PointIteration
from pomdpcls.solvers._points.general.dense.problem import DensePlans, DenseProblem
from pomdpcls.solvers._points.general.dense.pruning import Explosion, gains, pruned
from pomdpcls.solvers._points.general.dense.rounds import HorizonRounds, informed_by_step
from pomdpcls.solvers._points.general.job import Bounded, Job

_EXPLODED = (
    "the exact solve reached the {}, as its vectors grow too many. This policy is not right at every belief, "
    "though its bounds are true. Use the default method, guided; or a shorter horizon, or a looser precision"
)


class ExactBackup(NamedTuple):
    """The plans that are the best somewhere, with one more step to go."""

    plans: DensePlans
    witnesses: Floats
    loss: float  # the most by which they fall short of the best of all


def exact_backup(
    problem: DenseProblem, step: int, vectors: Floats, probes: Floats, tolerance: float, clock: Clock
) -> ExactBackup:
    """Return the backup at every belief. The cross sum over observations is pruned after each one."""
    dynamics, parts, worst = problem.steps[step], [], 0.0
    shown = dynamics.observations[0].reshape(problem.actions, problem.slots, -1)
    moves = dynamics.transitions.reshape(problem.actions, -1, *dynamics.transitions.shape[1:])
    for action in range(problem.actions):
        sums, successors, loss = dynamics.rewards[0, action][None], np.zeros((1, 0), np.intp), 0.0
        for seen in range(problem.slots):
            ahead = (
                problem.discount * (vectors * shown[action, seen]) @ moves[action, seen % moves.shape[1]].T
            )
            rows, _, dropped = pruned(ahead, probes, tolerance, clock)
            if len(sums) * len(rows) * (problem.states + seen) > settings.MOST_CROSS_SUM_CELLS:
                raise Explosion("memory limit")
            old, new = np.indices((len(sums), len(rows))).reshape(2, -1)
            sums = sums[old] + ahead[rows[new]]
            successors = np.column_stack([successors[old], rows[new]])
            loss = loss + dropped
            if old.any() and new.any():
                rows, _, dropped = pruned(sums, probes, tolerance, clock)
                sums, successors, loss = sums[rows], successors[rows], loss + dropped
        parts.append((sums, np.full(len(sums), action), successors))
        worst = max(worst, loss)
    plans = DensePlans._make(map(np.concatenate, zip(*parts, strict=True)))
    rows, witnesses, dropped = pruned(plans.vectors, probes, tolerance, clock)
    return ExactBackup(plans.take(rows), witnesses, worst + dropped)


def solve_exactly(problem: DenseProblem, job: Job) -> Bounded:
    """Solve a problem. If the vectors explode, warn, and return a point-based policy."""
    random = np.random.default_rng(job.seed)
    probes = spread(
        problem.first_beliefs + 1e-300, problem.start_probabilities, settings.FIRST_SPREAD, random
    )
    # Each backup prunes twice for each observation, and once more.
    tolerance = job.precision * settings.EXACT_TOLERANCE / (problem.span * (2 * problem.slots + 1))
    tolerance = max(tolerance, 1e-14 * problem.span * abs(problem.tables.rewards).max())
    found = (_for_a_horizon if problem.horizon else _for_ever)(problem, job, probes, tolerance)
    if found.stopped != "precision" and not job.clock.interrupted:
        warn(_EXPLODED.format(found.stopped))
    return (
        found._replace(stopped="interrupt")
        if found.stopped != "precision" and job.clock.interrupted
        else found
    )


def _for_a_horizon(problem: DenseProblem, job: Job, probes: Floats, tolerance: float) -> Bounded:
    spare = HorizonRounds(problem, job).run(1)
    stages, vectors, witnesses, loss = [], problem.terminal[None], probes[:0], 0.0
    for step in reversed(range(len(problem.steps))):
        try:
            plans, witnesses, dropped = exact_backup(
                problem, step, vectors, np.concatenate([probes, witnesses]), tolerance, job.clock
            )
        except Explosion as cause:
            return spare._replace(stopped=str(cause))
        vectors, loss = plans.vectors, problem.discount * loss + dropped
        stages.append(plans)
        job.report(spare.lower, spare.upper, len(vectors))
    lower = problem.at_start(vectors)
    return Bounded(problem.policy(stages[::-1]), lower, float(min(spare.upper, lower + loss)), "precision")


def _for_ever(problem: DenseProblem, job: Job, probes: Floats, tolerance: float) -> Bounded:
    upper, stopped, clock = problem.at_start(informed_by_step(problem, job)[0]), "precision", job.clock
    lower = PointIteration(problem, 10 * tolerance, clock)
    goal = max(job.goal(upper), 100 * tolerance * problem.span)
    lower.add(probes[: settings.PILOT_SPREAD + problem.states])
    lower.improve(settings.HOST_PASSES, tolerance)

    def useful(vectors: Floats) -> Indices:
        return pruned(vectors, probes, tolerance, clock).rows

    try:
        while True:
            vectors = lower.best.vectors
            new, witnesses, loss = exact_backup(problem, 0, vectors, probes, tolerance, clock)
            size = max(1, settings.PROGRAM_CELLS // vectors.size)
            leads = (
                gains(new.vectors[n : n + size], vectors, clock)[0].max()
                for n in range(0, len(witnesses), size)
            )
            error = float(max(0, *leads) + loss) * problem.span
            upper = min(upper, lower.value + error)
            job.report(lower.value, upper, len(lower.plans.actions))
            # A small solution is often a finite controller, which a few more steps find.
            is_final = (
                len(lower.plans.actions) == len(vectors)
                or lower.passes >= settings.POLISHING
                or len(vectors) > settings.FEW_VECTORS
            )
            if error <= goal and is_final:
                break
            beliefs = np.concatenate([probes, witnesses])
            owners = np.append((probes @ new.vectors.T).argmax(axis=1), np.arange(len(witnesses)))
            lower.adopt(new, sum_by(owners, beliefs) / np.bincount(owners)[:, None], useful)
    except Explosion as cause:
        stopped = str(cause)
    return Bounded(problem.policy([lower.plans]), lower.value, upper, stopped, not lower.passes)

"""Which way a job is solved: on the host first, if that may be enough, and then on a device.

Each way is imported when it is taken, since JAX, and even scipy's optimisers, load slower than Tiger solves.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pomdpcls._base import InputError
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.problem import DenseProblem, why_not_dense
from pomdpcls.solvers._points.general.dense.rounds import HorizonRounds, for_ever
from pomdpcls.solvers._points.general.job import Bounded, Job
from pomdpcls.solvers._points.general.policy import AlphaVectors


def solved(
    job: Job, method: str, device: str | None, guide: AlphaVectors | None, earlier: Bounded | None
) -> Bounded:
    """Solve a job, going on from an `earlier` result for it. Any other `guide` only suggests beliefs."""
    if device is not None and device.strip().lower() not in ("auto", "cpu"):
        _devices(device)  # one that is not there is refused, even if it is not needed
    if method == "qmdp":
        from pomdpcls.solvers._points.general.qmdp import solve_by_qmdp

        return solve_by_qmdp(job)
    begun, needs_host = earlier, method == "exact" or job.beliefs is not None
    if needs_host and (reason := why_not_dense(job.model, job.horizon)):
        refusal = "the exact method is not" if method == "exact" else "beliefs cannot be given"
        raise InputError(f"{refusal} for {reason}")
    if needs_host or (method == "guided" and _suits_the_host(job) and (job.model.horizon or not earlier)):
        with _blas().limit(limits=1):  # more threads only slow products of these sizes
            found = _on_host(job, method)
        if method == "exact" and found.stopped == "precision":
            return found
        if (begun := _better(found, earlier)).stopped:
            return begun
    from pomdpcls.solvers._points.general.on_device import solve_on_device

    devices = _devices(device)
    guide = begun.policy if begun else guide
    known = begun.upper if begun else np.inf
    # Idle BLAS threads spin, and would take a CPU's cores from the backups.
    with _blas().limit(limits=1 if devices[0].platform == "cpu" else None):
        found = solve_on_device(job, method == "guided", devices, guide, bool(begun), known)
    return _better(found._replace(is_blind=found.is_blind and (not begun or begun.is_blind)), earlier)


def solved_together(jobs: Sequence[Job], method: str, device: str | None) -> list[Bounded]:
    """Return the results of as many jobs as one program can solve in the time, which may be none."""
    if not (jobs and method == "guided" and all(job.horizon and _suits_the_host(job) for job in jobs)):
        return []
    from pomdpcls.solvers._points.general.dense.many import solve_together

    with _blas().limit(limits=1):
        return list(solve_together(jobs, _devices(device)))


def _suits_the_host(job: Job) -> bool:
    """Tell whether a model is staged, or so small that NumPy may solve it before JAX could start."""
    (actions, states, signals), model = job.model.shape, job.model
    small = states <= settings.SMALL_STATES and actions * signals <= settings.SMALL_OUTCOMES
    short = job.horizon <= settings.SHORT_HORIZON if job.horizon else model.discount <= settings.PATIENT
    return bool(model.horizon) or (small and short and model.allowed is None)


def _on_host(job: Job, method: str) -> Bounded:
    problem = DenseProblem.of(job.model, job.horizon, job.terminal)
    if method == "exact":
        from pomdpcls.solvers._points.general.dense.exact import solve_exactly

        return solve_exactly(problem, job)
    if job.horizon:
        return HorizonRounds(problem, job).run(np.inf if job.model.horizon else settings.HOST_ROUNDS)
    found = for_ever(problem, job)
    if not found.stopped or len(found.policy.actions) < settings.FEWEST_COMPACTED:
        return found
    from pomdpcls.solvers._points.general.lower.compaction import compacted_policy

    policy, lower = compacted_policy(found.policy, found.upper, job)
    return found._replace(policy=policy, lower=lower)


def _better(found: Bounded, earlier: Bounded | None) -> Bounded:
    """Return the result, with the policy and the bound of an earlier one where those are better."""
    if earlier is None:
        return found
    best = earlier if earlier.lower > found.lower else found
    upper, blind = min(found.upper, earlier.upper), found.is_blind and earlier.is_blind
    return Bounded(best.policy, best.lower, upper, found.stopped, blind)


def _devices(name: str | None) -> Any:
    from pomdpcls._base.devices import choose_devices

    return choose_devices(name)


@cache
def _blas() -> Any:
    """Finding the libraries takes longer than solving Tiger."""
    return ThreadpoolController().select(user_api="blas")

"""The solve whose sweeps run in JAX. Importing this takes longer than most small models need in all."""

import jax

from pomdpcls._base.devices import Devices
from pomdpcls.solvers._points.general.job import Bounded, Job
from pomdpcls.solvers._points.general.layout import lay_out
from pomdpcls.solvers._points.general.lower.plans import as_policy
from pomdpcls.solvers._points.general.lower.seed import Seed
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.whole import reduced
from pomdpcls.solvers._points.general.schedule import Schedule


def solve_on_device(
    job: Job, walking: bool, devices: Devices, guide: AlphaVectors | None, trusted: bool, known: float
) -> Bounded:
    """Go on from a `trusted` guide's plans, and from an upper bound that is `known`."""
    with jax.enable_x64(True):
        reduction = reduced(job.model, job.horizon, job.terminal, job.precision, devices, job.clock)
        layout, initial = lay_out(reduction.problem, reduction.regions), reduction.initial
        schedule = Schedule(
            Seed(layout, initial, None if reduction.copy else guide, trusted, job.seed), walking, job, devices
        )
        stopped = schedule.run(known)
        plans, lower = schedule.result(stopped)
    policy = reduction.restored(as_policy(plans, layout, initial))
    return Bounded(policy, lower, schedule.upper.value, stopped, not schedule.lower.sweeps)

"""An anytime point-based solver for any POMDP: PBVI's backups below, and HSVI's upper bound above.

`reduction` turns the model into a plain problem, `layout` puts its states into blocks, and `schedule` runs
the `lower` and the `upper` bound on them by the numbers in `settings`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from pomdpcls._base import Clock, InputError, require_whole, warn
from pomdpcls._base.devices import choose_devices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.layout import lay_out
from pomdpcls.solvers._points.general.lower.plans import as_policy
from pomdpcls.solvers._points.general.lower.seed import Seed
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction import reduced
from pomdpcls.solvers._points.general.reduction.allowed import settled
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem
from pomdpcls.solvers._points.general.reduction.values import in_view, informed_bound, iterated, qmdp
from pomdpcls.solvers._points.general.schedule import Schedule
from pomdpcls.solvers._points.general.solution import (
    BEFORE_FIRST_BACKUP,
    POMDPSolution,
    Progress,
    is_for,
    require_fit,
)

METHODS = ("guided", "pbvi", "qmdp")
MAX_HORIZON = 10_000
_LARGEST_VALUE = 1e30  # leaves float32 room for sums
_BLIND = (
    "this is the blind policy, which repeats one action whatever it observes: {} before the first backup, "
    "while the solver was compiling. Give it more time"
)


@dataclass(frozen=True, kw_only=True)
class PointBased:
    """Point-based value iteration that stops at a precision, at a time limit or on Ctrl-C.

    Parameters
    ----------
    time_limit : seconds, compilation included, or None for no limit
    precision : the gap between the bounds at which to stop
    horizon : the number of steps, or None for ever. That needs a discount below 1, or runs that end.
    terminal_values : what each state is worth when the horizon ends, in the model's own units
    method : "guided" samples beliefs along the best policy so far. The baselines are "pbvi", which expands
        beliefs as Pineau, Gordon and Thrun (2003) do, and "qmdp" (Littman, Cassandra and Kaelbling 1995).
    device : "cpu", "gpu", "gpu:1" and so on; by default, all devices of the kind that JAX prefers
    seed : on a CPU, a solve that stops at its precision gives the same result for the same seed
    """

    time_limit: float | None = 60.0
    precision: float = 1e-3
    horizon: int | None = None
    method: str = "guided"
    device: str | None = None
    seed: int = 0
    terminal_values: ArrayLike | None = None

    def __post_init__(self) -> None:
        Clock(self.time_limit)  # checks it
        if not self.precision >= 0:
            raise InputError(f"the precision must be at least 0, not {self.precision}")
        if self.horizon is not None:
            require_whole("the horizon", self.horizon, 1, MAX_HORIZON)
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}: choose from {', '.join(METHODS)}")
        require_whole("the seed", self.seed, 0)

    def solve(
        self,
        pomdp: POMDP,
        progress: Callable[[Progress], object] | None = None,
        *,
        start: POMDPSolution | AlphaVectors | None = None,
    ) -> POMDPSolution:
        """Solve a model. `progress` is called after each sweep.

        A solve goes on from `start` if that is a solution of the same problem, and ends no worse. Any other
        policy only shows it which beliefs to back up first.
        """
        clock, history = Clock(self.time_limit), list[Progress]()
        self._check(pomdp)
        devices = choose_devices(self.device)
        terminal = end_values(self.terminal_values, pomdp.shape[1], self.horizon)
        guide = start.policy if isinstance(start, POMDPSolution) else start
        if guide is not None:
            require_fit(guide, pomdp)
        same = start if isinstance(start, POMDPSolution) else None
        same = same if same and is_for(same, pomdp, self.horizon, terminal) else None
        earned, possible = (-np.inf, np.inf) if same is None else _as_rewards(pomdp, same.lower, same.upper)

        def report(lower: float, upper: float, vectors: int, last: bool = False) -> None:
            lower = max(lower, earned)
            # Bounds that have met can cross in their last bit.
            upper = max(lower, min(upper, possible))
            now = Progress(*_as_rewards(pomdp, lower, upper), vectors, clock.seconds)
            if last or not history or now.seconds > 1.01 * history[-1].seconds:
                history.append(now)
            if progress and not last:
                progress(now)

        # Idle BLAS threads spin, and would take a CPU's cores from the backups.
        threads = 1 if devices[0].platform == "cpu" else None
        with clock.listening(), threadpool_limits(threads, "blas"), jax.enable_x64(True):
            if self.method == "qmdp":
                settled(pomdp, self.horizon)  # refuses a belief without an open action
                earned = -np.inf
                policy, lower, upper, stopped = self._qmdp(
                    PlainProblem.of(pomdp, self.horizon, terminal), clock
                )
            else:
                reduction = reduced(pomdp, self.horizon, terminal, self.precision, devices, clock)
                layout, initial = lay_out(reduction.problem, reduction.regions), reduction.initial
                seed = Seed(layout, initial, None if reduction.copy else guide, same is not None, self.seed)
                schedule = Schedule(seed, self.method == "guided", self.precision, devices, clock, self.seed)
                stopped = schedule.run(possible, report)
                lower, upper = schedule.lower.value, schedule.upper.value
                policy = reduction.restored(as_policy(schedule.lower.plans(), layout, initial))
                policy = same.policy if same is not None and earned > lower else policy
                informed = schedule.lower.sweeps or (same and not same.stopped.endswith(BEFORE_FIRST_BACKUP))
                if not informed and stopped != "precision":
                    stopped += BEFORE_FIRST_BACKUP
                    warn(_BLIND.format("Ctrl-C came" if clock.interrupted else "the time limit ended"))
        report(lower, upper, len(policy.actions), last=True)
        lower, upper, _, seconds = history[-1]
        ends = None if self.terminal_values is None else terminal
        return POMDPSolution(policy, lower, upper, seconds, stopped, pomdp, tuple(history), ends, self.method)

    def _check(self, pomdp: POMDP) -> None:
        if not isinstance(pomdp, POMDP):
            raise InputError(
                "PointBased solves a POMDP; for an MDP use ValueIteration, and for a fitted model PBVI"
            )
        if self.horizon is None and pomdp.discount == 1 and self.method == "qmdp":
            raise InputError(
                "QMDP may never reach a goal, so without a discount give a horizon (--horizon STEPS)"
            )
        if (self.horizon or 1) * pomdp.observations.size > MAX_CELLS:
            raise InputError(
                f"a horizon of {self.horizon} is past the size limit: for this model it can be at most "
                f"{MAX_CELLS // pomdp.observations.size}"
            )
        if abs(pomdp.rewards).max() > _LARGEST_VALUE / (self.horizon or 1 / ((1 - pomdp.discount) or 1e-9)):
            raise InputError(f"totals could pass {_LARGEST_VALUE:g}: give the rewards in larger units")

    def _qmdp(self, problem: PlainProblem, clock: Clock) -> tuple[AlphaVectors, float, float, str]:
        """QMDP's vectors promise too much: its lower bound is the worst that can follow its first action."""
        tolerance, (probabilities, starts) = (
            self.precision * settings.INFORMED_TOLERANCE,
            problem.model.starts,
        )
        best = iterated(problem, qmdp(problem), tolerance, clock, above=True)
        worst = iterated(problem, in_view(problem, lambda values: values.min(axis=0)), tolerance, clock)
        informed, stages = informed_bound(problem, tolerance, clock), best.stages[: problem.horizon]
        steps, actions = np.indices((len(stages), problem.actions)).reshape(2, -1)
        when = steps if problem.horizon else None
        policy = AlphaVectors(np.concatenate(stages), actions, None, when, problem.model.allowed)
        lower = probabilities @ (starts * worst.stages[0][policy(starts)]).sum(axis=1)
        done = best.converged and worst.converged and informed.converged
        stopped = "done" if done else "interrupt" if clock.interrupted else "time limit"
        return policy, float(lower), problem.at_start(informed.stages[0]), stopped


def _as_rewards(pomdp: POMDP, lower: float, upper: float) -> tuple[float, float]:
    """Turn bounds on costs into bounds on rewards, or back."""
    return (lower, upper) if pomdp.values == "reward" else (0.0 - upper, 0.0 - lower)

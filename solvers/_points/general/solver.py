"""An anytime solver for any POMDP: a policy, and true bounds on the optimal value."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from pomdpcls._base import Clock, InputError, require_whole, warn
from pomdpcls._base.devices import Devices, choose_devices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.solvers._points.general.lower import LowerBound
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.pomdp import HostPOMDP
from pomdpcls.solvers._points.general.search import Search, expansions

METHODS = ("guided", "pbvi", "qmdp")
MAX_HORIZON = 10_000
_LARGEST_VALUE = 1e30  # leaves float32 room for sums
_BLIND = (
    "this is the blind policy, which repeats one action whatever it observes: {} before the first round, "
    "while the solver was compiling. Give it more time"
)


class Progress(NamedTuple):
    """How far a solve has come."""

    lower: float
    upper: float
    vectors: int
    seconds: float


@dataclass(frozen=True)
class POMDPSolution:
    """A policy, and bounds on the optimal value at the start belief, in the model's own units.

    The policy earns at least `lower` or, in a cost model, pays at most `upper`.
    """

    policy: AlphaVectors
    lower: float
    upper: float
    seconds: float  # compilation included
    stopped: str  # "precision", "time limit", "interrupt", "memory limit", or "done" for QMDP


@dataclass(frozen=True, kw_only=True)
class PointBased:
    """Point-based value iteration that stops at a precision, at a time limit or on Ctrl-C.

    Parameters
    ----------
    time_limit : seconds, compilation included, or None for no limit
    precision : the gap between the bounds at which to stop
    horizon : the number of steps, or None for ever, which needs a discount below 1
    method : "guided" samples beliefs along the best policy so far. The baselines are "pbvi", which expands
        beliefs as Pineau, Gordon and Thrun (2003) do, and "qmdp" (Littman, Cassandra and Kaelbling 1995).
    device : "cpu", "gpu", "gpu:1" and so on; by default, all devices of the kind that JAX prefers
    seed : a solve that stops at its precision gives the same result for the same seed
    """

    time_limit: float | None = 60.0
    precision: float = 1e-3
    horizon: int | None = None
    method: str = "guided"
    device: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        Clock(self.time_limit)  # checks it
        if not self.precision >= 0:
            raise InputError(f"the precision must be at least 0, not {self.precision}")
        if self.horizon is not None:
            require_whole("the horizon", self.horizon, 1, MAX_HORIZON)
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}: choose from {', '.join(METHODS)}")
        require_whole("the seed", self.seed, 0)

    def solve(self, pomdp: POMDP, progress: Callable[[Progress], object] | None = None) -> POMDPSolution:
        """Solve a model. `progress` is called after each round."""
        clock = Clock(self.time_limit)
        self._check(pomdp)
        devices = choose_devices(self.device)

        def in_units(lower: float, upper: float) -> tuple[float, float]:
            upper = max(lower, upper)  # bounds that have met can cross in their last bit
            return (lower, upper) if pomdp.values == "reward" else (0.0 - upper, 0.0 - lower)

        def report(lower: float, upper: float, vectors: int) -> None:
            if progress:
                progress(Progress(*in_units(lower, upper), vectors, clock.seconds))

        # Idle BLAS threads spin, and would take a CPU's cores from the backups.
        threads = 1 if devices[0].platform == "cpu" else None
        with clock.listening(), threadpool_limits(threads, "blas"), jax.enable_x64(True):
            problem = HostPOMDP(pomdp, self.horizon)
            if self.method == "qmdp":
                policy, lower, upper = self._qmdp(problem, clock)
                stopped = (
                    ("interrupt" if clock.interrupted else "time limit") if problem.cut_short else "done"
                )
            else:
                plans, upper, stopped = self._point_based(problem, devices, clock, report)
                policy, lower = plans.policy(), plans.value
                if not plans.rounds and stopped != "precision":
                    warn(_BLIND.format("Ctrl-C came" if clock.interrupted else "the time limit ended"))
        return POMDPSolution(policy, *in_units(lower, upper), clock.seconds, stopped)

    def _check(self, pomdp: POMDP) -> None:
        if self.horizon is None and pomdp.discount == 1:
            raise InputError(
                "the discount is 1, so the total may be infinite: give a horizon (--horizon STEPS)"
            )
        if (self.horizon or 1) * pomdp.observations.size > MAX_CELLS:
            raise InputError(
                f"a horizon of {self.horizon} is past the size limit: for this model it can be at most "
                f"{MAX_CELLS // pomdp.observations.size}"
            )
        if abs(pomdp.rewards).max() > _LARGEST_VALUE / (self.horizon or 1 / (1 - pomdp.discount)):
            raise InputError(f"totals could pass {_LARGEST_VALUE:g}: give the rewards in larger units")

    def _bound(self, problem: HostPOMDP, clock: Clock, *steps: Callable, side: int = 1) -> list[np.ndarray]:
        """The (A, S) values of the last of `steps` at each stage; each is a first guess for the next."""
        if problem.horizon:
            return problem.stages(steps[-1])
        values = None
        for step in steps:
            guess, values = values, problem.iterate(step, side, self.precision / 10, clock, values)
            values = values if guess is None else np.minimum(guess, values)
        return [np.asarray(values)]

    def _qmdp(self, problem: HostPOMDP, clock: Clock) -> tuple[AlphaVectors, float, float]:
        """QMDP's vectors promise too much: its lower bound is the worst that can follow its first action."""
        stages, actions = self._bound(problem, clock, problem.mdp_step), np.arange(problem.actions)
        steps = np.repeat(np.arange(len(stages)), len(actions)) if problem.horizon else None
        policy = AlphaVectors(np.concatenate(stages), np.tile(actions, len(stages)), steps=steps)
        worst = self._bound(problem, clock, problem.worst_step, side=-1)[0][policy(problem.start)]
        informed = self._bound(problem, clock, problem.mdp_step, problem.informed_step)[0]
        return policy, float(worst @ problem.start), float((informed @ problem.start).max())

    def _point_based(
        self, problem: HostPOMDP, devices: Devices, clock: Clock, report: Callable[[float, float, int], None]
    ) -> tuple[LowerBound, float, str]:
        """The device raises the lower bound, round by round, while the host lowers the upper."""
        lower = LowerBound(problem, devices, clock, self.precision, self.seed, self.method == "guided")
        compiling = _in_background(lower.compile)
        informed = self._bound(problem, clock, problem.mdp_step, problem.informed_step)
        upper, sweeps = (
            Search(problem, lower, informed, clock, self.seed),
            expansions(problem, clock, self.seed),
        )
        while not (ending := self._ending(lower, upper.value, clock)) and not wait([compiling], 0.02).done:
            report(lower.value, upper.value, lower.size)
        if not ending:
            compiling.result()
            lower.aim_at(informed)
        while not ending:
            if not lower.walking and not lower.is_busy:
                lower.suggest(next(sweeps))
            gap = upper.value - lower.value
            upper.tighten(seconds=lower.begin_rounds(gap))
            lower.end_rounds(gap)
            report(lower.value, upper.value, lower.size)
            ending = self._ending(lower, upper.value, clock)
        if ending == "precision" and lower.walking and lower.rounds:
            spare = self._goal(upper.value) - (upper.value - lower.value)
            lower.iterate_policy(self.precision / 100, loss=min(spare, self.precision / 100))
        return lower, upper.value, ending

    def _goal(self, upper: float) -> float:
        return max(0.999 * self.precision, 1e-12 * abs(upper))

    def _ending(self, lower: LowerBound, upper: float, clock: Clock) -> str:
        """Say why the solve must end, if it must."""
        if upper - lower.value <= self._goal(upper):
            return "precision"
        if lower.is_full:
            return "memory limit"
        return "interrupt" if clock.interrupted else "time limit" if clock.spent() else ""


def _in_background(job: Callable[[], None]) -> Future[None]:
    """Compiling cannot be cut short, so it runs beside the first bounds, and the time limit need not wait."""
    worker = ThreadPoolExecutor(1)
    future = worker.submit(job)
    worker.shutdown(wait=False)
    return future

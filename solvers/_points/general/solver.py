"""An anytime solver for any POMDP: a policy, and true bounds on the optimal value."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from pomdpcls._base import Clock, InputError, require_whole, warn
from pomdpcls._base.devices import Devices, choose_devices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._points.general.block_layout import lay_out
from pomdpcls.solvers._points.general.lower import LowerBound
from pomdpcls.solvers._points.general.opening import opening_of
from pomdpcls.solvers._points.general.openness import setting_of
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.pomdp import HostPOMDP
from pomdpcls.solvers._points.general.search import Search, expansions
from pomdpcls.solvers._points.general.seed import Seed
from pomdpcls.solvers._points.general.solution import POMDPSolution, Progress, is_for, require_fit
from pomdpcls.solvers._points.general.supports import for_originals

METHODS = ("guided", "pbvi", "qmdp")
MAX_HORIZON = 10_000
_LARGEST_VALUE = 1e30  # leaves float32 room for sums
_MOST_INFORMED = 5 * 10**7  # products in a step of the informed bound; a larger model goes without it
_BLIND = (
    "this is the blind policy, which repeats one action whatever it observes: {} before the first round, "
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
    seed : a solve that stops at its precision gives the same result for the same seed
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
        """Solve a model. `progress` is called after each round.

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
            model, habit, copy = setting_of(pomdp, self.horizon)
            if self.method == "qmdp":
                problem, earned = HostPOMDP(pomdp, self.horizon, terminal), -np.inf
                policy, lower, upper = self._qmdp(problem, clock)
                late = "interrupt" if clock.interrupted else "time limit"
                stopped = late if problem.cut_short else "done"
            else:
                problem = HostPOMDP(model, self.horizon, terminal if copy is None else terminal[copy.origins])
                opening = opening_of(problem, habit, self.precision, devices, clock)
                seed = Seed(lay_out(problem), opening, None if copy else guide, same is not None, self.seed)
                plans, upper, stopped = self._point_based(seed, possible, devices, clock, report)
                policy, lower = plans.policy(), plans.value
                policy = policy if copy is None else for_originals(policy, copy, pomdp)
                policy = same.policy if same is not None and earned > lower else policy
                if not plans.rounds and stopped != "precision" and same is None:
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

    def _bound(
        self, problem: HostPOMDP, clock: Clock, *steps: Callable, side: int = 1, spare: Callable = bool
    ) -> list[np.ndarray]:
        """The (A, S) values of the last of `steps` at each stage; each is a first guess for the next."""
        if problem.horizon:
            return problem.stages(steps[-1])
        values = None
        for step in steps:
            guess, values = values, problem.iterate(step, side, self.precision / 10, clock, values, spare)
            values = values if guess is None else np.minimum(guess, values)
        return [np.asarray(values)]

    def _informed(self, problem: HostPOMDP, clock: Clock, spare: Callable = bool) -> list[np.ndarray]:
        affordable = problem.actions * problem.observations.size <= _MOST_INFORMED
        steps = problem.mdp_step, *[problem.informed_step] * affordable
        return self._bound(problem, clock, *steps, spare=spare)

    def _qmdp(self, problem: HostPOMDP, clock: Clock) -> tuple[AlphaVectors, float, float]:
        """QMDP's vectors promise too much: its lower bound is the worst that can follow its first action."""
        stages = self._bound(problem, clock, problem.mdp_step)[: problem.horizon]
        steps, actions = np.indices((len(stages), problem.actions)).reshape(2, -1)
        policy = AlphaVectors(
            np.concatenate(stages), actions, None, steps if problem.horizon else None, problem.model.allowed
        )
        worst = self._bound(problem, clock, problem.worst_step, side=-1)[0][policy(problem.starts)]
        lower = problem.chances @ (problem.starts * worst).sum(axis=1)
        return policy, float(lower), problem.at_start(self._informed(problem, clock)[0])

    def _point_based(
        self,
        seed: Seed,
        known: float,
        devices: Devices,
        clock: Clock,
        report: Callable[[float, float, int], None],
    ) -> tuple[LowerBound, float, str]:
        """The device raises the lower bound, round by round, while the host lowers the upper from `known`."""
        lower, layout = LowerBound(seed, devices, clock, self.seed, self.method == "guided"), seed.layout
        compiling = _in_background(lower.compile)
        informed = layout.by_block(self._informed(layout.problem, clock, lambda: not compiling.done()))
        upper, sweeps = Search(lower, informed, clock, self.seed), expansions(layout, clock, self.seed)
        upper.value = min(upper.value, known)
        while not (ending := self._ending(lower, upper.value, clock)) and not wait([compiling], 0.02).done:
            report(lower.value, upper.value, lower.size)
        if not ending:
            compiling.result()
            lower.aim_at(informed)
            lower.suggest(seed.layers[::-1])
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


def _as_rewards(pomdp: POMDP, lower: float, upper: float) -> tuple[float, float]:
    """Turn bounds on costs into bounds on rewards, or back."""
    return (lower, upper) if pomdp.values == "reward" else (0.0 - upper, 0.0 - lower)


def _in_background(job: Callable[[], None]) -> Future[None]:
    """Compiling cannot be cut short, so it runs beside the first bounds, and the time limit need not wait."""
    worker = ThreadPoolExecutor(1)
    future = worker.submit(job)
    worker.shutdown(wait=False)
    return future

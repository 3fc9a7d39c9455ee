"""An anytime point-based solver for any POMDP: PBVI's backups below, and HSVI's upper bound above.

`routes` sends staged models to `dense`, which tries other small ones first too. For the rest, `reduction`
turns the model into a plain problem, `layout` puts its states into blocks, and `schedule` runs the `lower`
and the `upper` bound on them. The numbers are in `settings`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import Clock, InputError, require_whole, warn
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import MAX_CELLS, MAX_HORIZON
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._points.general.job import Bounded, Job
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.routes import solved, solved_together
from pomdpcls.solvers._points.general.solution import (
    BEFORE_FIRST_BACKUP,
    POMDPSolution,
    Progress,
    as_rewards,
    is_for,
    require_fit,
)

METHODS = ("guided", "exact", "pbvi", "qmdp")
_LARGEST_VALUE = 1e30  # leaves float32 room for sums
_BLIND = (
    "this is the blind policy, which repeats one action whatever it observes: {} before the first backup, "
    "while the solver was starting. Give it more time"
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
    method : "guided" samples beliefs along the best policy so far. "exact" is incremental pruning, which is
        right at every belief of a small model. The baselines are "pbvi", which expands beliefs as Pineau,
        Gordon and Thrun (2003) do, and "qmdp" (Littman, Cassandra and Kaelbling 1995).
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
        beliefs: ArrayLike | None = None,
        limits: Mapping[Any, float] | None = None,
    ) -> POMDPSolution:
        """Solve a model. `progress` is called after each sweep.

        A solve goes on from `start` if that is a solution of the same problem, and ends no worse. Any other
        policy only shows it which beliefs to back up first. The policy is also made good at the `beliefs`
        (N, S). `limits` gives the most expected uses of some actions, as `POMDP.evaluate` counts them.
        """
        horizon, terminal = self._run_of(pomdp)
        own = None if beliefs is None else pomdp._beliefs(beliefs, "beliefs")  # noqa: SLF001
        if limits:
            from pomdpcls.solvers._points.general.limits import solve_within

            if start is not None or self.method == "qmdp":
                raise InputError("a solve within limits takes no start, and needs a method other than qmdp")
            return solve_within(self, pomdp, (horizon, terminal), limits, own, progress)
        clock, history = Clock(self.time_limit), list[Progress]()
        guide = start.policy if isinstance(start, POMDPSolution) else start
        if guide is not None:
            require_fit(guide, pomdp)
        same = start if isinstance(start, POMDPSolution) and is_for(start, pomdp, horizon, terminal) else None
        earlier = _as_bounded(same) if same and self.method != "qmdp" else None

        def report(lower: float, upper: float, vectors: int, last: bool = False) -> None:
            if earlier and not last:
                lower, upper = max(lower, earlier.lower), min(upper, earlier.upper)
            # Bounds that have met can cross in their last bit.
            now = Progress(*as_rewards(pomdp, lower, max(lower, upper)), vectors, clock.seconds)
            if last or not history or now.seconds > 1.01 * history[-1].seconds:
                history.append(now)
            if progress and not last:
                progress(now)

        earned = earlier.lower if earlier else -np.inf
        job = Job(pomdp, horizon, terminal, self.precision, clock, self.seed, report, own, earned)
        with clock.listening():
            found = solved(job, self.method, self.device, guide, earlier)
        if found.is_blind and found.stopped != "precision":
            found = found._replace(stopped=found.stopped + BEFORE_FIRST_BACKUP)
            warn(_BLIND.format("Ctrl-C came" if clock.interrupted else "the time limit ended"))
        report(found.lower, found.upper, len(found.policy.actions), last=True)
        return self._solution(pomdp, found, history)

    def solve_many(self, models: Iterable[POMDP]) -> list[POMDPSolution]:
        """Solve models of one shape, such as the draws of a sensitivity analysis. The time limit is for all.

        Small ones with a horizon are solved together in one compiled program, on any device. Others, and any
        that this leaves short of the precision, are solved one by one.
        """
        clock, models = Clock(self.time_limit), list(models)
        runs = list(map(self._run_of, models))
        kinds = [(model.shape, model.horizon, model.observations.ndim, len(model.views)) for model in models]
        if odd := [number for number, kind in enumerate(kinds) if kind != kinds[0]]:
            raise InputError(
                f"the models must have one shape, and number {odd[0]} is {models[odd[0]]}, not {models[0]}"
            )
        solutions: list[Any] = [None] * len(models)
        jobs = [
            Job(m, *run, self.precision, clock, self.seed, _unheard)
            for m, run in zip(models, runs, strict=True)
        ]
        with clock.listening():
            together = solved_together(jobs, self.method, self.device)
        for number, (model, found) in enumerate(zip(models, together, strict=False)):
            bounds = as_rewards(model, found.lower, max(found.lower, found.upper))
            now = Progress(*bounds, len(found.policy.actions), clock.seconds / len(models))
            solutions[number] = self._solution(model, found, [now])
        left = [number for number, done in enumerate(solutions) if not done or done.stopped != "precision"]
        for turn, number in enumerate(left):
            share = 0 if clock.interrupted else (clock.limit - clock.seconds) / (len(left) - turn)
            solver = replace(self, time_limit=max(share, 1e-9))
            solutions[number] = solver.solve(models[number], start=solutions[number])
            if solutions[number].stopped.startswith("interrupt"):
                clock.limit = 0
        return solutions

    def _solution(self, pomdp: POMDP, found: Bounded, history: list[Progress]) -> POMDPSolution:
        lower, upper, _, seconds = history[-1]
        ends = None if self.terminal_values is None and not pomdp.horizon else self._run_of(pomdp)[1]
        return POMDPSolution(
            found.policy, lower, upper, seconds, found.stopped, pomdp, tuple(history), ends, self.method
        )

    def _run_of(self, pomdp: POMDP) -> tuple[int | None, Floats]:
        """Check a model, and return the horizon and the terminal values for which to solve it."""
        if not isinstance(pomdp, POMDP):
            raise InputError(
                "PointBased solves a POMDP; for an MDP use ValueIteration, and for a fitted model PBVI"
            )
        horizon, terminal = pomdp.horizon or self.horizon, pomdp.terminal_values
        if abs(pomdp.rewards).max() > _LARGEST_VALUE / (horizon or 1 / ((1 - pomdp.discount) or 1e-9)):
            raise InputError(f"totals could pass {_LARGEST_VALUE:g}: give the rewards in larger units")
        if terminal is not None:
            if self.horizon not in (None, horizon) or self.terminal_values is not None:
                raise InputError(
                    f"a staged model has its own {horizon} steps and terminal values; give neither"
                )
            if self.method not in ("guided", "exact"):
                raise InputError(f"a staged model is solved by the method guided or exact, not {self.method}")
            return horizon, terminal
        if horizon is None and pomdp.discount == 1 and self.method == "qmdp":
            raise InputError(
                "QMDP may never reach a goal, so without a discount give a horizon (--horizon STEPS)"
            )
        if (horizon or 1) * pomdp.observations.size > MAX_CELLS:
            raise InputError(
                f"a horizon of {horizon} is past the size limit: for this model it can be at most "
                f"{MAX_CELLS // pomdp.observations.size}"
            )
        return horizon, end_values(self.terminal_values, pomdp.shape[1], horizon)


def _as_bounded(solution: POMDPSolution) -> Bounded:
    assert solution.model is not None
    bounds = as_rewards(solution.model, solution.lower, solution.upper)
    return Bounded(solution.policy, *bounds, "", solution.stopped.endswith(BEFORE_FIRST_BACKUP))


def _unheard(lower: float, upper: float, vectors: int) -> None:
    pass

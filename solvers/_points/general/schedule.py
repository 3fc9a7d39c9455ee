"""What is done when: the device raises the lower bound, sweep by sweep, while the host lowers the upper.

A sweep simulates some runs of the policy so far, backs up the beliefs that they met from the last step to the
first, and retires the plans that have been idle longest. The beliefs of HSVI's trials are backed up too.
"""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait

import jax

from pomdpcls._base.devices import Devices
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.job import Job
from pomdpcls.solvers._points.general.layout import Layer
from pomdpcls.solvers._points.general.lower.bound import LowerBound
from pomdpcls.solvers._points.general.lower.compaction import can_be_tied, compacted
from pomdpcls.solvers._points.general.lower.controller import as_controller
from pomdpcls.solvers._points.general.lower.expansion import expansions
from pomdpcls.solvers._points.general.lower.plans import Plans, value_at_start
from pomdpcls.solvers._points.general.lower.seed import Seed
from pomdpcls.solvers._points.general.lower.shape import choose_shape
from pomdpcls.solvers._points.general.pace import Pace
from pomdpcls.solvers._points.general.reduction.values import informed_bound
from pomdpcls.solvers._points.general.upper.bound import UpperBound

_POLLING = 0.02  # seconds between looks at the clock while the sweep compiles


class Schedule:
    """One solve. Unless it is `walking`, the beliefs are those of PBVI's expansion."""

    upper: UpperBound

    def __init__(self, seed: Seed, walking: bool, job: Job, devices: Devices) -> None:
        self._seed, self._layout, self._problem = seed, seed.layout, seed.layout.problem
        self._walking, self._job, self._clock = walking, job, job.clock
        shape = choose_shape(seed.layout, devices, job.clock.limit, walking, len(seed.plans.blocks))
        self.lower, self._given = LowerBound(seed, shape, devices, job.seed), deque[Layer]()
        self._belief_cutoff = settings.NARROW_CUTOFF if shape.width else settings.BELIEF_CUTOFF
        self._stalls, self._is_full, self._next_look = 0, False, 1
        self._next_attempt = self._wait = settings.FIRST_POLICY_ITERATION

    def run(self, known: float) -> str:
        """Close the bounds, of which the upper is `known` already, and return why that ended."""
        lower, layout, clock, report = self.lower, self._layout, self._clock, self._job.report
        # Compiling cannot be cut short, so it runs beside the first bounds, and the time limit need not wait.
        compiling = (worker := ThreadPoolExecutor(1)).submit(self.compile)
        worker.shutdown(wait=False)
        tolerance = self._job.precision * settings.INFORMED_TOLERANCE
        informed = layout.by_block(
            informed_bound(self._problem, tolerance, clock, lambda: not compiling.done()).stages
        )
        upper = self.upper = UpperBound(layout, informed, known, lower, clock, self._job.seed)
        while not (ending := self._ending()) and not wait([compiling], _POLLING).done:
            report(lower.value, upper.value, lower.size)
        if ending:
            return ending
        compiling.result()
        delays, expanded = self._seed.initial.delay_penalties, expansions(layout, clock, self._job.seed)
        lower.aim_at(informed if delays is None else informed + layout.by_block([delays]))
        self._spread = max(informed.max() - self._seed.initial.values[0].min(), 1e-300)
        self._suggest(self._seed.layers[::-1])
        while not ending:
            if not self._walking and self._has_room:
                self._suggest(next(expanded))
            self.take_turn(upper.value - lower.value)
            report(lower.value, upper.value, lower.size)
            ending = self._ending()
        return ending

    def result(self, ending: str) -> tuple[Plans, float]:
        """Return the finished policy's plans, and what they earn."""
        lower, upper, job = self.lower, self.upper.value, self._job
        if ending == "precision" and lower.sweeps:
            loss = job.precision * settings.FINAL_LOSS
            self._iterate_policy(loss, min(loss, job.goal(upper) - (upper - lower.value)))
        plans, job.clock.reserve = lower.plans(), 0.0
        plans = compacted(plans, self._layout, upper, job)
        return plans, value_at_start(plans, self._layout)

    def _ending(self) -> str:
        """Say why the solve must end, if it must."""
        ending = self._job.ending(self.lower.value, self.upper.value)
        return "memory limit" if self._is_full and ending != "precision" else ending

    def compile(self) -> None:
        """Put the problem on the device, and compile the sweep."""
        with jax.enable_x64(True):
            self.lower.load()
            self._measure()
        self._compiling = self._clock.seconds

    def _measure(self) -> None:
        """Compile the sweep for the lower bound's shape; on an accelerator, time it too."""
        for _ in range(2 if self.lower.shape.accelerated else 1):
            began, layers = self._clock.seconds, self.lower.idle()
        self._shaped = self._clock.seconds
        self._pace = Pace(self._layout, self.lower.shape, (self._shaped - began) / layers)

    def _suggest(self, layers: Iterable[Layer]) -> None:
        """Have beliefs backed up in the next sweeps. They come by step, the last step first."""
        size = self.lower.shape.given
        for layer in layers:
            self._given += [layer.take(slice(n, n + size)) for n in range(0, len(layer.blocks), size)]

    @property
    def _has_room(self) -> bool:
        """Whether the next sweep can take all the beliefs that were suggested."""
        return len(self._given) < self.lower.shape.depth

    def take_turn(self, gap: float) -> None:
        """Send sweeps to the device, run trials for as long as those take, and see to the results."""
        lower, clock = self.lower, self._clock
        if self._stalls > settings.STALLS_FOR_FLOAT64:
            self._sharpen(gap / (2 * self._problem.span * self._spread))
        began, before, layers = clock.seconds, lower.value, 0
        most = int(min(self._pace.layers_within((clock.limit - began) / 2), lower.shape.depth)) - 1
        while not layers or (lower.shape.accelerated and layers * self._pace.layer_seconds < settings.TURN):
            steps = min(self._steps(), most) if self._walking else 0
            room = steps if self._walking and not self._stalls else most
            given = [self._given.popleft() for _ in range(min(len(self._given), room))]
            layers += (last := lower.begin_sweep(steps, given, gap, self._belief_cutoff))
        sending, share = (
            clock.seconds - began,
            settings.STALLED_SHARE if self._stalls > settings.STALLS_FOR_UPPER else 1,
        )
        for trial in self.upper.tighten(layers * self._pace.layer_seconds * share):
            if self._walking and self._has_room:
                self._suggest(trial)
        waited, added = lower.is_working, lower.end_sweeps()
        self._pace.note(layers, sending, clock.seconds - began, waited)
        self._stalls = 0 if lower.value - before >= settings.PROGRESS * gap else self._stalls + 1
        if lower.sweeps >= self._next_look or lower.size + 2 * added > lower.shape.archive:
            self._look(gap)
        another_turn = min(clock.seconds - began, clock.limit / 10)
        clock.reserve = lower.size * sum(self._layout.shape[1:]) / settings.FETCHING + another_turn
        if can_be_tied(self._problem) and lower.size >= settings.FEWEST_COMPACTED:
            least = settings.COMPACTING_WIDTH * min(len(self._layout.nexts), settings.COMPACTING_BLOCKS)
            cells = lower.size * max(self._layout.width, least)
            clock.reserve += min(cells / settings.COMPACTING, settings.COMPACTING_SHARE * clock.limit)
        self._grow(last)

    def _steps(self) -> int:
        """Return how far to walk: about the effective horizon."""
        if self._problem.horizon:
            return self._problem.horizon - 1
        spans = settings.WIDE_WALK_SPANS if self.lower.shape.wide else settings.WALK_SPANS
        return round(
            min(spans * self._problem.span, settings.FIRST_WALK + settings.DEEPENING * self.lower.sweeps)
        )

    def _look(self, gap: float) -> None:
        """Free idle plans, and try policy iteration if it is due. It is dear: a failure doubles the wait."""
        lower, spacing = self.lower, int(self.lower.sweeps * settings.LOOK_SPACING)
        self._next_look = lower.sweeps + 1 + (lower.sweeps if lower.shape.wide else spacing)
        lower.look()
        if lower.sweeps >= self._next_attempt:
            self._wait = (
                settings.POLICY_ITERATION_WAIT + spacing if self._iterate_policy(gap) else 2 * self._wait
            )
            self._next_attempt = lower.sweeps + self._wait
        self._is_full = lower.size > settings.FULL * lower.shape.archive

    def _iterate_policy(self, gap: float, loss: float = 0.0) -> bool:
        """Replace the plans by a small controller, unless that loses more than `loss` at the start."""
        lower, problem = self.lower, self._problem
        simple = len(self._layout.nexts) == 1 and can_be_tied(problem) and self._job.beliefs is None
        cells = lower.shape.pool * problem.plan_cells * problem.span
        if not (simple and self._walking and cells <= settings.POLICY_ITERATION_CELLS * (1 + lower.sweeps)):
            return False
        found = as_controller(
            self._layout, *lower.in_use(), lower.value - loss, settings.MARGIN * gap, self._clock
        )
        if found is not None:
            lower.replace(found)
        return found is not None

    def _sharpen(self, gain: float) -> None:
        """Keep more states, and switch to float64, once float32 cannot resolve a backup's relative gain."""
        shape, clock = self.lower.shape, self._clock
        if gain < self._belief_cutoff:
            self._belief_cutoff = settings.BELIEF_CUTOFF
        if (
            shape != shape.exact()
            and gain < shape.resolution
            and clock.seconds + 2 * self._compiling < clock.limit
        ):
            self.lower.reshape(shape.exact())
            self._measure()

    def _grow(self, layers: int) -> None:
        """Enlarge a crowded pool, if the solve is long enough to repay compiling again and slower sweeps."""
        shape, now = self.lower.shape, self._clock.seconds
        factor = min(shape.growth, settings.GROWTH)
        pause = self._compiling + factor * layers * self._pace.layer_seconds
        due = (
            now - self._shaped > self._compiling and now + settings.GROWTH_PAUSES * pause < self._clock.limit
        )
        if factor > 1 and due and self.lower.share_in_use(layers) > settings.CROWDED:
            self.lower.reshape(shape._replace(pool=shape.pool * factor, growth=shape.growth // factor))
            self._measure()

"""Closing the two bounds on the host, in rounds that grow. Work is counted, so a seed fixes the result."""

import itertools
from functools import partial

import numpy as np

from pomdpcls._base.arrays import Floats
from pomdpcls.solvers._points.backup import action_values, among
from pomdpcls.solvers._points.general import settings
from pomdpcls.solvers._points.general.dense.grid import BeliefGrid
from pomdpcls.solvers._points.general.dense.induction import Induction, spread
from pomdpcls.solvers._points.general.dense.iteration import PointIteration
from pomdpcls.solvers._points.general.dense.problem import DenseProblem
from pomdpcls.solvers._points.general.job import Bounded, Job
from pomdpcls.solvers._points.general.reduction.values import iterated
from pomdpcls.solvers._points.general.upper.bound import UpperBound


def informed_by_step(problem: DenseProblem, job: Job) -> Floats:
    """Return the fast informed bound (blocks, A, S), which is the backup at the corners (Hauskrecht 2000).

    A large model gets QMDP's.
    """
    corners, cells = np.eye(problem.states), problem.actions * problem.slots * problem.states**2
    is_large = cells * (problem.horizon or settings.HOST_INFORMED_SWEEPS) > settings.MOST_CORNER_CELLS

    def step(values: Floats, number: int = 0) -> Floats:
        dynamics = problem.steps[number]
        if not is_large:
            return action_values(dynamics, corners, among(values))[0].T
        ahead = (dynamics.transitions @ values.max(axis=0)).reshape(problem.actions, -1, problem.states)
        return dynamics.rewards[0] + problem.discount * ahead.sum(axis=1)

    if not problem.horizon:
        tolerance, first = job.precision * settings.INFORMED_TOLERANCE, problem.tables.rewards[0]
        sweeps = np.inf if is_large else settings.HOST_INFORMED_SWEEPS
        return np.array(
            iterated(problem, step, tolerance, job.clock, first, above=True, sweeps=sweeps).stages
        )
    stages = [np.tile(problem.terminal, (problem.actions, 1))]
    for number in reversed(range(problem.horizon)):
        stages.append(step(stages[-1], number))
    return np.array(stages[::-1])


class HorizonRounds:
    """Backward induction below; above, Lovejoy's grid and then HSVI's trials."""

    def __init__(self, problem: DenseProblem, job: Job) -> None:
        self._problem, self._job, self.random = problem, job, np.random.default_rng(job.seed)
        self.lower, self._informed = Induction(problem, self.random), informed_by_step(problem, job)
        self.upper = problem.at_start(self._informed[0])
        self.own = problem.first_beliefs[:0] if job.beliefs is None else job.beliefs[:, problem.live]
        self.met, self.weights = problem.first_beliefs + 1e-300, problem.start_probabilities
        self.grid_points = settings.FIRST_GRID

    def run(self, rounds: float = np.inf, first: int = settings.FIRST_SPREAD) -> Bounded:
        """Go on until the job ends, or for so many rounds, the `first` with up to so many beliefs."""
        problem, job, lower, trials = self._problem, self._job, self.lower, None
        tried = [self.own[:0]] * len(problem.steps)
        cells = len(problem.steps) * problem.states * problem.actions * problem.slots
        most = max(
            settings.PILOT_SPREAD, settings.MOST_POLICY_CELLS // (8 * len(problem.steps) * problem.all_states)
        )
        first = int(np.clip(np.sqrt(settings.FIRST_PASS_WORK / cells), settings.PILOT_SPREAD, first))
        self._improve(settings.PILOT_SPREAD, tried)
        for turn in itertools.count():
            if ending := job.clock.expired() and job.ending(lower.value, self.upper):
                break
            count = min(first * 2**turn, most, settings.MOST_SPREAD)
            met, weights = lower.met(count // 8)
            self.met, self.weights = np.concatenate(met) + 1e-300, np.concatenate(weights)
            self._improve(count, list(map(np.concatenate, zip(met, tried, strict=True))))
            self._interpolate(turn)
            if not job.ending(lower.value, self.upper):
                trials = trials or UpperBound(problem, self._informed, self.upper, lower, job.clock, job.seed)
                tried = self._try(trials, settings.FIRST_TRIALS * 2 ** min(turn, settings.TRIAL_DOUBLINGS))
            job.report(lower.value, self.upper, lower.size)
            if (ending := job.ending(lower.value, self.upper)) or turn + 1 >= rounds:
                break
        return Bounded(problem.policy(lower.stages), lower.value, self.upper, ending or "", not lower.passes)

    def _improve(self, count: int, by_step: list[Floats]) -> None:
        anywhere = spread(self.met, self.weights, settings.SPREAD_CHOICE * count, self.random)
        by_step = [np.concatenate([self.own, beliefs]) for beliefs in by_step]
        self.lower.improve(
            anywhere, count, by_step, self._job.precision * settings.FINAL_LOSS, self._job.clock
        )

    def _interpolate(self, turn: int) -> None:
        """Bound the value on a finer grid, while that is likely to reach the precision or to come nearer."""
        problem, job = self._problem, self._job
        cells = problem.actions * problem.slots * problem.states**2
        if not self.grid_points or job.ending(self.lower.value, self.upper):
            return
        points = self.grid_points * settings.GRID_GROWTH**turn
        if points * cells > settings.MOST_GRID_CELLS or problem.states > settings.MOST_GRID_STATES:
            return
        grid = BeliefGrid.around(self.met, self.weights, points, problem.tables.shown)
        values = grid.points @ problem.terminal
        for dynamics in problem.steps[:0:-1]:
            if job.clock.expired():
                return
            values = grid.backed_up(dynamics, values, grid.points)
        bound = float(
            problem.start_probabilities @ grid.backed_up(problem.steps[0], values, problem.first_beliefs)
        )
        self.grid_points, self.upper = self.grid_points * (bound < self.upper), min(self.upper, bound)

    def _try(self, trials: UpperBound, seconds: float) -> list[Floats]:
        """Run trials, and return their beliefs by step."""
        found: list[list[Floats]] = [[self.own[:0]] for _ in self._problem.steps]
        for layer in itertools.chain.from_iterable(trials.tighten(seconds)):
            found[layer.blocks[0]].append(layer.beliefs)
        self.upper = min(self.upper, trials.value)
        return list(map(np.concatenate, found))


def for_ever(problem: DenseProblem, job: Job) -> Bounded:
    """Alternate HSVI's trials with policy iteration at their beliefs, until the job ends or proves hard."""
    random, loss = np.random.default_rng(job.seed), job.precision * settings.FINAL_LOSS
    lower = PointIteration(problem, loss / 10, job.clock)
    upper = UpperBound(problem, informed_by_step(problem, job), np.inf, lower, job.clock, job.seed)
    starts = (
        problem.first_beliefs if job.beliefs is None else np.concatenate([problem.first_beliefs, job.beliefs])
    )
    lower.add(starts, np.eye(problem.states))
    for turn in itertools.count():
        ending = job.ending(lower.value, upper.value)
        unvisited = job.beliefs is not None and turn < settings.FEWEST_EXPLORED and not job.clock.expired()
        if not unvisited and (
            ending or upper.work + lower.work / settings.HOST_SPEED > settings.HOST_SECONDS
        ):
            break
        lower.add(*(layer.beliefs for trial in upper.try_once() for layer in trial) if turn else ())
        enough = max(loss, settings.MARGIN * (upper.value - lower.value) / problem.span)
        for again in range(1 if turn else settings.FEWEST_EXPLORED):
            known = len(lower.points)
            lower.explore(starts, int(problem.depth(turn)), max(settings.HOST_WALKERS, len(starts)), random)
            if not again or len(lower.points) > known:
                lower.improve(settings.HOST_PASSES, enough)
        points = problem.locate(lower.points[: settings.MOST_SOLVED_POINTS], 0)
        upper.refresh(points, job.goal(upper.value), settings.HOST_SECONDS)
        job.report(lower.value, upper.value, len(lower.plans.actions))
    bound = upper.value if ending else _grid_for_ever(problem, lower, upper.value, job, random)
    ending = job.ending(lower.value, bound)
    spare = job.goal(bound) - (bound - lower.value) if ending == "precision" else loss
    plans = lower.smallest(min(loss, spare)) if lower.passes and not job.clock.expired() else lower.plans
    return Bounded(problem.policy([plans]), problem.at_start(plans.vectors), bound, ending, not lower.passes)


def _grid_for_ever(
    problem: DenseProblem, lower: PointIteration, bound: float, job: Job, random: np.random.Generator
) -> float:
    """Lower a bound at the start by Lovejoy's, on ever finer grids, which beat trials in few states."""
    if problem.states > settings.FEW_GRID_STATES:
        return bound
    layer, chances, met, gap = problem.starts, problem.start_probabilities, [], np.inf
    for step in range(int(problem.depth(settings.TRIAL_DOUBLINGS))):
        met.append((layer.beliefs, chances * problem.discount**step))
        layer, chances = problem.onward(layer, chances, lower.best, settings.FIRST_SPREAD // 8, random)
    beliefs, weights = map(np.concatenate, zip(*met, strict=True))
    lower.add(beliefs)
    lower.improve(settings.HOST_PASSES, job.precision / problem.span / 10)
    points, cells = settings.FIRST_GRID, problem.actions * problem.slots * problem.states**2
    while points * cells <= settings.MOST_GRID_CELLS and not job.ending(lower.value, bound):
        grid = BeliefGrid.around(beliefs, weights, points, problem.tables.shown)
        step_back = partial(grid.backed_up, problem.steps[0], beliefs=grid.points)
        tolerance = job.precision * settings.INFORMED_TOLERANCE
        guess = lower.values(problem.locate(grid.points, 0))
        (values,) = iterated(
            problem, step_back, tolerance, job.clock, guess, above=True, sweeps=settings.GRID_SWEEPS
        ).stages
        found = float(
            problem.start_probabilities @ grid.backed_up(problem.steps[0], values, problem.first_beliefs)
        )
        bound = min(bound, found)
        if found - lower.value > settings.GRID_GAIN * gap:
            break
        points, gap = points * settings.GRID_GROWTH, found - lower.value
    return bound

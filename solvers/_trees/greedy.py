"""The greedy methods of the dissertation's chapter 3: one grower, with interchangeable parts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from pomdpcls._base import Clock, InputError
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.features import BY_CASE, BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls._policies.tree import LEAF
from pomdpcls.models._base import Model
from pomdpcls.solvers._impartial import impartially
from pomdpcls.solvers._problem import Problem, problem_of
from pomdpcls.solvers._trees.plan import Options, Plan, grow, solution_of

_CRITERIA: dict[str, Callable[[Floats, Floats], Floats]] = {
    "infogain": lambda gain, price: gain,
    "norton": lambda gain, price: gain / price,
    "tan": lambda gain, price: gain**2 / price,
    "nunez": lambda gain, price: (2**gain - 1) / (price + 1),
}
GREEDY_FEATURES = BY_TESTS_DONE | BY_CASE | {CostFeature.PANELS}
_Z_75 = 1.15  # C4.5's pessimistic error is the top of a 75% interval


@dataclass(frozen=True)
class Greedy:
    """Grow a tree from the top, one locally best test at a time.

    `criterion` is "voi" (one-step value of information), or "infogain", "norton", "tan" or "nunez",
    which stop, collapse and prune as C4.5 does. With the prefix "mc-" those four choose verdicts and
    prune by expected cost instead. The Laplace correction is the model's. Growth ends at `time_limit`
    or on Ctrl-C.
    """

    criterion: str = "voi"
    time_limit: float | None = None
    form: ClassVar[str] = "tree"

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return the greedy policy."""
        return impartially(self._solve, model, costs)

    def _solve(self, model: Model, costs: CostSpec) -> Solution:
        with Clock(self.time_limit).listening() as clock:
            problem = problem_of(model, costs, self.criterion, GREEDY_FEATURES)
            with clock.compiling():
                problem.tally(problem.everything)
            plan = greedy_plan(problem, self.criterion, clock.expired)
        return solution_of(problem, plan, clock, f"greedy, by {self.criterion}")


def greedy_plan(problem: Problem, criterion: str, stopped: Callable[[], bool]) -> Plan:
    """Grow one greedy tree until it is whole or `stopped`, and prune it."""

    def grown(rule: Callable[[Options], int]) -> Plan:
        return grow(problem, lambda handle, options: (LEAF if stopped() else rule(options()), None))

    if criterion == "voi":
        return grown(partial(_most_valuable, problem))
    if criterion.removeprefix("mc-") not in _CRITERIA:
        raise InputError(
            f"no greedy criterion is called {criterion!r}; use voi, {', '.join(_CRITERIA)} or mc-..."
        )
    score = _CRITERIA[criterion.removeprefix("mc-")]
    plan = grown(partial(_most_informative, problem.counted(criterion), score))
    if criterion.startswith("mc-"):
        return plan.stopping(plan.back_up(plan.stops, plan.prices, plan.probs, problem.tolerance))
    return _pruned_by_errors(problem, plan)


def _most_valuable(problem: Problem, options: Options) -> int:
    """Equation 3.3: the test after which stopping is cheapest, if that beats stopping now."""
    return _unless_stopping(problem, options, problem.stop_cost(options.tallies))


def most_promising(problem: Problem, options: Options) -> int:
    """Section 5.1.2: the test of least Q^opt, if that beats stopping now."""
    others = np.where(np.eye(len(options.prices), dtype=bool), np.inf, options.prices).min(axis=1)
    after = np.minimum(problem.stop_cost(options.tallies), others[:, None])
    return _unless_stopping(problem, options, after)


def _unless_stopping(problem: Problem, options: Options, after: Floats) -> int:
    look_ahead = options.prices + (options.probs * after).sum(axis=1)
    stop = problem.stop_cost(options.totals)
    return problem.cheapest(look_ahead) if look_ahead.min() < stop - problem.tolerance else LEAF


def _most_informative(problem: Problem, score: Callable[[Floats, Floats], Floats], options: Options) -> int:
    """Section 3.2. Information gain is never Laplace-corrected."""
    here, counts = options.totals[problem.classes], options.tallies[..., problem.classes]
    sizes, is_open = counts.sum(axis=-1), np.isfinite(options.prices)
    if np.count_nonzero(here) < 2 or not (is_open & ((sizes >= 2).sum(axis=1) >= 2)).any():
        return LEAF
    before = xlogy(here.sum(), here.sum()) - xlogy(here, here).sum()
    after = xlogy(sizes, sizes).sum(axis=1) - xlogy(counts, counts).sum(axis=(1, 2))
    gains = (before - after) / (here.sum() * np.log(2))
    scores = score(np.where(gains > 1e-12, gains, 0.0), np.maximum(options.prices, 1e-12))
    scores = np.where(is_open & ((sizes > 0).sum(axis=1) >= 2), scores, -1.0)
    return int(np.argmax(scores >= scores.max() * (1 - 1e-9)))


def _pruned_by_errors(problem: Problem, plan: Plan) -> Plan:
    """Give each node its majority class, collapse, then prune pessimistically (section 3.2)."""
    counts = plan.totals[:, problem.classes]
    sizes, classes = counts.sum(axis=1), counts.shape[1]
    speaker = np.where(sizes > 0, np.arange(len(sizes)), plan.parents)
    verdicts, errors = counts.argmax(axis=1)[speaker], sizes - counts.max(axis=1)
    stops = problem.means(plan.totals)[np.arange(len(sizes)), problem.costs.start + verdicts]
    plan = plan._replace(tree=plan.tree._replace(verdicts=verdicts), stops=stops)
    plan = plan.stopping(plan.back_up(errors, 0.0, 1.0, 1e-9))
    rates = (errors + problem.laplace * (classes - 1)) / np.maximum(sizes + problem.laplace * classes, 1e-300)
    feared = sizes * rates + _Z_75 * np.sqrt(sizes * rates * (1 - rates)) + 0.5 * (sizes > 0)
    return plan.stopping(plan.back_up(feared, 0.0, 1.0, 1e-9))

"""The two orders of search, run to their end or to a limit.

Best-first is the dissertation's: a shared AND/OR graph with optimistic and realistic values. It departs from
the text in one place: under Laplace a state with no cases is solved at once, since no test can help it. If
depth-first search does not finish within three quarters of a limit, best-first search takes the rest,
starting from greedy trees.
"""

from typing import NamedTuple

from pomdpcls._base import Clock
from pomdpcls._policies.policy import Policy
from pomdpcls.solvers._problem import CaseProblem, Ledger, Problem
from pomdpcls.solvers._trees.aostar.best_first import SOLVED, BestFirst
from pomdpcls.solvers._trees.aostar.depth_first import DepthFirst
from pomdpcls.solvers._trees.greedy import greedy_plan
from pomdpcls.solvers._trees.plan import Plan, following, unrolled

_QUICK = 0.3  # seconds of depth-first search before anything is prepared for an unfinished one
_DEPTH_FIRST_SHARE = 0.75  # of the time and memory limits


class Limits(NamedTuple):
    """What a search may spend."""

    clock: Clock
    share: float  # of the clock's limit, which grows while kernels compile
    memory: float  # bytes

    def deadline(self) -> float:
        return self.share * self.clock.limit


class Found(NamedTuple):
    """Where a search ended."""

    problem: Problem
    plan: Plan
    planner: str
    lower_bound: float | None = None
    solved: bool = False


def start_search(
    problem: Problem,
    limits: Limits,
    watched: Ledger | None = None,
    *,
    start: Policy | None = None,
    z: float | None = None,
) -> BestFirst:
    """Open a best-first search, and expand the nodes of a known policy (4.3.7)."""
    with limits.clock.compiling():
        search = BestFirst(problem, limits.memory, z, watched)
    if start:
        search.adopt(unrolled(problem, start).tree, limits.clock.expired)
    return search


def finish(search: BestFirst, limits: Limits) -> Found:
    """Run a best-first search, and return its realistic policy."""
    limits.clock.run(search.advance, limits.deadline())
    plan = following(search.problem, *search.realistic_rule())
    return Found(search.problem, plan, "AO*, best-first", search.bounds[0], search.status == SOLVED)


def prove(problem: CaseProblem, limits: Limits) -> Found:
    """Search depth-first. If that does not finish, AO* improves on greedy trees and gives the bound."""
    clock, planner, plans = limits.clock, "AO*, depth-first", []
    with clock.compiling():
        proof = DepthFirst(problem, _DEPTH_FIRST_SHARE * limits.memory)
    clock.run(proof.advance, min(clock.seconds + _QUICK, _DEPTH_FIRST_SHARE * limits.deadline()))
    if not proof.solved:
        with clock.compiling():
            problem.tally(problem.everything)
        plans = [greedy_plan(problem, criterion, clock.spent) for criterion in ("voi", "mc-nunez")]
        clock.run(proof.advance, _DEPTH_FIRST_SHARE * limits.deadline())
    plans.append(following(problem, *proof.rule()))
    if proof.solved:
        return Found(problem, plans[-1], planner, plans[-1].cost() + problem.shift, True)
    if clock.expired():
        return Found(problem, min(plans, key=Plan.cost), planner, proof.lower_bound)
    search = start_search(problem, limits._replace(memory=(1 - _DEPTH_FIRST_SHARE) * limits.memory))
    for plan in plans:
        search.adopt(plan.finished(), clock.expired)
    found = finish(search, limits)
    lower_bound = max(search.bounds[0], proof.lower_bound)
    return Found(problem, min([*plans, found.plan], key=Plan.cost), planner, lower_bound, found.solved)

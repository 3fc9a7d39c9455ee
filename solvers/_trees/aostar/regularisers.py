"""The regularisers that act around a search: early stopping and post-pruning (dissertation 4.3)."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from pomdpcls._policies.policy import Policy
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.labels import stratified_folds
from pomdpcls.models._base import Model
from pomdpcls.solvers._problem import CaseProblem, Problem, problem_of
from pomdpcls.solvers._trees.aostar.best_first import IMPROVED, BestFirst
from pomdpcls.solvers._trees.aostar.searches import Found, Limits
from pomdpcls.solvers._trees.plan import Plan, following, unrolled


def z_score(confidence: float) -> float:
    """Return the half-width of a normal interval, in standard errors."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def halves(cases: Cases, random_state: int | None) -> tuple[Cases, Cases]:
    """Split cases at random into two halves with the same mix of classes."""
    folds = stratified_folds(cases.labels.argmax(axis=1), 2, np.random.default_rng(random_state))
    holdout = folds[1] if folds else np.arange(len(cases))[1::2]
    return cases.take(np.delete(np.arange(len(cases)), holdout)), cases.take(holdout)


def stop_early(
    problem: CaseProblem, limits: Limits, new_search: Callable[..., BestFirst], seed: int | None
) -> Found:
    """Search half the cases and keep the realistic policy that does best on the rest (4.3.5)."""
    training, holdout = halves(problem.cases, seed)
    half = problem.on(training, problem.laplace)
    search = new_search(half, limits, half.ledger_of(holdout))
    record, rule = search.watched_cost, search.realistic_rule()

    def advance(iterations: int) -> bool:
        nonlocal record, rule
        ended = search.advance(iterations, record=record - half.tolerance)
        if search.status == IMPROVED:
            record, rule = search.watched_cost, search.realistic_rule()
        return ended

    limits.clock.run(advance, limits.deadline())
    return Found(half, following(half, *rule), "AO*, stopped early")


def post_prune(problem: Problem, plan: Plan, z: float) -> Plan:
    """Prune by the upper confidence bound of each verdict's cost (Table 4.8)."""
    totals, nodes = plan.totals + problem.laplace * problem.imagined, np.arange(len(plan.totals))
    sizes = problem.masses(totals)
    squares = problem.means(plan.totals)[nodes, problem.squares.start + plan.tree.verdicts]
    errors = np.sqrt(np.maximum(squares - plan.stops**2, 0) / np.maximum(sizes - 1, 1e-300))
    feared = np.where(sizes > 1, plan.stops + z * errors, math.inf)
    return plan.stopping(plan.back_up(feared, plan.prices, plan.probs, problem.tolerance))


def post_pruned(policy: Policy, model: Model, confidence: float) -> Policy:
    """Return what post-pruning makes of a policy already found."""
    problem = problem_of(model, policy.costs, "AO*", policy.stepper.tariff.features)
    return problem.policy(post_prune(problem, unrolled(problem, policy), z_score(confidence)).finished())

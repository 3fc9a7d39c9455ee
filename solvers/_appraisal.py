"""What a policy costs under a model on which it was not planned."""

from typing import Any

import numpy as np

from pomdpcls._base.arrays import thin
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import mean_cost
from pomdpcls._tables.bins import MISSING
from pomdpcls.solvers._problem import CaseProblem, Problem

_MOST_PATHS = 2048


def cost_under(problem: Problem, stepper: Stepper) -> float:
    """Return the cost of a case: exact while no depth has over 2,048 paths, and otherwise unbiased.

    Each step adds its price and the change in the cost of stopping, so only these small terms are sampled.
    """
    if isinstance(problem, CaseProblem) and not problem.laplace:
        return mean_cost(stepper, problem.cases)
    tariff, random, root = problem.tariff, np.random.default_rng(0), problem.total(problem.everything)
    paths: list[Any] = [(1.0, stepper.start(), problem.everything, root)]
    total = problem.shift + problem.stop_cost(root)
    while paths:
        forks = []
        for share, state, subset, totals in paths:
            step, stop = stepper.next_action(state), problem.stop_cost(totals)
            if not isinstance(step, Move):
                total += share * (problem.means(totals)[problem.costs][step] - stop)
                continue
            move, tallies = tariff.moves.index(step), problem.tally(subset)[tariff.move_columns]
            probs = problem.probs(tallies, tariff.move_columns)
            done = tariff.mask(() if stepper.repeats else state.ordered)
            after = probs[move] @ problem.stop_cost(tallies[move])
            total += share * (problem.prices(tallies, probs, done)[move] + after - stop)
            for slot in np.flatnonzero(probs[move]).tolist():
                forks.append((share * probs[move, slot], state, subset, tallies[move, slot], step, slot))
        paths = []
        for kept, chance in zip(*thin(np.array([f[0] for f in forks]), _MOST_PATHS, random), strict=True):
            share, state, subset, totals, step, slot = forks[kept]
            state = stepper.observe(state, step, MISSING if slot == problem.missing else slot)
            paths.append((share / chance, state, problem.part(subset, step.column, slot), totals))
    return float(total)

"""The expected cost of alpha vectors, by following them through every result."""

import numpy as np

from pomdpcls._policies.alpha import TaggedVectors
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace, Level, thin
from pomdpcls.solvers._points.diagnosis.plans import cheapest


def expected_cost(alpha: TaggedVectors, world: BeliefSpace, mind: BeliefSpace, width: int) -> float:
    """Return the mean cost of a case drawn from `world`, for a policy that keeps its beliefs in `mind`.

    It is exact while no depth has more than `width` paths, and otherwise an unbiased estimate. Each step adds
    its price and the change in the cost of stopping, so that sampling touches only these small terms.
    """
    tariff, level, beliefs = world.tariff, world.root(), alpha.start[None]

    def stopping(level: Level, beliefs: np.ndarray) -> np.ndarray:
        verdicts = (beliefs @ alpha.labels @ world.outcomes).argmin(axis=1)
        return (level.beliefs @ world.hidden.labels @ world.outcomes)[np.arange(len(beliefs)), verdicts]

    total = stopping(level, beliefs)[0]
    for _ in range(alpha.max_steps or len(tariff.columns)):
        states = world.states(level) * (not alpha.max_steps)
        plans, _ = cheapest(alpha.vectors, alpha.mask, alpha.want, beliefs, states)
        moves = alpha.actions[plans] - len(tariff.verdicts)
        going = np.flatnonzero(moves >= 0)
        if not len(going):
            break
        going = going[np.lexsort(((beliefs @ alpha.labels)[going, 0], moves[going]))]
        kept, inclusion = thin(level.weights[going], width, world.random)
        rows = going[kept]
        level, beliefs, moves = level.take(rows), beliefs[rows], moves[rows]
        weights, tests = level.weights / inclusion, tariff.move_tests[moves]
        prices = tariff.listed(level.done) if alpha.max_steps else tariff.prices(level.done)
        total += weights @ (prices[np.arange(len(rows)), tests] - stopping(level, beliefs))
        probs = world.probs(level.beliefs, moves)
        parents, codes = np.nonzero(probs)
        after = world.updated(level.beliefs[parents], moves[parents], codes)
        beliefs = after if mind is world else mind.updated(beliefs[parents], moves[parents], codes)
        weights = weights[parents] * probs[parents, codes]
        level = Level(after, weights, *world.after(level, parents, moves[parents]), level.keys[parents])
        total += weights @ stopping(level, beliefs)
    return float(total)

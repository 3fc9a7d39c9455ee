"""The expected cost of the paper's policy, by following it through every result."""

import numpy as np

from pomdpcls._base.arrays import Floats, thin
from pomdpcls._policies.alpha import TaggedVectors
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace
from pomdpcls.solvers._points.general.policy import best_of


def expected_cost(alpha: TaggedVectors, world: BeliefSpace, mind: BeliefSpace, width: int) -> float:
    """Return the mean cost of a case drawn from `world`, for a policy that keeps its beliefs in `mind`.

    It is exact while no depth has more than `width` paths, and otherwise an unbiased estimate.
    """
    tariff, outcomes = world.tariff, world.moves.outcomes
    weights, truths, beliefs = np.ones(1), world.hidden.start[None], alpha.start[None]

    def stopping(truths: Floats, beliefs: Floats) -> Floats:
        verdicts = (beliefs @ alpha.labels @ outcomes).argmin(axis=1)
        return (truths @ world.hidden.labels @ outcomes)[np.arange(len(beliefs)), verdicts]

    total = stopping(truths, beliefs)[0]
    for _ in range(alpha.max_steps):
        moves = alpha.actions[best_of(-alpha.vectors, beliefs)[1]] - len(tariff.verdicts)
        going = np.flatnonzero(moves >= 0)
        if not len(going):
            break
        going = going[np.lexsort(((beliefs @ alpha.labels)[going, 0], moves[going]))]
        kept, inclusion = thin(weights[going], width, world.random)
        going = going[kept]
        weights, moves = weights[going] / inclusion, moves[going]
        truths, beliefs = truths[going], beliefs[going]
        total += weights @ (tariff.base[tariff.move_tests[moves]] - stopping(truths, beliefs))
        probs = world.probs(truths, moves)
        parents, codes = np.nonzero(probs)
        truths = world.updated(truths[parents], moves[parents], codes)
        beliefs = mind.updated(beliefs[parents], moves[parents], codes)
        weights = weights[parents] * probs[parents, codes]
        total += weights @ stopping(truths, beliefs)
    return float(total)

"""The expected cost of an alpha policy under a model, by following it through every result."""

import numpy as np

from pomdpcls._base.arrays import Floats, Indices, thin
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.following import STOP
from pomdpcls._tables.bins import MISSING
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace

_LEAST_STAKE = 1e-3  # of the regret at the start: a path with none left may still be charged


def expected_cost(stepper: AlphaStepper, world: BeliefSpace, mind: BeliefSpace, width: int) -> float:
    """Return the mean cost of a case drawn from `world`, for a policy that keeps its beliefs in `mind`.

    It is exact while no depth has more than `width` paths, and otherwise an unbiased estimate. Each step adds
    its price and the change in the cost of stopping, so only these small terms are sampled.
    """
    tariff, outcomes, histories = world.tariff, world.moves.outcomes, stepper.follower.start()
    weights, truths = np.ones(1), world.hidden.start[None]

    def stopping(true: Floats, believed: Floats) -> Floats:
        verdicts = (believed @ outcomes).argmin(axis=-1)[..., None]
        return np.take_along_axis(true @ outcomes, verdicts, axis=-1)[..., 0]

    stops = stopping(truths @ world.hidden.labels, histories.beliefs @ mind.hidden.labels)
    total, least = stops[0], _LEAST_STAKE * abs(stops[0]) or 1.0
    for _ in range(stepper.alpha.max_steps or len(tariff.columns)):
        moves = stepper.follower.moves(histories)
        if not len(going := np.flatnonzero(moves != STOP)):
            break
        # Like paths are thinned together. Those that differ only by rounding keep their order.
        going = going[np.lexsort(((stops[going] / least).round(4), moves[going]))]
        histories, moves, weights, truths = histories.take(going), moves[going], weights[going], truths[going]
        prices = tariff.prices(histories.done & (not stepper.repeats))[
            np.arange(len(moves)), tariff.move_tests[moves]
        ]
        joint = _joint(world, truths, moves)
        probs, after = (
            joint.sum(axis=2),
            stopping(joint, joint if mind is world else _joint(mind, histories.beliefs, moves)),
        )
        total += weights @ (prices * (probs @ world.moves.charged) + after.sum(axis=1) - stops[going])
        parents, slots = np.nonzero(probs)
        kept, inclusion = thin(
            weights[parents] * (abs(after) + least * probs)[parents, slots], width, world.random
        )
        parents, slots = parents[kept], slots[kept]
        weights, stops = (
            weights[parents] * probs[parents, slots] / inclusion,
            after[parents, slots] / probs[parents, slots],
        )
        truths, codes = (
            world.updated(truths[parents], moves[parents], slots),
            np.where(world.moves.charged[slots], slots, MISSING),
        )
        histories = stepper.follower.after(histories.take(parents), moves[parents], codes)
    return float(total) + world.shift


def _joint(space: BeliefSpace, beliefs: Floats, moves: Indices) -> Floats:
    """Return the probability of each result and class, when each belief makes its move."""
    shows = space.moves.shows
    by_move = BayesFilter(None, shows.reshape(*shows.shape[:2], -1).swapaxes(0, 1))
    return by_move.evidence(beliefs, moves).reshape(-1, *shows.shape[2:])

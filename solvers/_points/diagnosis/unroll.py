"""Following alpha vectors through every result: for their expected cost, or to write them as a tree."""

import numpy as np

from pomdpcls._policies.alpha import TaggedVectors, cost_state, usable
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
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
        prices = (tariff.listed if alpha.max_steps else tariff.prices)(level.done)[
            np.arange(len(rows)), tests
        ]
        total += weights @ (prices - stopping(level, beliefs))
        probs = world.probs(level.beliefs, moves)
        parents, codes = np.nonzero(probs)
        after = world.updated(level.beliefs[parents], moves[parents], codes)
        beliefs = after if mind is world else mind.updated(beliefs[parents], moves[parents], codes)
        weights = weights[parents] * probs[parents, codes]
        level = Level(after, weights, *world.after(level, parents, moves[parents]), level.keys[parents])
        total += weights @ stopping(level, beliefs)
    return float(total)


def as_tree(alpha: TaggedVectors, space: BeliefSpace) -> tuple[Tree, float]:
    """Return the policy as a tree, and its cost, when each hidden state is a row with fixed results."""
    tariff, root, codes = space.tariff, space.root(), alpha.emissions.argmax(axis=2)
    pending = [(np.arange(len(alpha.start)), root.read[0], root.done[0], alpha.start @ alpha.labels)]
    nodes, total = [], 0.0
    for rows, read, done, inherited in pending:
        masses = alpha.start[rows] @ alpha.labels[rows]
        probabilities = masses / masses.sum() if len(rows) else inherited
        verdict = (probabilities @ space.outcomes).argmin()
        plans = usable(alpha.mask, alpha.want, cost_state(tariff, read, done))
        costs = alpha.vectors[np.ix_(plans, rows)] @ alpha.start[rows]
        best = plans[np.argmax(costs <= costs.min() + 1e-12 * np.abs(costs).max())]
        move = max(LEAF, alpha.actions[best] - len(tariff.verdicts))
        children = np.full(alpha.emissions.shape[2] + 1, OFF_PLAN)
        if move == LEAF:
            total += float(masses @ space.outcomes[:, verdict])
        else:
            test, column = tariff.moves[move]
            total += masses.sum() * tariff.prices(done)[test]
            read, done = read | (np.arange(len(read)) == column), done | tariff.mask([test])
            for code in range(tariff.columns[column].size):
                children[code] = len(pending)
                pending.append((rows[codes[column, rows] == code], read, done, probabilities))
        nodes.append((move, verdict, children, probabilities, masses.sum()))
    return Tree(*map(np.array, zip(*nodes, strict=True))), float(total)

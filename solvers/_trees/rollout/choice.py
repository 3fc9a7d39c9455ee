"""Tree or score: which is the cheaper on new cases."""

import numpy as np

from pomdpcls._base import tuned
from pomdpcls.solvers._trees.rollout.look_ahead import QUICK
from pomdpcls.solvers._trees.rollout.nodes import Node
from pomdpcls.solvers._trees.rollout.trees import TreePlanner
from pomdpcls.solvers._trees.score.chains import Chain, ScorePlanner


def prefers_score(trees: TreePlanner, tree: Node, scores: ScorePlanner, chain: Chain) -> bool:
    """Weigh the difference under the model against the cross-validated one, each by its precision."""
    evidence, stages = trees.evidence, len(chain.stages)
    cost = tree.cost / evidence.mass
    saving = (
        cost - chain.cost + tuned.PER_PART * min(cost, chain.cost) * (tree.leaves - stages) / evidence.mass
    )
    if sum(len(stage.readings) for stage in chain.stages) < 2:  # with nothing to add up, a tree says the same
        return False
    if evidence.smoothed and abs(saving) >= tuned.CLEAR * cost:
        return saving > 0
    table, savings, weights = evidence.filled, [], []
    for group, rows in evidence.trials():
        if trees.clock.expired():
            break
        savings.append(
            trees.main(group, QUICK).paid(table, rows) - scores.paid(scores.main(group, True), table, rows)
        )
        weights.append(table.weights[rows])
    if savings:
        paired, shares = np.concatenate(savings), np.concatenate(weights) / sum(map(np.sum, weights))
        variance = np.sum((shares * (paired - shares @ paired)) ** 2)
        doubt = (tuned.MODEL_ERROR * cost) ** 2 + 1e-300 if evidence.smoothed else 1e300
        saving += (shares @ paired - saving) * doubt / (doubt + variance)
    return saving > tuned.TIE * cost

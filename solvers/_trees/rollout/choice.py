"""Tree or score: which is the cheaper on new cases."""

import numpy as np

from pomdpcls.solvers._trees.rollout.look_ahead import QUICK
from pomdpcls.solvers._trees.rollout.nodes import Node
from pomdpcls.solvers._trees.rollout.trees import TreePlanner
from pomdpcls.solvers._trees.score.chains import Chain, ScorePlanner

_PER_PART = 2.0  # the cases' worth of cost that each leaf or stage must earn, so that the simpler form wins
_TRUST = 0.03  # how far the model is taken to misjudge the difference, as a share of the cost
_CLEAR = 0.15  # a difference that is beyond doubt, likewise
_TIE = 0.003  # and one so slight that the tree is kept


def prefers_score(trees: TreePlanner, tree: Node, scores: ScorePlanner, chain: Chain) -> bool:
    """Weigh the difference under the model against the cross-validated one, each by its precision."""
    evidence, stages = trees.evidence, len(chain.stages)
    cost = tree.cost / evidence.mass
    saving = cost - chain.cost + _PER_PART * min(cost, chain.cost) * (tree.leaves - stages) / evidence.mass
    if stages == 1 or (evidence.smoothed and abs(saving) >= _CLEAR * cost):
        return stages > 1 and saving > 0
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
        doubt = (_TRUST * cost) ** 2 + 1e-300 if evidence.smoothed else 1e300
        saving += (shares @ paired - saving) * doubt / (doubt + variance)
    return saving > _TIE * cost

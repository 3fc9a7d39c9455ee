"""Small policies, written out by hand, whose every figure can be checked on paper."""

import numpy as np
import pandas as pd

from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.policy import Policy
from pomdpcls._policies.tagged import TaggedVectors, cost_state
from pomdpcls._policies.tree import Tree, TreeStepper
from pomdpcls._tables.bins import Column

# P(result | class) for glucose, smoker and insulin; the classes are sick and well.
LIKELIHOODS = np.array(
    [
        [[0.1, 0.4], [0.2, 0.3], [0.3, 0.2], [0.4, 0.1]],
        [[0.3, 0.8], [0.7, 0.2], [0.0, 0.0], [0.0, 0.0]],
        [[0.2, 0.9], [0.8, 0.1], [0.0, 0.0], [0.0, 0.0]],
    ]
)
NAMES = ("glucose", "smoker", "insulin")


def parts(names=NAMES, classes=("sick", "well"), error=100.0, **more):
    """Return the tariff and the fallback that the policies below share."""
    glucose, smoker, insulin = names
    tests = {
        glucose: {"cost": 15.0, "group": "blood"},
        smoker: 1.0,
        insulin: {"cost": 20.0, "group": "blood"},
    }
    outcomes = {classes[0]: {classes[1]: error}, classes[1]: {classes[0]: error}}
    costs = CostSpec(tests | more.pop("tests", {}), outcomes, {"blood": 2.0}, **more)
    columns = (
        Column(glucose, (101, 130, 154)),
        Column(smoker, categories=("no", "yes")),
        Column(insulin, (80.5,)),
    )
    tariff = Tariff(costs, columns, classes)
    return tariff, Fallback(LIKELIHOODS, tariff.outcome_matrix())


def tree_of(nodes, **options):
    """Build a policy from (move, children, P(first class), share) rows."""
    moves, children, first, shares = (np.array(field) for field in zip(*nodes, strict=True))
    tree = Tree(moves, (first < 0.5).astype(int), children, np.column_stack([first, 1 - first]), shares)
    return Policy(TreeStepper(*parts(**options), tree))


def chained(**options):
    """Two cuts on glucose in a row, then smoker, then a second look at glucose or insulin."""
    none = [-1] * 5
    return tree_of(
        [
            (0, [1, 2, 2, 2, -1], 0.49, 1.0),
            (-1, none, 0.2, 0.25),
            (0, [3, 3, 3, 4, -1], 0.6, 0.75),
            (1, [5, 6, -1, -1, -1], 0.5, 0.5),
            (-1, none, 0.8, 0.25),
            (0, [7, 7, 8, 8, -1], 0.3, 0.3),
            (2, [9, 10, -1, -1, -1], 0.8, 0.2),
            (-1, none, 0.1, 0.2),
            (-1, none, 0.7, 0.1),
            (-1, none, 0.4, 0.05),
            (-1, none, 0.9, 0.15),
        ],
        **options,
    )


def untested(sick=0.4, **options):
    """The policy that decides at once."""
    return tree_of([(-1, [-1] * 5, sick, 1.0)], **options)


def alpha(max_steps=0):
    """Order smoker while the belief is near even: once or, with `max_steps`, again and again."""
    tariff, fallback = parts()
    mask = np.zeros((3, 1), dtype=np.uint32)
    if not max_steps:
        mask[2] = cost_state(tariff, np.array([False, True, False]), tariff.mask(()))
    vectors = np.array([[0.0, 100.0], [100.0, 0.0], [15.0, 15.0]])
    hidden = np.array([0.5, 0.5]), None, LIKELIHOODS.transpose(0, 2, 1), np.eye(2)
    return Policy(
        AlphaStepper(
            tariff, fallback, TaggedVectors(*hidden, vectors, np.array([0, 1, 3]), mask, 0 * mask, max_steps)
        )
    )


def every_case(names=NAMES):
    """One case for each combination of results, unavailable and unheard-of ones included."""
    results = [[90, 101, 120, 150, 200, None], ["no", "yes", "cigars", None], [10, 99, None]]
    rows = [(g, s, i) for g in results[0] for s in results[1] for i in results[2]]
    return pd.DataFrame(rows, columns=list(names))

"""Holding a tree to `rises` and `falls`, by the cheapest monotone relabelling of its leaves.

That is isotonic classification (van de Kamp, Feelders and Barile 2009), here as an integer program.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls.solvers._trees.rollout.nodes import Node

_SCALE = 1e6  # of the dearest choice, so that a spare's slight costs stay above the solver's tolerance


class _Leaf(NamedTuple):
    node: Node
    results: Mapping[int, Bools]  # by column, the slots that lead here; any, in other columns
    chance: float  # that its plan is needed


def monotone(tree: Node) -> Node:
    """Return the tree, spares and all, with verdicts that keep to the directions."""
    if not tree.evidence.directions.any():
        return tree
    while True:
        leaves, model = list(_leaves(tree, {}, 1.0)), tree.evidence.model
        costs = np.array([model.weights[n.group.rows] @ model.costs[n.group.rows] for n, _, _ in leaves])
        verdicts = _cheapest(costs * [[leaf.chance] for leaf in leaves], _orders(leaves))
        labelled = {
            leaf.node: replace(leaf.node, verdict=int(verdict), stop=float(own[verdict]))
            for leaf, own, verdict in zip(leaves, costs, verdicts, strict=True)
        }
        tree = _relabelled(tree, labelled)
        if len(list(_leaves(tree, {}, 1.0))) == len(leaves):  # else a spare went with its test
            return tree


def _leaves(node: Node, results: Mapping[int, Bools], chance: float) -> Iterator[_Leaf]:
    if not node.kids:
        yield _Leaf(node, results, chance)
        return
    column, slots = node.column, np.arange(len(node.sides))
    absent = slots == slots[-1]
    open_ = results.get(column, absent | (slots < node.evidence.tariff.columns[column].size))
    for side, kid in enumerate(node.kids):
        yield from _leaves(kid, {**results, column: open_ & (node.sides == side)}, chance)
    if node.spare:
        yield from _leaves(node.spare, {**results, column: absent}, chance * node.evidence.absence(column))


def _orders(leaves: list[_Leaf]) -> Indices:
    """Return rows (leaf, other, verdict): a move in the verdict's direction can lead from leaf to other."""
    evidence, boxes = leaves[0].node.evidence, dict[int, Floats]()
    anything = np.ones(evidence.problem.missing + 1)
    for column in {column for leaf in leaves for column in leaf.results}:
        boxes[column] = np.array([leaf.results.get(column, anything) for leaf in leaves], np.float32)
    apart = np.zeros((len(leaves), len(leaves)), np.int16)  # the columns in which two leaves share no result
    for box in boxes.values():
        apart += box @ box.T == 0
    found = [np.zeros((0, 3), np.intp)]
    for column, box in boxes.items():
        if evidence.directions[column].any():
            below = (
                box[:, :-1] @ np.triu(np.ones((len(anything) - 1,) * 2, np.float32), 1) @ box[:, :-1].T > 0
            )
            pairs = np.argwhere(below & (apart == 1) & (box @ box.T == 0))
            for verdict in np.flatnonzero(evidence.directions[column]):
                found.append(np.insert(pairs[:, :: evidence.directions[column, verdict]], 2, verdict, axis=1))
    return np.concatenate(found)


def _cheapest(costs: Floats, orders: Indices) -> Indices:
    """Return a verdict for each leaf. Of the many orders, only those that get broken enter the program."""
    (count, width), (leaf, other, verdict) = costs.shape, orders.T
    variables = sparse.eye_array(count * width, format="csr")
    one_each = LinearConstraint(sparse.kron(sparse.eye_array(count), np.ones((1, width))), 1, 1)
    regrets = costs - costs.min(axis=1, keepdims=True)
    regrets *= _SCALE / regrets.max(initial=1e-200)
    verdicts, held = costs.argmin(axis=1), np.zeros(len(orders), bool)
    while (broken := (verdicts[leaf] == verdict) & (verdicts[other] != verdict)).any():
        held |= broken
        kept = variables[leaf[held] * width + verdict[held]] - variables[other[held] * width + verdict[held]]
        constraints = one_each, LinearConstraint(kept, ub=0)
        found = milp(regrets.ravel(), integrality=1, bounds=Bounds(0, 1), constraints=constraints)
        verdicts = found.x.reshape(count, width).argmax(axis=1)
    return verdicts


def _relabelled(node: Node, leaves: Mapping[Node, Node]) -> Node:
    """Return a tree with new leaves, less the tests whose results no longer matter."""
    if not node.kids:
        return leaves[node]
    kids = tuple(_relabelled(kid, leaves) for kid in node.kids)
    if not any(kid.kids or kid.verdict != kids[0].verdict for kid in kids):
        return replace(node.stopped(), verdict=kids[0].verdict, stop=sum(kid.stop for kid in kids))
    return replace(node, kids=kids, spare=node.spare and _relabelled(node.spare, leaves))

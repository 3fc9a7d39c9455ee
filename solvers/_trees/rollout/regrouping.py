"""Which of a tree's tests to order together, where results take time."""

from dataclasses import replace

from pomdpcls.solvers._trees.rollout.nodes import Node


def regrouped(node: Node) -> Node:
    """From the top down, bring each later test into a round, or leave it out, if that saves."""
    tariff = node.evidence.tariff
    if not node.kids or not tariff.delays.any():
        return node
    own, done = tariff.moves[node.move].test, node.group.done
    if tariff.delays[own] and not done[own]:
        later = {tariff.moves[below.move].test for below in node.below() if below.kids}
        later = {test for test in later - {own} if tariff.delays[test] and not done[test]}
        shape = node

        def with_company(others: set[int]) -> Node:
            return shape.like(replace(shape, round=tuple(sorted({own, *others}))))

        node = min(map(with_company, (set(), later & set(node.round), later)), key=lambda tree: tree.cost)
        for test in sorted(later) if len(later) > 1 else ():
            node = min(node, with_company((set(node.round) - {own}) ^ {test}), key=lambda tree: tree.cost)
    return replace(node, kids=tuple(map(regrouped, node.kids)))

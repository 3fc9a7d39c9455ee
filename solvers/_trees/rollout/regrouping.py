"""Which of a tree's tests to order together, where results take time."""

from dataclasses import replace

from pomdpcls.solvers._trees.rollout.nodes import Node


def regrouped(node: Node) -> Node:
    """From the top down, bring later tests into each round, or leave them out, while that saves."""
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
        while later:
            changes = (with_company((set(node.round) - {own}) ^ {test}) for test in sorted(later))
            if (best := min(changes, key=lambda tree: tree.cost)).cost >= node.cost * (1 - 1e-12):
                break
            node = best
    return replace(node, kids=tuple(map(regrouped, node.kids)))

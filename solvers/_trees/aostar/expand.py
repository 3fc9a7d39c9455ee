"""Growing the AND/OR graph and keeping its values right (dissertation Tables 4.2 to 4.5)."""

import math
from typing import Any

from pomdpcls.solvers._trees.aostar.graph import (
    AND_NODE,
    EDGE,
    EXPANSION,
    NONE,
    PRUNED,
    STOP,
    UNEXPANDED,
    Graph,
)
from pomdpcls.solvers._trees.aostar.index import ABSENT, add, look_up, used
from pomdpcls.solvers._trees.aostar.look import (
    best_verdict,
    bound_of,
    descend,
    list_prices,
    look_ahead,
    moved,
    weigh,
)
from pomdpcls.solvers._trees.aostar.space import MoveValues, PackedModel
from pomdpcls.solvers._trees.jit import inlined, inner
from pomdpcls.solvers._trees.prices import PackedTariff, extra_applies

_CHOICE_BYTES, _EXPANSION_BYTES, _EDGE_BYTES = AND_NODE.itemsize, EXPANSION.itemsize, EDGE.itemsize


@inner
def add_node(graph: Graph, key: Any, stop: float, verdict: int) -> int:
    """Create an OR node that gives its verdict, with no AND node yet."""
    number = add(graph.states, key, graph.merges)
    node = graph.nodes[number]
    node.stop = node.optimistic_value = node.realistic_value = stop
    node.optimistic = node.realistic = STOP
    node.first, node.count, node.parent, node.verdict = graph.counts[0].choices, 0, NONE, verdict
    node.solved, node.queued = True, False
    graph.counts[0].bytes += graph.node_bytes
    return number


@inlined
def open_node(model: PackedModel, tariff: PackedTariff, graph: Graph, ahead: MoveValues, number: int) -> None:
    """Give a new OR node an AND node for each move that may beat its verdict (Table 4.2)."""
    look_ahead(model, tariff, graph.states.keys[number], graph.beliefs[number], ahead, 0)
    node, counts = graph.nodes[number], graph.counts[0]
    for move in range(len(tariff.tests)):
        value = bound_of(ahead, 0, move)
        if value < node.stop - model.tolerance:
            choice = graph.choices[counts.choices]
            choice.optimistic_value, choice.expansion, choice.move = value, UNEXPANDED, move
            counts.choices += 1
            node.count += 1
    counts.bytes += node.count * _CHOICE_BYTES
    revise(graph, number, model.tolerance)


@inlined
def expand(
    model: PackedModel, tariff: PackedTariff, graph: Graph, ahead: MoveValues, number: int, chosen: int
) -> None:
    """Create or find the children of an AND node (Table 4.3)."""
    choice, counts, key = graph.choices[chosen], graph.counts[0], graph.states.keys[number]
    move, tallies = choice.move, ahead.tallies
    list_prices(tariff, key, ahead)
    weigh(model, tariff, key, graph.beliefs[number], move, ahead, 1)
    choice.expansion = counts.expansions
    expansion = graph.expansions[counts.expansions]
    expansion.price, expansion.listed = ahead.prices[1, move], ahead.listed[move]
    expansion.owner, expansion.choice, expansion.first, expansion.count = number, chosen, counts.edges, 0
    expansion.extras = 0
    for extra in range(len(tariff.extra_tests)):
        expansion.extras |= extra_applies(tariff, extra, ahead.done, tariff.tests[move]) << extra
    first_new = used(graph.states)
    for slot in range(tallies.shape[0]):
        if ahead.probs[1, move, slot] > 0:
            descend(model, tariff, key, move, slot, graph.key)
            child = look_up(graph.states, graph.key)
            if child == ABSENT:
                verdict = best_verdict(model, tallies[slot])
                child = add_node(graph, graph.key, ahead.stops[1, move, slot], verdict)
                _inherit_belief(model, graph, number, child, tariff.columns[move], slot)
            edge = graph.edges[counts.edges]
            edge.prob, edge.child, edge.slot = ahead.probs[1, move, slot], child, slot
            edge.expansion, edge.next_parent = counts.expansions, graph.nodes[child].parent
            graph.nodes[child].parent = counts.edges
            counts.edges += 1
            expansion.count += 1
    counts.expansions += 1
    counts.bytes += _EXPANSION_BYTES + expansion.count * _EDGE_BYTES
    for child in range(first_new, used(graph.states)):
        if graph.nodes[child].stop > model.tolerance:
            graph.nodes[child].first = counts.choices
            open_node(model, tariff, graph, ahead, child)
    _back_up(graph, expansion)


@inlined
def propagate(graph: Graph, number: int, tolerance: float) -> None:
    """Revise a node and, level by level, the ancestors that its change can affect."""
    graph.queue[0], head, tail = number, 0, 1
    while head < tail:
        number = graph.queue[head]
        head += 1
        graph.nodes[number].queued = False
        link = graph.nodes[number].parent if revise(graph, number, tolerance) else NONE
        while link != NONE:
            expansion = graph.expansions[graph.edges[link].expansion]
            _back_up(graph, expansion)
            parent = graph.nodes[expansion.owner]
            cheaper = expansion.realistic_value < parent.realistic_value + tolerance
            if (cheaper or parent.optimistic == expansion.choice) and not parent.queued:
                parent.queued, graph.queue[tail] = True, expansion.owner
                tail += 1
            link = graph.edges[link].next_parent


@inner
def revise(graph: Graph, number: int, tolerance: float) -> bool:
    """Choose a node's two actions again, and tell whether its parents must hear of it.

    Ties go to the verdict, then to the lowest test (4.2.8.3).
    """
    node = graph.nodes[number]
    before = node.optimistic_value, node.realistic_value, node.solved
    optimistic, realistic, optimistic_value, realistic_value = STOP, STOP, node.stop, node.stop
    for chosen in range(node.first, node.first + node.count):
        choice = graph.choices[chosen]
        if choice.expansion != PRUNED and choice.optimistic_value < optimistic_value - tolerance:
            optimistic, optimistic_value = chosen, choice.optimistic_value
        value = graph.expansions[choice.expansion].realistic_value if choice.expansion >= 0 else math.inf
        if value < realistic_value - tolerance:
            realistic, realistic_value = chosen, value
    solved = optimistic == STOP or graph.choices[optimistic].expansion >= 0
    if solved and optimistic != STOP:
        expansion = graph.expansions[graph.choices[optimistic].expansion]
        for link in range(expansion.first, expansion.first + expansion.count):
            solved &= graph.nodes[graph.edges[link].child].solved
    node.optimistic, node.optimistic_value, node.solved = optimistic, optimistic_value, solved
    node.realistic, node.realistic_value = realistic, realistic_value
    return before != (optimistic_value, realistic_value, solved)


@inner
def _back_up(graph: Graph, expansion: Any) -> None:
    optimistic = realistic = expansion.price
    for link in range(expansion.first, expansion.first + expansion.count):
        edge = graph.edges[link]
        optimistic += edge.prob * graph.nodes[edge.child].optimistic_value
        realistic += edge.prob * graph.nodes[edge.child].realistic_value
    graph.choices[expansion.choice].optimistic_value, expansion.realistic_value = optimistic, realistic


@inlined
def _inherit_belief(
    model: PackedModel, graph: Graph, parent: int, child: int, column: int, slot: int
) -> None:
    for state in range(graph.beliefs.shape[1]):
        arriving = moved(model, graph.beliefs[parent], column, state)
        graph.beliefs[child, state] = arriving * model.emissions[column, state, slot]

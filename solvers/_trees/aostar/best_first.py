"""The AO* loop (dissertation Tables 4.1 and 4.6), with the regularisers that act during the search."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree
from pomdpcls.solvers._problem import Ledger, Problem
from pomdpcls.solvers._trees.aostar.expand import add_node, expand, open_node, propagate
from pomdpcls.solvers._trees.aostar.graph import NONE, PRUNED, STOP, UNEXPANDED, Graph, new_graph
from pomdpcls.solvers._trees.aostar.index import used
from pomdpcls.solvers._trees.aostar.space import MoveValues, Space, new_move_values, pack
from pomdpcls.solvers._trees.jit import inlined, inner, kernel, lowest_bit
from pomdpcls.solvers._trees.prices import PackedTariff

PAUSED, SOLVED, FULL, IMPROVED = range(4)


class Request(NamedTuple):
    """What one call of the compiled loop is to do."""

    iterations: int
    node: int  # with `choice`: expand this AND node and no other
    choice: int
    z: float  # of statistical pruning; negative if it is off
    record: float  # return on a realistic policy that costs the watched cases less than this
    root_stop: float
    root_verdict: int


class BestFirst:
    """One AO* search, which can be run a little at a time.

    With `watched` cases it scores every new realistic policy on them and remembers the best.
    """

    def __init__(
        self, problem: Problem, memory: float, z: float | None = None, watched: Ledger | None = None
    ) -> None:
        self.problem, self._space = problem, pack(problem, floors=False)
        self._graph = new_graph(self._space, problem.order_invariant, memory)
        self._ahead = new_move_values(self._space, 2)
        self._watched = watched or Ledger._make(part[:0] for part in problem.ledger)
        self._score = np.full(1, np.inf)
        costs = problem.means(problem.total(problem.everything))[problem.costs]
        z = -1.0 if z is None else z
        self._request = Request(0, NONE, NONE, z, -np.inf, costs.min(), problem.cheapest(costs))
        self.status = PAUSED
        self.advance(0)  # opens the root, and compiles
        self.realistic_rule()

    @property
    def bounds(self) -> tuple[float, float]:
        """The optimistic and realistic values of the start state."""
        root = self._graph.nodes[0]
        return root["optimistic_value"] + self.problem.shift, root["realistic_value"] + self.problem.shift

    @property
    def iterations(self) -> int:
        """The number of AND nodes expanded or pruned."""
        return int(self._graph.counts[0]["iterations"])

    @property
    def watched_cost(self) -> float:
        """The shifted mean cost, on the watched cases, of the realistic policy."""
        return float(self._score[0])

    def advance(self, iterations: int, record: float = -np.inf, node: int = NONE, choice: int = NONE) -> bool:
        """Run some iterations, or until the watched cases cost less than `record`. True once it has ended."""
        request = self._request._replace(iterations=iterations, record=record, node=node, choice=choice)
        self.status = _search(
            self._space, self._graph, self._ahead, self.problem.ledger, self._watched, request, self._score
        )
        return self.status in (SOLVED, FULL)

    def adopt(self, tree: Tree, expired: Callable[[], bool]) -> None:
        """Expand the AND nodes of a known tree (4.3.7), as far as the heuristic has kept them."""
        graph, pending = self._graph, [(0, 0)]
        while pending and self.status == PAUSED and not expired():
            number, handle = pending.pop()
            move = LEAF if handle == OFF_PLAN else tree.moves[handle]
            first, count = int(graph.nodes[number]["first"]), int(graph.nodes[number]["count"])
            for chosen in first + np.flatnonzero(graph.choices["move"][first : first + count] == move):
                if graph.choices[chosen]["expansion"] == UNEXPANDED:
                    self.advance(1, node=number, choice=int(chosen))
                pending += [(child, tree.children[handle, slot]) for slot, child in self._children(chosen)]

    def realistic_rule(self) -> Any:
        """Return a copy of the realistic policy: its moves and children, for `following`."""
        size = 1024
        while True:
            moves, children = np.empty(size, np.int64), np.empty((size, self.problem.missing + 1), np.int64)
            if _unroll(self._graph, moves, children):
                return moves, children
            size *= 8

    def _children(self, chosen: Any) -> Iterable[tuple[int, int]]:
        if (number := self._graph.choices[chosen]["expansion"]) < 0:
            return ()
        expansion = self._graph.expansions[number]
        edges = self._graph.edges[expansion["first"] : expansion["first"] + expansion["count"]]
        return edges[["slot", "child"]].tolist()


@kernel
def _search(
    space: Space,
    graph: Graph,
    ahead: MoveValues,
    cases: Ledger,
    watched: Ledger,
    request: Request,
    score: Any,
) -> int:
    model, tariff, counts, root = space.model, space.tariff, graph.counts[0], graph.nodes[0]
    if not used(graph.states):
        add_node(graph, space.root, request.root_stop, request.root_verdict)
        open_node(model, tariff, graph, ahead, 0)
    before, left = math.inf if score[0] == math.inf else root.realistic_value, request.iterations
    while True:
        if len(watched.weights) and root.realistic_value < before:
            before, score[0] = root.realistic_value, _mean_cost(tariff, graph, watched)
            if score[0] < request.record:
                return IMPROVED
        if root.solved:
            return SOLVED
        if counts.bytes >= counts.limit:
            return FULL
        if not left:
            return PAUSED
        number, chosen = request.node, request.choice
        if chosen == NONE:
            number = _select(graph)
            chosen = graph.nodes[number].optimistic
        pruning = request.choice == NONE and request.z >= 0
        if pruning and _indistinguishable(space, graph, cases, number, request.z):
            graph.choices[chosen].expansion = PRUNED
        else:
            expand(model, tariff, graph, ahead, number, chosen)
        propagate(graph, number, model.tolerance)
        counts.iterations += 1
        left -= 1


@inner
def _select(graph: Graph) -> int:
    """Return the fringe node of the optimistic policy with the largest gap times reach (4.2.5)."""
    best, best_score, depth = 0, -1.0, 1
    graph.queue[0], graph.reach[0] = 0, 1.0
    while depth:
        depth -= 1
        number, reach = graph.queue[depth], graph.reach[depth]
        node = graph.nodes[number]
        expanded = graph.choices[node.optimistic].expansion
        if expanded == UNEXPANDED:
            score = (node.realistic_value - node.optimistic_value) * reach
            if score > best_score * (1 + 1e-9):
                best, best_score = number, score
            continue
        expansion = graph.expansions[expanded]
        for link in range(expansion.first + expansion.count - 1, expansion.first - 1, -1):
            edge = graph.edges[link]
            if not graph.nodes[edge.child].solved:
                graph.queue[depth], graph.reach[depth] = edge.child, reach * edge.prob
                depth += 1
    return best


@inlined
def _indistinguishable(space: Space, graph: Graph, cases: Ledger, number: int, z: float) -> bool:
    """Tell whether the optimistic value lies in the realistic value's confidence interval (Table 4.7)."""
    size = total = squares = 0.0
    for word in range(len(space.root) - 2):
        members = graph.states.keys[number, word]
        while members:
            row = space.rows[word * 64 + lowest_bit(members)]
            members &= members - 1
            spent, verdict = _follow(space.tariff, graph, cases, number, row)
            weight, outcome = cases.weights[row], cases.costs[row, verdict]
            size += weight
            total += weight * (spent + outcome)
            squares += weight * (spent * (spent + 2 * outcome) + cases.squares[row, verdict])
    if size < 2:
        return True
    error = math.sqrt(max(squares - total * total / size, 0.0) / (size - 1) / size)
    return graph.nodes[number].optimistic_value >= graph.nodes[number].realistic_value - z * error


@inlined
def _mean_cost(tariff: PackedTariff, graph: Graph, cases: Ledger) -> float:
    size = total = 0.0
    for row in range(len(cases.weights)):
        spent, verdict = _follow(tariff, graph, cases, 0, row)
        size += cases.weights[row]
        total += cases.weights[row] * (spent + cases.costs[row, verdict])
    return total / size


@inner
def _follow(tariff: PackedTariff, graph: Graph, cases: Ledger, number: int, row: int) -> tuple[float, int]:
    """Lead one case down the realistic policy; return what its tests cost, and its verdict."""
    spent, child = 0.0, number
    while child != NONE and graph.nodes[child].realistic != STOP:
        number, child = child, NONE
        choice = graph.choices[graph.nodes[number].realistic]
        expansion, slot = graph.expansions[choice.expansion], cases.slots[row, tariff.columns[choice.move]]
        if slot != graph.missing:
            spent += expansion.listed
            for extra in range(cases.extras.shape[1]):
                spent += cases.extras[row, extra] * (expansion.extras >> extra & 1)
        for link in range(expansion.first, expansion.first + expansion.count):
            if graph.edges[link].slot == slot:
                child = graph.edges[link].child
    return spent, graph.nodes[number if child == NONE else child].verdict


@kernel
def _unroll(graph: Graph, moves: Any, children: Any) -> bool:
    """Write the realistic policy as a tree, or return False if it needs more room."""
    moves[0], size = 0, 1  # until a node is written, its entry in `moves` holds its OR node
    for written in range(len(moves)):
        if written == size:
            return True
        chosen = graph.nodes[moves[written]].realistic
        moves[written] = LEAF
        for slot in range(children.shape[1]):
            children[written, slot] = OFF_PLAN
        if chosen != STOP:
            moves[written] = graph.choices[chosen].move
            expansion = graph.expansions[graph.choices[chosen].expansion]
            if size + expansion.count >= len(moves):
                return False
            for link in range(expansion.first, expansion.first + expansion.count):
                children[written, graph.edges[link].slot], moves[size] = size, graph.edges[link].child
                size += 1
    return False

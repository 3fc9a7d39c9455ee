"""The AND/OR graph of dissertation 4.2.8, as flat arrays of records."""

from typing import Any, NamedTuple

import numpy as np

from pomdpcls.solvers._trees.aostar.index import Index, bytes_per_key, new_index
from pomdpcls.solvers._trees.aostar.space import Space

STOP = -1  # in place of an AND node: give the verdict
UNEXPANDED, PRUNED = -1, -2  # in place of an AND node's expansion
NONE = -1

OR_NODE = np.dtype(
    [
        ("stop", "f8"),  # the cost of the best verdict
        ("optimistic_value", "f8"),
        ("realistic_value", "f8"),
        ("optimistic", "i4"),  # an AND node or STOP
        ("realistic", "i4"),
        ("first", "i4"),  # its AND nodes are first, ..., first + count - 1
        ("parent", "i4"),  # the first edge that leads here
        ("count", "i2"),
        ("verdict", "i2"),
        ("solved", "?"),
        ("queued", "?"),
    ],
    align=True,
)
AND_NODE = np.dtype([("optimistic_value", "f8"), ("expansion", "i4"), ("move", "i4")], align=True)
EXPANSION = np.dtype(
    [
        ("realistic_value", "f8"),
        ("price", "f8"),  # expected
        ("listed", "f8"),  # when the test has a result, without extras
        ("extras", "i8"),  # those that apply, as bits
        ("owner", "i4"),
        ("choice", "i4"),  # the AND node
        ("first", "i4"),
        ("count", "i4"),
    ],
    align=True,
)
EDGE = np.dtype([("prob", "f8"), *((name, "i4") for name in ("child", "expansion", "next_parent", "slot"))])
COUNTS = np.dtype([(n, "i8") for n in ("choices", "expansions", "edges", "iterations", "bytes", "limit")])


class Graph(NamedTuple):
    """OR nodes are numbered by the index. The root is node 0."""

    states: Index
    merges: bool  # whether two orders of the same results are one state
    nodes: Any
    beliefs: Any  # (nodes, hidden states)
    choices: Any  # the AND nodes
    expansions: Any
    edges: Any
    counts: Any  # one record
    node_bytes: int
    missing: int  # the slot of "unavailable"
    key: Any  # scratch
    queue: Any  # scratch
    reach: Any  # scratch


def new_graph(space: Space, merges: bool, memory: float) -> Graph:
    """Allocate a graph that stops growing at `memory` bytes. Untouched pages take no memory."""
    words, moves, slots = len(space.root), len(space.tariff.tests), space.model.masks.shape[1]
    states = len(space.start)
    node_bytes = OR_NODE.itemsize + bytes_per_key(words) + 8 * states
    nodes = min(int(memory // node_bytes), 2**28) + slots + 1
    spare = {AND_NODE: (slots + 1) * moves, EXPANSION: 1, EDGE: slots}
    ands, expansions, edges = (np.empty(int(memory // k.itemsize) + more, k) for k, more in spare.items())
    counts = np.zeros(1, COUNTS)
    counts["limit"] = min(memory, 2**34)
    stack = (moves + 1) * slots
    beliefs = np.empty((nodes, states))
    beliefs[0] = space.start
    index, or_nodes = new_index(nodes, words), np.empty(nodes, OR_NODE)
    scratch = np.empty(words, np.int64), np.empty(nodes + stack, np.int32), np.empty(stack)
    records = ands, expansions, edges, counts
    return Graph(index, merges, or_nodes, beliefs, *records, node_bytes, slots - 1, *scratch)

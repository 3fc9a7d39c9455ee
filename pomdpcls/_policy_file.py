"""Policy files. Loading checks whatever a policy relies on, so that no file can crash it or make it loop."""

import numpy as np

from pomdpcls._bins import MOST_RESULTS
from pomdpcls._cases import MOST_COLUMNS
from pomdpcls._container import (
    Stored,
    pack_classes,
    pack_columns,
    read_container,
    require,
    unpack_classes,
    unpack_columns,
    write_container,
)
from pomdpcls._costs import CostSpec
from pomdpcls._errors import InputError
from pomdpcls._fallback import Fallback
from pomdpcls._files import PathLike
from pomdpcls._policy import Policy
from pomdpcls._tariff import Tariff
from pomdpcls._tree import LEAF, OFF_PLAN, Tree, TreePolicy

_MOST_TESTS = 2 * MOST_COLUMNS  # panels may offer a column twice


def save_policy(policy: Policy, path: PathLike) -> None:
    """Write a policy with its bins, its costs and its fallback."""
    tariff = policy._tariff
    if not isinstance(policy, TreePolicy):
        raise InputError(f"a {type(policy).__name__} cannot be saved")
    content = {
        "form": "tree",
        "classes": pack_classes(tariff.classes),
        "columns": pack_columns(tariff.columns),
        "costs": tariff.costs.to_dict(),
    }
    write_container(path, "policy", content, policy._fallback._asdict() | policy._tree._asdict())


def load_policy(path: PathLike) -> Policy:
    """Read a policy file."""
    return read_container(path, "policy", _policy)


def _policy(stored: Stored) -> Policy:
    content = stored.content
    require(len(content["costs"]["tests"]) <= _MOST_TESTS, "too many tests")
    costs = CostSpec.from_dict(content["costs"])
    tariff = Tariff(costs, unpack_columns(content["columns"]), unpack_classes(content["classes"]))
    return _FORMS[content["form"]](stored, tariff, _fallback(stored, tariff))


def _fallback(stored: Stored, tariff: Tariff) -> Fallback:
    classes = len(tariff.classes)
    likelihoods = stored.probabilities("likelihoods", (len(tariff.columns), None, classes), axis=None)
    require(likelihoods.shape[1] >= max(column.size for column in tariff.columns), "too few likelihoods")
    return Fallback(likelihoods, stored.floats("outcomes", (classes, len(tariff.verdicts))))


def _tree_policy(stored: Stored, tariff: Tariff, fallback: Fallback) -> TreePolicy:
    moves = stored.integers("moves", (None,), LEAF, len(tariff.moves))
    nodes = len(moves)
    require(nodes, "the tree is empty")
    children = stored.integers("children", (nodes, None), OFF_PLAN, nodes)
    sizes = np.array([tariff.columns[move.column].size for move in tariff.moves])
    needed = sizes[moves[moves != LEAF]].max(initial=0)
    require(needed < children.shape[1] <= MOST_RESULTS + 1, "the tree has the wrong number of branches")
    require(((children == OFF_PLAN) | (children > np.arange(nodes)[:, None])).all(), "the tree has a loop")
    tree = Tree(
        moves,
        stored.integers("verdicts", (nodes,), 0, len(tariff.verdicts)),
        children,
        stored.probabilities("probabilities", (nodes, len(tariff.classes))),
        stored.probabilities("shares", (nodes,), axis=None),
    )
    return TreePolicy(tariff, fallback, tree)


_FORMS = {"tree": _tree_policy}

"""Policy files. Loading checks whatever a policy relies on, so that no file can crash it or make it loop."""

from typing import Any

import numpy as np

from pomdpcls._base import InputError, PathLike
from pomdpcls._base.container import Stored, read_container, require, write_container
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper, TaggedVectors, cost_state
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.score import NEVER, Score, ScoreStepper, Stage
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree, TreeStepper
from pomdpcls._tables.bins import MISSING, MOST_COLUMNS, MOST_RESULTS
from pomdpcls._tables.stored import pack_classes, pack_columns, unpack_classes, unpack_columns

_MOST_TESTS = 2 * MOST_COLUMNS  # panels may offer a column twice
_MOST_STEPS = 10_000


def save_stepper(stepper: Stepper, path: PathLike) -> None:
    """Write a policy with its bins, its costs and its fallback."""
    tariff = stepper.tariff
    content: dict[str, Any] = {
        "classes": pack_classes(tariff.classes),
        "columns": pack_columns(tariff.columns),
        "costs": tariff.costs.to_dict(),
    }
    if isinstance(stepper, TreeStepper):
        content["form"], arrays = "tree", _present(stepper.tree)
    elif isinstance(stepper, ScoreStepper):
        stages, arrays = stepper.score.stages, _score_arrays(stepper.score)
        content |= {"form": "score", "results": pack_columns([stage.column for stage in stages])}
    elif isinstance(stepper, AlphaStepper):
        arrays = _present(stepper.alpha)
        content |= {"form": "alpha", "max_steps": int(arrays.pop("max_steps"))}
    else:
        raise InputError(f"a {type(stepper).__name__} cannot be saved")
    content |= {"reason": stepper.reason} if stepper.reason else {}
    content |= {"layout": list(stepper.layout)} if stepper.layout else {}
    version = 2 if "counts" in arrays else 1  # the oldest that holds the policy, which more programs can read
    write_container(path, "policy", content, _present(stepper.fallback) | arrays, version)


def _present(parts: Any) -> dict[str, Any]:
    return {name: part for name, part in parts._asdict().items() if part is not None}


def _score_arrays(score: Score) -> dict[str, Any]:
    """Return a score's arrays. Each stage's rows of points follow those of the one before."""
    fields = dict(zip(Stage._fields, zip(*score.stages, strict=True), strict=True))
    arrays = {name: np.array(parts) for name, parts in fields.items() if name not in ("column", "points")}
    whole = {"start": score.start, "prior": score.prior, "offsets": score.offsets}
    return whole | arrays | {"points": np.concatenate(fields["points"])}


def load_stepper(path: PathLike) -> Stepper:
    """Read a policy file."""
    return read_container(path, "policy", _stepper)


def _stepper(stored: Stored) -> Stepper:
    content = stored.content
    require(len(content["costs"]["tests"]) <= _MOST_TESTS, "too many tests")
    costs = CostSpec.from_dict(content["costs"])
    tariff = Tariff(costs, unpack_columns(content["columns"]), unpack_classes(content["classes"]))
    build = {"tree": _tree_stepper, "score": _score_stepper, "alpha": _alpha_stepper}[content["form"]]
    stepper = build(stored, tariff, _fallback(stored, tariff))
    stepper.reason = content.get("reason", "")
    stepper.layout = tuple(content.get("layout", ()))
    require(all(isinstance(text, str) for text in (stepper.reason, *stepper.layout)), "a name is not text")
    return stepper


def _fallback(stored: Stored, tariff: Tariff) -> Fallback:
    classes = len(tariff.classes)
    likelihoods = stored.probabilities("likelihoods", (len(tariff.columns), None, classes), axis=None)
    require(likelihoods.shape[1] >= max(column.size for column in tariff.columns), "too few likelihoods")
    verdicts, precedence = len(tariff.verdicts), None
    if "precedence" in stored.arrays:
        precedence = stored.integers("precedence", (verdicts,), 0, verdicts)
        require(
            len(set(precedence)) == verdicts and precedence[:classes].max() < classes, "ties have no order"
        )
    return Fallback(likelihoods, stored.floats("outcomes", (classes, verdicts)), precedence)


def _tree_stepper(stored: Stored, tariff: Tariff, fallback: Fallback) -> TreeStepper:
    moves = stored.integers("moves", (None,), LEAF, len(tariff.moves))
    nodes = len(moves)
    require(nodes, "the tree is empty")
    children = stored.integers("children", (nodes, None), OFF_PLAN, nodes)
    sizes = np.array([tariff.columns[move.column].size for move in tariff.moves])
    needed = sizes[moves[moves != LEAF]].max(initial=0)
    require(needed < children.shape[1] <= MOST_RESULTS + 1, "the tree has the wrong number of branches")
    require(((children == OFF_PLAN) | (children > np.arange(nodes)[:, None])).all(), "the tree has a loop")
    verdicts = stored.integers("verdicts", (nodes,), 0, len(tariff.verdicts))
    probabilities = stored.probabilities("probabilities", (nodes, len(tariff.classes)))
    tree = Tree(moves, verdicts, children, probabilities, stored.probabilities("shares", (nodes,), axis=None))
    if "counts" in stored.arrays:
        spares = stored.array("spares", "b", (nodes,))
        require((children[spares, MISSING] != OFF_PLAN).all(), "a spare is missing")
        tree = tree._replace(counts=stored.floats("counts", probabilities.shape, 0.0), spares=spares)
    return TreeStepper(tariff, fallback, tree)


def _score_stepper(stored: Stored, tariff: Tariff, fallback: Fallback) -> ScoreStepper:
    columns, classes = unpack_columns(stored.content["results"]), len(tariff.classes)
    count, ends = len(columns), np.cumsum([column.size + 1 for column in columns])
    moves = stored.integers("move", (count,), LEAF, len(tariff.moves))
    unavailable = stored.integers("unavailable", (count,), 0, count + 1)
    onward = (np.arange(count) < unavailable) & (unavailable < count)
    require(((moves == LEAF) | onward).all(), "the score has a loop or no end")
    for move, column in zip(moves, columns, strict=True):
        own = column if move == LEAF else tariff.columns[tariff.moves[move].column]
        require((own.name, own.categories) == (column.name, column.categories), "a stage has other results")
    fields = (
        moves.tolist(),
        columns,
        np.split(stored.integers("points", (ends[-1], classes), -NEVER, NEVER), ends[:-1]),
        stored.floats("unit", (count,), 0.0, 1e100).tolist(),
        stored.integers("margins", (count, classes), 0, NEVER + 1),
        stored.integers("verdicts", (count, classes + 1), 0, len(tariff.verdicts)),
        unavailable.tolist(),
        stored.probabilities("masses", (count, classes + 1, classes), axis=None),
        stored.floats("counts", (count, classes + 1, classes), 0.0),
    )
    start, prior = (
        stored.integers("start", (classes,), -NEVER, NEVER),
        stored.probabilities("prior", (classes,)),
    )
    stages = tuple(map(Stage._make, zip(*fields, strict=True)))
    return ScoreStepper(tariff, fallback, Score(start, prior, stored.floats("offsets", (classes,)), stages))


def _alpha_stepper(stored: Stored, tariff: Tariff, fallback: Fallback) -> AlphaStepper:
    start, columns = stored.probabilities("start", (None,)), len(tariff.columns)
    states, verdicts = len(start), len(tariff.verdicts)
    emissions = stored.probabilities("emissions", (columns, states, None), axis=None)
    require(emissions.shape[2] >= max(column.size for column in tariff.columns), "too few emissions")
    actions = stored.integers("actions", (None,), 0, verdicts + len(tariff.moves))
    words = len(cost_state(tariff, np.zeros(columns, dtype=bool), tariff.mask(())))
    tags = (stored.integers(name, (len(actions), words), 0, 2**32) for name in ("mask", "want"))
    mask, want = (tag.astype(np.uint32) for tag in tags)
    max_steps = stored.content["max_steps"]
    require(type(max_steps) is int and 0 <= max_steps <= _MOST_STEPS, "max_steps is out of range")
    moving = "transitions" in stored.arrays
    transitions = stored.probabilities("transitions", (columns, states, states), None) if moving else None
    labels = stored.probabilities("labels", (states, len(tariff.classes)))
    vectors = stored.floats("vectors", (len(actions), states))
    alpha = TaggedVectors(start, transitions, emissions, labels, vectors, actions, mask, want, max_steps)
    _require_an_end(alpha, tariff)
    return AlphaStepper(tariff, fallback, alpha)


def _require_an_end(alpha: TaggedVectors, tariff: Tariff) -> None:
    """Check that some plan can always be followed and that, without a cap, none reads a column twice."""
    require(not (alpha.mask | alpha.want).any(axis=1).all(), "no plan can always be followed")
    moves = alpha.actions - len(tariff.verdicts)
    if alpha.max_steps == 0:
        word, bit = np.divmod(tariff.move_columns[moves[moves >= 0]], 32)
        unread = (alpha.mask & ~alpha.want)[np.flatnonzero(moves >= 0), word]
        require((unread >> bit & 1).all(), "a plan may loop")

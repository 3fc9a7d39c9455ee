"""Policy files. Loading checks whatever a policy relies on, so that no file can crash it or make it loop."""

from pathlib import Path
from typing import Any

import numpy as np

from pomdpcls._base import InputError, PathLike, naming
from pomdpcls._base.arrays import Bools, Indices
from pomdpcls._base.container import Stored, kind_of, read_container, require, write_container
from pomdpcls._costs.file import read_toml
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper, TaggedVectors, cost_state
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.score import NEVER, Score, ScoreStepper, Stage
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.tree import LEAF, OFF_PLAN, Tree, TreeStepper
from pomdpcls._policies.written.reading import MOST_BYTES, columns_for
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._tables.bins import MISSING, MOST_COLUMNS, MOST_RESULTS
from pomdpcls._tables.stored import (
    pack_classes,
    pack_columns,
    pack_spans,
    unpack_classes,
    unpack_columns,
    with_spans,
)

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
        stages, arrays = stepper.score.stages, _score_arrays(stepper.score, tariff)
        content |= {"form": "score", "results": pack_columns([stage.column for stage in stages])}
    elif isinstance(stepper, AlphaStepper):
        arrays = _present(stepper.alpha)
        content |= {"form": "alpha", "max_steps": int(arrays.pop("max_steps"))}
    elif isinstance(stepper, WrittenStepper):
        content |= {"form": "written", "steps": stepper.protocol.tables()}
        arrays = {} if stepper.counts is None else {"counts": np.concatenate([*stepper.counts.values()])}
    else:
        raise InputError(f"a {type(stepper).__name__} cannot be saved")
    optional = {name: getattr(stepper, name) for name in ("reason", "assumption", "layout")}
    optional |= {
        "spans": pack_spans(tariff.columns),
        "former": stepper.former and stepper.former.costs.to_dict(),
    }
    content |= {name: part for name, part in optional.items() if part}
    write_container(path, "policy", content, _present(stepper.fallback) | arrays, _version(content, arrays))


def _version(content: dict[str, Any], arrays: dict[str, Any]) -> int:
    """Return the oldest format that holds a policy, which more programs can read."""
    waits = any(isinstance(test, dict) and "wait" in test for test in content["costs"]["tests"].values())
    if waits or "waiting" in content["costs"] or content.keys() & {"steps", "former"} or "rounds" in arrays:
        return 3
    return 2 if "counts" in arrays else 1


def _present(parts: Any) -> dict[str, Any]:
    return {name: part for name, part in parts._asdict().items() if part is not None}


def _score_arrays(score: Score, tariff: Tariff) -> dict[str, Any]:
    """Return a score's arrays. Each stage's rows of points follow those of the one before."""
    fields = dict(zip(Stage._fields, zip(*score.stages, strict=True), strict=True))
    rounds = np.array([tariff.mask(tests) for tests in fields.pop("round")])
    arrays = {name: np.array(parts) for name, parts in fields.items() if name not in ("column", "points")}
    whole: dict[str, Any] = {"start": score.start, "prior": score.prior, "offsets": score.offsets}
    whole |= {"rounds": rounds} if rounds.any() else {}
    return whole | arrays | {"points": np.concatenate(fields["points"])}


def is_written(path: PathLike) -> bool:
    """Tell whether a file is a protocol in TOML, and no stored policy."""
    return Path(path).suffix.lower() == ".toml" and not kind_of(path)


def load_stepper(path: PathLike, costs: CostSpec | None = None) -> Stepper:
    """Read a policy file or a written protocol, to be billed at `costs`."""
    if not isinstance(costs, CostSpec | None):
        raise InputError(f"costs must be a CostSpec, such as CostSpec.read('costs.toml'), not {costs!r}")
    stored = None if is_written(path) else read_container(path, "policy", _stepper)
    with naming(path):
        if stored is not None:
            return stored if costs is None else stored.billed_at(costs)
        content = read_toml(path, MOST_BYTES)
        if costs is None:
            raise InputError("a written protocol holds no prices; give a cost file with --costs, or costs")
        return WrittenStepper.of(content, costs)


def _stepper(stored: Stored) -> Stepper:
    content = stored.content
    require(len(content["costs"]["tests"]) <= _MOST_TESTS, "too many tests")
    costs = CostSpec.from_dict(content["costs"])
    columns = with_spans(unpack_columns(content["columns"]), content.get("spans", {}))
    tariff = Tariff(costs, columns, unpack_classes(content["classes"]))
    former = (
        Tariff(CostSpec.from_dict(content["former"]), columns, tariff.classes)
        if "former" in content
        else None
    )
    require(
        former is None or (former.moves, former.verdicts) == (tariff.moves, tariff.verdicts),
        "two price lists",
    )
    forms = {
        "tree": _tree_stepper,
        "score": _score_stepper,
        "alpha": _alpha_stepper,
        "written": _written_stepper,
    }
    stepper: Stepper = forms[content["form"]](stored, former or tariff, _fallback(stored, tariff))  # type: ignore
    stepper.tariff, stepper.former, stepper.layout = tariff, former, tuple(content.get("layout", ()))
    stepper.reason, stepper.assumption = content.get("reason", ""), content.get("assumption", "")
    texts = stepper.reason, stepper.assumption, *stepper.layout
    require(all(isinstance(text, str) for text in texts), "a name is not text")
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
    return TreeStepper(tariff, fallback, tree._replace(rounds=_rounds(stored, tariff, moves)))


def _rounds(stored: Stored, tariff: Tariff, moves: Indices) -> Bools | None:
    if "rounds" not in stored.arrays:
        return None
    rounds = stored.array("rounds", "b", (len(moves), len(tariff.tests))) & (moves != LEAF)[:, None]
    own = rounds[np.arange(len(moves)), tariff.move_tests[moves]]
    require((own == rounds.any(axis=1)).all(), "a round lacks its own test")
    return rounds


def _written_stepper(stored: Stored, tariff: Tariff, fallback: Fallback) -> WrittenStepper:
    protocol = WrittenStepper.of(stored.content["steps"], tariff.costs).protocol
    for needed, column in zip(columns_for(protocol, tariff.costs), tariff.columns, strict=True):
        same = needed.name == column.name and set(needed.categories) <= set(column.categories)
        require(same and not (needed.edges and column.categories), f"the steps misread {column.name}")
    stepper, ends = (
        WrittenStepper(tariff, fallback, protocol),
        np.cumsum([len(s.exits) for s in protocol.steps.values()]),
    )
    if "counts" in stored.arrays:
        counts = np.split(stored.floats("counts", (ends[-1], len(tariff.classes)), 0.0), ends[:-1])
        require(counts[0].any(), "no case is counted")
        stepper.counts = dict(zip(protocol.steps, counts, strict=True))
    return stepper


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
    rounds = _rounds(stored, tariff, moves)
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
        [()] * count if rounds is None else [tuple(np.flatnonzero(tests).tolist()) for tests in rounds],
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

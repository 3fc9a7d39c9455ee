"""RDBC files: the options, bins, classes and probabilities of a fitted model."""

from dataclasses import fields
from typing import Any

import numpy as np

from pomdpcls._base import PathLike
from pomdpcls._base.container import Stored, read_container, require, write_container
from pomdpcls._tables.bins import Column
from pomdpcls._tables.stored import (
    pack_classes,
    pack_columns,
    pack_spans,
    unpack_classes,
    unpack_columns,
    with_spans,
)
from pomdpcls.models._em.normals import Normal, Warp
from pomdpcls.models._forms import Gaps, HiddenStates
from pomdpcls.models._rdbc.fitted import Fitted
from pomdpcls.models._rdbc.options import TrainingOptions, check_options
from pomdpcls.models._rdbc.ranges import UNROUNDED, Ranges

# The device belongs to a machine, and the states are stored as fitted.
_OPTIONS = tuple(field.name for field in fields(TrainingOptions) if field.name not in ("states", "device"))
_NORMALS = ("warps", "means", "deviations")


def save_rdbc(options: TrainingOptions, fitted: Fitted, path: PathLike) -> None:
    """Write a fitted model."""
    content: dict[str, Any] = {
        "classes": pack_classes(fitted.classes),
        "columns": pack_columns(fitted.columns),
        "spans": pack_spans(fitted.columns),
        "options": {name: np.asarray(getattr(options, name)).item() for name in _OPTIONS},
    }
    start, transitions, emissions, labels = fitted.hidden
    arrays = {"states": labels.sum(axis=0).astype(np.int64), "start": start, "emissions": emissions}
    arrays |= {"history": fitted.history} | ({} if transitions is None else {"transitions": transitions})
    arrays |= {"ranges": fitted.ranges.values, "decimals": fitted.ranges.decimals}
    if fitted.gaps:
        arrays["gaps"], content["informative"] = fitted.gaps
    if fitted.normals:
        parts = map(np.array, zip(*fitted.normals.values(), strict=True))
        arrays |= {"gaussian": np.array([*fitted.normals])} | dict(zip(_NORMALS, parts, strict=True))
    write_container(path, "rdbc", content, arrays, 2)


def load_rdbc(path: PathLike) -> tuple[TrainingOptions, Fitted]:
    """Read a model file."""
    return read_container(path, "rdbc", _model)


def _model(stored: Stored) -> tuple[TrainingOptions, Fitted]:
    columns = with_spans(unpack_columns(stored.content["columns"]), stored.content.get("spans", {}))
    classes = unpack_classes(stored.content["classes"], 1)
    counts = stored.integers("states", (len(classes),), 1, 2**31).tolist()
    options = TrainingOptions(**stored.content["options"])
    check_options(options)
    options.states = tuple(-(-count // options.restarts) if options.average else count for count in counts)
    sizes, states = np.array([column.size for column in columns]), sum(counts)
    moving = "transitions" in stored.arrays
    hidden = HiddenStates(
        stored.probabilities("start", (states,)),
        stored.probabilities("transitions", (len(columns), states, states)) if moving else None,
        stored.probabilities("emissions", (len(columns), states, sizes.max())),
        np.repeat(np.eye(len(classes)), counts, axis=0),
    )
    beyond = np.arange(sizes.max()) >= sizes[:, None]
    require(not hidden.emissions.swapaxes(1, 2)[beyond].any(), "a column shows a result that it lacks")
    require((hidden.start @ hidden.labels).all(), "a class is impossible")
    ranges, gaps = Ranges.guessed(columns), None
    if "ranges" in stored.arrays:
        decimals = stored.integers("decimals", (len(columns),), 0, UNROUNDED + 1)
        ranges = Ranges(stored.floats("ranges", ranges.values.shape, -1.8e308, 1.8e308), decimals)
    if "gaps" in stored.arrays:
        gaps = Gaps(
            stored.floats("gaps", (len(columns), states), 0, 1), stored.content["informative"] is True
        )
    history, normals = stored.floats("history", (None,)), _normals(stored, columns, states)
    return options, Fitted(columns, classes, hidden, history, ranges, normals, gaps)


def _normals(stored: Stored, columns: tuple[Column, ...], states: int) -> dict[int, Normal]:
    if "gaussian" not in stored.arrays:
        return {}
    positions = stored.integers("gaussian", (None,), 0, len(columns)).tolist()
    warps, means = (
        stored.floats(name, (len(positions), size)) for name, size in (("warps", 2), ("means", states))
    )
    deviations = stored.floats("deviations", means.shape, 1e-310)
    require(
        (warps[:, 1] >= 0).all() and not any(columns[n].categories for n in positions), "a Gaussian is wrong"
    )
    return dict(zip(positions, map(Normal, map(Warp._make, warps), means, deviations), strict=True))

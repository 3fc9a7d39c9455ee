"""RDBC files: the options, bins, classes and probabilities of a fitted model."""

from dataclasses import fields

import numpy as np

from pomdpcls._base import PathLike
from pomdpcls._base.container import Stored, read_container, require, write_container
from pomdpcls._tables.stored import pack_classes, pack_columns, unpack_classes, unpack_columns
from pomdpcls.models._forms import HiddenStates
from pomdpcls.models._rdbc.options import TrainingOptions, check_options
from pomdpcls.models._rdbc.parameters import Fitted

# The device belongs to a machine, and the states are stored as fitted.
_OPTIONS = tuple(field.name for field in fields(TrainingOptions) if field.name not in ("states", "device"))


def save_rdbc(options: TrainingOptions, fitted: Fitted, path: PathLike) -> None:
    """Write a fitted model."""
    content = {
        "classes": pack_classes(fitted.classes),
        "columns": pack_columns(fitted.columns),
        "options": {name: np.asarray(getattr(options, name)).item() for name in _OPTIONS},
    }
    start, transitions, emissions, labels = fitted.hidden
    arrays = {"states": labels.sum(axis=0).astype(np.int64), "start": start, "emissions": emissions}
    arrays |= {"history": fitted.history} | ({} if transitions is None else {"transitions": transitions})
    write_container(path, "rdbc", content, arrays)


def load_rdbc(path: PathLike) -> tuple[TrainingOptions, Fitted]:
    """Read a model file."""
    return read_container(path, "rdbc", _model)


def _model(stored: Stored) -> tuple[TrainingOptions, Fitted]:
    columns, classes = unpack_columns(stored.content["columns"]), unpack_classes(stored.content["classes"])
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
    return options, Fitted(columns, classes, hidden, stored.floats("history", (None,)))

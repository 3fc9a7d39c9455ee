"""RDBC files: the options, bins, classes and probabilities of a fitted model."""

import inspect
from typing import Any

import numpy as np

from pomdpcls._base.container import (
    Stored,
    pack_classes,
    pack_columns,
    read_container,
    require,
    unpack_classes,
    unpack_columns,
    write_container,
)
from pomdpcls._base.files import PathLike
from pomdpcls.models._base import require_fitted
from pomdpcls.models._rdbc.model import RDBC

# The device belongs to a machine, and the states are stored as fitted.
_OPTIONS = tuple(name for name in inspect.signature(RDBC).parameters if name not in ("states", "device"))


def save_rdbc(model: RDBC, path: PathLike) -> None:
    """Write a fitted model."""
    require_fitted(model)
    options: dict[str, Any] = {name: np.asarray(getattr(model, name)).item() for name in _OPTIONS}
    content = {
        "classes": pack_classes(model.classes_),
        "columns": pack_columns(model.columns_),
        "options": options,
    }
    arrays = {
        "states": np.array(model.states_, dtype=np.int64),
        "start": model.start_,
        "emissions": model.emissions_,
        "history": model.history_,
    }
    if model.transitions_ is not None:
        arrays["transitions"] = model.transitions_
    write_container(path, "rdbc", content, arrays)


def load_rdbc(path: PathLike) -> RDBC:
    """Read a model file."""
    return read_container(path, "rdbc", _model)


def _model(stored: Stored) -> RDBC:
    columns, classes = unpack_columns(stored.content["columns"]), unpack_classes(stored.content["classes"])
    counts = tuple(stored.integers("states", (len(classes),), 1, 2**31).tolist())
    model = RDBC(**stored.content["options"])
    model._check_options()
    model.states = tuple(-(-count // model.restarts) if model.average else count for count in counts)
    model.columns_, model.classes_, model.states_ = columns, classes, counts
    sizes, states = np.array([column.size for column in columns]), sum(counts)
    model.start_ = stored.probabilities("start", (states,))
    model.emissions_ = stored.probabilities("emissions", (len(columns), states, sizes.max()))
    beyond = np.arange(sizes.max()) >= sizes[:, None]
    require(not model.emissions_.swapaxes(1, 2)[beyond].any(), "a column shows a result that it lacks")
    model.transitions_ = None
    if "transitions" in stored.arrays:
        model.transitions_ = stored.probabilities("transitions", (len(columns), states, states))
    model.history_ = stored.floats("history", (None,))
    require((model.start_ @ model._hidden_states().labels).all(), "a class is impossible")
    return model

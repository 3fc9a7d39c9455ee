"""A POMDP or an MDP as the arrays of a stored model or solution."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base.container import Stored, require
from pomdpcls.models._pomdp.tables import POMDPTables

KIND = "pomdp"
_NAMES = ("state_names", "action_names", "observation_names", "views")
_LEARNED = ("reward_deviations", "tries")


def pack_model(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a model's content and arrays. Its names may be many, so they are JSON within an array."""
    names = {key: getattr(model, key) for key in _NAMES if hasattr(model, key)}
    if getattr(model, "horizon", None):
        arrays = {"stages": model.transitions, "terminal_values": model.terminal_values}
        del names["views"]
    else:
        moves = sparse.vstack(model.transitions, format="csr")
        arrays = {"chances": moves.data, "targets": moves.indices, "rows": moves.indptr}
    arrays |= {"start": model.start, "names": np.frombuffer(json.dumps(names).encode(), np.uint8)}
    arrays |= {
        key: table for key in ("allowed", *_LEARNED) if (table := getattr(model, key, None)) is not None
    }
    if isinstance(model, POMDPTables):
        arrays |= {"observations": model.observations, "rewards": model._move_rewards}  # noqa: SLF001
    else:
        arrays |= {"rewards": model.rewards}
    return {"discount": model.discount, "values": model.values}, arrays


def unpack_model(stored: Stored, pomdp: Any, mdp: Callable[..., Any] | None, **overrides: Any) -> Any:
    """Return what one of two classes makes of the arrays, which it checks as it would any others."""
    start, names = stored.floats("start", (None,)), json.loads(stored.array("names", "u", (None,)).tobytes())
    require(names.keys() <= set(_NAMES), "it names something unknown")
    json.dumps(names, ensure_ascii=False).encode()  # refuses lone surrogates, which nothing could print
    options = (
        {key: stored.content[key] for key in ("discount", "values")} | names | {"start": start} | overrides
    )
    require((pomdp if "observations" in stored.arrays else mdp) is not None, "its model is of another kind")
    if "stages" in stored.arrays:
        tables = (stored.floats(n, stored.arrays[n].shape) for n in ("stages", "observations", "rewards"))
        return pomdp.staged(*tables, terminal_values=stored.floats("terminal_values", (None,)), **options)
    parts = stored.floats("chances", (None,)), *(stored.array(n, "i", (None,)) for n in ("targets", "rows"))
    stacked, states = sparse.csr_array(parts, (len(parts[2]) - 1, len(start))), len(start)
    stacked.check_format()
    require(states and not stacked.shape[0] % states, "the transitions have the wrong shape")
    moves = [stacked[first : first + states] for first in range(0, stacked.shape[0], states)]
    options["allowed"] = stored.array("allowed", "b", (None, None)) if "allowed" in stored.arrays else None
    rewards = stored.floats("rewards", (None, None))
    if mdp and "observations" not in stored.arrays:
        return mdp(moves, rewards, **options)
    model = pomdp(moves, stored.floats("observations", (None, None, None)), lambda *_: rewards, **options)
    for name in stored.arrays.keys() & _LEARNED:
        setattr(model, name, stored.floats(name, model.shape[:2], 0))
    return model


def same_model(first: POMDPTables, second: POMDPTables) -> bool:
    """Tell whether two models pose one problem, whatever their names."""

    def parts(model: POMDPTables) -> list[Any]:
        listed = (part for m in model.transitions for part in (m.indptr, m.indices, m.data))
        moves = [model.transitions, model.terminal_values] if model.horizon else [*listed]
        settings = model.shape, model.discount, model.values, len(model.views), model.horizon
        return [*settings, model.start, model.allowed, model.rewards, model.observations, *moves]

    return first is second or all(map(np.array_equal, parts(first), parts(second)))

"""A POMDP or an MDP as the arrays of a stored solution."""

import json
from typing import Any

import numpy as np
from scipy import sparse

from pomdpcls._base.container import Stored, require
from pomdpcls.models._mdp import MDP
from pomdpcls.models._pomdp.model import POMDP

_NAMES = ("state_names", "action_names", "observation_names", "views")


def pack_model(model: POMDP | MDP) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a model's content and arrays. Its names may be many, so they are JSON within an array."""
    moves = sparse.vstack(model.transitions, format="csr")
    names = json.dumps({key: getattr(model, key) for key in _NAMES if hasattr(model, key)})
    arrays = {"chances": moves.data, "targets": moves.indices, "rows": moves.indptr, "start": model.start}
    arrays |= {"names": np.frombuffer(names.encode(), np.uint8)}
    arrays |= {} if model.allowed is None else {"allowed": model.allowed}
    if isinstance(model, POMDP):
        arrays |= {"observations": model.observations, "rewards": model._move_rewards}  # noqa: SLF001
    else:
        arrays |= {"rewards": model.rewards}
    return {"discount": model.discount, "values": model.values}, arrays


def unpack_model(stored: Stored) -> Any:
    """Return the model, which is checked as any other is."""
    start, rewards = stored.floats("start", (None,)), stored.floats("rewards", (None, None))
    parts = stored.floats("chances", (None,)), *(stored.array(n, "i", (None,)) for n in ("targets", "rows"))
    stacked, states = sparse.csr_array(parts, (len(parts[2]) - 1, len(start))), len(start)
    stacked.check_format()
    require(states and not stacked.shape[0] % states, "the transitions have the wrong shape")
    moves = [stacked[first : first + states] for first in range(0, stacked.shape[0], states)]
    names = json.loads(stored.array("names", "u", (None,)).tobytes())
    require(names.keys() <= set(_NAMES), "it names something unknown")
    json.dumps(names, ensure_ascii=False).encode()  # refuses lone surrogates, which nothing could print
    options = {key: stored.content[key] for key in ("discount", "values")} | names | {"start": start}
    options["allowed"] = stored.array("allowed", "b", (None, None)) if "allowed" in stored.arrays else None
    if "observations" not in stored.arrays:
        return MDP(moves, rewards, **options)
    return POMDP(moves, stored.floats("observations", (None, None, None)), lambda *_: rewards, **options)


def same_model(first: POMDP, second: POMDP) -> bool:
    """Tell whether two models pose one problem, whatever their names."""

    def parts(model: POMDP) -> list[Any]:
        moves = [part for m in model.transitions for part in (m.indptr, m.indices, m.data)]
        settings = model.shape, model.discount, model.values, len(model.views)
        return [*settings, model.start, model.allowed, model.rewards, model.observations, *moves]

    return first is second or all(map(np.array_equal, parts(first), parts(second)))

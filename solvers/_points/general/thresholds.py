"""At what risk a policy takes an action, step by step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pomdpcls._base import InputError, is_number
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.solvers._points.general.policy import AlphaVectors

_SCALE = np.geomspace(1e-7, 0.1, 120)
_RISKS = np.unique(np.r_[_SCALE, np.linspace(0, 1, 201), 1 - _SCALE])
_HALVINGS = 24  # of the space between two of those risks, which leaves seven digits


def thresholds_of(
    model: POMDP, policy: AlphaVectors, action: Any, risk: Any, otherwise: ArrayLike | None
) -> pd.DataFrame:
    """Return each step's ranges of risk in which the action is taken; a row of NaN where there is none."""
    taken = indices_of(action, model.action_names, "action", 1)[0]
    safe, risky = _ends(model, risk, otherwise)
    rows = []
    for step in range(policy.horizon or 1):

        def takes(risks: Floats, step: int = step) -> Any:
            return policy(safe + risks[:, None] * (risky - safe), step) == taken

        inside = takes(_RISKS)
        edges = np.flatnonzero(np.diff(inside))
        low, high = _RISKS[edges], _RISKS[edges + 1]
        for _ in range(_HALVINGS if len(edges) else 0):
            same = takes(middle := (low + high) / 2) == inside[edges]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        ranges = (
            np.r_[[0.0] * int(inside[0]), (low + high) / 2, [1.0] * int(inside[-1])].reshape(-1, 2).tolist()
        )
        rows += [(step, *bounds) for bounds in ranges or [(np.nan, np.nan)]]
    return pd.DataFrame(rows, columns=["step", "from", "to"])


def _ends(model: POMDP, risk: Any, otherwise: ArrayLike | None) -> tuple[Floats, Floats]:
    """Return the beliefs at a risk of 0 and of 1."""
    named = (
        risk
        if isinstance(risk, Mapping)
        else dict.fromkeys(risk if isinstance(risk, list | set) else [risk], 1)
    )
    if not all(is_number(share) and 0 <= share < np.inf for share in named.values()) or not sum(
        named.values()
    ):
        raise InputError("the risk is a state, a list of states, or a dict of states and their shares")
    risky = np.zeros(model.shape[1])
    risky[[indices_of(name, model.state_names, "state", 1)[0] for name in named]] = [*named.values()]
    if otherwise is not None:
        return model._beliefs(otherwise, "otherwise")[0], risky / risky.sum()  # noqa: SLF001
    safe, others = model.start * (risky == 0), (risky == 0) & ~model.ended
    if not others.any() and not safe.any():
        raise InputError("the risk covers every state, so it is always 1")
    safe = safe if safe.any() else others * 1.0
    return safe / safe.sum(), risky / risky.sum()

"""What value iteration returns for an MDP, as text and as a file."""

from dataclasses import dataclass, field

import numpy as np

from pomdpcls._base import InputError, PathLike, paragraph, printable
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.container import Stored, read_container, write_container
from pomdpcls.models._mdp import MDP
from pomdpcls.models._pomdp.stored import pack_model, unpack_model

KIND = "mdp-solution"
_MOST_STATES = 40  # that are listed as text


@dataclass(frozen=True, eq=False)
class MDPSolution:
    """Values in the model's own units, and a policy.

    No optimal value, and no value of the policy, is further than `error` from `values`. With a horizon,
    `values` and `policy` are those of the first step, and `policies` has every step's.
    """

    values: Floats  # (states,)
    policy: Indices  # (states,)
    error: float
    stopped: str  # "precision", "time limit", "interrupt", or "rounding" if float64 can prove no better
    planner: str  # what was done, in words
    seconds: float = 0.0  # compilation included
    policies: np.ndarray | None = None  # (horizon, states)
    model: MDP | None = field(default=None, repr=False)
    terminal_values: Floats | None = field(default=None, repr=False)

    def save(self, path: PathLike) -> None:
        """Write the whole solution to a file, atomically, with the model."""
        content, arrays = pack_model(self._model)
        content |= {name: getattr(self, name) for name in ("stopped", "planner", "seconds")}
        content["error"] = self.error if self.error < np.inf else None
        own = {name: getattr(self, name) for name in ("values", "policy", "policies", "terminal_values")}
        write_container(
            path, KIND, content, arrays | {name: part for name, part in own.items() if part is not None}
        )

    @staticmethod
    def load(path: PathLike) -> "MDPSolution":
        """Read what `save` wrote. Loading never runs code."""
        return read_container(path, KIND, _solution)

    def describe(self) -> str:
        """Return the value at the start, and the action and value in the first states."""
        mdp = self._model
        states, actions = mdp.state_names or range(mdp.shape[1]), mdp.action_names or range(mdp.shape[0])
        start = f"From the start the best total {mdp.values} is {mdp.start @ self.values:.7g}."
        bounded = f"No value is off by over {self.error:.2g}."
        lines = [paragraph(f"{start} {bounded if self.error < np.inf else 'Its error has no proved bound.'}")]
        for state, action, total in zip(states[:_MOST_STATES], self.policy, self.values, strict=False):
            lines.append(printable(f"  state {state}: {actions[action]} ({total:.7g})"))
        if len(states) > _MOST_STATES or self.policies is not None:
            lines.append("These are the first states or the first step. `pomdpcls ask` gives any other.")
        return "\n".join(lines)

    @property
    def _model(self) -> MDP:
        if self.model is None:
            raise InputError("this solution has no model; solve again")
        return self.model


def _solution(stored: Stored) -> MDPSolution:
    model = unpack_model(stored, None, MDP)
    (actions, states), content, has = model.shape, stored.content, stored.arrays.__contains__
    return MDPSolution(
        stored.floats("values", (states,)),
        stored.integers("policy", (states,), 0, actions),
        np.inf if content["error"] is None else float(content["error"]),
        str(content["stopped"]),
        str(content["planner"]),
        float(content["seconds"]),
        stored.integers("policies", (None, states), 0, actions) if has("policies") else None,
        model,
        stored.floats("terminal_values", (states,)) if has("terminal_values") else None,
    )

"""What the anytime solver returns, and what can be done with it afterwards."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, PathLike, paragraph
from pomdpcls._base.arrays import Floats
from pomdpcls._base.container import Stored, read_container, require, write_container
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.stored import pack_model, same_model, unpack_model
from pomdpcls.solvers._points.general.graph import BEYOND, graph_of
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.policy_arrays import by_view, pack_policy, unpack_policy
from pomdpcls.solvers._points.general.vector_files import write_sarsop

KIND = "pomdp-solution"
BEFORE_FIRST_BACKUP = " before the first backup"
_FIGURES: dict[str, Any] = {"lower": float, "upper": float, "seconds": float, "stopped": str, "method": str}


class Progress(NamedTuple):
    """How far a solve has come."""

    lower: float
    upper: float
    vectors: int
    seconds: float


@dataclass(frozen=True)
class POMDPSolution:
    """A policy, and bounds on the optimal value at the start belief, in the model's own units.

    The policy earns at least `lower` or, in a cost model, pays at most `upper`. `stopped` is "precision",
    "time limit", "interrupt", "memory limit", or "done" for QMDP. If the policy is still the blind one, it
    ends in " before the first backup".
    """

    policy: AlphaVectors
    lower: float
    upper: float
    seconds: float  # compilation included
    stopped: str
    model: POMDP | None = field(default=None, repr=False)
    history: tuple[Progress, ...] = field(default=(), repr=False)
    terminal_values: Floats | None = field(default=None, repr=False)
    method: str = field(default="guided", repr=False)

    def save(self, path: PathLike) -> None:
        """Write the whole solution to a file, atomically: the policy, the bounds and the model."""
        content, arrays = pack_model(self._model)
        content |= {name: getattr(self, name) for name in _FIGURES}
        arrays |= {"history": np.array(self.history, float).reshape(-1, 4)}
        arrays |= {} if self.terminal_values is None else {"terminal_values": self.terminal_values}
        write_container(path, KIND, content, arrays | pack_policy(self.policy))

    @staticmethod
    def load(path: PathLike) -> "POMDPSolution":
        """Read what `save` wrote. Loading never runs code."""
        return read_container(path, KIND, _solution)

    def write_sarsop(self, path: PathLike) -> None:
        """Write the policy as SARSOP's `.policy`, for the file from which the model was read."""
        policy, views = self.policy, len(self._model.views) or 1
        if policy.horizon is not None or policy.allowed is not None:
            raise InputError("SARSOP's policy files have no horizon and no barred actions; save it with -o")
        count = sum(1 for _ in by_view(policy, views))
        write_sarsop(path, by_view(policy, views), count, (views, policy.states // views))

    def describe(self, depth: int | None = None) -> str:
        """Return the policy graph as text, in the model's own names, or only its first `depth` steps."""
        lines, nodes = [paragraph(self._promise()), ""], graph_of(self._model, self.policy, depth)
        for node in nodes:
            lines.append(f"{node.title}   [{node.belief}]")
            lines += [f"     {line}" for line in node.lines()]
        some_starts = 0 < sum(bool(node.view) for node in nodes) < len(self._model.starts[0])
        if some_starts or any(BEYOND in node.ways for node in nodes):
            lines += ["", "These are only the likeliest beliefs. `pomdpcls ask` follows the policy anywhere."]
        return "\n".join(lines)

    def draw(self, path: PathLike, depth: int | None = None) -> None:
        """Draw the policy graph, the value over a belief in two states, and the bounds against time."""
        from pomdpcls.solvers._points.general.drawing import write_drawing

        nodes = graph_of(self._model, self.policy, depth)
        write_drawing(self._model, self.policy, nodes, self.history, self._promise(), path)

    @property
    def _model(self) -> POMDP:
        if self.model is None:
            raise InputError("this solution was stored without its model; solve again")
        return self.model

    def _promise(self) -> str:
        if np.isnan(self.lower):
            sign = 1 if self._model.values == "reward" else -1
            probabilities, starts = self._model.starts
            value = sign * probabilities @ self.policy.value(starts)
            return (
                f"Its vectors claim a total {self._model.values} of {value:.7g}, which simulating can check."
            )
        blind = "The solve ended before its first backup, so this policy is blind to what it observes. "
        bounds = bounds_in_words(self._model.values, self.lower, self.upper)
        return blind + bounds if self.stopped.endswith(BEFORE_FIRST_BACKUP) else bounds


def bounds_in_words(values: str, lower: float, upper: float) -> str:
    """Say what a solution promises."""
    earns = f"earns at least {lower:.7g}, and none earns more than {upper:.7g}"
    costs = f"costs at most {upper:.7g}, and none costs less than {lower:.7g}"
    return f"From the start belief this policy {earns if values == 'reward' else costs}."


def require_fit(policy: AlphaVectors, pomdp: POMDP) -> None:
    """Refuse a policy that is for a model of other sizes."""
    if not isinstance(policy, AlphaVectors):
        raise InputError(
            f"a POMDP's policy is a POMDPSolution or AlphaVectors, not a {type(policy).__name__}"
        )
    if policy.states != pomdp.shape[1] or policy.actions.max() >= pomdp.shape[0]:
        raise InputError(
            f"the policy is for another model: it has {policy.states:,} states and at least "
            f"{policy.actions.max() + 1} actions, and the model {pomdp.shape[1]:,} and {pomdp.shape[0]}"
        )


def is_for(solution: POMDPSolution, pomdp: POMDP, horizon: int | None, terminal: Floats) -> bool:
    """Tell whether a solution's vectors and bounds hold for a problem."""
    own = np.zeros_like(terminal) if solution.terminal_values is None else solution.terminal_values
    proved = solution.method != "qmdp" and solution.lower <= solution.upper
    alike = proved and solution.policy.horizon == horizon and np.array_equal(own, terminal)
    return alike and solution.model is not None and same_model(solution.model, pomdp)


def _solution(stored: Stored) -> POMDPSolution:
    model = unpack_model(stored, POMDP, None)
    lower, upper, seconds, stopped, method = (kind(stored.content[name]) for name, kind in _FIGURES.items())
    rows = stored.floats("history", (None, 4)).tolist()
    history = tuple(Progress(low, high, int(size), at) for low, high, size, at in rows)
    ends = stored.floats("terminal_values", model.shape[1:2]) if "terminal_values" in stored.arrays else None
    policy = unpack_policy(stored, model)
    return POMDPSolution(policy, lower, upper, seconds, stopped, model, history, ends, method)


def as_rewards(pomdp: POMDP, lower: float, upper: float) -> tuple[float, float]:
    """Turn bounds on costs into bounds on rewards, or back."""
    return (lower, upper) if pomdp.values == "reward" else (0.0 - upper, 0.0 - lower)

"""What the anytime solver returns, and what can be done with it afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pomdpcls._base import InputError, PathLike, paragraph
from pomdpcls._base.arrays import Floats
from pomdpcls._base.container import Stored, is_worth_packing, read_container, require, write_container
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.stored import pack_model, same_model, unpack_model
from pomdpcls.solvers._points.general.graph import BEYOND, graph_of, spoken
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.policy_arrays import by_view, pack_policy, unpack_policy
from pomdpcls.solvers._points.general.vector_files import write_sarsop

if TYPE_CHECKING:
    import pandas as pd

KIND = "pomdp-solution"
BEFORE_FIRST_BACKUP = " before the first backup"
_FIGURES: dict[str, Any] = {"lower": float, "upper": float, "seconds": float, "stopped": str, "method": str}


class Progress(NamedTuple):
    """How far a solve has come."""

    lower: float
    upper: float
    vectors: int
    seconds: float


class Limit(NamedTuple):
    """A limit: the `most` expected uses of an action, the policy's `uses`, and the worth of one more."""

    most: float
    uses: float
    shadow_price: float


@dataclass(frozen=True)
class POMDPSolution:
    """A policy, and bounds on the optimal value at the start belief, in the model's own units.

    The policy earns at least `lower` or, in a cost model, pays at most `upper`. `stopped` is "precision",
    "time limit", "interrupt", "memory limit", or "done" for QMDP. If the policy is still the blind one, it
    ends in " before the first backup".

    After a solve within `limits`, each has its `most`, `uses` and `shadow_price`. The bounds are then on the
    best policy within them, the vectors are net of prices, and "done" says that no price gives a better one.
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
    limits: Mapping[str, Limit] | None = field(default=None, repr=False)

    @property
    def shadow_prices(self) -> dict[str, float]:
        """What one more use of each limited action would be worth."""
        return {name: limit.shadow_price for name, limit in (self.limits or {}).items()}

    def save(self, path: PathLike) -> None:
        """Write the whole solution to a file, atomically: the policy, the bounds and the model."""
        content, arrays = pack_model(self._model)
        content |= {name: getattr(self, name) for name in _FIGURES}
        arrays |= {"history": np.array(self.history, float).reshape(-1, 4)}
        arrays |= {} if self.terminal_values is None else {"terminal_values": self.terminal_values}
        arrays = arrays | pack_policy(self.policy)
        content = content | ({"limits": self.limits} if self.limits else {})
        is_new = self.limits or self._model.horizon or any(map(is_worth_packing, arrays.values()))
        write_container(path, KIND, content, arrays, 2 if is_new else 1, pack=True)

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

    def thresholds(self, action: Any, risk: Any, otherwise: ArrayLike | None = None) -> "pd.DataFrame":
        """Return the risks `from` and `to` which the policy takes an action at each `step`; NaN if at none.

        The `risk` is the chance of a state, of a list of states in equal parts, or of a dict of states in its
        proportions. The rest of the belief is `otherwise`, by default the start without those states.
        """
        from pomdpcls.solvers._points.general.thresholds import thresholds_of

        return thresholds_of(self._model, self.policy, action, risk, otherwise)

    def draw_thresholds(
        self, path: PathLike, action: Any, risk: Any, otherwise: ArrayLike | None = None
    ) -> None:
        """Plot `thresholds` against the step."""
        from pomdpcls.solvers._points.general.drawing import write_thresholds

        write_thresholds(self._model, self.thresholds(action, risk, otherwise), action, risk, path)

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
        bounds = bounds_in_words(self._model.values, self.lower, self.upper, self.limits)
        return blind + bounds if self.stopped.endswith(BEFORE_FIRST_BACKUP) else bounds


def bounds_in_words(
    values: str, lower: float, upper: float, limits: Mapping[str, Limit] | None = None
) -> str:
    """Say what a solution promises."""
    none = "none within the limits" if limits else "none"
    earns = f"earns at least {lower:.7g}, and {none} earns more than {upper:.7g}"
    costs = f"costs at most {upper:.7g}, and {none} costs less than {lower:.7g}"
    return f"From the start belief this policy {earns if values == 'reward' else costs}." + "".join(
        f" It takes {spoken(name, 'action')} {uses:.4g} times on average, of at most {most:g}; "
        f"one more would be worth {price:.3g}."
        for name, (most, uses, price) in (limits or {}).items()
    )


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
    proved = solution.method != "qmdp" and not solution.limits and solution.lower <= solution.upper
    alike = proved and solution.policy.horizon == horizon and np.array_equal(own, terminal)
    return alike and solution.model is not None and same_model(solution.model, pomdp)


def _solution(stored: Stored) -> POMDPSolution:
    model = unpack_model(stored, POMDP, None)
    lower, upper, seconds, stopped, method = (kind(stored.content[name]) for name, kind in _FIGURES.items())
    rows = stored.floats("history", (None, 4)).tolist()
    history = tuple(Progress(low, high, int(size), at) for low, high, size, at in rows)
    ends = stored.floats("terminal_values", model.shape[1:2]) if "terminal_values" in stored.arrays else None
    policy = unpack_policy(stored, model)
    require(model.horizon in (None, policy.horizon), "the policy and the model differ in their steps")
    limits = {name: Limit(*map(float, figures)) for name, figures in stored.content.get("limits", {}).items()}
    return POMDPSolution(policy, lower, upper, seconds, stopped, model, history, ends, method, limits or None)


def as_rewards(pomdp: POMDP, lower: float, upper: float) -> tuple[float, float]:
    """Turn bounds on costs into bounds on rewards, or back."""
    return (lower, upper) if pomdp.values == "reward" else (0.0 - upper, 0.0 - lower)

"""The policy graph: the likeliest beliefs to which a policy leads, and what joins them."""

import heapq
import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdpcls._base import per_cent, printable, require_whole
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.kernels import ended_at, kernel_of
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.policy import AlphaVectors

_MOST_NODES, _MOST_NAMED = 30, 3
END, BEYOND = "end", "not shown"


@dataclass(eq=False)
class GraphNode:
    """A belief, the action there, and where each observation leads: to a node, to END or BEYOND."""

    depth: int
    action: str
    belief: str  # in words
    view: str = ""  # what is seen at the start, if this is one of several
    number: int = 0
    ways: dict["GraphNode | str", list[tuple[str, float]]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """Its number and action."""
        return f"{self.number}. {self.action}" + f", on starting at {self.view}" * bool(self.view)

    def lines(self) -> list[str]:
        """Return a line of words for each place that it leads to."""
        found = []
        totals = {target: _rough(sum(chance for _, chance in seen)) for target, seen in self.ways.items()}
        for target, seen in sorted(self.ways.items(), key=lambda way: -totals[way[0]]):
            names = [spoken(name, "observation") for name, _ in seen[:_MOST_NAMED]]
            names += [f"{len(seen) - _MOST_NAMED} more"] * (len(seen) > _MOST_NAMED)
            where = target if isinstance(target, str) else f"go to {target.number}"
            found.append(f"{' or '.join(names)} ({per_cent(totals[target])}): {where}")
        return found


def _rough(probabilities: Floats | float) -> Any:
    """Drop the last bits, which differ between processors, so that all order and print a graph alike."""
    return np.round(probabilities, 12)


def spoken(name: str, kind: str) -> str:
    """Return a name to print. A bare number is said to be of its kind."""
    return f"{kind} {name}" if name.isdigit() else printable(name)


def belief_in_words(model: POMDP, belief: Floats) -> str:
    """Name the likeliest states."""
    states, belief = np.flatnonzero(belief), _rough(belief)
    shown = states[np.argsort(-belief[states], kind="stable")[:_MOST_NAMED]]
    words = ", ".join(f"{spoken(model.state_names[s], 'state')} ({per_cent(belief[s])})" for s in shown)
    return words + f", and {len(states) - len(shown):,} more" * (len(states) > len(shown))


def view_of(model: POMDP, belief: Floats) -> str:
    """Name what is seen at a start."""
    return model.views[belief.argmax() * len(model.views) // len(belief)]


def is_over(model: POMDP, policy: AlphaVectors, belief: Floats, step: int) -> bool:
    """Tell whether nothing is left to do."""
    if step == policy.horizon or (
        policy.horizon and not model.horizon
    ):  # whose terminal values are not known
        return step == policy.horizon
    return bool(ended_at(model, step)[belief > 0].all())


def graph_of(model: POMDP, policy: AlphaVectors, depth: int | None) -> list[GraphNode]:
    """Return the nodes, the nearest to the start first. Beliefs that agree to six digits are one."""
    if depth is not None:
        require_whole("the depth", depth, 1)
    probabilities, starts = model.starts
    nodes, links, turns = dict[tuple[int, bytes], GraphNode](), [], itertools.count()

    def key(belief: Floats, step: int) -> tuple[int, bytes]:
        states = np.flatnonzero(belief)
        digits = np.log(belief[states]).round(6) + 0.0
        return step * bool(policy.horizon), states.tobytes() + digits.tobytes()

    def arrive(step: int, before: Floats | None, action: int, seen: int) -> Floats:
        if before is None:
            return starts[[seen]].toarray()[0]
        return kernel_of(model, step - 1).filter.update(before, action, seen)

    def queue(reach: float, step: int, *way: Any) -> None:
        heapq.heappush(pending, (-_rough(reach), next(turns), reach, step, way))

    pending: list[Any] = []
    for row, chance in enumerate(probabilities):
        queue(chance, 0, None, 0, row)
    while pending and len(nodes) < _MOST_NODES:
        _, _, reach, step, way = heapq.heappop(pending)
        if key(belief := arrive(step, *way), step) in nodes:
            continue
        action = int(policy(belief, step))
        view = printable(view_of(model, belief)) if not step and len(probabilities) > 1 else ""
        name, when = spoken(model.action_names[action], "action"), f"step {step}: " if model.horizon else ""
        node = GraphNode(step, name, when + belief_in_words(model, belief), view)
        nodes[key(belief, step)] = node
        shares = (joint := kernel_of(model, step).filter.outcomes(belief, action)).sum(axis=1)
        for seen in np.flatnonzero(shares).tolist():
            after = joint[seen] / shares[seen]
            over = is_over(model, policy, after, step + 1)
            outcome = model.observation_names[seen], shares[seen]
            links.append((node, None if over else key(after, step + 1), outcome))
            if not over and step + 1 != depth:
                queue(reach * shares[seen], step + 1, belief, action, seen)
    for node, target, outcome in links:
        node.ways.setdefault(END if target is None else nodes.get(target, BEYOND), []).append(outcome)
    ordered = sorted(nodes.values(), key=lambda node: node.depth)
    for number, node in enumerate(ordered, 1):
        node.number = number
    return ordered

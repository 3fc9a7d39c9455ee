"""A solution as one picture: its policy graph, its value over a two-state belief, and its bounds in time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.ticker import MaxNLocator, NullFormatter

from pomdpcls._base import PathLike, write_atomically
from pomdpcls._show.canvas import SIZE, SMALL, width_of
from pomdpcls._show.figures import COLOURS, FAINT, INK, LINE, PALE, format_of, house_style, rendered
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.naming import indices_of
from pomdpcls.solvers._points.general.graph import GraphNode, spoken
from pomdpcls.solvers._points.general.policy import AlphaVectors

_ROW, _PAD, _GAP, _CHART = 15.0, 8.0, 36.0, 250.0  # in points
_WIDEST = 900.0
_ONWARD: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 11, "zorder": 1, "color": FAINT}
_BACK = {"color": LINE, "ls": "--", "connectionstyle": "arc3,rad=0.25"}


def write_drawing(
    model: POMDP,
    policy: AlphaVectors,
    nodes: Sequence[GraphNode],
    history: Sequence[Any],
    title: str,
    path: PathLike,
) -> None:
    """Draw whatever applies."""
    format, live = format_of(path), np.flatnonzero(~model.ended)
    pair = np.arange(2) if model.shape[1] == 2 else live if len(live) == 2 else None
    pair = None if model.allowed is not None and not model.allowed[:, live].all(axis=1).any() else pair
    with house_style():
        boxes = _placed(nodes)
        width = max(604.0, width_of(title) + _GAP, *(x + wide for x, _, wide, _ in boxes.values())) + _GAP
        height = max(y + high for _, y, _, high in boxes.values()) + _GAP
        charts = (pair is not None) + bool(history)
        figure = Figure((width / 72, (height + _CHART * bool(charts)) / 72))
        share = height / (height + _CHART * bool(charts))
        axes = figure.add_axes((0, 1 - share, 1, share), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        axes.text(_GAP, _GAP * 0.7, title, size=SIZE)
        _graph(axes, model, boxes)
        if charts:
            figure.subplots_adjust(70 / width, 0.2 * (1 - share), 620 / width, 0.88 * (1 - share), 0.3)
            panels = list(figure.subplots(1, charts, squeeze=False)[0])
            if pair is not None:
                _values(panels.pop(0), model, policy, pair)
            if history:
                _bounds(panels[0], model, history)
        write_atomically(path, rendered(figure, format))


def write_thresholds(model: POMDP, table: Any, action: Any, risk: Any, path: PathLike) -> None:
    """Shade the risks at which an action is taken, at each step."""
    format = format_of(path)
    name = spoken(model.action_names[indices_of(action, model.action_names, "action", 1)[0]], "action")
    states = [*risk] if isinstance(risk, Mapping | list | set) else [risk]
    states = [
        spoken(model.state_names[indices_of(state, model.state_names, "state", 1)[0]], "state")
        for state in states
    ]
    edges = table[["from", "to"]].to_numpy()
    least = edges[edges > 0].min(initial=1)
    with house_style():
        axes = (figure := Figure((7, 3.6), layout="constrained")).subplots()
        axes.bar(
            table["step"], table["to"] - table["from"], 1, table["from"], color=COLOURS[1], alpha=0.3, lw=0
        )
        inner = (edges > 0) & (edges < 1)
        steps = table["step"].to_numpy()[inner.nonzero()[0]]
        axes.hlines(edges[inner], steps - 0.5, steps + 0.5, COLOURS[1], lw=2)
        axes.set(yscale="log" if least < 0.05 else "linear", ylim=(least / 3 if least < 0.05 else 0, 1))
        axes.set(
            xlabel="step", xlim=(-0.5, table["step"].max() + 0.5), ylabel=f"chance of {' or '.join(states)}"
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_title(f"Where it is shaded, the policy takes {name}", size=SIZE)
        write_atomically(path, rendered(figure, format))


def _placed(nodes: Sequence[GraphNode]) -> dict[GraphNode, tuple[float, float, float, float]]:
    """Return each node's left, top, width and height. Each depth begins a row, which may wrap."""
    boxes, left, top, bottom = {}, _GAP, 1.3 * _GAP, 0.0
    for before, node in zip([None, *nodes], nodes, strict=False):
        lines = [node.belief, *node.lines()]
        width = max(width_of(node.title, weight="bold"), *(width_of(line, SMALL) for line in lines))
        width += 2 * _PAD
        if before and (before.depth != node.depth or left + width > _WIDEST):
            left, top = _GAP, bottom + _GAP
        boxes[node] = left, top, width, (height := _ROW * (1 + len(lines)) + _PAD)
        left, bottom = left + width + _GAP, max(bottom, top + height)
    return boxes


def _graph(axes: Axes, model: POMDP, boxes: dict[GraphNode, tuple[float, float, float, float]]) -> None:
    actions, patches = [spoken(name, "action") for name in model.action_names], {}
    for node, (left, top, width, height) in boxes.items():
        colour = COLOURS[actions.index(node.action) % len(COLOURS)]
        box = FancyBboxPatch(
            (left, top), width, height, "round,pad=0,rounding_size=5", fc=PALE, ec=colour, zorder=2
        )
        patches[node] = axes.add_patch(box)
        axes.text(left + _PAD, top + _ROW, node.title, size=SIZE, weight="bold", color=colour)
        for row, text in enumerate([node.belief, *node.lines()], 2):
            axes.text(left + _PAD, top + _ROW * row, text, size=SMALL, color=FAINT if row == 2 else INK)
    for node in boxes:
        for target in (way for way in node.ways if isinstance(way, GraphNode) and way is not node):
            tail, head = ((x + wide / 2, y + high / 2) for x, y, wide, high in (boxes[node], boxes[target]))
            style = _ONWARD if target.depth > node.depth else _ONWARD | _BACK
            axes.add_patch(FancyArrowPatch(tail, head, patchA=patches[node], patchB=patches[target], **style))


def _values(axes: Axes, model: POMDP, policy: AlphaVectors, pair: Any) -> None:
    probabilities, beliefs = np.linspace(0, 1, 501), np.zeros((501, model.shape[1]))
    beliefs[:, pair] = np.column_stack([probabilities, 1 - probabilities])
    values, best = policy.highest(beliefs)
    values, actions = np.where(values > -1e90, values, np.nan), policy.actions[best]
    for action in np.unique(actions):
        line = np.where(actions == action, values if model.values == "reward" else -values, np.nan)
        name = spoken(model.action_names[action], "action")
        axes.plot(
            probabilities, line, ".-", ms=2, lw=2, color=COLOURS[action % len(COLOURS)], label=f" {name}"
        )
    axes.legend(frameon=False, fontsize=SMALL)
    axes.set(
        xlabel=f"chance of {spoken(model.state_names[pair[0]], 'state')}", ylabel=f"total {model.values}"
    )
    axes.set_title("What the policy promises at the first step", size=SIZE)


def _bounds(axes: Axes, model: POMDP, history: Sequence[Any]) -> None:
    lower, upper, _, seconds = np.array(history).T
    for values, name, colour in ((upper, "upper", COLOURS[0]), (lower, "lower", COLOURS[1])):
        axes.plot(seconds, values, drawstyle="steps-post", color=colour, label=name)
    axes.legend(frameon=False, fontsize=SMALL)
    axes.set(xlabel="seconds", ylabel=f"total {model.values}")
    axes.set_title("Bounds on the optimum", size=SIZE)

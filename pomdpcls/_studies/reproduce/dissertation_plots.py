"""The plots of the dissertation's experiments."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pomdpcls._show.figures import COLOURS, FAINT, house_style, rendered
from pomdpcls._studies.reproduce.dissertation_findings import METHODS
from pomdpcls._studies.reproduce.domains import DOMAINS

_FORMS = ("", "plain", -0.15, COLOURS[0]), ("-l", "Laplace", 0.15, COLOURS[1])


def draw_all(tables: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    """Return each plot's file name and content."""
    plots = {"costs": (_costs, "runs"), "chess": (_chess, "chess"), "anytime": (_anytime, "anytime")}
    with house_style():
        return {f"{name}.png": rendered(draw(tables[table]), "png") for name, (draw, table) in plots.items()}


def _costs(runs: pd.DataFrame) -> Figure:
    """Figures 5.6 to 5.10."""
    levels = sorted(runs["level"].unique())
    figure = Figure((3 * len(levels) + 1, 12), layout="constrained")
    figure.suptitle("Test-set cost with normal 95% intervals (bins from the whole data)")
    panels = figure.subplots(len(DOMAINS), len(levels), sharey=True, squeeze=False)
    for (domain, level), setting in runs.groupby(["domain", "level"]):
        axes = panels[list(DOMAINS).index(domain), levels.index(level)]
        costs = setting.groupby("method")["total_cost"].agg(["mean", "sem"])
        for suffix, label, offset, colour in _FORMS:
            rows = costs.loc[[name + suffix for name in METHODS]]
            places = np.arange(len(METHODS)) + offset
            axes.errorbar(rows["mean"], places, xerr=1.96 * rows["sem"], fmt="o", ms=4, c=colour, label=label)
        axes.set(title=f"{domain}, level {level}", yticks=range(len(METHODS)), yticklabels=METHODS)
    panels[0, 0].invert_yaxis()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _chess(chess: pd.DataFrame) -> Figure:
    figure = Figure((14, 3.4), layout="constrained")
    figure.suptitle("Chess scores; the line is the score of tying every time")
    panels = figure.subplots(1, len(DOMAINS), sharex=True, sharey=True)
    for axes, (domain, scores) in zip(panels, chess.groupby("domain", sort=False), strict=True):
        axes.axvline(scores["score"].mean(), color=FAINT, linewidth=0.8)
        axes.plot(scores["score"], scores["method"], "o", color=COLOURS[1], label="ours")
        axes.plot(scores["published_score"], scores["method"], "x", color=COLOURS[0], label="Table 5.46(f)")
        axes.set_title(domain)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _anytime(curves: pd.DataFrame) -> Figure:
    """Figures 5.3 and 5.4."""
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for colour, (method, curve) in zip(COLOURS, curves.groupby("method"), strict=False):
        for cases, style in (("training", ":"), ("test", "-")):
            label = f"{method}, {cases}"
            axes.step(curve["iteration"] + 1, curve[cases], style, where="post", color=colour, label=label)
    axes.set(xscale="log", xlabel="iteration", ylabel="total cost", title="pima, level 3, one replica")
    axes.xaxis.set_major_formatter("{x:,.0f}")  # the usual labels are math text, which the style turns off
    axes.xaxis.set_minor_formatter("")
    axes.legend()
    return figure

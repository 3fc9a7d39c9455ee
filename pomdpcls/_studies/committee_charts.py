"""The charts of the committee's report. They are narrow, so that a phone can show them whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pomdpcls._base import printable
from pomdpcls._costs.net import unit_of
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._show.figures import COLOURS, FAINT, INK, LINE, house_style, rendered
from pomdpcls._studies.standings import Standings

_SIZE = 5.2, 3.7  # inches
_LONGEST_NAME = 28
_LEAST_ACCEPTABLE = 0.05  # that a strategy must reach at some worth, to get a curve
_NAME_SIZE = np.array([0.18, 0.045])  # as shares of the plane's width and height
_CROWDED = 0.25  # of the plane's width, within which the chosen strategy's neighbours get a second plane


@contextmanager
def _chart(files: list[bytes], x: str, y: str) -> Iterator[Axes]:
    with house_style():
        axes = (figure := Figure(_SIZE, layout="constrained")).subplots()
        axes.set_xlabel(printable(x), color=FAINT)
        axes.set_ylabel(printable(y), color=FAINT)
        yield axes
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
        files.append(rendered(figure, "svg"))


def _short(name: Any) -> str:
    """A legend would pass over a name that begins with an underscore."""
    text = printable(name)
    return "\u200b" + (text if len(text) <= _LONGEST_NAME else f"…{text[1 - _LONGEST_NAME :]}")


def plane(found: Standings) -> list[bytes]:
    """Draw cost against effect with the frontier, and again around the chosen strategy if that is crowded."""
    table, files = found.strategies, list[bytes]()
    efficient = table[table["efficient"]]
    place = efficient.index.get_loc(found.chosen)
    near = efficient.iloc[max(place - 2, 0) : place + 3]
    inside = table["cost"].between(near["cost"].min(), near["cost"].max())
    zoom = table[inside & (table["effect"] >= near["effect"].min())]
    is_crowded = 0 < np.ptp(zoom["effect"]) < _CROWDED * np.ptp(table["effect"])
    for shown in (table, zoom) if is_crowded else (table,):
        with _chart(files, f"effect per case ({unit_of(found.costs)})", "cost per case") as axes:
            points, good = shown[["effect", "cost"]], shown["efficient"]
            axes.plot(*points[good].to_numpy().T, "o-", color=COLOURS[1], ms=4, label="efficient")
            if not good.all():
                axes.plot(*points[~good].to_numpy().T, "s", color=COLOURS[0], ms=5, label="not efficient")
            axes.plot(*points.loc[found.chosen], "o", mfc="none", mec=INK, ms=11, label="chosen")
            order = sorted(shown.index, key=lambda name: (name != found.chosen, shown["planned"][name]))
            _name_points(axes, points.loc[order])
            axes.margins(0.08)
            axes.xaxis.set_major_locator(MaxNLocator(5))
            axes.ticklabel_format(useOffset=False, style="plain")
    return files


def _name_points(axes: Axes, points: pd.DataFrame) -> None:
    """Name each point, unless an earlier name is in the way."""
    spots, named = (points - points.min()) / np.ptp(points.to_numpy(), axis=0).clip(1e-300), list[str]()
    for name, spot in spots.iterrows():
        if not ((spots.loc[named] - spot).abs() < _NAME_SIZE).all(axis=1).any():
            offset, side = (-8, "right") if spot["effect"] > 0.5 else (8, "left")
            place = tuple(points.loc[name])
            axes.annotate(_short(name), place, (offset, 4), textcoords="offset points", ha=side, size=8)
            named.append(name)


def acceptability(found: Standings) -> list[bytes]:
    """Draw the probability that each likely strategy is the best, against the worth."""
    table, files = found.acceptability, list[bytes]()
    peaks = table.max().where(table.columns != found.chosen, 1).nlargest(len(COLOURS))
    likely = [name for name in table if peaks.get(name, 0) >= _LEAST_ACCEPTABLE]
    with _chart(files, f"worth of a {unit_of(found.costs)}", "probability of being the best") as axes:
        for name, colour in zip(likely, COLOURS, strict=False):
            axes.plot(table[name], color=colour, lw=2.4 if name == found.chosen else 1.3, label=_short(name))
        axes.axvline(found.costs.effects["worth"], color=LINE, ls="--", zorder=0)
        axes.set_ylim(-0.02, 1.02)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.ticklabel_format(axis="x", useOffset=False, style="plain")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return files


def calibration(score: Evaluation, labels: Sequence[Any]) -> list[bytes]:
    """Draw the observed shares against the probabilities given, if there are any."""
    table, files = score.calibration, list[bytes]()
    for label in () if table.empty else labels:
        own = table[table["class"] == label]
        with _chart(files, f"probability given to {label}", "share observed") as axes:
            axes.plot([0, 1], [0, 1], color=LINE, ls="--", label="perfect")
            reach = own[["observed_low", "observed_high"]].sub(own["observed"], axis=0).abs().to_numpy().T
            style: dict[str, Any] = {"fmt": "o-", "color": COLOURS[1], "ms": 4, "capsize": 2}
            axes.errorbar(own["predicted"], own["observed"], reach, label="with 95% intervals", **style)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(PercentFormatter(1))
    return files


def decision_curves(score: Evaluation, labels: Sequence[Any]) -> list[bytes]:
    """Draw the net benefit against the threshold."""
    files = list[bytes]()
    for label in labels:
        own = score.decision_curve[score.decision_curve["class"] == label].set_index("threshold")
        with _chart(files, f"threshold probability of {label}", "net benefit") as axes:
            for way, colour in zip(("verdicts", "probabilities"), COLOURS, strict=False):
                if own[way].notna().any():
                    axes.plot(own[way], color=colour, label=f"by its {way}")
                    ends = own[f"{way}_low"], own[f"{way}_high"]
                    axes.fill_between(own.index, *ends, color=colour, alpha=0.15, lw=0)
            axes.plot(own["all"], color=FAINT, ls="--", label="treat all")
            axes.plot(own["none"], color=INK, lw=0.8, label="treat none")
            top = max(own[["all", "verdicts_high", "probabilities_high"]].max().max(), 1e-3)
            axes.set_ylim(-0.25 * top, 1.1 * top)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return files

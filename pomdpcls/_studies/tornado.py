"""The tornado plot: a bar for each figure, across the differences that its range gives."""

import pandas as pd
from matplotlib.figure import Figure

from pomdpcls._base import PathLike, printable, rough, write_atomically
from pomdpcls._show.figures import COLOURS, FAINT, INK, format_of, house_style, rendered

_MOST_BARS = 25


def write_tornado(figures: pd.DataFrame, difference: float, path: PathLike) -> None:
    """Draw the figures that matter most."""
    format, shown = format_of(path), figures[:_MOST_BARS]
    with house_style():
        figure = Figure((9, 1.7 + 0.42 * max(len(shown), 1)), layout="constrained")
        axes, rows = figure.subplots(), range(len(shown))
        for end, colour, label in (("low", COLOURS[1], "low end"), ("high", COLOURS[0], "high end")):
            bars = axes.barh(
                rows, shown[f"at_{end}"] - difference, 0.6, difference, color=colour, label=label
            )
            if end == "high":  # a bar that has no length would put its label on the other's
                texts = (shown["at_high"] != difference) | (shown["at_low"] > difference)
            else:
                texts = (shown["at_low"] != difference) | (shown["at_high"] > difference)
            labels = [rough(value) * bool(text) for value, text in zip(shown[end], texts, strict=True)]
            axes.bar_label(bars, labels, padding=3, color=FAINT, size=9)
        axes.axvline(difference, color=INK, lw=0.8)
        axes.axvline(0, color=INK, lw=1.2, ls="--", label="equal cost")
        axes.set_yticks(rows, list(map(printable, shown.index)))
        axes.tick_params(axis="y", length=0, labelcolor=INK)
        axes.use_sticky_edges = False
        axes.margins(x=0.1)
        axes.invert_yaxis()
        axes.set_xlabel(
            "cost per case, less the rival's: left of the dashed line the protocol is cheaper", color=FAINT
        )
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        write_atomically(path, rendered(figure, format))

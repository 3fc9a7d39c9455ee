"""A fitted RDBC as a picture: for each class a bar for every test and state, and below them EM's progress."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pomdpcls._base import PathLike, printable, write_atomically
from pomdpcls._show.figures import COLOURS, FAINT, INK, format_of, house_style, rendered
from pomdpcls._tables.bins import Column
from pomdpcls.models._rdbc.fitted import Fitted
from pomdpcls.models._rdbc.summary import MOST_STATES, Profile, profiles, progress_in_words

_MOST_CLASSES, _MOST_COLUMNS, _MOST_NAMED = 12, 60, 4


def write_drawing(fitted: Fitted, path: PathLike) -> None:
    """Draw the model."""
    format, columns = format_of(path), fitted.columns[:_MOST_COLUMNS]
    shown = list(profiles(fitted))[:_MOST_CLASSES]
    note = "Each bar shares out a test's results, from the first (light) to the last (dark), as on the right."
    if len(shown) < len(fitted.classes) or len(columns) < len(fitted.columns):
        note += f"\nOnly the first {len(shown)} classes and {len(columns)} tests are drawn."
    heights = [0.8 + 0.24 * len(columns)] * len(shown) + [1.8]
    with house_style():
        figure = Figure((12, sum(heights) + 0.6), layout="constrained")
        *panels, last = figure.subplots(len(heights), height_ratios=heights)
        for axes, profile in zip(panels, shown, strict=True):
            _states(axes, profile, columns)
        last.plot(np.arange(len(fitted.history)) + 1, fitted.history, ".-", color=COLOURS[1])
        last.set(xlabel="iteration", ylabel="objective")
        last.set_title(progress_in_words(fitted.history), size=10, loc="left")
        figure.suptitle(note, size=9, color=FAINT)
        write_atomically(path, rendered(figure, format))


def _states(axes: Axes, profile: Profile, columns: tuple[Column, ...]) -> None:
    for row, (column, results) in enumerate(zip(columns, profile.results, strict=False)):
        widths = 0.92 * results[:, : column.size]
        lefts = np.arange(len(widths))[:, None] + widths.cumsum(axis=1) - widths
        shades = colormaps["YlGnBu"](np.tile(np.linspace(0.12, 0.95, column.size), len(widths)))
        spans = list(zip(lefts.flat, widths.flat, strict=True))
        axes.broken_barh(spans, (row - 0.4, 0.8), facecolors=shades)
    axes.set(xlim=(0, MOST_STATES + 1), ylim=(len(columns) - 0.5, -0.5))
    axes.set_xticks(np.arange(len(profile.headings)) + 0.46, profile.headings)
    axes.set_yticks(range(len(columns)), [printable(column.name) for column in columns])
    axes.tick_params(length=0, labelcolor=INK, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.set_title(profile.title, size=10, weight="bold", loc="left")
    for row, column in enumerate(columns):
        codes = (
            range(column.size) if column.categories and column.size <= _MOST_NAMED else (0, column.size - 1)
        )
        ends = (column.describe([code]).removeprefix(column.name).strip(" =") for code in codes)
        joined = (", " if len(codes) == column.size else " … ").join(ends)
        axes.text(MOST_STATES + 1, row, printable(joined), size=8, color=FAINT, va="center")

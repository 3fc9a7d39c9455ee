"""A page to draw a protocol on, in points from its top left corner."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from pomdpcls._base import likeliest, per_cent
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.steps import Line
from pomdpcls._show.figures import COLOURS, FAINT, INK, LINE, PALE
from pomdpcls._show.text import cost_of, real_cases

MARGIN, GAP, ELBOW, _BAR = 16.0, 8.0, 14.0, 56.0
SIZE, SMALL = 10.0, 8.5


def width_of(text: str, size: float = SIZE, weight: str = "normal") -> float:
    """Return how wide a text is."""
    font = FontProperties(size=size, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


class Canvas:
    """A figure that takes its size once everything is drawn."""

    def __init__(self, tariff: Tariff) -> None:
        self._tariff, self._figure = tariff, Figure()
        self._from_top = Affine2D().scale(1 / 72, -1 / 72)
        self._points = self._from_top + self._figure.dpi_scale_trans
        self._taken: list[tuple[float, float]] = []  # the top and the bottom of each text and shape

    def text(self, x: float, middle: float, text: str, size: float = SIZE, **style: Any) -> None:
        """Write a line of text."""
        if text:
            self._taken.append((middle - 0.7 * size, middle + 0.7 * size))
            self._figure.text(x, middle + 0.35 * size, text, size=size, transform=self._points, **style)

    def line(self, xs: Sequence[float], ys: Sequence[float], share: float | None) -> None:
        """Draw a path, the thicker the more cases take it."""
        self._add(Line2D(xs, ys, color=LINE, lw=0.9 + 4 * (share or 0), solid_capstyle="butt", zorder=0))

    def panel(self, left: float, top: float, width: float, height: float) -> None:
        """Draw the ground of a step."""
        shape = "round,pad=0,rounding_size=4"
        self._taken.append((top, top + height))
        self._add(FancyBboxPatch((left, top), width, height, shape, fc=PALE, ec=FAINT, lw=0.8))

    def box(
        self, left: float, middle: float, width: float, caption: tuple[str, str], verdict: int | None
    ) -> None:
        """Draw a step or a verdict, with its title and its remark."""
        (title, remark), ink, faint = caption, INK, FAINT
        half = 14 if remark else 11
        if verdict is None:
            self.panel(left, middle - half, width, 2 * half)
        else:  # a verdict that is no class, such as "refer", is grey
            fill = COLOURS[verdict % len(COLOURS)] if verdict < len(self._tariff.classes) else FAINT
            shape, ink, faint = f"round,pad=0,rounding_size={half}", "white", "white"
            self._taken.append((middle - half, middle + half))
            self._add(FancyBboxPatch((left, middle - half), width, 2 * half, shape, fc=fill, ec=fill, lw=0.8))
        self.text(left + width / 2, middle - 5.5 * bool(remark), title, ha="center", weight="bold", color=ink)
        self.text(left + width / 2, middle + 6.5, remark, ha="center", size=SMALL, color=faint)

    def table(self, left: float, top: float, rows: Mapping[Line, float]) -> float:
        """Draw the figures of some lines, each at its height, and return where they end on the right."""
        spending = "tests and waiting" if self._tariff.delays.any() else "test cost"
        columns = {
            "cases": ["" if row.share is None else per_cent(row.share) for row in rows],
            "real cases": ["" if row.counts is None else real_cases(row.counts) for row in rows],
            spending: [cost_of(self._tariff, row).partition(" = ")[0] for row in rows],
        }
        for heading, cells in columns.items():
            if any(cells):
                left += max(map(width_of, [*cells, heading]))
                self.text(left, top, heading, ha="right", size=SMALL, color=FAINT)
                for middle, cell in zip(rows.values(), cells, strict=True):
                    self.text(left, middle, cell, ha="right")
                left += 2 * GAP
        known = [(middle, row.probabilities) for row, middle in rows.items() if row.probabilities is not None]
        if not known:
            return left
        self.text(left, top, "class probabilities", size=SMALL, color=FAINT)
        likely = [likeliest(self._tariff.classes, shares, 2, keep_order=True) for _, shares in known]
        for (middle, shares), words in zip(known, likely, strict=True):
            start = left
            for label, length in enumerate(_BAR * shares):
                if length > 0.1:
                    colour = COLOURS[label % len(COLOURS)]
                    self._add(Rectangle((start, middle - 4), length, 8, fc=colour, lw=0))
                start += length
            self.text(left + _BAR + GAP, middle, words, size=SMALL, color=FAINT)
        return left + _BAR + GAP + max(width_of(words, SMALL) for words in likely)

    def paragraph(
        self, top: float, right: float, text: str, size: float = SMALL, color: str = FAINT
    ) -> float:
        """Write text across the page, and return where it ends."""
        for line in textwrap.wrap(text.replace("`", ""), int(right / size / 0.62)):
            top += 1.5 * size
            self.text(MARGIN, top, line, size=size, color=color)
        return top

    def finished(self, right: float, bottom: float, notes: Sequence[str]) -> Figure:
        """Add the notes, and return the figure."""
        bottom = self.paragraph(bottom, right, " ".join(notes)) + MARGIN
        self._figure.set_size_inches((right + MARGIN) / 72, bottom / 72)
        self._from_top.translate(0, bottom / 72)
        return self._figure

    def breaks(self) -> list[float]:
        """Return the heights at which a new page would cut no text and no shape, from the top down."""
        tops, bottoms = zip(*sorted(self._taken), strict=True)
        pairs = zip(accumulate(bottoms, max), tops[1:], strict=False)
        return [(above + below) / 2 for above, below in pairs if below - above > 1]

    def _add(self, artist: Any) -> None:
        artist.set_transform(self._points)
        self._figure.add_artist(artist)

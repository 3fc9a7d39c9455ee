"""A policy as a picture that reads from left to right, with one row for each path."""

import textwrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from pomdpcls._base import PathLike, likeliest, per_cent, write_atomically
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.stepper import Stepper
from pomdpcls._show.figures import (
    COLOURS,
    FAINT,
    INK,
    LINE,
    PALE,
    format_of,
    house_style,
    inline_svg,
    rendered,
)
from pomdpcls._show.outline import Outline, Step, unroll
from pomdpcls._show.text import notes

MOST_PATHS = 200

# Lengths are in points.
_ROW, _MARGIN, _GAP, _ELBOW, _BAR = 34.0, 16.0, 8.0, 14.0, 56.0
_SIZE, _SMALL = 10.0, 8.5


def write_drawing(stepper: Stepper, path: PathLike, depth: int | None) -> None:
    """Draw a policy in an SVG, PNG or PDF file."""
    write_atomically(path, _drawing(stepper, format_of(path), depth))


def inline_drawing(stepper: Stepper) -> str:
    """Return a policy as an SVG element."""
    return inline_svg(_drawing(stepper, "svg", None))


def _drawing(stepper: Stepper, format: str, depth: int | None) -> bytes:
    with house_style():
        return rendered(_Sheet(unroll(stepper, depth, MOST_PATHS)).figure(), format)


def _width(text: str, size: float = _SIZE, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


class _Sheet:
    """A figure being drawn, in points from its top left corner."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self._figure = outline, Figure()
        self._from_top = Affine2D().scale(1 / 72, -1 / 72)
        self._points = self._from_top + self._figure.dpi_scale_trans
        self.ends = list(outline.root.ends())
        self.rows = {id(end): _MARGIN + _ROW * (row + 1) for row, end in enumerate(self.ends)}
        self.verdicts_at = self._reach(outline.root, _MARGIN)
        self.verdict_width = max(map(self._box_width, self.ends))

    def figure(self) -> Figure:
        """Draw everything."""
        self._step(self.outline.root, _MARGIN)
        width = self._table(self.verdicts_at + self.verdict_width + 2 * _GAP)
        bottom = _MARGIN + _ROW * (len(self.ends) + 0.5)
        for line in textwrap.wrap(" ".join(notes(self.outline)).replace("`", ""), int(width / 5.2)):
            bottom += 1.5 * _SMALL
            self._text(_MARGIN, bottom, line, size=_SMALL, color=FAINT)
        self._figure.set_size_inches(width / 72, (bottom + _MARGIN) / 72)
        self._from_top.translate(0, (bottom + _MARGIN) / 72)
        return self._figure

    def _box_width(self, step: Step) -> float:
        title, remark = self._caption(step)
        return max(_width(title, weight="bold"), _width(remark, _SMALL)) + 2 * _GAP

    def _caption(self, step: Step) -> tuple[str, str]:
        verb, name, remark = self.outline.instruction(step)
        if step.decides:
            return name, remark
        lead = {"order": "costs ", "repeat": "again: ", "check": ""}[verb]
        return name + ("" if step.branches else " …"), lead + remark

    def _branches_at(self, step: Step, left: float) -> float:
        labels = max(_width(branch.condition) for branch in step.branches)
        return left + self._box_width(step) + _ELBOW + labels + 2 * _GAP

    def _reach(self, step: Step, left: float) -> float:
        """Return how far to the right the last steps of its paths begin."""
        if not step.branches:
            return left
        left = self._branches_at(step, left)
        return max(self._reach(branch, left) for branch in step.branches)

    def _step(self, step: Step, left: float) -> float:
        """Draw a step and all that follows it, and return its height on the page."""
        if not step.branches:
            self._box(step, self.verdicts_at, self.rows[id(step)], self.verdict_width)
            return self.rows[id(step)]
        right, next_left = left + self._box_width(step), self._branches_at(step, left)
        heights = [self._step(branch, next_left) for branch in step.branches]
        middle, fork = (heights[0] + heights[-1]) / 2, right + _ELBOW
        for branch, height in zip(step.branches, heights, strict=True):
            end = next_left if branch.branches else self.verdicts_at
            xs, ys = [right, fork, fork, end], [middle, middle, height, height]
            self._add(Line2D(xs, ys, color=LINE, lw=0.9 + 4 * branch.share, solid_capstyle="butt", zorder=0))
            self._text(fork + _GAP, height - 9, branch.condition)
        self._box(step, left, middle, right - left)
        return middle

    def _box(self, step: Step, left: float, middle: float, width: float) -> None:
        title, remark = self._caption(step)
        fill = PALE
        if not isinstance(step.action, Move):  # a verdict that is no class, such as "refer", is grey
            is_class = step.action < len(self.outline.stepper.tariff.classes)
            fill = COLOURS[step.action % len(COLOURS)] if is_class else FAINT
        half = 14 if remark else 11
        edge, ink, faint = (fill, "white", "white") if step.decides else (FAINT, INK, FAINT)
        shape = f"round,pad=0,rounding_size={half if step.decides else 4}"
        self._add(FancyBboxPatch((left, middle - half), width, 2 * half, shape, fc=fill, ec=edge, lw=0.8))
        self._text(
            left + width / 2, middle - 5.5 * bool(remark), title, ha="center", weight="bold", color=ink
        )
        self._text(left + width / 2, middle + 6.5, remark, ha="center", size=_SMALL, color=faint)

    def _table(self, left: float) -> float:
        """Draw each path's figures, and return the page's width."""
        outline, classes = self.outline, self.outline.stepper.tariff.classes
        totals = [outline.bill(end)[1] for end in self.ends]
        likely = [likeliest(classes, end.state.probabilities, 2) for end in self.ends]
        shares_at = left + _width("100%")
        totals_at = shares_at + 2 * _GAP + max(map(_width, [*totals, "test cost"]))
        bars_at = totals_at + 2 * _GAP
        ending = "verdict" if outline.depth is None else "then"
        for x, heading, align in (
            (self.verdicts_at + self.verdict_width / 2, ending, "center"),
            (shares_at, "cases", "right"),
            (totals_at, "test cost", "right"),
            (bars_at, "class probabilities", "left"),
        ):
            self._text(x, _MARGIN + _GAP, heading, ha=align, size=_SMALL, color=FAINT)
        for end, total, words in zip(self.ends, totals, likely, strict=True):
            middle, start = self.rows[id(end)], bars_at
            self._text(shares_at, middle, per_cent(end.share), ha="right")
            self._text(totals_at, middle, total, ha="right")
            for label, length in enumerate(_BAR * end.state.probabilities):
                if length > 0.1:
                    colour = COLOURS[label % len(COLOURS)]
                    self._add(Rectangle((start, middle - 4), length, 8, fc=colour, lw=0))
                start += length
            self._text(bars_at + _BAR + _GAP, middle, words, size=_SMALL, color=FAINT)
        return bars_at + _BAR + _GAP + max(_width(words, _SMALL) for words in likely) + _MARGIN

    def _text(self, x: float, middle: float, text: str, size: float = _SIZE, **style: Any) -> None:
        if text:
            self._figure.text(x, middle + 0.35 * size, text, size=size, transform=self._points, **style)

    def _add(self, artist: Any) -> None:
        artist.set_transform(self._points)
        self._figure.add_artist(artist)

"""A policy as a picture. A tree reads from left to right, or down if it is too deep; cards read down."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from pomdpcls._base import PathLike, write_atomically
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.steps import Extent, Line, Sheet
from pomdpcls._show.canvas import ELBOW, GAP, MARGIN, SIZE, SMALL, Canvas, width_of
from pomdpcls._show.figures import FAINT, INK, format_of, house_style, inline_svg, rendered
from pomdpcls._show.notes import cautions
from pomdpcls._show.text import title_of

_MOST = 200  # paths or cards
_ROW, _LINE, _EXIT = 34.0, 14.0, 27.0  # heights, in points
_WIDEST = 460.0  # of the steps of a tree that leaves room on a page for its verdicts and figures
_TITLE = 32  # letters in a line of a card's title, so that the card does the same


class Drawing(NamedTuple):
    """A picture's file, and in points its size and the heights at which a page may end."""

    file: bytes
    width: float
    height: float
    breaks: list[float]


def write_drawing(stepper: Stepper, path: PathLike, depth: int | None) -> None:
    """Draw a policy in an SVG, PNG or PDF file."""
    write_atomically(path, drawn(stepper, format_of(path), depth).file)


def inline_drawing(stepper: Stepper) -> str:
    """Return a policy as an SVG element."""
    return inline_svg(drawn(stepper, "svg").file)


def drawn(stepper: Stepper, format: str, depth: int | None = None) -> Drawing:
    """Draw a policy, or its first `depth` steps."""
    sheet = stepper.steps().sheet(Extent(depth, paths=_MOST, cards=_MOST))
    with house_style():
        canvas = Canvas(stepper.tariff)
        right, bottom = (_cards if sheet.has_cards else _trees)(canvas, sheet)
        figure = canvas.finished(right, bottom, sheet.notes + cautions(stepper))
        width, height = 72 * figure.get_size_inches()
        return Drawing(rendered(figure, format), width, height, canvas.breaks())


def _trees(canvas: Canvas, sheet: Sheet) -> tuple[float, float]:
    """Draw the trees, and return where they end on the right and below."""
    right = bottom = 0.0
    for root in sheet.roots:
        tree = _Branching(canvas, root, bottom + MARGIN)
        if tree.verdicts_at > _WIDEST:
            tree = _Indented(canvas, root, bottom + MARGIN)
        right, bottom = max(right, tree.draw()), tree.bottom
    return right, bottom


def _cards(canvas: Canvas, sheet: Sheet) -> tuple[float, float]:
    """Draw the cards, and return where they end on the right and below."""
    cards, middles = sheet.roots, {}
    widths = [width_of(results) + 2 * GAP + width_of(points) for c in cards for results, points in c.points]
    titles = {card: textwrap.wrap(title_of(card), _TITLE, break_long_words=False) for card in cards}
    widths += [width_of(line, weight="bold") for title in titles.values() for line in title]
    edge = MARGIN + max(widths) + 2 * GAP
    exits = [exit for card in cards for exit in card.branches]
    left = edge + ELBOW + max(width_of(exit.condition) for exit in exits) + 2 * GAP
    width = max(width_of(str(exit.instruction), weight="bold") for exit in exits) + 2 * GAP
    top = heading = canvas.paragraph(GAP, left + width, sheet.opening, SIZE, INK) + 2 * GAP
    for card in cards:
        if card.heading:
            canvas.text(MARGIN, (top := top + _ROW) - GAP, card.heading, weight="bold")
        lines = len(titles[card]) + len(card.points)
        height = max(_LINE * lines + 2 * GAP, _EXIT * len(card.branches) + GAP)
        canvas.panel(MARGIN, top := top + GAP, edge - MARGIN, height)
        for row, line in enumerate(titles[card], 1):
            canvas.text(MARGIN + GAP, top + _LINE * row, line, weight="bold")
        for row, (results, points) in enumerate(card.points, len(titles[card]) + 1):
            canvas.text(MARGIN + GAP, top + _LINE * row + 2, results)
            canvas.text(edge - GAP, top + _LINE * row + 2, points, ha="right")
        for row, exit in enumerate(card.branches):
            middle = middles[exit] = top + _EXIT * (row + 0.7)
            canvas.line([edge, left], [middle, middle], exit.share)
            canvas.text(edge + ELBOW, middle - 9, exit.condition)
            canvas.box(left, middle, width, (str(exit.instruction), ""), exit.verdict)
        top += height
    return canvas.table(left + width + 2 * GAP, heading, middles), top + GAP


class _Branching:
    """A tree, laid out from `top` down."""

    def __init__(self, canvas: Canvas, root: Line, top: float) -> None:
        self.canvas, self.root, self.top, self.ends = canvas, root, top, list(root.ends())
        self.rows = {line: top + _ROW * (row + 1) for row, line in enumerate(self._with_rows())}
        self.bottom = top + _ROW * (len(self.rows) + 0.5)
        self.verdicts_at = self._reach(root, MARGIN)
        self.verdict_width = max(map(_box_width, self.ends))

    def draw(self) -> float:
        """Draw the steps and their figures, and return where they end on the right."""
        canvas, heading, right = self.canvas, self.top + GAP, self.verdicts_at + self.verdict_width
        self._step(self.root, MARGIN)
        canvas.text(MARGIN, heading - GAP, self.root.heading, weight="bold")
        ending = "verdict" if all(end.verdict is not None for end in self.ends) else "then"
        canvas.text(right - self.verdict_width / 2, heading, ending, SMALL, ha="center", color=FAINT)
        return canvas.table(right + 2 * GAP, heading, {end: self.rows[end] for end in self.ends})

    def _with_rows(self) -> Iterator[Line]:
        return self.root.ends()

    def _branches_at(self, line: Line, left: float) -> float:
        labels = max(width_of(branch.condition) for branch in line.branches)
        return left + _box_width(line) + ELBOW + labels + 2 * GAP

    def _reach(self, line: Line, left: float) -> float:
        """Return how far to the right the last steps of its paths begin."""
        if not line.branches:
            return left
        left = self._branches_at(line, left)
        return max(self._reach(branch, left) for branch in line.branches)

    def _step(self, line: Line, left: float) -> float:
        """Draw a step and all that follows it, and return its height on the page."""
        canvas = self.canvas
        if not line.branches:
            canvas.box(self.verdicts_at, self.rows[line], self.verdict_width, _caption(line), line.verdict)
            return self.rows[line]
        right, next_left = left + _box_width(line), self._branches_at(line, left)
        heights = [self._step(branch, next_left) for branch in line.branches]
        middle, fork = (heights[0] + heights[-1]) / 2, right + ELBOW
        for branch, height in zip(line.branches, heights, strict=True):
            end = next_left if branch.branches else self.verdicts_at
            canvas.line([right, fork, fork, end], [middle, middle, height, height], branch.share)
            canvas.text(fork + GAP, height - 9, branch.condition)
        canvas.box(left, middle, right - left, _caption(line), None)
        return middle


class _Indented(_Branching):
    """A tree with a row for every step, which takes little width however deep it goes."""

    def _with_rows(self) -> Iterator[Line]:
        return self.root.below()

    def _box_at(self, line: Line, left: float) -> float:
        return left + width_of(line.condition) + 2 * GAP if line.condition else left

    def _reach(self, line: Line, left: float) -> float:
        below = (self._reach(branch, left + 2 * ELBOW) for branch in line.branches)
        return max([self._box_at(line, left), *below])

    def _step(self, line: Line, left: float) -> float:
        canvas, middle, fork = self.canvas, self.rows[line], left + ELBOW
        canvas.text(left + GAP / 2, middle - 9, line.condition)
        if not line.branches:
            canvas.line([left, self.verdicts_at], [middle, middle], line.share)
            return super()._step(line, left)
        canvas.line([left, box := self._box_at(line, left)], [middle, middle], line.share)
        canvas.box(box, middle, _box_width(line), _caption(line), None)
        for branch in line.branches:
            height = self._step(branch, fork + ELBOW)
            canvas.line([fork, fork, fork + ELBOW], [middle, height, height], branch.share)
        return middle


def _caption(line: Line) -> tuple[str, str]:
    verb, name, remark = line.instruction
    return name + " …" * line.cut_short, {"order": "costs ", "repeat": "again: "}.get(verb, "") + remark


def _box_width(line: Line) -> float:
    title, remark = _caption(line)
    return max(width_of(title, weight="bold"), width_of(remark, SMALL)) + 2 * GAP

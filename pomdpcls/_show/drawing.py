"""A policy as a picture. A tree reads from left to right, or down if it is too deep; cards read down."""

from matplotlib.figure import Figure

from pomdpcls._base import PathLike, write_atomically
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.stepper import Stepper
from pomdpcls._show.canvas import ELBOW, GAP, MARGIN, SIZE, SMALL, Canvas, Figures, width_of
from pomdpcls._show.cards import Scorecard
from pomdpcls._show.figures import FAINT, INK, format_of, house_style, inline_svg, rendered
from pomdpcls._show.notes import card_notes, outline_notes
from pomdpcls._show.outline import Outline, Step, unroll
from pomdpcls._show.text import deck_of
from pomdpcls._show.written import WrittenCards

MOST_PATHS = 200
_ROW, _LINE, _EXIT = 34.0, 14.0, 27.0  # heights, in points
_WIDEST = 520.0  # of the steps of a tree that leaves room on a page for its verdicts and figures


def write_drawing(stepper: Stepper, path: PathLike, depth: int | None) -> None:
    """Draw a policy in an SVG, PNG or PDF file."""
    write_atomically(path, _drawing(stepper, format_of(path), depth))


def inline_drawing(stepper: Stepper) -> str:
    """Return a policy as an SVG element."""
    return inline_svg(_drawing(stepper, "svg", None))


def _drawing(stepper: Stepper, format: str, depth: int | None) -> bytes:
    with house_style():
        return rendered(_figure(stepper, depth), format)


def _figure(stepper: Stepper, depth: int | None) -> Figure:
    return _cards(stepper, deck, depth) if (deck := deck_of(stepper)) else _trees(stepper, depth)


def _trees(stepper: Stepper, depth: int | None) -> Figure:
    canvas, outlines, right, bottom = Canvas(stepper.tariff), unroll(stepper, depth, MOST_PATHS), 0.0, 0.0
    for outline in outlines:
        tree = _Branching(canvas, outline, bottom + MARGIN)
        if tree.verdicts_at > _WIDEST:
            tree = _Indented(canvas, outline, bottom + MARGIN)
        right, bottom = max(right, tree.draw()), tree.bottom
    return canvas.finished(right, bottom, outline_notes(outlines))


def _cards(stepper: Stepper, deck: Scorecard | WrittenCards, depth: int | None) -> Figure:
    canvas, cards, rows = Canvas(stepper.tariff), deck.cards(depth), []
    if len(cards) > MOST_PATHS and depth is None:
        cards = cards[:MOST_PATHS]
    lines = [
        width_of(results) + 2 * GAP + width_of(points) for card in cards for results, points in card.points
    ]
    edge = MARGIN + max(*lines, *(width_of(card.title, weight="bold") for card in cards), 0.0) + 2 * GAP
    exits = [exit for card in cards for exit in card.exits]
    left = edge + ELBOW + max(width_of(exit.condition) for exit in exits) + 2 * GAP
    width = max(width_of(exit.then, weight="bold") for exit in exits) + 2 * GAP
    top = heading = canvas.paragraph(GAP, left + width, deck.opening(), SIZE, INK) + 2 * GAP
    for before, card in zip([cards[0], *cards], cards, strict=False):
        if card.spare and not before.spare:
            canvas.text(MARGIN, (top := top + _ROW) - GAP, "Only when a test is unavailable", weight="bold")
        top, height = top + GAP, max(_LINE * (len(card.points) + 1) + 2 * GAP, _EXIT * len(card.exits) + GAP)
        canvas.panel(MARGIN, top, edge - MARGIN, height)
        canvas.text(MARGIN + GAP, top + _LINE, card.title, weight="bold")
        for line, (results, points) in enumerate(card.points, 2):
            canvas.text(MARGIN + GAP, top + _LINE * line + 2, results)
            canvas.text(edge - GAP, top + _LINE * line + 2, points, ha="right")
        for line, exit in enumerate(card.exits):
            middle, share = top + _EXIT * (line + 0.7), 0.0 if exit.masses is None else exit.masses.sum()
            canvas.line([edge, left], [middle, middle], share)
            canvas.text(edge + ELBOW, middle - 9, exit.condition)
            canvas.box(left, middle, width, (exit.then, ""), exit.verdict)
            if exit.masses is not None and share:
                rows.append(Figures(middle, share, exit.masses / share, exit.counts, exit.ordered))
            elif not stepper.informed:
                rows.append(Figures(middle, None, None, None, exit.ordered))
        top += height
    right = canvas.table(left + width + 2 * GAP, heading, rows)
    return canvas.finished(right, top + GAP, card_notes(stepper, cards))


class _Branching:
    """An outline, laid out from `top` down."""

    def __init__(self, canvas: Canvas, outline: Outline, top: float) -> None:
        self.canvas, self.outline, self.top, self.ends = canvas, outline, top, list(outline.root.ends())
        self.rows = {id(end): top + _ROW * (row + 1) for row, end in enumerate(self.ends)}
        self.bottom = top + _ROW * (len(self.ends) + 0.5)
        self.verdicts_at = self._reach(outline.root, MARGIN)
        self.verdict_width = max(map(self._box_width, self.ends))

    def draw(self) -> float:
        """Draw the steps and their figures, and return where they end on the right."""
        canvas, outline, heading = self.canvas, self.outline, self.top + GAP
        self._step(outline.root, MARGIN)
        canvas.text(MARGIN, heading - GAP, outline.title, weight="bold")
        ending = "verdict" if all(end.decides for end in self.ends) else "then"
        canvas.text(
            self.verdicts_at + self.verdict_width / 2, heading, ending, SMALL, ha="center", color=FAINT
        )
        rows = [
            Figures(
                self.rows[id(end)], end.usual_share, end.state.probabilities, end.counts, end.state.ordered
            )
            for end in self.ends
        ]
        return canvas.table(self.verdicts_at + self.verdict_width + 2 * GAP, heading, rows)

    def _box_width(self, step: Step) -> float:
        title, remark = self._caption(step)
        return max(width_of(title, weight="bold"), width_of(remark, SMALL)) + 2 * GAP

    def _caption(self, step: Step) -> tuple[str, str]:
        verb, name, remark = self.outline.instruction(step)
        if step.decides or step.plan:
            return name, remark
        lead = {"order": "costs ", "repeat": "again: ", "check": ""}[verb]
        return name + ("" if step.branches else " …"), lead + remark

    def _branches_at(self, step: Step, left: float) -> float:
        labels = max(width_of(branch.condition) for branch in step.branches)
        return left + self._box_width(step) + ELBOW + labels + 2 * GAP

    def _reach(self, step: Step, left: float) -> float:
        """Return how far to the right the last steps of its paths begin."""
        if not step.branches:
            return left
        left = self._branches_at(step, left)
        return max(self._reach(branch, left) for branch in step.branches)

    def _step(self, step: Step, left: float) -> float:
        """Draw a step and all that follows it, and return its height on the page."""
        canvas, caption = self.canvas, self._caption(step)
        if not step.branches:
            verdict = None if isinstance(step.action, Move) else step.action
            canvas.box(self.verdicts_at, self.rows[id(step)], self.verdict_width, caption, verdict)
            return self.rows[id(step)]
        right, next_left = left + self._box_width(step), self._branches_at(step, left)
        heights = [self._step(branch, next_left) for branch in step.branches]
        middle, fork = (heights[0] + heights[-1]) / 2, right + ELBOW
        for branch, height in zip(step.branches, heights, strict=True):
            end = next_left if branch.branches else self.verdicts_at
            canvas.line([right, fork, fork, end], [middle, middle, height, height], branch.share)
            canvas.text(fork + GAP, height - 9, branch.condition)
        canvas.box(left, middle, right - left, caption, None)
        return middle


class _Indented(_Branching):
    """An outline with a row for every step, which takes little width however deep it goes."""

    def __init__(self, canvas: Canvas, outline: Outline, top: float) -> None:
        super().__init__(canvas, outline, top)
        self.rows = {id(step): top + _ROW * (row + 1) for row, step in enumerate(outline.root.below())}
        self.bottom = top + _ROW * (len(self.rows) + 0.5)

    def _box_at(self, step: Step, left: float) -> float:
        return left + (width_of(step.condition) + 2 * GAP) * bool(step.condition)

    def _reach(self, step: Step, left: float) -> float:
        return max(
            [self._box_at(step, left), *(self._reach(branch, left + 2 * ELBOW) for branch in step.branches)]
        )

    def _step(self, step: Step, left: float) -> float:
        canvas, middle, fork = self.canvas, self.rows[id(step)], left + ELBOW
        canvas.text(left + GAP / 2, middle - 9, step.condition)
        if not step.branches:
            canvas.line([left, self.verdicts_at], [middle, middle], step.share)
            return super()._step(step, left)
        canvas.line([left, box := self._box_at(step, left)], [middle, middle], step.share)
        canvas.box(box, middle, self._box_width(step), self._caption(step), None)
        for branch in step.branches:
            height = self._step(branch, fork + ELBOW)
            canvas.line([fork, fork, fork + ELBOW], [middle, height, height], branch.share)
        return middle

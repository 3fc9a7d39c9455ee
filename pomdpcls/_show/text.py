"""A policy as text, in the user's own names and units."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from pomdpcls._base import aligned, likeliest, money, per_cent, printable
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.cards import Card, Scorecard
from pomdpcls._show.notes import card_notes, outline_notes
from pomdpcls._show.outline import Outline, Step, bill, unroll
from pomdpcls._show.written import WrittenCards

MOST_PATHS = 2000
_MOST_CLASS_COLUMNS = 4


def deck_of(stepper: Stepper) -> Scorecard | WrittenCards | None:
    """Return what writes a policy as cards, unless it is shown as a tree."""
    if isinstance(stepper, ScoreStepper):
        return Scorecard(stepper)
    return WrittenCards(stepper) if isinstance(stepper, WrittenStepper) else None


def describe(stepper: Stepper, depth: int | None = None, spares: bool = True) -> str:
    """Return the protocol: each step with its share of cases, class probabilities and spending.

    Without `spares`, the plans for unavailable tests are left out.
    """
    tariff, rows = stepper.tariff, list[list[str]]()
    if deck := deck_of(stepper):
        cards, opening, counted = deck.cards(depth), [textwrap.fill(deck.opening(), 100)], True
        for before, card in zip([cards[0], *cards], cards, strict=False):
            if spares or not card.spare:
                rows += (
                    [[""], ["Only when a test is unavailable:"]] if card.spare and not before.spare else []
                )
                rows += _card_rows(stepper, card)
        notes = card_notes(stepper, cards)
    else:
        outlines, opening = unroll(stepper, depth, MOST_PATHS), []
        for outline in outlines if spares else outlines[:1]:
            rows += [[""], [f"{outline.title}:"]] if outline.title else []
            rows += _rows(outline, outline.root, "", "")
        notes, counted = outline_notes(outlines), outlines[0].root.counts is not None
    few = len(tariff.classes) <= _MOST_CLASS_COLUMNS
    classes = list(map(printable, tariff.classes)) if few else ["likeliest classes"]
    headings = ["", *["cases", *classes, *["real cases"] * counted] * stepper.informed, "test cost"]
    table = aligned(
        [row + [""] * (len(headings) - len(row)) for row in [headings, *rows]], (0, len(headings) - 1)
    )
    return "\n\n".join([*opening, table, *(textwrap.fill(note, 100) for note in notes)])


def _card_rows(stepper: Stepper, card: Card) -> Iterator[list[str]]:
    yield from [[card.title], *([f"     {results}: {points}"] for results, points in card.points)]
    for exit in card.exits:
        row = [f"   {'└─' if exit is card.exits[-1] else '├─'} {exit.condition}: {exit.then}"]
        if exit.masses is not None and (share := exit.masses.sum()):
            row += _figures(stepper.tariff, share, exit.masses / share, exit.counts)
        if exit.verdict is not None and exit.ordered is not None and (len(row) > 1 or not stepper.informed):
            row.append(bill(stepper.tariff, exit.ordered)[1])
        yield row


def real_cases(counts: Floats) -> str:
    """Write the real cases of each class, as in 12 + 3."""
    texts = [f"{count:.1f}".removesuffix(".0") for count in counts.clip(0)]
    return "none" if set(texts) == {"0"} else " + ".join(texts)


def _figures(tariff: Tariff, share: float, probabilities: Floats, counts: Floats | None) -> list[str]:
    few = len(probabilities) <= _MOST_CLASS_COLUMNS
    classes = list(map(per_cent, probabilities)) if few else [likeliest(tariff.classes, probabilities, 3)]
    return [per_cent(share), *classes, *([] if counts is None else [real_cases(counts)])]


def _rows(outline: Outline, step: Step, lead: str, indent: str) -> Iterator[list[str]]:
    verb, name, remark = outline.instruction(step)
    text = f"{verb} {name} ({remark})" if remark else f"{verb} {name}"
    text += "" if step.branches or step.decides or step.plan else " …"
    text = f"{lead}{step.condition}: {text}" if step.condition else text[0].upper() + text[1:]
    share, *figures = _figures(outline.tariff, step.share, step.state.probabilities, step.counts)
    prices, total = bill(outline.tariff, step.state.ordered)
    counts = Counter(map(money, prices))
    items = (f"{count} × {price}" if count > 1 else price for price, count in counts.items())
    itemised = f"{total} = {' + '.join(items)}" if len(prices) > 1 else total
    yield [
        text,
        "" if step.usual_share is None else share,
        *figures,
        "" if step.branches or step.plan else itemised,
    ]
    for branch in step.branches:
        fork, rail = ("└─ ", "   ") if branch is step.branches[-1] else ("├─ ", "│  ")
        yield from _rows(outline, branch, indent + fork, indent + rail)

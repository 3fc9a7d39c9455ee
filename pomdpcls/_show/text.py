"""A policy as text, in the user's own names and units."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from pomdpcls._base import aligned, likeliest, money, per_cent, printable
from pomdpcls._policies.stepper import Stepper
from pomdpcls._show.outline import Outline, Step, unroll
from pomdpcls._show.worth import explain_no_tests

MOST_PATHS = 2000
_MOST_CLASS_COLUMNS = 4


def describe(stepper: Stepper, depth: int | None = None) -> str:
    """Return the protocol: each step with its share of cases, class probabilities and spending."""
    outline = unroll(stepper, depth, MOST_PATHS)
    classes = stepper.tariff.classes
    headings = list(map(printable, classes)) if len(classes) <= _MOST_CLASS_COLUMNS else ["likeliest classes"]
    rows = [["", "cases", *headings, "test cost"], *_rows(outline, outline.root, "", "")]
    table = aligned(rows, left=(0, len(rows[0]) - 1))
    return "\n\n".join([table, *(textwrap.fill(note, 100) for note in notes(outline))])


def notes(outline: Outline) -> list[str]:
    """Return what a reader must know besides the steps."""
    ends, found = list(outline.root.ends()), []
    if all(end.decides and not outline.bill(end)[0] for end in ends):
        found.append(explain_no_tests(outline.stepper, [end.state for end in ends[:20]]))
    if outline.depth is not None:
        beyond = sum(end.share for end in ends if not end.decides)
        found.append(f"Shown to depth {outline.depth}; {per_cent(beyond)} of cases go on beyond it.")
    if not all(end.decides for end in ends):
        found.append("A path marked … goes on; `pomdpcls ask` follows it to the end.")
    return found


def _rows(outline: Outline, step: Step, lead: str, indent: str) -> Iterator[list[str]]:
    verb, name, remark = outline.instruction(step)
    text = f"{verb} {name} ({remark})" if remark else f"{verb} {name}"
    text += "" if step.branches or step.decides else " …"
    text = f"{lead}{step.condition}: {text}" if step.condition else text[0].upper() + text[1:]
    classes, probabilities = outline.stepper.tariff.classes, step.state.probabilities
    few = len(classes) <= _MOST_CLASS_COLUMNS
    figures = list(map(per_cent, probabilities)) if few else [likeliest(classes, probabilities, 3)]
    prices, total = outline.bill(step)
    counts = Counter(map(money, prices))
    items = (f"{count} × {price}" if count > 1 else price for price, count in counts.items())
    itemised = f"{total} = {' + '.join(items)}" if len(prices) > 1 else total
    yield [text, per_cent(step.share), *figures, "" if step.branches else itemised]
    for branch in step.branches:
        fork, rail = ("└─ ", "   ") if branch is step.branches[-1] else ("├─ ", "│  ")
        yield from _rows(outline, branch, indent + fork, indent + rail)

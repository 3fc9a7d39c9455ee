"""A policy as text, in the user's own names and units."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from pomdpcls._base import aligned, likeliest, money, per_cent, printable
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.steps import Extent, Line
from pomdpcls._show.notes import cautions

_MOST_CLASS_COLUMNS = 4


def describe(stepper: Stepper, depth: int | None = None, spares: bool = True) -> str:
    """Return the protocol: each step with its share of cases, class probabilities and spending.

    Without `spares`, the plans for unavailable tests are left out.
    """
    tariff, sheet, rows = stepper.tariff, stepper.steps().sheet(Extent(depth)), list[list[str]]()
    few = len(tariff.classes) <= _MOST_CLASS_COLUMNS
    figures = ["cases", *(map(printable, tariff.classes) if few else ["likeliest classes"])]
    figures += ["real cases"] if sheet.has_cards or sheet.roots[0].counts is not None else []
    figures = figures if stepper.informed else []

    def add(text: str, cells: Sequence[str] = (), cost: str = "") -> None:
        rows.append([text, *cells, *[""] * (len(figures) - len(cells)), cost])

    add("", figures, "cost of tests and waiting" if tariff.delays.any() else "test cost")
    for root in (root for root in sheet.roots if spares or not root.spare):
        for text in ["", f"{root.heading}:"] if root.heading else []:
            add(text)
        for text, line in _outline(root, "", "   " if sheet.has_cards else ""):
            add(text, _figures(tariff, line), cost_of(tariff, line, itemised=not sheet.has_cards))
            for results, points in line.points:
                add(f"     {results}: {points}")
    opening = [textwrap.fill(sheet.opening, 100)] if sheet.opening else []
    notes = (textwrap.fill(note, 100) for note in sheet.notes + cautions(stepper))
    return "\n\n".join([*opening, aligned(rows, (0, len(figures) + 1)), *notes])


def title_of(line: Line) -> str:
    """Return a line's condition and instruction."""
    text = f"{line.instruction}{' …' * line.cut_short}"
    return f"{line.condition}: {text}" if line.condition else text[0].upper() + text[1:]


def real_cases(counts: Floats) -> str:
    """Write the real cases of each class, as in 12 + 3."""
    texts = [f"{count:.1f}".removesuffix(".0") for count in counts.clip(0)]
    return "none" if set(texts) == {"0"} else " + ".join(texts)


def _outline(line: Line, lead: str, indent: str) -> Iterator[tuple[str, Line]]:
    yield lead + title_of(line), line
    for branch in line.branches:
        fork, rail = ("└─ ", "   ") if branch is line.branches[-1] else ("├─ ", "│  ")
        yield from _outline(branch, indent + fork, indent + rail)


def _figures(tariff: Tariff, line: Line) -> list[str]:
    """Return a line's share, class probabilities and real cases."""
    if (probabilities := line.probabilities) is None:
        return []
    few = len(probabilities) <= _MOST_CLASS_COLUMNS
    classes = list(map(per_cent, probabilities)) if few else [likeliest(tariff.classes, probabilities, 3)]
    counts = [] if line.counts is None else [real_cases(line.counts)]
    return ["" if line.share is None else per_cent(line.share), *classes, *counts]


def cost_of(tariff: Tariff, line: Line, itemised: bool = False) -> str:
    """Return what the tests and the wait for them have cost, where a path ends."""
    tests = line.at_most if line.ordered is None else line.ordered
    if tests is None or (line.verdict is None and not line.cut_short):
        return ""
    prices, waiting = tariff.bill(tariff.bought(tests)).tolist(), tariff.waiting * line.wait
    least, extras = sum(prices) + waiting, tariff.most_extra[tariff.bought(tests)].sum()
    if line.ordered is None:
        total = f"at most {money(least + extras)}"
    else:
        total = money(least) + f" to {money(least + extras)}" * bool(extras)
    counts = Counter(map(money, prices if itemised else [sum(prices)]))
    items = [f"{count} × {price}" if count > 1 else price for price, count in counts.items()]
    items += [f"{money(waiting)} for a wait of {line.wait:g}"] * bool(waiting)
    return f"{total} = {' + '.join(items)}" if waiting or (itemised and len(prices) > 1) else total

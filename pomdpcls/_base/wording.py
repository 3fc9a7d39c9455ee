"""How amounts, shares and users' names are written, wherever a person reads them."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(name: Any) -> str:
    """Return a name without the characters that would command a terminal or break a drawing."""
    return _UNPRINTABLE.sub(" ", str(name))


def and_list(names: Sequence[Any]) -> str:
    """Write names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(map(str, names[:-1])), str(names[-1])]))


def money(amount: float) -> str:
    """Write a cost with two decimals, or with more if it would look like nothing."""
    two_are_enough = abs(amount) >= 0.1 or abs(round(amount, 2) - amount) < 1e-12
    return f"{amount + 0.0:.2f}" if two_are_enough else f"{amount:.2g}"


def rough(number: float) -> str:
    """Write a number to three or four digits, without an exponent where it is of a usual size."""
    return f"{float(f'{number:.4g}' if abs(number) >= 10 else f'{number:.3g}'):.10g}"


def per_cent(share: float) -> str:
    """Write a share as a whole percentage that is 0% or 100% only if it truly is."""
    if 1e-12 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def exact_per_cent(share: float, decimals: int = 0) -> str:
    """Write a share as a percentage, with more decimals if it would pass for none or for all."""
    while 1e-12 < share < 1 - 1e-12 and round(100 * share, decimals) in (0, 100):
        decimals += 1
    return f"{share:.{decimals}%}"


def likeliest(classes: tuple[Any, ...], probabilities: Any, most: int = 4, keep_order: bool = False) -> str:
    """Write the probabilities of the likeliest classes: the likeliest first, unless they `keep_order`."""
    ranked = sorted(enumerate(probabilities), key=lambda pair: -pair[1])[:most]
    shown = sorted(ranked) if keep_order else ranked
    return ", ".join(f"{printable(classes[position])} {per_cent(share)}" for position, share in shown)


def paragraph(text: str) -> str:
    """Write text in lines that fit a terminal."""
    return textwrap.fill(printable(text), 100, break_long_words=False, break_on_hyphens=False)


def aligned(rows: Sequence[Sequence[Any]], left: Sequence[int] = (0,)) -> str:
    """Write rows as a table, with the columns in `left` flush left and the others flush right."""
    columns = []
    for position, cells in enumerate(zip(*rows, strict=True)):
        texts = list(map(printable, cells))
        width = max(map(cell_len, texts))
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([text + space if position in left else space + text for text, space in padded])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))

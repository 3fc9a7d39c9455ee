"""Paragraphs and tables, which the terminal and a report each lay out in their own way."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pomdpcls._base import aligned, money, paragraph, per_cent


class Tabulation(NamedTuple):
    """Rows under a heading row, with the columns that are flush `left`, and any words just around them."""

    rows: Sequence[Sequence[Any]]
    left: Sequence[int] = (0,)
    above: str = ""
    below: str = ""


Block = str | Tabulation


def as_text(blocks: Iterable[Block]) -> str:
    """Lay blocks out for a terminal. A paragraph keeps its own line breaks."""

    def lines(block: Block) -> Iterable[str]:
        if isinstance(block, str):
            return map(paragraph, block.split("\n"))
        return filter(None, [paragraph(block.above), aligned(block.rows, block.left), paragraph(block.below)])

    return "\n\n".join("\n".join(lines(block)) for block in blocks)


def span(interval: Sequence[float], write: Any = money) -> str:
    """Write an interval."""
    return "unknown" if pd.isna(interval[0]) else f"{write(interval[0])} to {write(interval[1])}"


def health(effect: float) -> str:
    """Write an effect. Protocols often differ in its fourth decimal."""
    return f"{effect + 0.0:.4f}" if abs(effect) >= 0.01 or not effect else f"{effect:.2g}"


def drawn_chance(share: float) -> str:
    """Write the share of some draws as a probability. Draws never show certainty."""
    return per_cent(min(max(share, 1e-3), 1 - 1e-3))

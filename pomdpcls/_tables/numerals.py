"""Numbers as people write them: decimal commas, thousands separators, currency and per cent signs."""

import re
import unicodedata
from typing import NamedTuple

_NUMERAL = re.compile(
    r"(?P<sign>[-+−–]?)[$€£¥]? ?(?P<digits>[.,]?\d[\d.,'’ ]{0,40}?)(?P<power>[eE][-+]?\d{1,3})? ?[$€£¥%]?",
    re.ASCII,
)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{other}'’ ])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(rf"(?:{grouped}|\d*)(?:[{mark}]\d*)?")


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_NO_POINT, _NO_COMMA = str.maketrans(",", ".", ".'’ "), str.maketrans("", "", ",'’ ")


class Readings(NamedTuple):
    """What a text is worth under each decimal mark; None where it is no number."""

    point: float | None = None
    comma: float | None = None

    @property
    def ambiguous(self) -> bool:
        """Whether the mark changes the value, as in 1,234."""
        return None not in self and self.point != self.comma

    @property
    def mark(self) -> str | None:
        """The decimal mark that this text gives away, if it does."""
        if (self.point is None) == (self.comma is None):
            return None
        return "." if self.comma is None else ","

    def value(self, mark: str) -> float | None:
        """Return the value, by `mark` where there is a choice."""
        return self.comma if (self.mark or mark) == "," else self.point


def readings(text: str) -> Readings:
    """Read a text, whose spaces are already tidied, under both decimal marks."""
    numeral = _NUMERAL.fullmatch(text if text.isascii() else _plain(text))
    if not numeral:
        return Readings()
    sign, digits, power = "" if numeral["sign"] in "+" else "-", numeral["digits"], numeral["power"] or ""
    return Readings(
        float(sign + digits.translate(_NO_COMMA) + power) if _WITH_POINT.fullmatch(digits) else None,
        float(sign + digits.translate(_NO_POINT) + power) if _WITH_COMMA.fullmatch(digits) else None,
    )


def _plain(text: str) -> str:
    """Narrow full-width characters, and no others: 10³ must not become 103."""
    return re.sub(
        "[\u3000\uff01-\uff60\uffe0-\uffe6]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text
    )


def is_numeral(cell: object) -> bool:
    """Tell whether a cell is a number, or text that spells one."""
    return readings(cell) != Readings() if isinstance(cell, str) else True

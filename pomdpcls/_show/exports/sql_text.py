"""Pieces of SQL for SQLite, PostgreSQL and DuckDB."""

from collections.abc import Iterable, Sequence

_EXACT_DIGITS = 15


def literal(value: str | float) -> str:
    """Return a text or a number as a constant."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", " ") + "'"
    # Without an exponent DuckDB reads a decimal, and may round a long one wrongly when it widens it.
    return f"{value!r}e0" if len(repr(value)) > _EXACT_DIGITS and "e" not in repr(value) else repr(value)


def among(subject: str, values: Iterable[str | float]) -> str:
    """Return the condition that `subject` is one of the values."""
    return f"{subject} IN ({', '.join(map(literal, values))})"


def first_that_fits(cases: Sequence[tuple[str, object]], otherwise: object) -> str:
    """Return the value of the first condition that holds. Later ones are not worked out."""
    whens = " ".join(f"WHEN {condition} THEN {value}" for condition, value in cases)
    return f"CASE {whens} ELSE {otherwise} END" if cases else str(otherwise)


def by_dialect(sqlite: str, others: str) -> str:
    """Return what SQLite reads one way, and databases whose comments nest another. It ends the line."""
    return f"/* /* */ {sqlite} -- */ {others}\n"


def lines(texts: Iterable[str], indent: int, separator: str = "") -> str:
    """Return each text on a line of its own."""
    return f"{separator}\n".join(" " * indent + text for text in texts)

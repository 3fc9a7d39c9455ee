"""`pomdpcls ask`: a conversation that leads one case to its verdict."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import find, fold
from pomdpcls._base.wording import chances, money, printable, quote
from pomdpcls._cli import options
from pomdpcls._tables.numerals import readings

if TYPE_CHECKING:
    from pomdpcls._policies.session import Session
    from pomdpcls._tables.bins import Column

_GUIDE = (
    'Type each result, or "unavailable" to do without a test, "back" to change an answer, "quit" to stop.'
)


def ask(policy: options.PolicyFile) -> None:
    """Lead one case through a policy, a test at a time."""
    from pomdpcls._policies.file import load_policy

    session, interactive = load_policy(policy).session(), sys.stdin.isatty()
    if interactive:
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    if not session.done:
        print(_GUIDE)
    while not session.done:
        print(f"\n{_standing(session)}\n{_request(session)}")
        if not _take_answer(session, interactive):
            print("Stopped without a verdict.")
            return
    print(f"\n{_standing(session)}\nVerdict: {printable(session.verdict)}")


def _standing(session: "Session") -> str:
    probabilities = session.probabilities
    return f"{chances(tuple(probabilities), probabilities.values())}; spent so far {money(session.spent)}"


def _request(session: "Session") -> str:
    tariff, move, ordered = session._tariff, session._move, session._trail[-1].state.ordered
    assert move is not None
    name = printable(session.test)
    if tariff.known[move.test]:
        return f"Check {name}, which is known from the start."
    if move.test in ordered and not session._policy._repeats:
        return f"Read more of {name}, which is paid for."
    verb = "Repeat" if move.test in ordered else "Order"
    return f"{verb} {name}, which costs {quote(tariff, ordered, move.test)}."


def _take_answer(session: "Session", interactive: bool) -> bool:
    """Ask until an answer moves the session on or back. Return False if the user quits."""
    assert session._move is not None
    column = session._tariff.columns[session._move.column]
    choices = column.categories or [f"{level:.10g}" for level in column.levels]
    prompt = printable(f"{column.name} ({' / '.join(choices)}): " if choices else f"{column.name}: ")
    while True:
        try:
            typed = " ".join(input(prompt).split())
        except EOFError:
            print()
            raise InputError(f"the input ended while {column.name} was still wanted") from None
        if not interactive:
            print(printable(typed))
        command = fold(typed) if find(typed, column.categories) is None else None
        if command == "quit":
            return False
        try:
            if command == "back":
                session.back()
            else:
                session.observe(_result(typed, column))
        except InputError as error:
            print(f"  {printable(error)}")
        else:
            return True


def _result(typed: str, column: "Column") -> Any:
    """Return what a user's answer means. A slip of the keys must not pass for a result."""
    from pomdpcls._tables.columns import MISSING_SPELLINGS

    if fold(typed) in ("", "?", "help"):
        raise InputError(_GUIDE)
    if find(typed, column.categories) is not None:
        return typed
    if fold(typed) in MISSING_SPELLINGS:
        return None
    if column.categories:
        if fold(typed) == "other":
            return typed
        raise InputError(
            f'{typed!r} is none of the choices; type one, or "other" for a result that is not listed'
        )
    numeral = readings(typed)
    if numeral.ambiguous and "," in typed:
        raise InputError(f"{typed} may be {numeral.comma:.10g} or {numeral.point:.10g}; type one of those")
    if numeral.value(".") is None:
        raise InputError(f'{typed!r} is not a number; type one, or "unavailable"')
    return numeral.value(".")

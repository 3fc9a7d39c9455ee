"""`pomdpcls ask`: a conversation that leads one case to its verdict."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import pomdpcls
from pomdpcls._base import InputError, printable
from pomdpcls._cli import options

if TYPE_CHECKING:
    from pomdpcls._show.dialogue import Dialogue


def ask(policy: options.PolicyFile) -> None:
    """Lead one case through a policy, a test at a time."""
    from pomdpcls._show.dialogue import GUIDE, Dialogue

    dialogue = Dialogue(pomdpcls.Policy.load(policy))
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    if not dialogue.done:
        print(GUIDE)
    while not dialogue.done:
        print(f"\n{dialogue.standing()}\n{dialogue.request()}")
        if not _take_answer(dialogue):
            print("Stopped without a verdict.")
            return
    print(f"\n{dialogue.standing()}\nVerdict: {printable(dialogue.verdict)}")


def _take_answer(dialogue: "Dialogue") -> bool:
    """Ask until an answer moves the case on or back. Return False if the user quits."""
    while True:
        try:
            typed = " ".join(input(dialogue.prompt()).split())
        except EOFError:
            print()
            raise InputError(f"the input ended while {dialogue.column} was still wanted") from None
        if not sys.stdin.isatty():
            print(printable(typed))
        try:
            return dialogue.answer(typed)
        except InputError as error:
            print(f"  {printable(error)}")

"""`pomdpcls ask`: a conversation that leads one case to its verdict."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from pomdpcls._base import InputError, printable
from pomdpcls._cli import options
from pomdpcls._cli.terminal import say

if TYPE_CHECKING:
    from pomdpcls._show.dialogue import Dialogue


def ask(
    policy: options.PolicyFile,
    costs: options.PolicyCosts = None,
    data: options.PastCases = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    why: options.Why = False,
) -> None:
    """Lead one case through a policy, a test at a time."""
    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_with_cases
    from pomdpcls._show.dialogue import GUIDE, Dialogue

    loaded = load_with_cases(policy, costs, Source(data, target, sheet, decimal) if data else None)
    dialogue = Dialogue(loaded)
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    if loaded.stepper.assumption:
        say(loaded.stepper.assumption)
    if not dialogue.done:
        print(GUIDE)
    while not dialogue.done:
        if request := dialogue.request():
            print("", dialogue.standing(), *[dialogue.why()] if why else [], request, sep="\n")
        if not _take_answer(dialogue):
            print("Stopped without a verdict.")
            return
    print("", dialogue.standing(), *[dialogue.why()] if why else [], sep="\n")
    print(f"Verdict: {printable(dialogue.verdict)}")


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
            match dialogue.command(typed):
                case "why":
                    print(dialogue.why())
                    continue
                case "quit":
                    return False
                case "back":
                    dialogue.back()
                case _:
                    dialogue.answer(typed)
            return True
        except InputError as error:
            print(f"  {printable(error)}")

"""`pomdpcls ask`: a conversation that leads one case to its verdict."""

from typing import TYPE_CHECKING

from pomdpcls._base import InputError, printable
from pomdpcls._cli import options
from pomdpcls._cli.terminal import read_line, say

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
    model: options.OwnModel = None,
) -> None:
    """Lead one case through a policy, a test at a time."""
    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_with_cases
    from pomdpcls._cli.solved import is_solved, load_solved
    from pomdpcls._show.dialogue import GUIDE, Dialogue

    if is_solved(policy, model):
        from pomdpcls._cli.follow import follow

        options.refuse("a policy of solve", costs=costs, data=data, why=why)
        follow(load_solved(policy, model))
        return
    loaded = load_with_cases(policy, costs, Source(data, target, sheet, decimal) if data else None)
    dialogue = Dialogue(loaded)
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
    for caution in dialogue.cautions():
        say(caution)
    print(f"Verdict: {printable(dialogue.verdict)}")


def _take_answer(dialogue: "Dialogue") -> bool:
    """Ask until an answer moves the case on or back. Return False if the user quits."""
    while True:
        if (typed := read_line(dialogue.prompt())) is None:
            raise InputError(f"the input ended while {dialogue.column} was still wanted")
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

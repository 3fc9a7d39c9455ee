"""Orders, bills and the notes that several forms of policy share, in words."""

from collections.abc import Sequence

from pomdpcls._base import and_list, fold, money, printable
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.steps import Instruction

UNLISTED = "A result that is not listed is paid for, and then counts as unavailable."
WHILE_KNOWN = " That holds while what is known from the start is at hand."
_SPARES = " Past an unavailable test, figures are for all the cases at that step, as if none had had it."


def instruction(stepper: Stepper, state: State, action: Move | int) -> Instruction:
    """Return an action in words."""
    tariff = stepper.tariff
    if not isinstance(action, Move):
        remark = "at the cap on steps" if stepper.capped(state) else ""
        return Instruction("decide", printable(tariff.verdicts[action]), remark)
    if len(tests := stepper.new_round(state)) > 1:
        return Instruction("order", *order_in_words(tariff, state.ordered, tests))
    test, column = printable(tariff.tests[action.test]), printable(tariff.columns[action.column].name)
    if tariff.known[action.test]:
        return Instruction("check", column, "known")
    if not stepper.charges(state, action):
        return Instruction("check", column, "already paid")
    price = order_in_words(tariff, state.ordered, [action.test])[1]
    verb = "repeat" if action.test in state.ordered else "order"
    return Instruction(verb, test, price + ("" if fold(test) == fold(column) else f"; read {column}"))


def order_in_words(tariff: Tariff, ordered: tuple[int, ...], tests: Sequence[int]) -> tuple[str, str]:
    """Name tests that are ordered together after `ordered`, and write their price, fees, extras and wait."""
    tests, prices = list(tests), tariff.bill([*ordered, *tests])[len(ordered) :]
    text = " + ".join(map(money, tariff.base[tests]))
    for test, fee in zip(tests, prices - tariff.base[tests], strict=True):
        if fee > 0:
            text += f" + {money(fee)} for {tariff.costs.tests[tariff.tests[test]]['group']}"
    if extra := tariff.most_extra[tests].sum():
        text += f" + up to {money(extra)} extra"
    if wait := tariff.waits[tests].max():
        text += f"; wait {wait:g}"
    names = and_list([tariff.tests[test] for test in tests]) + " together" * (len(tests) > 1)
    return printable(names), printable(text)


def whose_figures(tariff: Tariff, spares: bool) -> str:
    """Say where a learned policy's figures come from."""
    classes = " + ".join(map(printable, tariff.classes))
    text = f"Shares and real cases describe the training cases ({classes}); probabilities are the model's."
    return text + _SPARES if spares else text

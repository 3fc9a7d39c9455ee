"""Orders, conditions, bills and the notes that several forms of policy share, in words."""

from collections.abc import Sequence

import numpy as np

from pomdpcls._base import and_list, fold, money, printable
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.protocol import Rule
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.steps import Instruction
from pomdpcls._tables.meaning import Meaning

UNLISTED = "A result that is not listed is paid for, and then counts as unavailable."
WHILE_KNOWN = " That holds while what is known from the start is at hand."
_SPARES = " Past an unavailable test, figures are for all the cases at that step, as if none had had it."
_SIGNS = {"above": ">", "at_least": "≥", "below": "<", "at_most": "≤"}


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


def condition_in_words(rule: Rule, name: str, meaning: Meaning) -> str:
    """Write a rule's condition on what is called `name`. Bounds on codes are given by the codes' labels."""
    terms, listed = rule.terms, rule.listed
    if "by" in terms:
        return f"{name} leads by {terms['by']:g} or more" if terms["by"] else f"{name} is the highest"
    if "unavailable" in terms:
        return f"{name} unavailable" if rule.takes_gaps else f"{name} has a result"
    if not listed and meaning.is_closed and meaning.is_numeric:
        listed = np.compress(rule.fits(np.array(meaning.codes)), meaning.codes).tolist()
    if listed:
        return f"{name} {'is not' if 'other_than' in terms else '='} {' or '.join(map(meaning.show, listed))}"
    if terms.keys() == {"above", "at_most"}:
        return f"{_number(terms['above'])} < {name} ≤ {_number(terms['at_most'])} {meaning.unit}".rstrip()
    bounds = (
        f"{name} {sign} {_number(terms[key])} {meaning.unit}" for key, sign in _SIGNS.items() if key in terms
    )
    return " and ".join(map(str.rstrip, bounds))


def _number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def whose_figures(tariff: Tariff, spares: bool) -> str:
    """Say where a learned policy's figures come from."""
    classes = " + ".join(map(printable, tariff.classes))
    text = f"Shares and real cases describe the training cases ({classes}); probabilities are the model's."
    return text + _SPARES if spares else text

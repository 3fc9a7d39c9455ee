"""What a reader of a protocol must know besides its steps."""

from collections.abc import Sequence

from pomdpcls._base import money, printable
from pomdpcls._costs.net import unit_of
from pomdpcls._policies.stepper import Stepper


def absence_warning(stepper: Stepper) -> str:
    """Say where a policy takes having no result for evidence, if it does."""
    names = ", ".join(stepper.tariff.columns[column].name for column in sorted(stepper.telling_gaps()))
    return names and (
        f"a verdict rests on having no result for {names}: that told something in the training cases, "
        "but may mislead where a sample was lost or a test is out of use"
    )


def flattery(names: Sequence[str], steppers: Sequence[Stepper]) -> list[str]:
    """Say which of two rivals may have learned from the cases that they are judged on."""
    pairs = zip(names, steppers, strict=True)
    learned = [name for name, stepper in pairs if stepper.learned and not stepper.assumption]
    return [
        f"If {' or '.join(learned)} was learned from these cases, the figures flatter it. Judge it on cases "
        "that it has not seen, or with `pomdpcls compare`."
    ] * bool(learned)


def cautions(stepper: Stepper) -> list[str]:
    """Return the notes that go wherever the policy goes."""
    found, tariff = [printable(stepper.assumption)], stepper.tariff
    if tariff.delays.any():
        found.append(
            "Tests that are ordered together wait once, for the slowest. Besides the tests, each unit of "
            f"time costs {money(tariff.waiting)}."
        )
    if stepper.learned and (worth := tariff.costs.effects.get("worth")):
        found.append(
            f"These costs count each {printable(unit_of(tariff.costs))} as worth {money(worth)}. The prices "
            "shown are money alone."
        )
    if warning := absence_warning(stepper):
        found.append(f"Warning: {warning}.")
    return list(filter(None, found))

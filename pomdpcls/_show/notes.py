"""What a reader of a protocol must know besides its steps."""

from collections.abc import Sequence

from pomdpcls._base import money, per_cent, printable
from pomdpcls._costs.features import LIMITS, CostFeature
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.tree import LEAF
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.cards import Card
from pomdpcls._show.outline import Outline
from pomdpcls._show.worth import explain_no_tests

_SPARES = " Past an unavailable test, figures are for all the cases at that step, as if none had had it."
_UNLISTED = "A result that is not listed is paid for, and then counts as unavailable."
_ANY_TEST = "tests are chosen one at a time, and may be any on the price list"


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


def outline_notes(outlines: Sequence[Outline]) -> list[str]:
    """Return the notes of a policy that has been unrolled."""
    main, stepper, found = outlines[0], outlines[0].stepper, []
    steps, tariff = [step for outline in outlines for step in outline.root.below()], stepper.tariff
    usual = [end for end in main.root.ends() if not (end.improvised or end.spare)] or [main.root]
    if all(end.decides and not tariff.bought(end.state.ordered) for end in usual):
        found.append(explain_no_tests(stepper, [end.state for end in usual[:20]]))
        if any(not step.decides for step in steps if step.improvised or step.spare):
            found[-1] += " That holds while what is known from the start is at hand."
    if main.depth is not None:
        beyond = sum(end.share for end in usual if not end.decides)
        found.append(f"Shown to depth {main.depth}; {per_cent(beyond)} of cases go on beyond it.")
    if any(not (step.branches or step.decides or step.plan) for step in steps):
        found.append("A path marked … goes on; `pomdpcls ask` follows it to the end.")
    if any(step.improvised and not step.decides for step in steps):
        found[-1] += f" Past an unavailable test that has no plan, {_ANY_TEST}."
    if main.root.counts is not None:
        found.append(_counts(stepper) + _SPARES * any(step.spare for step in steps))
    worded = [
        s
        for s in steps
        if s.branches and isinstance(s.action, Move) and tariff.columns[s.action.column].categories
    ]
    if worded and all(step.branches[-1].spare for step in worded):
        found.append(
            _UNLISTED
            + " A test past the limits then gives way to a verdict." * bool(tariff.features & LIMITS)
        )
    elif worded:
        found.append(f"A result that is not listed is paid for and tells nothing. After it, {_ANY_TEST}.")
    return found + cautions(stepper)


def card_notes(stepper: Stepper, cards: Sequence[Card]) -> list[str]:
    """Return the notes of a score or of a written protocol."""
    if isinstance(stepper, ScoreStepper):
        return _score_notes(stepper, cards)
    assert isinstance(stepper, WrittenStepper)
    steps, classes = len(stepper.protocol.steps), " + ".join(map(printable, stepper.tariff.classes))
    found = [f"Shown to step {len(cards)} of {steps}."] * (len(cards) < steps)
    if stepper.informed:
        found.append(
            f"Figures are from the past cases: {classes}. Each probability counts one more case, shared "
            "out as at the start."
        )
    return found + cautions(stepper)


def _score_notes(stepper: ScoreStepper, cards: Sequence[Card]) -> list[str]:
    tariff, stages, found = stepper.tariff, stepper.score.stages, []
    buys = [bool(tariff.bought(card.exits[0].ordered or ())) for card in cards]
    if len(cards) < len(stages):
        found.append(f"Shown to stage {len(cards)} of {len(stages)}.")
    elif not any(buying for buying, card in zip(buys, cards, strict=True) if not card.spare):
        found.append(explain_no_tests(stepper, [stepper.start()]))
        if any(buys):
            found[-1] += " That holds while what is known from the start is at hand."
    found.append(_counts(stepper) + _SPARES * cards[-1].spare)
    if any(stage.move != LEAF and stage.column.categories for stage in stages):
        found.append(_UNLISTED)
    if tariff.features & {*LIMITS, CostFeature.PREREQUISITES}:
        found.append("A test that a limit or a missing prerequisite rules out counts as unavailable.")
    return found + cautions(stepper)


def _counts(stepper: Stepper) -> str:
    classes = " + ".join(map(printable, stepper.tariff.classes))
    return f"Shares and probabilities are the model's; real cases are training cases: {classes}."


def cautions(stepper: Stepper) -> list[str]:
    """Return the notes that go wherever the policy goes."""
    found, tariff = [printable(stepper.assumption)], stepper.tariff
    if tariff.delays.any():
        found.append(
            "Tests that are ordered together wait once, for the slowest. Besides the tests, each unit of "
            f"time costs {money(tariff.waiting)}."
        )
    if warning := absence_warning(stepper):
        found.append(f"Warning: {warning}.")
    return list(filter(None, found))

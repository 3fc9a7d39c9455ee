"""What a verdict rests on, said where results were missing. exports/grounds.js says the same on the page."""

import warnings
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from pomdpcls._base import DataWarning, InputError, and_list, likeliest, printable
from pomdpcls._base.arrays import Floats
from pomdpcls._policies.protocol import Figures, Fork
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.steps import Extent
from pomdpcls._policies.walk import is_gap
from pomdpcls._policies.written.stepper import WrittenStepper

_MOST_CLASSES = 4  # that are named whatever their figures


def grounds(stepper: Stepper, values: Mapping[int, float], probabilities: Floats) -> list[str]:
    """Return the cautions on a verdict that follows these values by column, the gravest first."""
    tariff, columns = stepper.tariff, stepper.tariff.columns
    gaps = [n for n, value in values.items() if is_gap(columns[n], np.array(value), stepper.learned)]
    told, said = [n for n in values if n not in gaps], []
    if not told:
        said.append("The verdict rests on no result at all.")
    elif gaps and tariff.reveals[tariff.known].any(axis=0)[told].all():
        said.append(
            f"No test gave a result: the verdict rests only on {and_list([columns[n].name for n in told])}."
        )
    if gaps:
        said.append(
            f"The verdict was reached past missing results: {and_list([columns[n].name for n in gaps])}."
        )
    return list(map(printable, said and said + _figures(stepper, values, probabilities)))


def _figures(stepper: Stepper, values: Mapping[int, float], probabilities: Floats) -> list[str]:
    if not stepper.informed:
        return [
            "The protocol was given no past cases, so there is no probability and no count of real cases."
        ]
    classes, counts = stepper.tariff.classes, _real_cases(stepper, values)
    if counts is None and not stepper.learned:
        return ["No past case ended this way, so there is no probability."]
    source, cases = ("the model", "training") if stepper.learned else ("past cases", "past")
    probability = f"Probability, by {source}: {likeliest(classes, probabilities, _MOST_CLASSES)}."
    if counts is None:
        return [probability, "The policy has no count of real cases for this way."]
    pairs, few = zip(classes, counts.clip(0).round(1), strict=True), len(classes) <= _MOST_CLASSES
    listed = ", ".join(f"{label} {count:.10g}" for label, count in pairs if few or count) or "none"
    return [probability, f"Real {cases} cases that end this way, with or without such gaps: {listed}."]


def _real_cases(stepper: Stepper, values: Mapping[int, float]) -> Floats | None:
    """Return the cases of each class that end as this one does, as the policy's written steps have them."""
    sheet, figures = stepper.steps().sheet(Extent(1)), None
    if not sheet.has_cards and sheet.roots[0].counts is None:  # and its steps are slow to find
        return None
    tariff = stepper.steering

    def value(column: int) -> Floats:
        return np.array([values.get(column, np.nan)])

    with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(InputError):
        steps = WrittenStepper(tariff, stepper.fallback, stepper.steps().protocol())
        *_, (name, _, _, exit) = steps.passages(1, lambda column, rows: value(column)[rows])
        figures = steps.protocol.steps[name].figures.get(exit)
    while isinstance(figures, Fork):
        ways = ((rule, tariff.column(rule.when), then) for rule, then in figures.ways)
        fitting = (then for rule, n, then in ways if rule.fits(value(n), tariff.columns[n].categories)[0])
        figures = next(fitting, None)
    return figures.counts if isinstance(figures, Figures) else None

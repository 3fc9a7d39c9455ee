"""What an assessment takes for granted, in sentences for those who must act on it."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pomdpcls._base import and_list, exact_per_cent, rough
from pomdpcls._costs.net import capacities_of, unit_of
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Policy
from pomdpcls._show.notes import flattery
from pomdpcls._studies.ranges import Quantity
from pomdpcls.models._published import ASSUMPTION, PublishedModel

_FEW_CASES = 30  # of a class, with which a sensitivity of 80% is known to within 15 points


def of_accuracy(model: PublishedModel) -> list[str]:
    """Say what planning from published figures assumes, and give every one of them."""
    figures = [
        f"{share.title} {exact_per_cent(share.now, 1)}"
        + ("" if share.counts is None else f" of {share.counts.sum():,.0f}")
        for share in model.shares
        if not share.is_complement
    ]
    return [
        ASSUMPTION,
        f"The published figures are taken to hold for the people who will be tested: {'; '.join(figures)}.",
        "Every test is taken to be at hand, and to give a result.",
    ]


def of_split(
    method: str, training: int, held_out: pd.Series, bias: str, rivals: Mapping[str, Policy]
) -> list[str]:
    """Say how protocols were learned from some cases and judged on others."""
    found = [
        f"The protocols were planned by {method} on {training:,} cases, and all figures come from "
        f"{len(held_out):,} others. The best was picked on those too, which flatters it a little, and "
        "another split would give other protocols.",
        *of_cases(held_out.value_counts().to_dict(), rivals),
    ]
    return [*found, f"{bias[:1].upper()}{bias[1:]}."] if bias else found


def of_cases(sizes: Mapping[object, float], policies: Mapping[str, Policy]) -> list[str]:
    """Say what judging protocols on cases assumes, given how many there are of each class."""
    found = [
        "The cases are taken to be independent, and to be like those to come. A test without a result is "
        "not charged."
    ]
    if few := [f"{size:.0f} of {label}" for label, size in sizes.items() if size < _FEW_CASES]:
        found.append(
            f"The cases hold only {and_list(few)}. Errors that were never seen count for nothing, so the "
            "doubt is understated."
        )
    return [*found, *flattery([*policies], [policy.stepper for policy in policies.values()])]


def of_search(span: tuple[float, float], is_complete: bool, replanned: bool) -> list[str]:
    """Say how far the search went."""
    reach = "None that is efficient there was missed." if is_complete else "Some may have been missed."
    among = "these protocols and those that are best for some draws" if replanned else "these protocols alone"
    return [
        f"Protocols were sought for worths from {rough(span[0])} to {rough(span[1])}. {reach}",
        f"The value of information is for a choice among {among}, so it may be higher.",
    ]


def of_costs(costs: CostSpec, figures: Sequence[Quantity] = ()) -> list[str]:
    """Say how the costs and the figures in doubt are taken."""
    found = [
        f"At most {exact_per_cent(most)} of cases may get {name}, on average."
        for name, most in capacities_of(costs).items()
    ]
    if costs.effects:
        found += [
            f"Each {unit_of(costs)} is worth {rough(costs.effects['worth'])}. Money and effects are taken as "
            "given, so any discounting must be in them. An effect depends only on the class, the verdict and "
            "the tests.",
            "Figures in doubt are drawn independently, from counts or evenly from a range; all others are "
            "taken as sure."
            if figures
            else "All figures are taken as sure.",
        ]
    return found

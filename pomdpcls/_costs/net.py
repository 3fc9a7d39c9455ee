"""Costs as a solver sees them: with effects and the price of scarce capacity folded into the prices."""

from collections.abc import Mapping

from pomdpcls._base import InputError
from pomdpcls._costs.spec import UNBUDGETED, CostSpec


def capacities_of(costs: CostSpec) -> dict[str, float]:
    """Return the largest share of cases that may get each test, where that is less than all."""
    return {name: test["capacity"] for name, test in costs.tests.items() if test.get("capacity", 1) < 1}


def past_capacity(costs: CostSpec, usage: Mapping[str, float]) -> dict[str, float]:
    """Return the capacities that are passed, given the share of cases that get each test."""
    return {name: most for name, most in capacities_of(costs).items() if usage.get(name, 0.0) > most + 1e-9}


def unit_of(costs: CostSpec) -> str:
    """Return what one unit of effect is called."""
    return costs.effects.get("unit") or "unit of effect"


def with_worth(costs: CostSpec, worth: float) -> CostSpec:
    """Return the costs with another worth of a unit of effect."""
    return CostSpec.from_dict(costs.to_dict() | {"effects": {**costs.effects, "worth": worth}})


def net_costs(costs: CostSpec, surcharges: Mapping[str, float] | None = None) -> CostSpec:
    """Return each cost less worth × effect, with `surcharges` on some tests, and without capacities.

    A budget goes on counting money alone.
    """
    if not (costs.effects or surcharges or capacities_of(costs)):
        return costs
    content, worth = costs.to_dict(), costs.effects.get("worth", 0.0)
    for name, test in costs.tests.items():
        added = (surcharges or {}).get(name, 0.0) - worth * costs.effects.get("tests", {}).get(name, 0.0)
        entry = {key: part for key, part in test.items() if key != "capacity"}
        entry["cost"] += added
        if entry["cost"] < 0:
            raise InputError(
                f"at a worth of {worth:g} the effect of test {name!r} is worth more than its price, so it "
                "would be ordered for its own sake; make it a verdict, or put its benefit into the outcomes"
            )
        if added and costs.budget is not None:
            entry[UNBUDGETED] = test.get(UNBUDGETED, 0.0) + added
        content["tests"][name] = entry
    for true, row in content.pop("effects", {}).get("outcomes", {}).items():
        own = content["outcomes"][true]
        own |= {said: own.get(said, 0.0) - worth * effect for said, effect in row.items()}
    return CostSpec.from_dict(content)

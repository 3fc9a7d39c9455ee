"""The figures that are in doubt, each with its range (dissertation 2.5.1.3)."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, find, fold
from pomdpcls._base.arrays import Floats
from pomdpcls._base.entries import amount, named, options, price, probability, spelled
from pomdpcls._costs.spec import CostSpec, verdicts_of
from pomdpcls._policies.record import Record

_SECTIONS = ("tests", "groups", "outcomes", "waiting", "prevalence")


class Quantity(NamedTuple):
    """A price, a fee, an outcome cost, the cost of waiting, or a class's prevalence."""

    section: str
    names: tuple[str, ...]
    now: float
    low: float
    high: float

    @property
    def title(self) -> str:
        """What it is called."""
        titles = (
            "price of {}",
            "fee for {}",
            "cost of taking {} for {}",
            "cost of waiting",
            "prevalence of {}",
        )
        return titles[_SECTIONS.index(self.section)].format(*self.names)

    @property
    def base(self) -> float:
        """Its value while another figure moves: the present one, or the nearest in its range."""
        return min(max(self.now, self.low), self.high)

    def usage(self, cases: Record) -> Floats:
        """Return how many times each case pays this cost."""
        tariff = cases.tariff
        if self.section == "waiting":
            return cases.waits
        if self.section == "outcomes":
            true, said = find(self.names[0], cases.classes), find(self.names[1], tariff.verdicts)
            return 1.0 * ((cases.truth == true) & (cases.verdicts == said))
        if self.section == "tests":
            test = find(self.names[0], tariff.tests)
            return np.array([tests.count(test) for tests in cases.bought], float)[cases.paths]  # type: ignore
        groups = [fold(entry.get("group", "")) for entry in tariff.costs.tests.values()]
        return np.array(
            [any(groups[t] == fold(self.names[0]) for t in tests) for tests in cases.bought], float
        )[cases.paths]


def read_ranges(content: Any, costs: CostSpec, shares: Mapping[str, float]) -> list[Quantity]:
    """Return the figures in the tables of a ranges file, where the classes have these `shares`."""
    figures = list(_figures(options(content, _SECTIONS, "the ranges"), costs, shares))
    if not figures:
        raise InputError("the ranges name no figure; write, say, TSH = [10, 40] under [tests]")
    if sum(figure.section == "prevalence" for figure in figures) > 1:
        raise InputError("give a range for the prevalence of one class; the others share the rest")
    return figures


def usual_ranges(costs: CostSpec, shares: Mapping[str, float]) -> list[Quantity]:
    """Return every cost from half of it to half as much again, and the same for the rarest class's share."""

    def span(value: float) -> list[float]:
        return sorted([value / 2, value * 1.5])

    rarest = min(shares, key=shares.__getitem__)
    content = {
        "tests": {name: span(test["cost"]) for name, test in costs.tests.items() if test["cost"]},
        "groups": {name: span(fee) for name, fee in costs.groups.items() if fee},
        "outcomes": {
            true: {said: span(cost) for said, cost in row.items() if cost and not isinstance(cost, str)}
            for true, row in costs.outcomes.items()
        },
        "waiting": {"cost": span(costs.waiting)} if costs.waiting else {},
        "prevalence": {rarest: span(shares[rarest])} if len(shares) > 1 else {},
    }
    return list(_figures(content, costs, shares))


def _figures(sections: Mapping[str, Any], costs: CostSpec, shares: Mapping[str, float]) -> Iterator[Quantity]:
    present = {
        "tests": {name: test["cost"] for name, test in costs.tests.items() if not test.get("known")},
        "groups": costs.groups,
        "waiting": {"cost": costs.waiting or 0.0},
        "prevalence": shares if len(shares) > 1 else {},
    }
    for section, values in present.items():
        for name, ends in options(sections.get(section, {}), values, section).items():
            yield _ranged(Quantity(section, (name,), values[name], 0, 0), ends)
    for true, row in options(sections.get("outcomes", {}), costs.outcomes, "outcomes").items():
        for said, ends in named(row, f"the outcomes of {true!r}").items():
            said = spelled(said, verdicts_of(costs), "the costs have no verdict")
            if isinstance(now := costs.outcomes[true].get(said, 0.0), str):
                raise InputError(f"the cost of taking {true} for {said} differs by case, so it has no range")
            yield _ranged(Quantity("outcomes", (true, said), now, 0, 0), ends)


def _ranged(figure: Quantity, ends: Any) -> Quantity:
    where = f"the range for the {figure.title}"
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f"{where} must be two numbers, as in [10, 40], not {ends!r}")
    read = {"outcomes": amount, "prevalence": probability}.get(figure.section, price)
    low, high = sorted(read(end, where) for end in ends)  # type: ignore[operator]
    return figure._replace(low=low, high=high)

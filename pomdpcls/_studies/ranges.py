"""The figures that are in doubt, each with its range or with the counts of a study (dissertation 2.5.1.3)."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from pomdpcls._base import InputError, PathLike, find, fold, naming
from pomdpcls._base.arrays import Floats
from pomdpcls._base.entries import amount, named, options, price, probability, spelled
from pomdpcls._costs.file import read_toml
from pomdpcls._costs.spec import CostSpec, verdicts_of
from pomdpcls._policies.record import Record
from pomdpcls.models._published import Share

Ranges = PathLike | Mapping[str, Any]

_SECTIONS = ("tests", "groups", "outcomes", "waiting", "effects", "prevalence", "accuracy")
_TITLES = {
    "tests": "price of {}",
    "groups": "fee for {}",
    "outcomes": "cost of taking {} for {}",
    "waiting": "cost of waiting",
    "effects of tests": "effect of {}",
    "effects of outcomes": "effect of taking {} for {}",
}
_UNSEEN = 0.5  # the count of a result that a study never met, as under Jeffreys's prior


class Quantity(NamedTuple):
    """A price, a fee, an outcome cost, the cost of waiting or an effect; or else a `share`.

    It is uniform on its range, unless it is `counted`. Its range is then its 95% interval.
    """

    section: str
    names: tuple[str, ...]
    now: float
    low: float
    high: float
    share: Share | None = None
    counted: bool = False

    @property
    def title(self) -> str:
        """What it is called."""
        return self.share.title if self.share else _TITLES[self.section].format(*self.names)

    @property
    def base(self) -> float:
        """Its value while another figure moves: the present one, or the nearest in its range."""
        return self.now if self.counted else min(max(self.now, self.low), self.high)

    @property
    def is_effect(self) -> bool:
        """Whether it is in units of health."""
        return self.section.startswith("effects")

    def usage(self, cases: Record) -> Floats:
        """Return how many times each case pays this cost, or has this effect."""
        tariff = cases.tariff
        if self.section == "waiting":
            return cases.waits
        if self.section.endswith("outcomes"):
            true, said = find(self.names[0], cases.classes), find(self.names[1], tariff.verdicts)
            return 1.0 * ((cases.truth == true) & (cases.verdicts == said))
        if self.section.endswith("tests"):
            test = find(self.names[0], tariff.tests)
            return np.array([tests.count(test) for tests in cases.bought], float)[cases.paths]  # type: ignore
        groups = [fold(entry.get("group", "")) for entry in tariff.costs.tests.values()]
        return np.array(
            [any(groups[t] == fold(self.names[0]) for t in tests) for tests in cases.bought], float
        )[cases.paths]


def dirichlet_of(share: Share) -> Floats:
    """Return the parameters of the Dirichlet distribution that a study's counts give."""
    assert share.counts is not None
    return np.where(share.counts > 0, share.counts, _UNSEEN)


def with_counted(figures: list[Quantity], shares: list[Share]) -> list[Quantity]:
    """Add the shares that come from counts, unless a range has been given for their distribution."""
    ranged, found = {figure.share.distribution for figure in figures if figure.share}, []
    for share in shares:
        if share.counts is not None and share.distribution not in ranged and not share.is_complement:
            own = (counts := dirichlet_of(share))[share.position]
            low, high = betaincinv(own, counts.sum() - own, [0.025, 0.975]).tolist()
            found.append(
                Quantity("counts", (), share.now, min(low, share.now), max(high, share.now), share, True)
            )
    return figures + found


def read_ranges(ranges: Ranges, costs: CostSpec, shares: list[Share]) -> list[Quantity]:
    """Return the figures in a ranges file, or in its tables."""
    if isinstance(ranges, str | os.PathLike):
        with naming(ranges):
            return read_ranges(read_toml(ranges), costs, shares)
    figures = list(_figures(options(ranges, _SECTIONS, "the ranges"), costs, shares))
    if not figures:
        raise InputError("the ranges name no figure; write, say, TSH = [10, 40] under [tests]")
    if sum(figure.section == "prevalence" for figure in figures) > 1:
        raise InputError("give a range for the prevalence of one class; the others share the rest")
    return figures


def usual_ranges(costs: CostSpec, shares: list[Share], prevalence: bool) -> list[Quantity]:
    """Return every cost and every loss of health from half of it to half as much again.

    With `prevalence`, so does the rarest class's share.
    """

    def span(value: float, origin: float = 0.0) -> list[float]:
        return sorted(origin + (value - origin) * factor for factor in (0.5, 1.5))

    classes = [share for share in shares if not share.distribution and 0 < share.now < 1]
    rarest = sorted(classes, key=lambda share: share.now)[:prevalence]
    content = {
        "tests": {name: span(test["cost"]) for name, test in costs.tests.items() if test["cost"]},
        "groups": {name: span(fee) for name, fee in costs.groups.items() if fee},
        "outcomes": {
            true: {said: span(cost) for said, cost in row.items() if cost and not isinstance(cost, str)}
            for true, row in costs.outcomes.items()
        },
        "waiting": {"cost": span(costs.waiting)} if costs.waiting else {},
        "effects": {
            "tests": {
                name: span(effect) for name, effect in costs.effects.get("tests", {}).items() if effect
            },
            "outcomes": {
                true: {said: span(effect, row[true]) for said, effect in row.items() if effect != row[true]}
                for true, row in costs.effects.get("outcomes", {}).items()
            },
        },
        "prevalence": {share.names[0]: span(share.now) for share in rarest},
    }
    return list(_figures(content, costs, shares))


def with_values(costs: CostSpec, figures: list[Quantity], values: Floats) -> CostSpec:
    """Return the costs with other values of some figures, none of which is a share."""
    content = costs.to_dict() | {"tests": {name: dict(test) for name, test in costs.tests.items()}}
    for figure, value in zip(figures, values.tolist(), strict=True):
        *path, last = *figure.section.split(" of "), *figure.names, *["cost"] * (figure.section == "tests")
        table = content
        for key in path:
            table = table.setdefault(key, {})
        table[last] = value
    return CostSpec.from_dict(content)


def _figures(sections: Mapping[str, Any], costs: CostSpec, shares: list[Share]) -> Iterator[Quantity]:
    effects = options(sections.get("effects", {}), ("tests", "outcomes"), "effects")
    if any(effects.values()) and not costs.effects:
        raise InputError("the ranges are for effects, and the costs have no [effects] table")
    given = {**sections, **{f"effects of {key}": table for key, table in effects.items()}}
    bought = [name for name, test in costs.tests.items() if not test.get("known")]
    present = {
        "tests": {name: costs.tests[name]["cost"] for name in bought},
        "groups": costs.groups,
        "waiting": {"cost": costs.waiting or 0.0},
        "effects of tests": {name: costs.effects.get("tests", {}).get(name, 0.0) for name in bought},
    }
    for section, values in present.items():
        for name, ends in options(given.get(section, {}), values, section).items():
            yield _ranged(Quantity(section, (name,), values[name], 0, 0), ends)
    for section, rows in {
        "outcomes": costs.outcomes,
        "effects of outcomes": costs.effects.get("outcomes", {}),
    }.items():
        for true, row in options(given.get(section, {}), rows, section).items():
            for said, ends in named(row, f"the {section} of {true!r}").items():
                said = spelled(said, verdicts_of(costs), "the costs have no verdict")
                if isinstance(now := rows[true].get(said, 0.0), str):
                    raise InputError(
                        f"the cost of taking {true} for {said} differs by case, so it has no range"
                    )
                yield _ranged(Quantity(section, (true, said), now, 0, 0), ends)
    classes = {share.names[0]: share for share in shares if not share.distribution and 0 < share.now < 1}
    for name, ends in options(given.get("prevalence", {}), classes, "prevalence").items():
        yield _ranged(Quantity("prevalence", (name,), classes[name].now, 0, 0, classes[name]), ends)
    rates = {share.names: share for share in shares if share.distribution and len(share.names) == 2}
    if given.get("accuracy") and not rates:
        raise InputError(
            "the ranges of [accuracy] are for tests with a published sensitivity and specificity"
        )
    for test, row in options(
        given.get("accuracy", {}), dict.fromkeys(test for test, _ in rates), "accuracy"
    ).items():
        for rate, ends in options(row, ("sensitivity", "specificity"), f"the accuracy of {test!r}").items():
            yield _ranged(
                Quantity("accuracy", (test, rate), rates[test, rate].now, 0, 0, rates[test, rate]), ends
            )


def _ranged(figure: Quantity, ends: Any) -> Quantity:
    where = f"the range for the {figure.title}"
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f"{where} must be two numbers, as in [10, 40], not {ends!r}")
    read: Any = (
        probability if figure.share else amount if figure.is_effect or figure.section == "outcomes" else price
    )
    low, high = sorted(read(end, where) for end in ends)
    return figure._replace(low=low, high=high)

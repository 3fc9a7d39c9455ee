"""The pricing rule's compiled twin: `quote` and `extra_applies` are Tariff.prices and Tariff.applying."""

import math
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._costs.tariff import Tariff
from pomdpcls.solvers._trees.jit import inner


class PackedTariff(NamedTuple):
    """A tariff as arrays."""

    tests: Any  # (moves,)
    columns: Any  # (moves,)
    base: Any  # (tests,) with the cost of waiting
    ceilings: Any  # (tests,)
    groups: Any  # (tests,) a test with no group is in the last one, whose fee is 0
    counted: Any  # (tests,) whether it counts towards `max_tests`
    fees: Any  # (groups,)
    due: Any  # (groups,) scratch: the fees not yet paid
    requires: Any  # (tests, tests), or empty if no test has a prerequisite
    extra_tests: Any  # (extras,)
    extra_sources: Any  # (extras, tests)
    budget: float
    max_tests: int


def pack_tariff(tariff: Tariff) -> PackedTariff:
    """Lay out a tariff."""
    tests = len(tariff.tests)
    return PackedTariff(
        tests=tariff.move_tests,
        columns=tariff.move_columns,
        base=tariff.base + tariff.delays,
        ceilings=tariff.ceilings,
        groups=np.column_stack([tariff.members, np.ones(tests, dtype=bool)]).argmax(axis=1),
        counted=~tariff.known,
        fees=np.append(tariff.fees, 0.0),
        due=np.zeros(len(tariff.fees) + 1),
        requires=tariff.requires if tariff.requires.any() else np.zeros((0, 0), dtype=bool),
        extra_tests=tariff.extra_tests,
        extra_sources=tariff.extra_sources,
        budget=float(tariff.budget),
        max_tests=min(tariff.max_tests, tests),
    )


@inner
def quote(tariff: PackedTariff, done: Any, prices: Any) -> None:
    """Price every move after the tests `done`: 0 if its test is paid for, infinite if it is not allowed."""
    for group in range(len(tariff.fees)):
        tariff.due[group] = tariff.fees[group]
    spent, count = 0.0, 0
    for test in range(len(done)):
        if done[test]:
            spent += tariff.ceilings[test] + tariff.due[tariff.groups[test]]
            count += tariff.counted[test]
            tariff.due[tariff.groups[test]] = 0.0
    for move in range(len(prices)):
        test = tariff.tests[move]
        fee = tariff.due[tariff.groups[test]]
        barred = spent + tariff.ceilings[test] + fee > tariff.budget
        barred |= tariff.counted[test] & (count >= tariff.max_tests)
        for other in range(len(tariff.requires)):
            barred |= tariff.requires[test, other] & ~done[other]
        prices[move] = 0.0 if done[test] else math.inf if barred else tariff.base[test] + fee


@inner
def extra_applies(tariff: PackedTariff, extra: int, done: Any, test: int) -> bool:
    """Tell whether an extra price applies to ordering `test` after the tests `done`."""
    if tariff.extra_tests[extra] != test or done[test]:
        return False
    applies = tariff.extra_sources[extra, test]
    for other in range(len(done)):
        applies |= done[other] & tariff.extra_sources[extra, other]
    return applies

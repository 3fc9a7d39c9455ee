"""What can be found wrong with a protocol before any case is run. Each message names its step."""

import graphlib
from collections.abc import Iterator

import numpy as np

from pomdpcls._base import InputError, money, naming, warn
from pomdpcls._base.arrays import Bools
from pomdpcls._costs.features import BARS
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import Protocol, WrittenStep

_MOST_COST_STATES = 20_000  # beyond so many, a case that breaks a limit is refused when it is run


def check(protocol: Protocol, tariff: Tariff) -> None:
    """Raise at the first fault."""
    names = in_order(protocol)
    for name in names:
        with naming(f"step {name!r}"):
            _check_rules(protocol.steps[name], tariff)
    _check_reading(protocol, names, tariff)
    if tariff.features & BARS:
        _check_limits(protocol, tariff)


def in_order(protocol: Protocol) -> list[str]:
    """Return the steps so that each comes before those that it leads to."""
    sources: dict[str, list[str]] = {name: [] for name in protocol.steps}
    for name, step in protocol.steps.items():
        for target in step.exits:
            sources.get(target, []).append(name)
    try:
        names = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        loop = error.args[1]
        raise InputError(f"step {loop[0]!r} is in a loop: {' → '.join(loop)}") from None
    for name, leading in sources.items():
        if not leading and name != protocol.first:
            raise InputError(
                f"step {name!r} cannot be reached: no rule leads to it, and the start is {protocol.first!r}"
            )
    return names


def why_barred(tariff: Tariff, done: Bools, tests: list[int]) -> str:
    """Say why some tests may not be ordered after those `done`."""
    for test in tests:
        if len(unmet := np.flatnonzero(tariff.requires[test] & ~done)):
            return f"{tariff.tests[test]} requires a result of {tariff.tests[unmet[0]]} first"
    bought = tariff.bought(list(dict.fromkeys([*np.flatnonzero(done).tolist(), *tests])))
    names = ", ".join(tariff.tests[test] for test in bought)
    if len(bought) > tariff.max_tests:
        return f"{names} are more tests than max_tests, which is {tariff.max_tests}"
    most = tariff.bills(tariff.mask(bought)) + tariff.most_extra[bought].sum()
    return f"{names} may cost {money(most)}, and the budget is {money(tariff.budget)}"


def _check_rules(step: WrittenStep, tariff: Tariff) -> None:
    """Try the rules on every kind of number or word that they tell apart."""
    if not step.rules and not step.otherwise:
        raise InputError('it leads nowhere; add rules, or otherwise = "a step or a verdict"')
    subjects = dict.fromkeys((rule.when, rule.on_total) for rule in step.rules if "by" not in rule.terms)
    for name, on_total in subjects:
        rules = {n: r for n, r in enumerate(step.rules, 1) if r.when == name and "by" not in r.terms}
        categories = () if on_total else tariff.columns[tariff.column(name)].categories
        marks = [] if categories else [m for r in rules.values() for m in (*r.listed, *r.bounds.values())]
        cuts = np.unique(marks or np.arange(len(categories) + 1.0))
        probes = np.concatenate([cuts, np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf), [np.nan]])
        left = np.ones(len(probes), dtype=bool)
        for number, rule in rules.items():
            if not (left & (fits := rule.fits(probes, categories))).any():
                warn(f"rule {number} is never the first that fits; check its bounds, and the rules' order")
            left &= ~fits
        by_bounds = len(rules) == len(step.rules) and all(rule.bounds for rule in step.rules)
        if by_bounds and not step.otherwise and left[:-1].any():
            at = int(left.argmax())
            gap = f"{('=', 'just below', 'just above')[at // len(cuts)]} {cuts[at % len(cuts)]:.8g}"
            raise InputError(f"no rule fits {name} {gap}; add one, or otherwise")


def _check_reading(protocol: Protocol, names: list[str], tariff: Tariff) -> None:
    """Check that every column has been ordered on every path to a step that reads it."""
    known = {move.column for move in tariff.moves if tariff.known[move.test]}
    at_hand = {protocol.first: known}
    for name in names:
        step, before = protocol.steps[name], at_hand.pop(name)
        after = before | {move.column for move in tariff.moves_of(list(map(tariff.tests.index, step.order)))}
        for column in step.columns:
            if tariff.column(column) not in after:
                raise InputError(f"step {name!r} reads {column}, but a case may come there without its test")
        for target, columns in [*((target, after) for target in step.exits[:-1]), (step.ruled_out, before)]:
            at_hand[target] = at_hand.get(target, columns) & columns


def _check_limits(protocol: Protocol, tariff: Tariff) -> None:
    """Check the tests of every step against all that may have been done before it."""
    pending, seen = [(protocol.first, frozenset[int]())], set[tuple[str, frozenset[int]]]()
    while pending and len(seen) < _MOST_COST_STATES:
        name, done = state = pending.pop()
        if name not in protocol.steps or state in seen:
            continue
        seen.add(state)
        step, mask = protocol.steps[name], tariff.mask([*done])
        if tariff.allows(mask, tests := list(map(tariff.tests.index, step.order))):
            pending += _onward(step, done, frozenset(tests))
        elif step.ruled_out:
            pending.append((step.ruled_out, done))
        else:
            raise InputError(f"step {name!r} breaks the costs' rules: {why_barred(tariff, mask, tests)}")


def _onward(
    step: WrittenStep, done: frozenset[int], tests: frozenset[int]
) -> Iterator[tuple[str, frozenset[int]]]:
    """Yield where a step may lead, with the tests that have then given a result."""
    lacking = [done | tests - {test} for test in tests]
    for rule in step.rules:
        own_gap = rule.takes_gaps and step.order == (rule.when,)
        yield rule.then, done if own_gap else done | tests
    yield step.otherwise, done | tests
    yield from ((step.unavailable, after) for after in lacking)
    if len(step.columns) > 1 or not tests:
        yield step.unavailable, done | tests

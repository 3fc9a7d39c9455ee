"""Holding a written protocol to the rules, before any case is run. A warning names its step and rule."""

from collections.abc import Iterator

import numpy as np

from pomdpcls._base import find, warn
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.rules import DIRECTIONS
from pomdpcls._policies.protocol import Rule, WrittenStep
from pomdpcls._policies.ruled.breaches import reversals
from pomdpcls._policies.ruled.flags import RedFlag, probes, red_flags
from pomdpcls._policies.stepper import Ending
from pomdpcls._policies.written.checks import in_order
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._tables.bins import UNSEEN

_MADE_UP = 4000  # cases on which the directions are tried


def warn_of_broken_rules(stepper: WrittenStepper) -> None:
    """Warn once for each rule. Directions are checked on some cases, and the others on every path."""
    for message in (*_late_tests(stepper), *_ignored_flags(stepper), *_reversed_directions(stepper)):
        warn(message)


def _late_tests(stepper: WrittenStepper) -> Iterator[str]:
    tariff, protocol = stepper.tariff, stepper.protocol
    for test in np.flatnonzero(tariff.always).tolist():
        without = {protocol.first}  # the steps that a case may come to before the test
        for name in in_order(protocol):
            step = protocol.steps[name]
            if name not in without or test in (tests := stepper.tests(step)):
                continue
            without.update(step.exits)
            others = [tariff.tests[other] for other in tariff.bought(tests) if not tariff.always[other]]
            if others or any(target and target not in protocol.steps for target in step.exits):
                deed = f"orders {others[0]} before" if others else "decides without"
                yield f"step {name!r} breaks the rule always {tariff.tests[test]}: it {deed} that test"
                break


def _ignored_flags(stepper: WrittenStepper) -> Iterator[str]:
    tariff, steps = stepper.tariff, stepper.protocol.steps
    for flag in red_flags(tariff):
        rules = [rule for step in steps.values() for rule in step.rules if _reads(rule, flag)]
        values = probes(flag.column, [flag.rule, *rules])
        arriving = {stepper.protocol.first: set(values[flag.raised(values)].tolist())}
        for name in in_order(stepper.protocol):
            for target, flagged in _onward(stepper, steps[name], flag, np.array([*arriving.get(name, ())])):
                arriving.setdefault(target, set()).update(flagged.tolist())
            wrong = (
                t for t in steps[name].exits if t not in steps and find(t, tariff.verdicts) == flag.verdict
            )
            if any(arriving.get(target) for target in wrong):
                verdict = tariff.verdicts[flag.verdict]
                yield f"step {name!r} may break the rule never {verdict} when {flag}"
                break


def _onward(
    stepper: WrittenStepper, step: WrittenStep, flag: RedFlag, values: Floats
) -> Iterator[tuple[str, Floats]]:
    """Yield where a step may lead cases with these results in a flag's column, whatever their others are."""
    tariff, tests = stepper.tariff, stepper.tests(step)
    if not tariff.reveals[tests, flag.position].any():  # or they could not have had the result
        yield step.ruled_out, values
    others = {*map(tariff.column, step.columns)} or {move.column for move in tariff.moves_of(tests)}
    if step.points or not step.on_results:
        yield step.unavailable, values[: len(values) * (others != {flag.position})]
    for rule in step.rules:
        if _reads(rule, flag):
            fits = rule.fits(values, flag.column.categories)
            yield rule.then, values[fits]
            values = values[~fits]
        else:
            yield rule.then, values
            yield step.unavailable, values[: len(values) * (not rule.on_total and step.needs(rule.when))]
    yield step.otherwise, values


def _reads(rule: Rule, flag: RedFlag) -> bool:
    return rule.when == flag.column.name and not rule.on_total


def _reversed_directions(stepper: WrittenStepper) -> Iterator[str]:
    """Try cases with results on either side of the protocol's cuts, so that each warning has a witness."""
    tariff, steps = stepper.tariff, stepper.protocol.steps
    if not tariff.costs.rules.keys() & DIRECTIONS:
        return
    random, rules, table = np.random.default_rng(0), [r for s in steps.values() for r in s.on_results], {}
    for column in tariff.columns:
        values = probes(column, [rule for rule in rules if rule.when == column.name])
        values = np.append(values if len(values) else 0.0, [UNSEEN] * bool(column.categories))
        table[column.name] = random.choice(np.append(values[~column.impossible(values)], np.nan), _MADE_UP)
    passages = stepper.passages(_MADE_UP, lambda column, rows: table[tariff.columns[column].name][rows])
    ended = ((rows, state, steps[name].exits[exit]) for name, state, rows, exit in passages)
    endings = [
        Ending(rows, state, stepper.verdict(end)) for rows, state, end in ended if end and end not in steps
    ]
    for rule, found in reversals(stepper, endings, lambda column: table[column.name]):
        for _, values, (_, state, verdict) in found[:1]:
            yield (
                f"step {state.place.at!r} breaks the rule that {rule}: a case may lose that verdict by "
                f"moving past {values[0]:.10g}, and get {tariff.verdicts[verdict]} here"
            )

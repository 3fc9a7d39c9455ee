"""Other costs for a plan that is already made, and that knows its tests and verdicts by their positions."""

from collections.abc import Collection, Mapping
from typing import Any

from pomdpcls._base import InputError, find, fold, warn
from pomdpcls._base.entries import spelled
from pomdpcls._costs.effects import effects_among
from pomdpcls._costs.rules import DIRECTIONS, directions, without_verdicts
from pomdpcls._costs.spec import CostSpec, verdicts_of
from pomdpcls._costs.tariff import Tariff


def repriced(tariff: Tariff, costs: CostSpec, needed: Collection[int]) -> Tariff:
    """Return the same tests and verdicts at other costs, which must price the tests that are `needed`.

    Any other test that they leave out keeps its bare price.
    """
    content, tests = costs.to_dict(), {}
    for test, (name, old) in enumerate(tariff.costs.tests.items()):
        if test in needed or find(name, costs.tests) is not None:
            new = dict(
                costs.tests[spelled(name, costs.tests, "the costs have no price for the policy's test")]
            )
            if not _revealed(name, new) >= _revealed(name, old):
                raise InputError(f"under these costs {name} reveals less than the policy expects of it")
        else:
            new = {key: old[key] for key in ("cost", "known", "wait") if key in old}
        new.pop("reveals", None)
        tests[name] = new | {key: old[key] for key in old.keys() & {"reveals"}}
    priced = verdicts_of(costs)
    kept = [
        spelled(verdict, priced, "the costs have no price for the verdict") for verdict in tariff.verdicts
    ]
    kept += [name for name in costs.outcomes if name not in kept]
    outcomes = {true: {v: row[v] for v in kept if v in row} for true, row in costs.outcomes.items()}
    own = {fold(name): name for name in tariff.costs.result_columns}
    meanings = (entry for spec in (tariff.costs, costs) for entry in spec.columns.items())
    content["columns"] = {own[fold(name)]: meaning for name, meaning in meanings if fold(name) in own}
    content["rules"] = _rules_on(costs, tariff, kept)
    content["effects"] = effects_among(
        costs.effects, [n for n in costs.tests if find(n, tests) is not None], kept
    )
    aligned = CostSpec.from_dict(content | {"tests": tests, "outcomes": outcomes})
    if _each(aligned.rules) - _each(tariff.costs.rules):
        warn("the policy was not made under all the rules of these costs, and may break them")
    found = Tariff(aligned, tariff.columns, tariff.classes)
    if len(found.verdicts) != len(tariff.verdicts):
        raise InputError("these costs take one of the policy's other verdicts for a class")
    return found


def _rules_on(costs: CostSpec, tariff: Tariff, verdicts: Collection[str]) -> dict[str, Any]:
    """Return the rules that a plan with these tests and verdicts could break."""
    rules = without_verdicts(costs.rules, [name for name in verdicts_of(costs) if name not in verdicts])
    tests, columns = tariff.costs.tests, tariff.costs.result_columns
    unknown = [name for name in rules.get("always", ()) if find(name, tests) is None]
    unknown += [flag["when"] for flag in rules["never"] if find(flag["when"], columns) is None]
    if unknown:
        raise InputError(f"the rules of these costs need {unknown[0]}, which the policy has never heard of")
    for key in DIRECTIONS:
        rules[key] = {v: [c for c in own if find(c, columns) is not None] for v, own in rules[key].items()}
    return rules


def _each(rules: Mapping[str, Any]) -> set[str]:
    """Return the rules one by one, in a form that compares."""
    flags = (sorted(flag.items()) for flag in rules.get("never", ()))
    return set(map(fold, (*rules.get("always", ()), *flags, *directions(rules))))


def _revealed(name: str, entry: dict[str, Any]) -> set[str]:
    return set(map(fold, entry.get("reveals", [name])))

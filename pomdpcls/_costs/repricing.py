"""Other costs for a plan that is already made, and that knows its tests and verdicts by their positions."""

from collections.abc import Collection
from typing import Any

from pomdpcls._base import InputError, find, fold
from pomdpcls._base.entries import spelled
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
    aligned = CostSpec.from_dict(content | {"tests": tests, "outcomes": outcomes})
    found = Tariff(aligned, tariff.columns, tariff.classes)
    if len(found.verdicts) != len(tariff.verdicts):
        raise InputError("these costs take one of the policy's other verdicts for a class")
    return found


def _revealed(name: str, entry: dict[str, Any]) -> set[str]:
    return set(map(fold, entry.get("reveals", [name])))

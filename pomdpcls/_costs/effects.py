"""The `[effects]` table: what outcomes and tests do to health, and what a unit of that is worth."""

from collections.abc import Mapping, Sequence
from typing import Any

from pomdpcls._base import InputError
from pomdpcls._base.entries import amount, named, options, price, spelled

_KEYS = ("worth", "unit", "tests", "outcomes")


def read_effects(
    given: Any, tests: Mapping[str, Any], outcomes: Mapping[str, Mapping[str, Any]], verdicts: Sequence[str]
) -> dict[str, Any]:
    """Return the table checked, and spelled as the other tables are."""
    if not (table := options(given, _KEYS, "effects")):
        return {}
    if "worth" not in table:
        raise InputError("the effects give no worth: say what one unit is worth, as in worth = 20000")
    if any(isinstance(cost, str) for row in outcomes.values() for cost in row.values()):
        raise InputError(
            "effects cannot be weighed against per-case outcome costs; give each verdict a number"
        )
    effects: dict[str, Any] = {"worth": price(table["worth"], "the worth of a unit of effect")}
    if "unit" in table:
        if not isinstance(table["unit"], str):
            raise InputError(f'the unit of the effects is a name, such as "QALY", not {table["unit"]!r}')
        effects["unit"] = table["unit"].strip()
    for name, effect in named(table.get("tests", {}), "the effects of tests").items():
        name = spelled(name, tests, "the effects name no such test as")
        if tests[name].get("known"):
            raise InputError(f"test {name!r} is known from the start, so it has no effect")
        effects.setdefault("tests", {})[name] = amount(effect, f"the effect of test {name!r}")
    if "outcomes" in table:
        effects["outcomes"] = _by_outcome(table["outcomes"], list(outcomes), verdicts)
    elif "tests" not in effects:
        raise InputError("the effects give a worth, but no effect of any outcome or test")
    return effects


def _by_outcome(given: Any, classes: Sequence[str], verdicts: Sequence[str]) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {true: {} for true in classes}
    for true, row in named(given, "the effects of outcomes").items():
        true = spelled(true, classes, "the effects name no such class as")
        for said, effect in named(row, f"the effects for class {true!r}").items():
            said = spelled(said, verdicts, f"the effects for class {true!r} name no such verdict as")
            found[true][said] = amount(effect, f"the effect of verdict {said!r} for class {true!r}")
    for true, row in found.items():
        if missing := [said for said in verdicts if said not in row]:
            raise InputError(
                f"the effect of verdict {missing[0]!r} for class {true!r} is missing: every verdict needs "
                "one for every class, the right verdict too"
            )
    return found


def effects_among(
    effects: Mapping[str, Any], tests: Sequence[str], verdicts: Sequence[str]
) -> dict[str, Any]:
    """Return the effects of some tests and verdicts alone."""
    kept = {
        "tests": {name: effect for name, effect in effects.get("tests", {}).items() if name in tests},
        "outcomes": {
            true: {said: effect for said, effect in row.items() if said in verdicts}
            for true, row in effects.get("outcomes", {}).items()
        },
    }
    if not any(kept.values()):
        return {}
    return {key: part for key, part in {**effects, **kept}.items() if part != {}}

"""The clinician's rules in a cost file: tests for everybody, red flags, and the direction of risk."""

from collections.abc import Mapping, Sequence
from typing import Any

from pomdpcls._base import InputError
from pomdpcls._base.entries import amount, listed, named, options, spelled

DIRECTIONS = {"rises": 1, "falls": -1}
_BOUNDS = ("above", "at_least", "below", "at_most")


def read_rules(
    given: Any, tests: Mapping[str, Any], columns: Sequence[str], verdicts: Sequence[str]
) -> dict[str, Any]:
    """Return `[rules]` checked, without its empty entries, and with each name as the costs spell it."""
    rules = options(given, ("always", "never", *DIRECTIONS), "rules")
    always = (
        spelled(name, tests, "rules: always: no such test as") for name in listed(rules.get("always", ()))
    )
    found: dict[str, Any] = {
        "always": list(dict.fromkeys(always)),
        "never": [_red_flag(entry, columns, verdicts) for entry in listed(rules.get("never", ()))],
        **{key: _directed(rules.get(key, {}), f"rules: {key}", columns, verdicts) for key in DIRECTIONS},
    }
    for verdict, rising in found["rises"].items():
        if both := [name for name in rising if name in found["falls"].get(verdict, ())]:
            raise InputError(f"rules: {verdict} both rises and falls with {both[0]}")
    return {key: part for key, part in found.items() if part}


def _red_flag(entry: Any, columns: Sequence[str], verdicts: Sequence[str]) -> dict[str, Any]:
    where = "rules: never"
    flag = options(entry, ("verdict", "when", *_BOUNDS, "equals"), where)
    if not {"verdict", "when"} < flag.keys():
        raise InputError(f"{where} needs a verdict, and when with {', '.join(_BOUNDS)} or equals")
    flag["verdict"] = spelled(flag["verdict"], verdicts, f"{where}: no such verdict as")
    flag["when"] = spelled(flag["when"], columns, f"{where}: no test reveals")
    return flag | {key: amount(flag[key], f"{key} in {where}") for key in _BOUNDS if key in flag}


def _directed(
    given: Any, where: str, columns: Sequence[str], verdicts: Sequence[str]
) -> dict[str, list[str]]:
    return {
        spelled(verdict, verdicts, f"{where}: no such verdict as"): list(
            dict.fromkeys(spelled(name, columns, f"{where}: no test reveals") for name in listed(names))
        )
        for verdict, names in named(given, where).items()
        if listed(names)
    }

"""The clinician's rules in a cost file: tests for everybody, red flags, and the direction of risk."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pomdpcls._base import InputError, fold
from pomdpcls._base.entries import amount, listed, named, options, spelled

# In place of `known = true`, for the plans that follow the tests for everybody. Such a test is known, but
# one that requires it must still wait for its result.
EARLIER = "ordered earlier"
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
        "always": [name for name in dict.fromkeys(always) if not tests[name].get("known")],
        "never": [_red_flag(entry, columns, verdicts) for entry in listed(rules.get("never", ()))],
        **{key: _directed(rules.get(key, {}), f"rules: {key}", columns, verdicts) for key in DIRECTIONS},
    }
    _check_sources(found, tests)
    for verdict, rising in found["rises"].items():
        if both := [name for name in rising if name in found["falls"].get(verdict, ())]:
            raise InputError(f"rules: {verdict} both rises and falls with {both[0]}")
    return {key: part for key, part in found.items() if part}


def directions(rules: Mapping[str, Any]) -> Iterator[tuple[str, str, str, int]]:
    """Yield "rises" or "falls", the verdict, the column, and the sign of a move that keeps the verdict."""
    for key, sign in DIRECTIONS.items():
        for verdict, columns in rules.get(key, {}).items():
            yield from ((key, verdict, column, sign) for column in columns)


def without_verdicts(rules: Mapping[str, Any], verdicts: Collection[str]) -> dict[str, Any]:
    """Return the rules without those on some verdicts, which will never be given."""
    kept = {
        key: {v: part for v, part in rules.get(key, {}).items() if v not in verdicts} for key in DIRECTIONS
    }
    return {**rules, **kept, "never": [f for f in rules.get("never", ()) if f["verdict"] not in verdicts]}


def _red_flag(entry: Any, columns: Sequence[str], verdicts: Sequence[str]) -> dict[str, Any]:
    where = "rules: never"
    flag = options(entry, ("verdict", "when", *_BOUNDS, "equals"), where)
    bounds = [key for key in _BOUNDS if key in flag]
    if not {"verdict", "when"} <= flag.keys() or bool(bounds) == ("equals" in flag):
        raise InputError(
            f"{where} needs a verdict, when, and either bounds ({', '.join(_BOUNDS)}) or equals, "
            'as in { verdict = "well", when = "pressure", below = 80 }'
        )
    flag["verdict"] = spelled(flag["verdict"], verdicts, f"{where}: no such verdict as")
    flag["when"] = spelled(flag["when"], columns, f"{where}: no test reveals")
    where = f"the red flag on {flag['when']}"
    if "equals" in flag:
        if not (results := listed(flag["equals"])):
            raise InputError(f"{where}: equals lists no result")
        return flag | {"equals": [r if isinstance(r, str | bool) else amount(r, where) for r in results]}
    flag |= {key: amount(flag[key], f"{key} in {where}") for key in bounds}
    for low, high in ((low, high) for low in _BOUNDS[:2] for high in _BOUNDS[2:] if {low, high} <= {*bounds}):
        if flag[low] > flag[high] or (flag[low] == flag[high] and (low, high) != ("at_least", "at_most")):
            raise InputError(
                f"{where}: no number is both {low} {flag[low]:g} and {high} {flag[high]:g}; "
                "for either of the two, write two flags"
            )
    return flag


def _check_sources(rules: Mapping[str, Any], tests: Mapping[str, Any]) -> None:
    """Check that all which the first steps need is at hand for everybody."""
    at_hand = [name for name, test in tests.items() if test.get("known") or name in rules["always"]]
    for name in rules["always"]:
        if unmet := [other for other in tests[name].get("requires", ()) if other not in at_hand]:
            raise InputError(f"rules: always: {name} requires {unmet[0]}, so list that too")
    for column in (flag["when"] for flag in rules["never"]):
        sources = [
            name for name, test in tests.items() if fold(column) in map(fold, test.get("reveals", [name]))
        ]
        if not {*sources} & {*at_hand}:
            raise InputError(
                f"rules: never: a red flag on {column} must be seen in every case, so add {sources[0]} to "
                "always, or mark it as known"
            )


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

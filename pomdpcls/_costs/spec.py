"""The cost specification: what every test and every verdict costs, checked once."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pomdpcls._base import InputError, PathLike, find, fold, is_number, locate, naming, write_atomically
from pomdpcls._costs.file import read_toml, toml_text

_TEST_KEYS = ("cost", "group", "known", "reveals", "requires", "extra")
_RULE_KEYS = ("cost", "when", "at_most", "above", "equals", "when_class")
_SECTIONS = ("tests", "groups", "outcomes", "limits")
_LIMITS = ("budget", "max_tests")
LARGEST_COST = 1e15
_RECODED = (
    '. Tools such as cross_val_predict(method="predict_proba") recode the classes as 0, 1 and so on: '
    "recode y yourself, with LabelEncoder, and list the outcome costs under those numbers"
)


class CostSpec:
    """The prices of tests and the costs of verdicts.

    `tests` maps a column to its price, or to a table with the keys `cost`, `group`, `known`,
    `reveals`, `requires` and `extra`. `outcomes` maps a true class to the cost of each verdict: a
    number (negative for a reward) or the name of a column that holds it per case. `groups` maps a
    group to the fee paid with its first test. `budget` and `max_tests` bound every single case.
    """

    def __init__(
        self,
        tests: Mapping[Any, Any],
        outcomes: Mapping[Any, Mapping[Any, Any]],
        groups: Mapping[Any, float] | None = None,
        *,
        budget: float | None = None,
        max_tests: int | None = None,
    ) -> None:
        fees = _table({} if groups is None else groups, "groups")
        self.groups = {name: _price(fee, f"the fee of group {name!r}") for name, fee in fees.items()}
        self.outcomes = _outcomes(outcomes)
        entries = _table(tests, "tests")
        if not entries:
            raise InputError("the costs list no test")
        self.tests = {name: self._test(name, entry, entries) for name, entry in entries.items()}
        self.budget = None if budget is None else _price(budget, "the budget")
        if max_tests is not None and _price(max_tests, "max_tests") % 1:
            raise InputError(f"max_tests must be a whole number, not {max_tests}")
        self.max_tests = None if max_tests is None else int(max_tests)
        self._check_references()

    @classmethod
    def read(cls, path: PathLike) -> "CostSpec":
        """Read a TOML cost file."""
        with naming(path):
            return cls.from_dict(read_toml(path))

    def write(self, path: PathLike) -> None:
        """Write a TOML cost file that `read` gives back unchanged."""
        write_atomically(path, toml_text(self.to_dict()))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Build a specification from the tables of a cost file."""
        sections = _options(content, _SECTIONS, "the costs")
        for needed in ("tests", "outcomes"):
            if needed not in sections:
                raise InputError(f"the costs have no [{needed}] table")
        limits = _options(sections.pop("limits", {}), _LIMITS, "limits")
        return cls(**sections, **limits)

    def to_dict(self) -> dict[str, Any]:
        """Return the tables of the cost file, as plain data."""
        limits = {name: getattr(self, name) for name in _LIMITS if getattr(self, name) is not None}
        tests = {name: t["cost"] if len(t) == 1 else dict(t) for name, t in self.tests.items()}
        outcomes = {name: dict(row) for name, row in self.outcomes.items()}
        tables = dict(zip(_SECTIONS, (tests, dict(self.groups), outcomes, limits), strict=True))
        return {name: table for name, table in tables.items() if table}

    @property
    def result_columns(self) -> list[str]:
        """The columns that the tests reveal, each once, in the order of the tests."""
        columns: dict[str, str] = {}
        for name, test in self.tests.items():
            for column in test.get("reveals", [name]):
                columns.setdefault(fold(column), column)
        return list(columns.values())

    @property
    def amount_columns(self) -> list[str]:
        """The columns that hold outcome costs per case."""
        entries = (cost for row in self.outcomes.values() for cost in row.values())
        return list(dict.fromkeys(cost for cost in entries if isinstance(cost, str)))

    def priced_class(self, label: Any) -> str:
        """Return the name under which the costs list the class `label`."""
        position = find(label, self.outcomes)
        if position is None:
            remedy = _RECODED if fold(label) == "0" else ""
            raise InputError(
                f"class {str(label)!r} has no outcome costs; they list {', '.join(self.outcomes)}{remedy}"
            )
        return list(self.outcomes)[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CostSpec) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        arguments = self.to_dict()
        arguments.update(arguments.pop("limits", {}))
        return f"CostSpec({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"

    def _test(self, name: str, entry: Any, tests: Iterable[str]) -> dict[str, Any]:
        where = f"test {name!r}"
        given = _options(entry, _TEST_KEYS, where) if isinstance(entry, Mapping) else {"cost": entry}
        known = given.pop("known", False)
        if not isinstance(known, bool):
            raise InputError(f"{where}: known must be true or false, not {known!r}")
        if known:
            if given.pop("cost", 0) != 0 or given.keys() - {"reveals"}:
                raise InputError(f"{where} is known from the start, so it has no price or condition")
            test: dict[str, Any] = {"cost": 0.0, "known": True}
        elif "cost" not in given:
            raise InputError(f"{where} has no cost")
        else:
            test = {"cost": _price(given["cost"], f"the price of {where}")}
        if "group" in given:
            test["group"] = _spelled(given["group"], self.groups, f"{where}: no fee for group")
        if "reveals" in given:
            test["reveals"] = list({fold(c): str(c).strip() for c in _listed(given["reveals"])}.values())
            if not test["reveals"]:
                raise InputError(f"{where} reveals no column")
        if given.get("requires"):
            needed = _listed(given["requires"])
            test["requires"] = [_spelled(n, tests, f"{where} requires no such test as") for n in needed]
        if given.get("extra"):
            test["extra"] = [self._rule(r, f"an extra price of {where}") for r in _listed(given["extra"])]
        return test

    def _rule(self, entry: Any, where: str) -> dict[str, Any]:
        rule = _options(entry, _RULE_KEYS, where)
        rule["cost"] = _price(rule.get("cost"), f"the cost of {where}")
        conditions = rule.keys() & {"at_most", "above", "equals"}
        if ("when" in rule) != bool(conditions) or not rule.keys() & {"when", "when_class"}:
            raise InputError(f"{where} needs when_class, or when with at_most, above or equals")
        for key in conditions - {"equals"}:
            rule[key] = _amount(rule[key], f"{key} in {where}")
        for key in rule.keys() & {"when", "equals"}:
            rule[key] = str(rule[key])
        if "when_class" in rule:
            rule["when_class"] = _spelled(rule["when_class"], self.outcomes, f"{where}: no such class as")
        return rule

    def _check_references(self) -> None:
        columns = self.result_columns
        for name, test in self.tests.items():
            for rule in test.get("extra", ()):
                if "when" in rule:
                    rule["when"] = _spelled(rule["when"], columns, f"test {name!r}: no test reveals")
        reachable: set[str] = set()
        while unlocked := {
            name
            for name, test in self.tests.items()
            if name not in reachable and reachable.issuperset(test.get("requires", ()))
        }:
            reachable |= unlocked
        if stuck := [name for name in self.tests if name not in reachable]:
            raise InputError(f"the prerequisites of {', '.join(stuck)} go round in a circle")


def default_costs(columns: Iterable[Any], classes: Iterable[Any]) -> CostSpec:
    """Return costs under which every error costs 1 and tests are nearly free."""
    labels = [str(label) for label in classes]
    outcomes = {true: {verdict: 1.0 for verdict in labels if verdict != true} for true in labels}
    return CostSpec(dict.fromkeys(columns, 1e-3), outcomes)


def _outcomes(given: Any) -> dict[str, dict[str, float | str]]:
    rows = {true: _table(row, f"the outcomes of {true!r}") for true, row in _table(given, "outcomes").items()}
    if len(rows) < 2:
        raise InputError(f"the outcomes must price at least two classes; they list {list(rows) or 'none'}")
    verdicts: dict[str, str] = {}
    for verdict in (*rows, *(verdict for row in rows.values() for verdict in row)):
        verdicts.setdefault(fold(verdict), verdict)
    outcomes: dict[str, dict[str, float | str]] = {true: {} for true in rows}
    for true, row in rows.items():
        for verdict, cost in row.items():
            where = f"the cost of verdict {verdict!r} for class {true!r}"
            outcomes[true][verdicts[fold(verdict)]] = cost if isinstance(cost, str) else _amount(cost, where)
    # Verdicts that are no class come first: a typing error is the likelier cause.
    for verdict in reversed(verdicts.values()):
        for true, priced in outcomes.items():
            if verdict != true and verdict not in priced:
                raise InputError(
                    f"verdict {verdict!r} has no cost for class {true!r}: every verdict needs a cost "
                    "for every class but its own (check the spelling)"
                )
    return outcomes


def _table(given: Any, where: str) -> dict[str, Any]:
    if not hasattr(given, "items"):
        raise InputError(f"{where} must be a table of names, not {given!r}")
    table, seen = {}, set()
    for name, value in given.items():
        if fold(name) in seen:
            raise InputError(f"{where}: {name!r} is listed twice")
        seen.add(fold(name))
        table[str(name).strip()] = value
    return table


def _options(given: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    entries = _table(given, where).items()
    return {_spelled(key, keys, f"{where}: unknown key"): value for key, value in entries}


def _spelled(name: Any, names: Iterable[str], complaint: str) -> str:
    names = list(names)
    return names[locate(name, names, f"{complaint} {name!r}")]


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _amount(value: Any, where: str) -> float:
    if not is_number(value) or not abs(value) <= LARGEST_COST or math.isnan(value):
        raise InputError(f"{where} must be a finite number of at most {LARGEST_COST:g}, not {value!r}")
    return float(value)


def _price(value: Any, where: str) -> float:
    if _amount(value, where) < 0:
        raise InputError(f"{where} is negative: {value}")
    return float(value)

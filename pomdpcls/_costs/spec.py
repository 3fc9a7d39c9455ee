"""The cost specification: what every test and every verdict costs, checked once."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pomdpcls._base import InputError, PathLike, find, fold, naming, write_atomically
from pomdpcls._base.entries import amount, listed, named, options, price, probability, spelled
from pomdpcls._costs.columns import read_columns
from pomdpcls._costs.effects import read_effects
from pomdpcls._costs.file import read_toml, toml_text
from pomdpcls._costs.rules import EARLIER, read_rules

UNBUDGETED = "unbudgeted"  # in net costs, the part of a price that is no money, and that a budget ignores
_TEST_KEYS = ("cost", "group", "known", "reveals", "requires", "extra", "wait", "capacity")
_RULE_KEYS = ("cost", "when", "at_most", "above", "equals", "when_class")
_SECTIONS = ("tests", "groups", "outcomes", "limits", "waiting", "rules", "columns", "effects")
_LIMITS = ("budget", "max_tests")
_RECODED = (
    '. Tools such as cross_val_predict(method="predict_proba") recode the classes as 0, 1 and so on: '
    "recode y yourself, with LabelEncoder, and list the outcome costs under those numbers"
)


class CostSpec:
    """The prices of tests and the costs of verdicts.

    `tests` maps a column to its price, or to a table with the keys `cost`, `group`, `known`, `reveals`,
    `requires`, `extra`, `wait` and `capacity`. `outcomes` maps a true class to the cost of each verdict: a
    number (negative for a reward) or the name of a column that holds it per case. `groups` maps a
    group to the fee paid with its first test. `budget` and `max_tests` bound every single case.
    `waiting` is the cost of each unit of time spent waiting for results. `rules`, `columns` and `effects` are
    the cost file's tables of those names: what a protocol must do, what its results mean, and what it does to
    health.
    """

    # These also serve costs that were pickled without them.
    waiting: float | None = None
    rules: Mapping[str, Any] = {}
    columns: Mapping[str, Mapping[str, Any]] = {}
    effects: Mapping[str, Any] = {}

    def __init__(
        self,
        tests: Mapping[Any, Any],
        outcomes: Mapping[Any, Mapping[Any, Any]],
        groups: Mapping[Any, float] | None = None,
        *,
        budget: float | None = None,
        max_tests: int | None = None,
        waiting: float | None = None,
        rules: Mapping[str, Any] | None = None,
        columns: Mapping[Any, Mapping[str, Any]] | None = None,
        effects: Mapping[str, Any] | None = None,
    ) -> None:
        fees = named({} if groups is None else groups, "groups")
        self.groups = {name: price(fee, f"the fee of group {name!r}") for name, fee in fees.items()}
        self.outcomes = _outcomes(outcomes)
        entries = named(tests, "tests")
        if not entries:
            raise InputError("the costs list no test")
        self.tests = {name: self._test(name, entry, entries) for name, entry in entries.items()}
        self.budget = None if budget is None else price(budget, "the budget")
        if max_tests is not None and price(max_tests, "max_tests") % 1:
            raise InputError(f"max_tests must be a whole number, not {max_tests}")
        self.max_tests = None if max_tests is None else int(max_tests)
        self.waiting = None if waiting is None else price(waiting, "the cost of waiting")
        self._check_references()
        self.rules = read_rules(
            {} if rules is None else rules, self.tests, self.result_columns, verdicts_of(self)
        )
        self.columns = read_columns({} if columns is None else columns, self.result_columns)
        self.effects = read_effects(
            {} if effects is None else effects, self.tests, self.outcomes, verdicts_of(self)
        )
        for name in self.rules.get("always", ()):
            if self.tests[name].get("capacity", 1) < 1:
                raise InputError(
                    f"no protocol can meet the capacity of test {name!r}: the rules order it always"
                )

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
        sections = options(content, _SECTIONS, "the costs")
        for needed in ("tests", "outcomes"):
            if needed not in sections:
                raise InputError(f"the costs have no [{needed}] table")
        limits = options(sections.pop("limits", {}), _LIMITS, "limits")
        waiting = options(sections.pop("waiting", {}), ("cost",), "waiting")
        return cls(**sections, **limits, waiting=waiting.get("cost"))

    def to_dict(self) -> dict[str, Any]:
        """Return the tables of the cost file, as plain data."""
        limits = {name: getattr(self, name) for name in _LIMITS if getattr(self, name) is not None}
        tests = {name: t["cost"] if len(t) == 1 else dict(t) for name, t in self.tests.items()}
        outcomes = {name: dict(row) for name, row in self.outcomes.items()}
        waiting = {} if self.waiting is None else {"cost": self.waiting}
        said = copy.deepcopy((self.rules, self.columns, self.effects))
        tables = dict(
            zip(_SECTIONS, (tests, dict(self.groups), outcomes, limits, waiting, *said), strict=True)
        )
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
        arguments.update({"waiting": self.waiting} if "waiting" in arguments else {})
        return f"CostSpec({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"

    def _test(self, name: str, entry: Any, tests: Iterable[str]) -> dict[str, Any]:
        where = f"test {name!r}"
        entry = entry if isinstance(entry, Mapping) else {"cost": entry}
        given = options(entry, (*_TEST_KEYS, UNBUDGETED) if UNBUDGETED in entry else _TEST_KEYS, where)
        known = given.pop("known", False)
        if not isinstance(known, bool) and known != EARLIER:
            raise InputError(f"{where}: known must be true or false, not {known!r}")
        if known:
            if "capacity" in given:
                raise InputError(f"no protocol can meet the capacity of {where}: it is known from the start")
            if given.pop("cost", 0) != 0 or given.keys() - {"reveals"}:
                raise InputError(f"{where} is known from the start, so it has no price or condition")
            test: dict[str, Any] = {"cost": 0.0, "known": known}
        elif "cost" not in given:
            raise InputError(f"{where} has no cost")
        else:
            test = {"cost": price(given["cost"], f"the price of {where}")}
        if "group" in given:
            test["group"] = spelled(given["group"], self.groups, f"{where}: no fee for group")
        if "reveals" in given:
            test["reveals"] = list({fold(c): str(c).strip() for c in listed(given["reveals"])}.values())
            if not test["reveals"]:
                raise InputError(f"{where} reveals no column")
        if given.get("requires"):
            needed = listed(given["requires"])
            test["requires"] = [spelled(n, tests, f"{where} requires no such test as") for n in needed]
        if given.get("extra"):
            test["extra"] = [self._rule(r, f"an extra price of {where}") for r in listed(given["extra"])]
        if "wait" in given:
            test["wait"] = price(given["wait"], f"the wait of {where}")
        if "capacity" in given:
            test["capacity"] = probability(given["capacity"], f"the capacity of {where}")
        if UNBUDGETED in given:
            test[UNBUDGETED] = amount(given[UNBUDGETED], f"the unbudgeted part of {where}")
        return test

    def _rule(self, entry: Any, where: str) -> dict[str, Any]:
        rule = options(entry, _RULE_KEYS, where)
        rule["cost"] = price(rule.get("cost"), f"the cost of {where}")
        conditions = rule.keys() & {"at_most", "above", "equals"}
        if ("when" in rule) != bool(conditions) or not rule.keys() & {"when", "when_class"}:
            raise InputError(f"{where} needs when_class, or when with at_most, above or equals")
        for key in conditions - {"equals"}:
            rule[key] = amount(rule[key], f"{key} in {where}")
        for key in rule.keys() & {"when", "equals"}:
            rule[key] = str(rule[key])
        if "when_class" in rule:
            rule["when_class"] = spelled(rule["when_class"], self.outcomes, f"{where}: no such class as")
        return rule

    def _check_references(self) -> None:
        columns = self.result_columns
        for name, test in self.tests.items():
            for rule in test.get("extra", ()):
                if "when" in rule:
                    rule["when"] = spelled(rule["when"], columns, f"test {name!r}: no test reveals")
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


def without_rules(costs: CostSpec, keys: Iterable[str] | None = None) -> CostSpec:
    """Return the costs without some kinds of rule, or without any."""
    dropped = costs.rules.keys() if keys is None else set(keys)
    rules = {key: part for key, part in costs.rules.items() if key not in dropped}
    return CostSpec.from_dict(costs.to_dict() | {"rules": rules})


def verdicts_of(costs: CostSpec) -> list[str]:
    """Return the classes, and then the other verdicts."""
    return list(dict.fromkeys([*costs.outcomes, *next(iter(costs.outcomes.values()))]))


def _outcomes(given: Any) -> dict[str, dict[str, float | str]]:
    rows = {true: named(row, f"the outcomes of {true!r}") for true, row in named(given, "outcomes").items()}
    if len(rows) < 2:
        raise InputError(f"the outcomes must price at least two classes; they list {list(rows) or 'none'}")
    verdicts: dict[str, str] = {}
    for verdict in (*rows, *(verdict for row in rows.values() for verdict in row)):
        verdicts.setdefault(fold(verdict), verdict)
    outcomes: dict[str, dict[str, float | str]] = {true: {} for true in rows}
    for true, row in rows.items():
        for verdict, cost in row.items():
            where = f"the cost of verdict {verdict!r} for class {true!r}"
            outcomes[true][verdicts[fold(verdict)]] = cost if isinstance(cost, str) else amount(cost, where)
    # Verdicts that are no class come first: a typing error is the likelier cause.
    for verdict in reversed(verdicts.values()):
        for true, priced in outcomes.items():
            if verdict != true and verdict not in priced:
                raise InputError(
                    f"verdict {verdict!r} has no cost for class {true!r}: every verdict needs a cost "
                    "for every class but its own (check the spelling)"
                )
    return outcomes

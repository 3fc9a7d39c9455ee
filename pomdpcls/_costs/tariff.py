"""A cost specification laid over a model's columns and classes, as arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import fold, locate
from pomdpcls._costs.spec import CostSpec, amount_columns, priced_class
from pomdpcls._tables.bins import Column, Floats

Bools = NDArray[np.bool_]


class Move(NamedTuple):
    """Read `column`, ordering `test` first unless it has been paid for. A panel has several moves."""

    test: int
    column: int


class Extra(NamedTuple):
    """A price that is added to a test's when a result, the class, or both are as stated."""

    test: int
    cost: float
    column: int | None
    above: float
    at_most: float
    true_class: str | None
    sources: Bools  # (tests,) it applies once any of these has been ordered


class Tariff:
    """Which tests are allowed after which others, at what price, and what each verdict costs.

    The cost state is the set of tests done. It settles the fees paid, the prerequisites met and the
    spending: against a budget a test counts at its highest possible price, so that no case exceeds
    it. Prices that depend on results or on the class are amounts per case (`extra_amounts`).
    """

    def __init__(self, costs: CostSpec, columns: Sequence[Column], classes: Sequence[Any]) -> None:
        self.costs, self.columns, self.classes = costs, tuple(columns), tuple(classes)
        self.tests = tuple(costs.tests)
        entries = list(costs.tests.values())
        self._positions = {fold(column.name): position for position, column in enumerate(columns)}
        self.moves = tuple(
            Move(test, self._column(name))
            for test, entry in enumerate(entries)
            for name in entry.get("reveals", [self.tests[test]])
        )
        self.move_tests, self.move_columns = np.array(self.moves, dtype=np.int64).T.copy()
        self.known = np.array([entry.get("known", False) for entry in entries])
        self.base = np.array([entry["cost"] for entry in entries])
        self.members = np.array(  # (tests, groups)
            [[entry.get("group") == group for group in costs.groups] for entry in entries], dtype=bool
        )
        self.fees = np.array(list(costs.groups.values()), dtype=np.float64)
        self.requires = np.zeros((len(entries), len(entries)), dtype=bool)
        for test, entry in enumerate(entries):
            self.requires[test, [self.tests.index(name) for name in entry.get("requires", ())]] = True
        self.requires[:, self.known] = False
        self.extras = tuple(
            self._extra(test, rule) for test, entry in enumerate(entries) for rule in entry.get("extra", ())
        )
        self.ceilings = self.base.copy()
        for extra in self.extras:
            self.ceilings[extra.test] += extra.cost
        # The slack forgives rounding in a sum of prices that meets the budget exactly.
        self.budget = np.inf if costs.budget is None else costs.budget * (1 + 1e-12)
        self.max_tests = len(entries) if costs.max_tests is None else costs.max_tests
        names = [priced_class(costs, label) for label in classes]
        others = [verdict for verdict in costs.outcomes[names[0]] if verdict not in costs.outcomes]
        self.verdicts = (*classes, *others)
        self._verdict_names = (*names, *others)
        self.features = self._features()

    def refuse(self, solver: str, *unsupported: str) -> None:
        """Raise if the costs use one of the `unsupported` features."""
        if used := [feature for feature in unsupported if feature in self.features]:
            raise InputError(f"{solver} cannot honour {' or '.join(used)}; use auto, ao-star or voi-l")

    def prices(self, done: Bools) -> Floats:
        """Return each test's price after the tests `done` (..., tests), without its extras.

        It is 0 for a test already done and infinite for one that is not allowed.
        """
        if not self.features:
            return np.where(done, 0.0, self.base)
        paid = done @ self.members
        fees = (~paid * self.fees) @ self.members.T
        spent = done @ self.ceilings + paid @ self.fees
        allowed = spent[..., None] + self.ceilings + fees <= self.budget
        allowed &= self.known | ((done & ~self.known).sum(axis=-1, keepdims=True) < self.max_tests)
        if "prerequisites" in self.features:
            allowed &= ~(~done @ self.requires.T)
        return np.where(done, 0.0, np.where(allowed, self.base + fees, np.inf))

    def mask(self, tests: Sequence[int]) -> Bools:
        """Return the cost state after `tests`."""
        done = np.zeros(len(self.tests), dtype=bool)
        done[list(tests)] = True
        return done

    def bill(self, tests: Sequence[int]) -> Floats:
        """Return the price of each of `tests` when ordered in turn, without extras. Repeats pay again."""
        ordered = list(tests)
        members = self.members[ordered]
        return self.base[ordered] + (members & (np.cumsum(members, axis=0) == 1)) @ self.fees

    def applying(self, done: Bools) -> Bools:
        """Tell for each extra whether it applies if its test is ordered after `done`: (..., extras)."""
        flags = [
            ~done[..., extra.test] & (extra.sources[extra.test] | (done @ extra.sources))
            for extra in self.extras
        ]
        return np.stack(flags, axis=-1) if flags else np.zeros((*done.shape[:-1], 0), dtype=bool)

    def charged_extras(self, tests: Sequence[int]) -> Floats:
        """Count how often each extra applies when `tests` are ordered in turn."""
        counts = np.zeros(len(self.extras))
        for step, test in enumerate(tests):
            before = self.mask([other for other in tests[:step] if other != test])
            counts += self.applying(before) & np.array(
                [extra.test == test for extra in self.extras], dtype=bool
            )
        return counts

    def extra_amounts(
        self, values: Callable[[int], Floats], labels: Floats, classes: Sequence[Any]
    ) -> Floats:
        """Return what each extra comes to for each case: (rows, extras).

        `values` gives a column's values, and `labels` (rows, classes) the cases' class probabilities.
        """
        amounts = np.empty((len(labels), len(self.extras)))
        for position, extra in enumerate(self.extras):
            amounts[:, position] = extra.cost
            if extra.column is not None:
                results = values(extra.column)
                amounts[:, position] *= (extra.above < results) & (results <= extra.at_most)
            if extra.true_class is not None:
                amounts[:, position] *= labels @ [fold(label) == fold(extra.true_class) for label in classes]
        return amounts

    def outcome_costs(self, labels: Floats, classes: Sequence[Any], amounts: Mapping[str, Floats]) -> Floats:
        """Return each verdict's expected cost for each case: (rows, verdicts)."""
        costs = np.zeros((len(labels), len(self.verdicts)))
        for label, probabilities in zip(classes, labels.T, strict=True):
            row = self.costs.outcomes[priced_class(self.costs, label)]
            for verdict, name in enumerate(self._verdict_names):
                cost = row.get(name, 0.0)
                if isinstance(cost, str) and cost not in amounts:
                    raise InputError(f"the model has no per-case outcome costs from column {cost!r}")
                costs[:, verdict] += probabilities * (amounts[cost] if isinstance(cost, str) else cost)
        return costs

    def outcome_matrix(self, amounts: Mapping[str, float] | None = None) -> Floats:
        """Return the cost of each verdict for each class, with one amount for each per-case column."""
        typical = {name: np.full(len(self.classes), amount) for name, amount in (amounts or {}).items()}
        return self.outcome_costs(np.eye(len(self.classes)), self.classes, typical)

    def _column(self, name: str) -> int:
        if fold(name) in self._positions:
            return self._positions[fold(name)]
        return locate(name, (column.name for column in self.columns), f"the cases have no column {name!r}")

    def _extra(self, test: int, rule: Mapping[str, Any]) -> Extra:
        above, at_most = rule.get("above", -np.inf), rule.get("at_most", np.inf)
        position, sources = None, np.ones(len(self.tests), dtype=bool)
        if "when" in rule:
            position = self._column(rule["when"])
            column, where = self.columns[position], f"an extra price of test {self.tests[test]!r}"
            sources = self.mask(self.move_tests[self.move_columns == position].tolist())
            sources |= (sources & self.known).any()
            if column.categories and rule.keys() & {"above", "at_most"}:
                raise InputError(f"{where}: {column.name!r} holds text, so use equals")
            if "equals" in rule:
                at_most = _value_of(column, rule["equals"], where)
                above = np.nextafter(at_most, -np.inf)
        return Extra(test, rule["cost"], position, above, at_most, rule.get("when_class"), sources)

    def _features(self) -> frozenset[str]:
        uses = {
            "group fees": self.fees.any(),
            "tests known from the start": self.known.any(),
            "panels": any("reveals" in entry for entry in self.costs.tests.values()),
            "prerequisites": self.requires.any(),
            "prices that depend on a result or the class": self.extras,
            "per-case outcome costs": amount_columns(self.costs),
            "a budget": self.costs.budget is not None,
            "a cap on tests": self.costs.max_tests is not None,
        }
        return frozenset(feature for feature, used in uses.items() if used)


def _value_of(column: Column, result: str, where: str) -> float:
    if column.categories:
        return locate(result, column.categories, f"{where}: {column.name!r} is never {result!r}")
    try:
        return float(result)
    except ValueError:
        raise InputError(f"{where}: {column.name!r} holds numbers, not {result!r}") from None

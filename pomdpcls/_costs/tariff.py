"""A cost specification laid over a model's columns and classes, as arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdpcls._base import InputError, fold, locate
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._costs.columns import explained
from pomdpcls._costs.features import BARS, CostFeature
from pomdpcls._costs.rules import DIRECTIONS
from pomdpcls._costs.spec import UNBUDGETED, CostSpec
from pomdpcls._tables.bins import Column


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


class PriceList(NamedTuple):
    """The arrays behind `Tariff.prices`. They may be NumPy's or JAX's, so compiled code shares the rule."""

    base: Any
    members: Any
    fees: Any
    margins: Any  # what a budget counts besides the base
    known: Any
    requires: Any  # or None
    budget: Any
    max_tests: Any

    def listed(self, done: Any) -> Any:
        """See `Tariff.listed`."""
        return self.base + (~(done @ self.members) * self.fees) @ self.members.T

    def prices(self, done: Any) -> Any:
        """See `Tariff.prices`."""
        listed, where = self.listed(done), done.__array_namespace__().where
        spent = done @ (self.base + self.margins) + (done @ self.members) @ self.fees
        allowed = spent[..., None] + listed + self.margins <= self.budget
        allowed &= self.known | ((done & ~self.known).sum(axis=-1, keepdims=True) < self.max_tests)
        if self.requires is not None:
            allowed &= ~(~done @ self.requires.T)
        return where(done, 0.0, where(allowed, listed, np.inf))


class Tariff:
    """Which tests are allowed after which others, at what price, and what each verdict costs.

    This is the one pricing rule. The cost state is the set of tests done. It settles the fees paid, the
    prerequisites met and the spending: against a budget a test counts at its highest possible price, so that
    no case exceeds it. Prices that depend on results or on the class are amounts per case (`extra_amounts`).
    Tests that are ordered together form a round, which waits once, for its slowest result.
    """

    def __init__(self, costs: CostSpec, columns: Sequence[Column], classes: Sequence[Any]) -> None:
        self.costs, self.columns, self.classes = costs, explained(columns, costs.columns), tuple(classes)
        self.tests = tuple(costs.tests)
        entries = list(costs.tests.values())
        self._positions = {fold(column.name): position for position, column in enumerate(columns)}
        self.moves = tuple(
            Move(test, self.column(name))
            for test, entry in enumerate(entries)
            for name in entry.get("reveals", [self.tests[test]])
        )
        self.move_tests, self.move_columns = np.array(self.moves, dtype=np.int64).T.copy()
        self.reveals = np.zeros((len(entries), len(self.columns)), dtype=bool)
        self.reveals[self.move_tests, self.move_columns] = True
        self.known = np.array(["known" in entry for entry in entries])
        self.always = np.isin(self.tests, costs.rules.get("always", ()))
        self.base = np.array([entry["cost"] for entry in entries])
        self.waits = np.array([entry.get("wait", 0.0) for entry in entries])
        self.waiting = costs.waiting or 0.0
        self.delays = self.waits * self.waiting  # what it costs to wait for each test alone
        self.members = np.array(  # (tests, groups)
            [[entry.get("group") == group for group in costs.groups] for entry in entries], dtype=bool
        )
        self.fees = np.array(list(costs.groups.values()), dtype=np.float64)
        self.requires = np.zeros((len(entries), len(entries)), dtype=bool)
        for test, entry in enumerate(entries):
            self.requires[test, [self.tests.index(name) for name in entry.get("requires", ())]] = True
        self.requires[:, [entry.get("known") is True for entry in entries]] = False
        self.extras = tuple(
            self._extra(test, rule) for test, entry in enumerate(entries) for rule in entry.get("extra", ())
        )
        self.extra_tests = np.array([extra.test for extra in self.extras], dtype=np.int64)
        sources = [extra.sources for extra in self.extras]
        self.extra_sources = np.array(sources, dtype=bool).reshape(-1, len(entries))  # (extras, tests)
        self.most_extra = np.bincount(self.extra_tests, [extra.cost for extra in self.extras], len(entries))
        self.margins = self.most_extra - [entry.get(UNBUDGETED, 0.0) for entry in entries]
        self.ceilings = self.base + self.margins  # what each test counts for against a budget
        # The slack forgives rounding in a sum of prices that meets the budget exactly.
        self.budget = np.inf if costs.budget is None else costs.budget * (1 + 1e-12)
        self.max_tests = len(entries) if costs.max_tests is None else costs.max_tests
        names = [costs.priced_class(label) for label in classes]
        others = [verdict for verdict in costs.outcomes[names[0]] if verdict not in costs.outcomes]
        self.verdicts = (*classes, *others)
        self.verdict_names = (*names, *others)
        self.features = self._features()
        rules = self.known, self.requires if self.requires.any() else None, self.budget, self.max_tests
        self.price_list = PriceList(self.base, self.members, self.fees, self.margins, *rules)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """All but these three is worked out again, so that a pickle outlives changes to the rest."""
        Tariff.__init__(self, state["costs"], state["columns"], state["classes"])

    def require(self, solver: str, supported: Collection[CostFeature]) -> None:
        """Raise if the costs use a feature that is not among the `supported`."""
        if others := [feature for feature in CostFeature if feature in self.features - set(supported)]:
            able = "auto or ao-star" if self.delays.any() else "auto, ao-star or voi-l"
            able = "auto" if self.costs.rules.keys() & DIRECTIONS else able
            raise InputError(f"{solver} cannot honour {' or '.join(others)}; use {able}")

    def listed(self, done: Bools) -> Floats:
        """Return each test's price after the tests `done` (..., tests), with its fee if that is still due."""
        return self.price_list.listed(done)

    def prices(self, done: Bools) -> Floats:
        """Return `listed` with the cost of its wait: 0 for a test that is done, infinite if not allowed."""
        if not self.features:
            return np.where(done, 0.0, self.base)
        return self.price_list.prices(done) + ~done * self.delays

    def allows(self, done: Bools, tests: Sequence[int]) -> bool:
        """Tell whether tests may be ordered together. A prerequisite must have given its result before."""
        if not self.features & BARS:
            return True
        return not (self.requires[list(tests)] & ~done).any() and bool(self.affords(done | self.mask(tests)))

    def affords(self, done: Bools) -> Bools:
        """Tell whether all the tests `done` (..., tests) fit within the limits."""
        counts = (done & ~self.known).sum(axis=-1)
        return (self.bills(done) + done @ self.margins <= self.budget) & (counts <= self.max_tests)

    def bars_as(self, other: "Tariff") -> bool:
        """Tell whether another tariff of the same tests allows just what this one does."""
        limits = ((t.budget, t.max_tests, t.requires, t.known) for t in (self, other))
        spending = ((t.ceilings, t.members @ t.fees, t.members @ t.members.T) for t in (self, other))
        same = all(map(np.array_equal, *limits))
        return same and (self.budget == np.inf or all(map(np.allclose, *spending)))

    def bills(self, done: Bools) -> Floats:
        """Return what the tests `done` (..., tests) cost in all, with their fees and without extras."""
        return done @ self.base + (done @ self.members) @ self.fees

    def moves_of(self, tests: Sequence[int]) -> tuple[Move, ...]:
        """Return the moves that read everything that some tests reveal."""
        return tuple(move for test in tests for move in self.moves if move.test == test)

    def wait(self, ordered: Sequence[int], rounds: Sequence[Sequence[int]]) -> float:
        """Return the time spent waiting for the tests `ordered`, of which some were ordered in `rounds`."""
        if not self.waits.any():
            return 0.0
        together = {test for tests in rounds for test in tests}
        slowest = (max((self.waits[t] for t in tests if t in ordered), default=0.0) for tests in rounds)
        return float(sum(slowest) + sum(self.waits[test] for test in ordered if test not in together))

    def column(self, name: str) -> int:
        """Return the position of a column."""
        if fold(name) in self._positions:
            return self._positions[fold(name)]
        return locate(name, (column.name for column in self.columns), f"the cases have no column {name!r}")

    def mask(self, tests: Sequence[int]) -> Bools:
        """Return the cost state after `tests`."""
        done = np.zeros(len(self.tests), dtype=bool)
        done[list(tests)] = True
        return done

    def bought(self, tests: Sequence[int]) -> list[int]:
        """Return the tests that count: not those known from the start."""
        return [test for test in tests if not self.known[test]]

    def bill(self, tests: Sequence[int]) -> Floats:
        """Return the price of each of `tests` when ordered in turn, without extras. Repeats pay again."""
        if CostFeature.GROUP_FEES not in self.features:
            return self.base[list(tests)]
        each, before = self._in_turn(tests)
        return self.listed(before)[each]

    def applying(self, done: Bools) -> Bools:
        """Tell for each extra whether it applies if its test is ordered after `done`: (..., extras)."""
        by_own_result = self.extra_sources[np.arange(len(self.extras)), self.extra_tests]
        return ~done[..., self.extra_tests] & (by_own_result | done @ self.extra_sources.T)

    def spent(
        self,
        paths: Sequence[Sequence[int]],
        taken: Indices,
        values: Callable[[int], Floats],
        labels: Floats,
        classes: Sequence[Any],
    ) -> Floats:
        """Return what each case pays in all for the tests of the path that it has `taken`.

        The other arguments are those of `extra_amounts`. No column is read unless a price depends on it.
        """
        costs = np.array([self.bill(tests).sum() for tests in paths])[taken]
        if not self.extras:
            return costs
        turns = map(self._in_turn, paths)
        applied = (self.applying(before & ~each) & each[:, self.extra_tests] for each, before in turns)
        charged = np.array([steps.sum(axis=0) for steps in applied])
        needed = {self.extras[position].column for position in np.flatnonzero(charged.any(axis=0))}
        amounts = self.extra_amounts(lambda c: values(c) if c in needed else 0 * costs, labels, classes)
        return costs + (charged[taken] * amounts).sum(axis=1)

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
            row = self.costs.outcomes[self.costs.priced_class(label)]
            for verdict, name in enumerate(self.verdict_names):
                cost = row.get(name, 0.0)
                if isinstance(cost, str) and cost not in amounts:
                    raise InputError(f"the model has no per-case outcome costs from column {cost!r}")
                costs[:, verdict] += probabilities * (amounts[cost] if isinstance(cost, str) else cost)
        return costs

    def effects(self, paths: Sequence[Sequence[int]], classes: Sequence[Any]) -> tuple[Floats, Floats]:
        """Return the effect of each path's tests, and that of each verdict for each class."""
        tests, rows = (self.costs.effects.get(key, {}) for key in ("tests", "outcomes"))
        by_class = (rows.get(self.costs.priced_class(label), {}) for label in classes)
        return (
            np.array([sum(tests.get(self.tests[test], 0.0) for test in path) for path in paths], float),
            np.array([[row.get(name, 0.0) for name in self.verdict_names] for row in by_class]),
        )

    def outcome_matrix(self, amounts: Mapping[str, float] | None = None) -> Floats:
        """Return the cost of each verdict for each class, with one amount for each per-case column."""
        typical = {name: np.full(len(self.classes), amount) for name, amount in (amounts or {}).items()}
        return self.outcome_costs(np.eye(len(self.classes)), self.classes, typical)

    def _in_turn(self, tests: Sequence[int]) -> tuple[Bools, Bools]:
        """Return each of `tests`, and the cost state before it: both (steps, tests)."""
        each = np.array(tests, dtype=np.intp)[:, None] == np.arange(len(self.tests))
        return each, each.cumsum(axis=0) > each

    def _extra(self, test: int, rule: Mapping[str, Any]) -> Extra:
        above, at_most = rule.get("above", -np.inf), rule.get("at_most", np.inf)
        position, sources = None, np.ones(len(self.tests), dtype=bool)
        if "when" in rule:
            position = self.column(rule["when"])
            column, where = self.columns[position], f"an extra price of test {self.tests[test]!r}"
            sources = self.mask(self.move_tests[self.move_columns == position].tolist())
            sources |= (sources & self.known).any()
            if column.categories and rule.keys() & {"above", "at_most"}:
                raise InputError(f"{where}: {column.name!r} holds text, so use equals")
            if "equals" in rule:
                at_most = _value_of(column, rule["equals"], where)
                above = np.nextafter(at_most, -np.inf)
        return Extra(test, rule["cost"], position, above, at_most, rule.get("when_class"), sources)

    def _features(self) -> frozenset[CostFeature]:
        uses = {
            CostFeature.GROUP_FEES: self.fees.any(),
            CostFeature.KNOWN: self.known.any(),
            CostFeature.PANELS: any("reveals" in entry for entry in self.costs.tests.values()),
            CostFeature.PREREQUISITES: self.requires.any(),
            CostFeature.EXTRAS: self.extras,
            CostFeature.PER_CASE: self.costs.amount_columns,
            CostFeature.BUDGET: self.costs.budget is not None,
            CostFeature.CAP: self.costs.max_tests is not None,
            CostFeature.WAITING: self.delays.any(),
            CostFeature.RULES: self.costs.rules.keys() - DIRECTIONS,
            CostFeature.DIRECTIONS: self.costs.rules.keys() & DIRECTIONS,
        }
        return frozenset(feature for feature, used in uses.items() if used)


def _value_of(column: Column, result: str, where: str) -> float:
    if column.categories:
        [position] = column.positions([result])
        complaint = f"{where}: {column.name!r} is never {result!r}"
        return locate(result, column.categories, complaint) if position is None else position
    try:
        return float(column.meaning.coded([result])[0])
    except ValueError:
        raise InputError(f"{where}: {column.name!r} holds numbers, not {result!r}") from None

"""What `auto` plans on: a model's cases, and beside them the real ones, which must bear the plan out."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.frequencies import is_exact
from pomdpcls.models._forms import Origin
from pomdpcls.solvers._problem import CaseProblem
from pomdpcls.solvers._trees.directions import signs_of


class CaseTable:
    """Cases with their costs. A verdict's cost is a regret: what it adds to the least for the class."""

    def __init__(self, problem: CaseProblem, cases: Cases) -> None:
        ledger = problem.ledger if cases is problem.cases else problem.ledger_of(cases)
        self._tariff, self._extras = problem.tariff, ledger.extras
        self.values, self.slots, self.labels = cases.values, ledger.slots, ledger.labels
        floors = cases.labels @ problem.fallback.outcomes.min(axis=1)
        self.costs = ledger.costs - np.minimum(floors, ledger.costs.min(axis=1))[:, None]
        self.counts = cases.masses
        # Real cases are weighed to the model's class shares, which `with_prevalence` may have changed.
        wanted = problem.total(problem.everything)[problem.classes]
        self.class_weights = wanted / np.maximum(self.counts.sum(axis=0), 1e-300)
        self.weights = self.counts @ self.class_weights

    def prices(self, move: int, rows: Indices, done: Bools, round: Sequence[int] = ()) -> Floats:
        """Return what each row pays for a move, or its `round`, with the wait. No result, no charge."""
        tariff, (test, column) = self._tariff, self._tariff.moves[move]
        if round:
            return self._together(round, rows, done)
        prices = np.full(len(rows), 0.0 if done[test] else tariff.listed(done)[test] + tariff.delays[test])
        if tariff.extras:
            prices += self._extras[rows] @ (tariff.applying(done) & (tariff.extra_tests == test))
        return np.where(np.isnan(self.values[rows, column]), 0.0, prices)

    def _together(self, tests: Sequence[int], rows: Indices, done: Bools) -> Floats:
        tariff, before = self._tariff, done.copy()
        patterns, kinds = self._availability
        bought = patterns & tariff.mask(tests)
        prices = tariff.bills(bought | done) - tariff.bills(done) + (bought * tariff.delays).max(axis=1)
        prices = prices[kinds[rows]]
        for test in tests if tariff.extras else ():
            extras = self._extras[rows] @ (tariff.applying(before) & (tariff.extra_tests == test))
            prices += extras * bought[kinds[rows], test]
            before[test] = True
        return prices

    @cached_property
    def _availability(self) -> tuple[Bools, Indices]:
        """The distinct sets of tests that give a result, and each row's."""
        return np.unique(~np.isnan(self.values) @ self._tariff.reveals.T, axis=0, return_inverse=True)


class Group(NamedTuple):
    """The cases that reach one point of a plan, and what has happened to them."""

    rows: Indices  # of the model, shuffled, so that any prefix is a sample
    real: Indices
    done: Bools  # (tests,)
    read: frozenset[int] = frozenset()  # the columns that have given a result
    barred: frozenset[int] = frozenset()  # and those that were unavailable


class Evidence:
    """A problem's cases as `model`, and those that it came from as `real`. They may be the same."""

    def __init__(self, problem: CaseProblem, origin: Origin | None) -> None:
        self.problem, self.tariff, self.exact = problem, problem.tariff, origin is None
        self.directions = signs_of(problem.tariff)
        self.smoothed = origin is not None and origin.smoothed
        self.model = CaseTable(problem, problem.cases)
        self.real = CaseTable(problem, origin.cases) if origin else self.model
        self.filled = (
            CaseTable(problem, origin.filled) if origin and origin.filled is not origin.cases else self.real
        )
        self._origin, self.mass = origin, float(self.model.weights.sum())
        self.gaps = self.real.weights @ np.isnan(self.real.values) / self.mass
        self._rows = np.random.default_rng(0).permutation(len(problem.cases))
        self.everyone = Group(self._rows, np.arange(len(self.real.weights)), self.tariff.mask([]))
        outcomes, masses = problem.fallback.outcomes, self.model.counts.sum(axis=0)
        self.regrets = outcomes - outcomes.min(axis=1, keepdims=True)  # (classes, verdicts)
        stakes = self.regrets[:, : len(masses)].sum(axis=1) + 1e-300
        stakes = np.maximum(stakes / stakes.max(), 1e-6)
        self.stakes = stakes * self.mass / (stakes @ masses)  # what errors on each class cost; 1 on average

    def open_moves(self, group: Group) -> Indices:
        """Return the moves whose columns are not known to be unavailable."""
        return np.flatnonzero(~np.isin(self.tariff.move_columns, list(group.barred)))

    def allows(self, group: Group, move: int) -> bool:
        """Tell whether the costs allow a move."""
        return bool(np.isfinite(self.tariff.prices(group.done)[self.tariff.moves[move].test]))

    def after(self, group: Group, move: int, round: Sequence[int] = ()) -> Group:
        """Return the same cases once a move has given a result, and the rest of its `round` is paid for."""
        test, column = self.tariff.moves[move]
        return group._replace(done=group.done | self.tariff.mask([test, *round]), read=group.read | {column})

    def lacking(self, group: Group, move: int, round: Sequence[int] = ()) -> Group:
        """Return the same cases, had a move been unavailable to them all."""
        test, column = self.tariff.moves[move]
        done = group.done | self.tariff.mask([other for other in round if other != test])
        return group._replace(done=done, barred=group.barred | {column})

    def together(self, group: Group, move: int, tests: Sequence[int]) -> tuple[int, ...]:
        """Return those of `tests` that are still to be had, if they may form a round with the move's own."""
        tariff, untried = (
            self.tariff,
            ~np.isin(np.arange(len(self.tariff.columns)), [*group.read | group.barred]),
        )
        tests = [test for test in tests if not group.done[test] and (tariff.reveals[test] & untried).any()]
        fits = len(tests) > 1 and tariff.moves[move].test in tests and tariff.allows(group.done, tests)
        return tuple(sorted(tests)) if fits else ()

    def shares(self, counts: Floats) -> Floats:
        """Return the share of all cases that some real ones (..., classes) stand for."""
        return (counts @ self.real.class_weights / self.real.weights.sum()).clip(0, 1)

    def supports(self, real: Indices) -> bool:
        """Tell whether these real cases bear out a branch: one must take it."""
        return bool(self.real.counts[real].any())

    def noise(self, real: Indices, differences: Floats) -> float:
        """Return the standard error of a sum of differences over real cases, or 0 if they count as exact."""
        return float(np.linalg.norm(self.real.weights[real] * differences)) * (not self.exact)

    def convinces(self, real: Indices, savings: Floats) -> bool:
        """Tell whether real cases save enough: more if they are the only witness, without smoothing."""
        doubt = 0.0 if self.smoothed else tuned.DOUBT * self.noise(real, savings)
        return bool(self.real.weights[real] @ savings > doubt)

    def absence(self, column: int) -> float:
        """Return the chance of a column being unavailable that a plan allows for."""
        return float(np.clip(self.gaps[column], tuned.LEAST_ABSENCE, 0.5))

    @cached_property
    def folds(self) -> list[tuple[Bools, Bools]]:
        """Each trial as masks: of the model's rows to learn from, and of the real ones to be judged on."""
        model, real = np.arange(len(self.model.weights)), self.everyone.real
        return [(np.isin(model, group.rows), np.isin(real, out)) for group, out in self.trials()]

    def trials(self) -> Sequence[tuple[Group, Indices]]:
        """Return groups to plan on, each with the real rows that it knows nothing of."""
        if is_exact(self.mass):
            return []
        everyone, shuffled = self.everyone, self._rows
        folds = (
            (np.delete(shuffled, np.s_[n :: tuned.FOLDS]), shuffled[n :: tuned.FOLDS])
            for n in range(tuned.FOLDS)
        )
        return [
            (
                everyone._replace(
                    rows=self._rows[np.isin(self._rows, rows)], real=np.delete(everyone.real, out)
                ),
                out,
            )
            for rows, out in (self._origin.trials if self._origin else folds)
            if len(rows) and len(out)
        ]

"""The tests of a score, in order, with their points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pomdpcls._base import tuned
from pomdpcls._base.arrays import Bools, Codes, Floats, Indices
from pomdpcls._policies.stages import NEVER, Points, Reading, Score, Stage
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.bins import Column
from pomdpcls.solvers._trees.evidence import CaseTable, Evidence, Group
from pomdpcls.solvers._trees.score.points import Regression
from pomdpcls.solvers._trees.score.shapes import trend_of


class Start(NamedTuple):
    """The cases for which a chain of stages is planned, and their totals so far."""

    group: Group
    totals: Points  # (rows, classes)
    real: Points  # (real rows, classes)
    unit: float


class ChainSearch(NamedTuple):
    """How a chain of stages is sought."""

    stage_cost: float  # what each stage must save per case
    most: int  # stages
    rows: int  # to fit points on
    thrift: float  # tests are ranked by their saving over this power of their price


def bare_stage(classes: int, unit: float = 0.0) -> Stage:
    """Return a stage that has no readings, rules or figures yet."""
    blank, nothing = np.zeros((2, classes), np.int64), np.zeros((classes + 1, classes))
    verdicts = np.zeros(classes + 1, np.intp)
    return Stage(LEAF, Column(""), blank, unit, np.full(classes, NEVER), verdicts, 0, nothing, nothing)


def results_at(evidence: Evidence, stage: Stage, table: CaseTable, rows: Indices) -> list[Codes]:
    """Return what some rows show at each of a stage's readings."""
    columns = evidence.tariff.move_columns
    return [bands.codes(table.values[rows, columns[move]]) for move, bands, _ in stage.readings]


def prices_of(stage: Stage, table: CaseTable, rows: Indices, done: Bools) -> Floats:
    """Return what each row pays for a stage. A panel is charged if any of its readings has a result."""
    readings = stage.readings[:1] if stage.round else stage.readings
    return np.max([table.prices(reading.move, rows, done, stage.round) for reading in readings], axis=0)


def spent_columns(evidence: Evidence, stage: Stage) -> set[int]:
    """Return the columns that no later stage may read: its own, and all others of the tests that it buys."""
    tariff = evidence.tariff
    bought = tariff.moves_of(tariff.bought(stage.tests(tariff)))
    return {move.column for move in (*bought, *(tariff.moves[reading.move] for reading in stage.readings))}


def past(evidence: Evidence, group: Group, stage: Stage) -> Group:
    """Return the same cases once a stage has given its results."""
    done = group.done | evidence.tariff.mask(stage.tests(evidence.tariff))
    return group._replace(done=done, read=group.read | spent_columns(evidence, stage))


class _Undecided(NamedTuple):
    """The rows of a table for which more tests could still pay, with their totals."""

    table: CaseTable
    rows: Indices
    totals: Points
    stakes: Floats  # (classes,) the weight of a case of each

    def regression(self, unit: float, reference: int) -> Regression:
        return Regression(self.totals, unit, self.table.counts[self.rows] * self.stakes, reference)

    def values(self, column: int) -> Floats:
        return self.table.values[self.rows, column]

    def only(self, going: Bools) -> "_Undecided":
        return self._replace(rows=self.rows[going], totals=self.totals[going])

    def after(self, reading: Reading, column: int) -> "_Undecided":
        return self._replace(totals=reading.added(self.totals, reading.column.codes(self.values(column))))


class StageSearch:
    """Forward selection: the test that saves most for its price, and then all that it shows of use."""

    def __init__(self, evidence: Evidence, score: Score, start: Start, search: ChainSearch) -> None:
        self._evidence, self._score, self._search = evidence, score, search
        self._group, self._unit, self._reference = start.group, start.unit, int(score.prior.argmax())
        model, rows = evidence.model, start.group.rows[: search.rows]
        self._sampled = model.weights[rows].sum()
        stakes = evidence.stakes * model.weights[start.group.rows].sum() / self._sampled
        self._model = _Undecided(model, rows, start.totals[: search.rows], stakes)
        self._real = _Undecided(evidence.real, start.group.real, start.real, evidence.stakes)
        self._useless = np.zeros(len(evidence.tariff.columns), bool)

    def __iter__(self) -> Iterator[Stage]:
        tariff, search, found = self._evidence.tariff, self._search, 0
        known = tariff.known[tariff.move_tests]
        while found < search.most and self._useless.sum() < search.most:
            savings, risks = self._savings(np.arange(len(tariff.moves))), self._risks(self._model)
            shares = self._shares()
            firsts, prices = _offers(self._evidence, self._group)
            spends = prices * (shares @ (risks[:, None] > prices))
            # What is known comes first or never, so that a lost sample cannot end in a verdict from it alone.
            savings[known & bool(self._group.read | self._group.barred)] = 0
            promising = (savings > search.stage_cost / 2 + tuned.HOPELESS * spends) & (prices < risks.max())
            if not promising.any():
                return
            merits = savings / (prices * shares.sum() + search.stage_cost + 1e-300) ** search.thrift
            free = promising & known
            best = int(np.where(free if free.any() else promising, merits, -1).argmax())
            undecided = self._model, self._real
            self._model, self._real = (cases.only(self._risks(cases) > prices[best]) for cases in undecided)
            if readings := self._readings(int(firsts[best]), prerequisite=firsts[best] != best):
                yield (stage := bare_stage(len(self._score.start), self._unit).reading(readings))
                self._group, found = past(self._evidence, self._group, stage), found + 1
            else:
                self._useless[tariff.move_columns[best]], (self._model, self._real) = True, undecided

    def _readings(self, first: int, prerequisite: bool) -> list[Reading]:
        """Read a move, and then whatever else pays of its panel, or of all that is known from the start."""
        tariff, group = self._evidence.tariff, self._group
        if not (reading := self._read(first, prerequisite)):
            return []
        test = tariff.move_tests[first]
        along = tariff.known[tariff.move_tests] if tariff.known[test] else tariff.move_tests == test
        closed, readings = [*group.read, *group.barred, tariff.move_columns[first]], [reading]
        while len(moves := np.flatnonzero(along & ~np.isin(tariff.move_columns, closed))):
            savings = self._savings(moves)
            if savings.max() <= self._search.stage_cost:
                break
            closed.append(tariff.move_columns[move := int(moves[savings.argmax()])])
            if reading := self._read(move):
                readings.append(reading)
        return readings

    def _read(self, move: int, needed: bool = False) -> Reading | None:
        """Fit a move's points and add them to the totals, if they earn their place or it is `needed`."""
        evidence, position = self._evidence, self._evidence.tariff.moves[move].column
        column, values = evidence.tariff.columns[position], self._model.values(position)
        if np.isnan(values).all():
            return None
        regression = self._model.regression(self._unit, self._reference)
        trend = trend_of(evidence.directions[position], len(self._score.start))
        if not column.categories:
            column = regression.banded(column, values, self._support(position))
        bands, points, unit = regression.fit(column, values, trend, 1 - evidence.gaps[position])
        tells = np.ptp(points[: bands.size + np.isnan(values).any()], axis=0).any()
        if not (needed or (tells and self._earns(regression, bands, position))):
            return None
        reading, self._unit = Reading(move, bands, points), unit
        self._model, self._real = self._model.after(reading, position), self._real.after(reading, position)
        return reading

    def _earns(self, regression: Regression, bands: Column, column: int) -> bool:
        """Tell whether bands lower the real cases' loss, each under a Newton step that did not see it."""
        real, gain = self._real.regression(self._unit, self._reference), 0.0
        for taught, held_out in self._evidence.folds:
            slopes, curves = regression.sums(bands, self._model.values(column), taught[self._model.rows])
            steps = slopes / (curves + 10 * tuned.RIDGE)
            slopes, curves = real.sums(bands, self._real.values(column), held_out[self._real.rows])
            steps[-1] *= np.isnan(self._model.values(column)).any()
            gain += (steps * slopes - steps**2 * curves / 2).sum()
        return gain >= 0

    def _support(self, column: int) -> Floats:
        """Return the real cases with each of a column's results, as a share of those that a band needs."""
        real, rows = self._evidence.real, self._group.real
        cases = np.bincount(
            real.slots[rows, column], real.counts[rows].sum(axis=1), self._evidence.problem.missing
        )
        return cases / max(np.sqrt(real.counts.sum()) * tuned.BAND_CASES, 1)

    def _shares(self) -> Floats:
        return self._model.table.weights[self._model.rows] / self._sampled

    def _risks(self, cases: _Undecided) -> Floats:
        return (self._score.probabilities(cases.totals, self._unit) @ self._evidence.regrets).min(axis=1)

    def _savings(self, moves: Indices) -> Floats:
        """Estimate what each move would save a case: its share of the loss, times the risk that is left."""
        tariff, cases = self._evidence.tariff, self._model
        regression, columns = cases.regression(self._unit, self._reference), tariff.move_columns[moves]
        gains = regression.gains(
            cases.table.slots[np.ix_(cases.rows, columns)], [tariff.columns[c] for c in columns]
        )
        return (
            gains
            * ~self._useless[columns]
            * (self._shares() @ self._risks(cases))
            / max(regression.loss, 1e-9)
        )


def _offers(evidence: Evidence, group: Group) -> tuple[Indices, Floats]:
    """Return for each move the one to make first, and its price with prerequisites; vast if closed."""
    tariff, tests = evidence.tariff, evidence.tariff.move_tests
    unread = ~np.isin(tariff.move_columns, list(group.read | group.barred))
    listed = tariff.prices(group.done) + ~group.done * tariff.most_extra / 2
    firsts, prices = np.arange(len(tests)), np.where(unread, listed[tests], np.inf)
    for move in np.flatnonzero(unread & (tariff.requires @ ~group.done)[tests]):
        done, way = group.done.copy(), []
        while not done[test := tests[move]]:
            while (needed := tariff.requires[test] & ~done).any():
                test = needed.argmax()
            own = np.flatnonzero(unread & (tests == test))
            way.append((own[0], tariff.prices(done)[test]) if len(own) else (move, np.inf))
            done[test] = True
        firsts[move], prices[move] = way[0][0], sum(price for _, price in way)
    return firsts, np.minimum(prices, 1e300)

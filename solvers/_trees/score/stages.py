"""The tests of a score, in order, with their points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._policies.stages import NEVER, Points, Score, Stage
from pomdpcls._tables.bins import Column
from pomdpcls.solvers._trees.evidence import Evidence, Group
from pomdpcls.solvers._trees.score.points import Regression

_HOPELESS = 0.1  # no test is tried that seems to save less than this share of its price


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
    wait_share: float = 1.0  # of its cost of waiting, which counts in a test's price


def bare_stage(move: int, column: Column, points: Points, unit: float) -> Stage:
    """Return a stage that has no rules or figures yet."""
    classes = points.shape[1]
    nothing = np.zeros((classes + 1, classes))
    verdicts = np.zeros(classes + 1, np.intp)
    return Stage(move, column, points, unit, np.full(classes, NEVER), verdicts, 0, nothing, nothing)


def stages_from(evidence: Evidence, score: Score, start: Start, search: ChainSearch) -> Iterator[Stage]:
    """Yield the test that saves most for its price, again and again, fitted where it could still pay."""
    table, tariff, group, unit = evidence.model, evidence.tariff, start.group, start.unit
    rows, totals, commonest = (
        group.rows[: search.rows],
        start.totals[: search.rows],
        int(score.prior.argmax()),
    )
    sampled = table.weights[rows].sum()
    stakes = evidence.stakes * table.weights[group.rows].sum() / sampled
    for _ in range(search.most):
        shares, targets = table.weights[rows] / sampled, table.counts[rows] * stakes
        regression = Regression(totals, unit, targets, commonest)
        risks = (score.probabilities(totals, unit) @ evidence.regrets).min(axis=1)
        savings = regression.gains(table.slots[rows], tariff.columns)[tariff.move_columns]
        savings *= shares @ risks / max(regression.loss, 1e-9)  # from nats to money
        firsts, prices = _offers(evidence, group, search.wait_share)
        spends = prices * (shares @ (risks[:, None] > prices))
        promising = (savings > search.stage_cost / 2 + _HOPELESS * spends) & (prices < risks.max())
        if not promising.any():
            return
        merits = savings / (prices * shares.sum() + search.stage_cost + 1e-300) ** search.thrift
        best = np.where(promising, merits, -1).argmax()
        move, going = int(firsts[best]), risks > prices[best]
        rows, totals, column = rows[going], totals[going], tariff.moves[move].column
        if np.isnan(values := table.values[rows, column]).all():
            return
        fit = Regression(totals, unit, targets[going], commonest).fit(tariff.columns[column], values)
        yield (stage := bare_stage(move, fit.column, fit.points, fit.unit))
        totals, unit, group = (
            stage.added(totals, fit.column.codes(values)),
            fit.unit,
            evidence.after(group, move),
        )


def _offers(evidence: Evidence, group: Group, wait_share: float) -> tuple[Indices, Floats]:
    """Return for each move the one to make first, and its price with prerequisites; vast if closed."""
    tariff, tests = evidence.tariff, evidence.tariff.move_tests
    unread = ~np.isin(tariff.move_columns, list(group.read | group.barred))
    listed = tariff.prices(group.done) + ~group.done * (
        tariff.most_extra / 2 - (1 - wait_share) * tariff.delays
    )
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

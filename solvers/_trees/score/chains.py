"""Planning a score: how many stages, when to stop, and what to do without one of the tests.

Points come from a logistic regression on the totals so far and the new result, and the totals at which to
stop from backward induction.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._policies.stages import GO_ON, NEVER, Points, Score, Stage
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.bins import MISSING, Column
from pomdpcls.solvers._trees.evidence import CaseTable, Evidence, Group
from pomdpcls.solvers._trees.score.rules import Rules
from pomdpcls.solvers._trees.score.stages import ChainSearch, Start, bare_stage, stages_from

_UNIT = 0.2  # the log odds of a point, at the start
_STAGE_COST = 1.5e-3  # what a stage must save, as a share of the total cost
_RULE_COST = 0.2  # and a rule, as a share of that
_MOST_STAGES, _MOST_SPARE_STAGES = 24, 3
_SHARED_WAIT = 0.1  # where waiting has a cost, tests are also ranked as if each bore this share of its own
_ROUND_SIZES = (2, 3, 4, 6, 8, 12, _MOST_STAGES)
_ROWS, _FEW_ROWS = 8000, 2000  # to fit points on; rules are set on three times as many

Priced = tuple[Stage, Floats, Bools]  # a stage, what each row pays for it, and who has a result


class Chain(NamedTuple):
    """Stages that follow each other. The last only decides."""

    stages: list[Stage]
    cost: float  # per case

    def charged(self, stage_cost: float) -> float:
        """Return the cost with a charge for each test."""
        return self.cost + stage_cost * (len(self.stages) - 1)


class ScorePlanner:
    """Plans scores on one body of evidence, on which a case costs about `rough_cost`."""

    def __init__(self, evidence: Evidence, clock: Clock, rough_cost: float) -> None:
        self.evidence, self.clock = evidence, clock
        self._stage_cost = rough_cost * _STAGE_COST
        # Classes are weighed by what is at stake, so that the highest total is the cheapest verdict.
        prior = evidence.model.counts.sum(axis=0) / evidence.mass
        logs = np.log(evidence.stakes * prior + 1e-12)
        start = np.round((logs - logs[prior.argmax()]) / _UNIT).astype(np.int64)
        self._score = Score(start, prior, -np.log(evidence.stakes), ())

    def main(self, group: Group, quick: bool = False) -> Chain:
        """Return the best chain for cases that have had no test."""
        start, search = (
            self._start(group),
            ChainSearch(self._stage_cost, _MOST_STAGES, _FEW_ROWS if quick else _ROWS, 1.0),
        )
        chains = [self._chain(start, search)]
        if not quick and np.ptp(self.evidence.tariff.base) and not self.clock.expired():
            chains.append(self._chain(start, search._replace(thrift=0.5)))
        if self.evidence.tariff.delays.any() and not self.clock.expired():
            chains.append(self._chain(start, search._replace(wait_share=_SHARED_WAIT)))
        return min(chains, key=lambda chain: chain.charged(self._stage_cost))

    def paid(self, chain: Chain, table: CaseTable, rows: Indices) -> Floats:
        """Return what any rows would cost under a main chain."""
        totals = np.tile(self._score.start, (len(rows), 1))
        return self._paid(chain.stages, table, rows, totals, self.evidence.everyone.done)

    def finish(self, chain: Chain) -> Score:
        """Return a main chain as a score, with its figures and its plans for unavailable tests."""
        stages = self._finished(chain.stages, self._start(self.evidence.everyone), 1.0, 0)
        return self._score._replace(stages=tuple(stages))

    def _start(self, group: Group) -> Start:
        totals, real = (np.tile(self._score.start, (len(rows), 1)) for rows in (group.rows, group.real))
        return Start(group, totals, real, _UNIT)

    def _chain(self, start: Start, search: ChainSearch) -> Chain:
        """Fit stages from first to last. Then, for each length of chain, set rules from last to first."""
        evidence, table, group = self.evidence, self.evidence.model, start.group
        rows, totals = group.rows[: 3 * search.rows], start.totals[: 3 * search.rows]
        shares, costs = table.weights[rows] / table.weights[rows].sum(), table.costs[rows]

        def rules_at(totals: Points, unit: float) -> Rules:
            def risks(totals: Points) -> Floats:
                return self._score.probabilities(totals, unit) @ evidence.regrets

            return Rules(totals, shares, costs, _RULE_COST * search.stage_cost, risks)

        steps, rules = list[Priced](), rules_at(totals, start.unit)
        chains, earlier = [_ruled(steps, [], rules)], list[Rules]()
        for stage in stages_from(evidence, self._score, start, search):
            codes = stage.column.codes(table.values[rows, evidence.tariff.moves[stage.move].column])
            steps.append((stage, table.prices(stage.move, rows, group.done), codes >= 0))
            totals, group = stage.added(totals, codes), evidence.after(group, stage.move)
            rules = rules_at(totals, stage.unit)
            chains += [
                _ruled(way, earlier, rules) for way in (steps, *self._in_rounds(steps, start.group, rows))
            ]
            earlier.append(rules)
            if self.clock.expired():
                break
        return min(chains, key=lambda chain: chain.charged(search.stage_cost))

    def _in_rounds(self, steps: Sequence[Priced], group: Group, rows: Indices) -> Iterator[list[Priced]]:
        """Yield the same stages with slow tests in rounds: so many at a time, or so many first."""
        evidence, tariff = self.evidence, self.evidence.tariff
        tests = dict.fromkeys(tariff.moves[stage.move].test for stage, _, _ in steps)
        slow = [test for test in tests if tariff.delays[test] and not group.done[test]]
        ways = [range(0, len(slow), size) for size in _ROUND_SIZES] + [
            (0, size) for size in (1, *_ROUND_SIZES)
        ]
        for starts in dict.fromkeys(tuple(n for n in way if n < len(slow)) for way in ways if len(slow) > 1):
            rounds = {slow[first]: slow[first:end] for first, end in pairwise([*starts, len(slow)])}
            here, priced = group, []
            for stage, _, present in steps:
                round = evidence.together(here, stage.move, rounds.get(tariff.moves[stage.move].test, ()))
                prices = evidence.model.prices(stage.move, rows, here.done, round)
                priced.append((stage._replace(round=round), prices, present))
                here = evidence.after(here, stage.move, round)
            yield priced

    def _paid(
        self, stages: Sequence[Stage], table: CaseTable, rows: Indices, totals: Points, done: Bools
    ) -> Floats:
        """Return each row's cost if a stage without a result, or that the costs rule out, is skipped."""
        tariff, costs, going = self.evidence.tariff, np.zeros(len(rows)), np.arange(len(rows))
        for stage in stages[:-1]:
            test, column = tariff.moves[stage.move]
            if tariff.allows(done, stage.round or [test]):
                codes = stage.column.codes(table.values[rows[going], column])
                costs[going] += table.prices(stage.move, rows[going], done, stage.round)
                totals, done = stage.added(totals, codes), done | tariff.mask([test, *stage.round])
                rules = stage.rules(totals)
                stops = (rules != GO_ON) & (codes >= 0)
                costs[going[stops]] += table.costs[rows[going[stops]], stage.verdicts[rules[stops]]]
                going, totals = going[~stops], totals[~stops]
        costs[going] += table.costs[rows[going], stages[-1].verdicts[stages[-1].rules(totals)]]
        return costs

    def _finished(self, stages: list[Stage], start: Start, chance: float, first: int) -> list[Stage]:
        """Return the stages numbered from `first`, followed by the chains that stand in for their tests.

        The less `chance` that a chain is needed, the more each of its stages must save.
        """
        done, spares = list[Stage](), list[Stage]()
        for position, stage in enumerate(stages):
            spare, after = None, first + position + 1
            if stage.move != LEAF:
                column, gap = self.evidence.tariff.moves[stage.move].column, stage.points[MISSING]
                group = self.evidence.lacking(start.group, stage.move, stage.round)
                without = Start(group, start.totals + gap, start.real + gap, start.unit)
                rare = chance * self.evidence.absence(column)
                if spare := self._spare(stages[position + 1 :], without, rare):
                    after = first + len(stages) + len(spares)
                    spares += self._finished(spare, without, rare, after)
            stage, start = self._passed(stage._replace(unavailable=after), start, skipping=not spare)
            done.append(stage)
        return done + spares

    def _passed(self, stage: Stage, start: Start, skipping: bool) -> tuple[Stage, Start]:
        """Return a stage with its figures, less the rules that stop no real case, and who goes on."""
        evidence, group, ways = self.evidence, start.group, len(stage.verdicts)
        figures, going, tested = list[Floats](), [], stage.move != LEAF
        for table, rows, totals in (
            (evidence.real, group.real, start.real),
            (evidence.model, group.rows, start.totals),
        ):
            codes = np.zeros(len(rows), np.int8)
            if tested:
                codes = stage.column.codes(table.values[rows, evidence.tariff.moves[stage.move].column])
            totals, present = stage.added(totals, codes), codes >= 0
            rules = np.where(present, stage.rules(totals), GO_ON)
            if tested and not figures:
                borne_out = [evidence.supports(rows[rules == rule]) for rule in range(ways - 1)]
                stage = stage._replace(margins=np.where(borne_out, stage.margins, NEVER))
            figures.append(sum_by(rules[present] % ways, table.counts[rows[present]], ways))
            goes = (rules == GO_ON) & (present | skipping)
            going.append((rows[goes], totals[goes]))
        (real, real_totals), (rows, totals) = going
        group = (evidence.after(group, stage.move, stage.round) if tested else group)._replace(
            rows=rows, real=real
        )
        stage = stage._replace(counts=figures[0], masses=figures[1] / evidence.mass)
        return stage, Start(group, totals, real_totals, stage.unit)

    def _spare(self, rest: list[Stage], start: Start, chance: float) -> list[Stage] | None:
        """Return a chain for cases that must do without a test, if it beats going on with the `rest`."""
        table, group, rows = self.evidence.model, start.group, start.group.rows[: 3 * _FEW_ROWS]
        if not len(rows) or not self.evidence.supports(group.real):
            return None
        stage_cost = self._stage_cost * self.evidence.mass / (4 * chance * table.weights[group.rows].sum())
        costs = self._paid(rest, table, rows, start.totals[: len(rows)], group.done)
        if (skipping := np.average(costs, weights=table.weights[rows])) <= stage_cost:
            return None
        chain = self._chain(start, ChainSearch(stage_cost, _MOST_SPARE_STAGES, _FEW_ROWS, 0.5))
        return chain.stages if chain.charged(stage_cost) + stage_cost / 2 < skipping else None


def _ruled(steps: Sequence[Priced], earlier: Sequence[Rules], last: Rules) -> Chain:
    """Set a chain's rules by backward induction."""
    margins, verdicts, ahead = last.deciding()
    deciding = bare_stage(LEAF, Column(""), np.zeros((2, len(margins)), np.int64), 0.0)
    stages = [deciding._replace(margins=margins, verdicts=verdicts)]
    for position, (stage, prices, present) in reversed(list(enumerate(steps))):
        if position < len(earlier):  # the last test's rules are those of the stage that decides
            margins, verdicts, ahead = earlier[position].stopping(ahead, present)
            stage = stage._replace(margins=margins, verdicts=verdicts)
        stages, ahead = [stage, *stages], ahead + prices
    return Chain(stages, float(last.shares @ ahead))

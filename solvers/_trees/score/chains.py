"""Planning a score: how many stages, when to stop, and what to do without one of the tests.

Points come from a logistic regression on the totals so far and the new result, and the totals at which to
stop from backward induction.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pomdpcls._base import Clock, tuned
from pomdpcls._base.arrays import Bools, Floats, Indices, sum_by
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.stages import GO_ON, NEVER, Points, Score, Stage
from pomdpcls._tables.bins import MISSING
from pomdpcls.solvers._trees.evidence import CaseTable, Evidence, Group
from pomdpcls.solvers._trees.score.rules import Rules
from pomdpcls.solvers._trees.score.stages import (
    ChainSearch,
    StageSearch,
    Start,
    bare_stage,
    past,
    prices_of,
    results_at,
    spent_columns,
)

Priced = tuple[Stage, Floats, Bools]  # a stage, what each row pays for it, and who has any result


class Chain(NamedTuple):
    """Stages that follow each other. The last only decides."""

    stages: list[Stage]
    cost: float  # per case

    def charged(self, stage_cost: float) -> float:
        """Return the cost with a charge for each stage."""
        return self.cost + stage_cost * (len(self.stages) - 1)


class ScorePlanner:
    """Plans scores on one body of evidence, on which a case costs about `rough_cost`."""

    def __init__(self, evidence: Evidence, clock: Clock, rough_cost: float) -> None:
        self.evidence, self.clock = evidence, clock
        self._stage_cost = rough_cost * tuned.STAGE_COST
        # Classes are weighed by what is at stake, so that the highest total is the cheapest verdict.
        prior = evidence.model.counts.sum(axis=0) / evidence.mass
        logs = np.log(evidence.stakes * prior + 1e-12)
        start = np.round((logs - logs[prior.argmax()]) / tuned.UNIT).astype(np.int64)
        self._score = Score(start, prior, -np.log(evidence.stakes), ())

    def main(self, group: Group, quick: bool = False) -> Chain:
        """Return the best chain for cases that have had no test."""
        start, rows = self._start(group), tuned.FEW_ROWS if quick else tuned.SCORE_ROWS
        search = ChainSearch(self._stage_cost, tuned.MOST_STAGES, rows, 1.0)
        chains = [self._chain(start, search)]
        if not quick and np.ptp(self.evidence.tariff.base) and not self.clock.expired():
            chains.append(self._chain(start, search._replace(thrift=0.5)))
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
        return Start(group, totals, real, tuned.UNIT)

    def _chain(self, start: Start, search: ChainSearch) -> Chain:
        """Fit stages from first to last. Then, for each length of chain, set rules from last to first."""
        evidence, table, group = self.evidence, self.evidence.model, start.group
        rows, totals = group.rows[: 3 * search.rows], start.totals[: 3 * search.rows]
        shares, costs = table.weights[rows] / table.weights[rows].sum(), table.costs[rows]

        def rules_at(totals: Points, unit: float) -> Rules:
            def risks(totals: Points) -> Floats:
                return self._score.probabilities(totals, unit) @ evidence.regrets

            return Rules(totals, shares, costs, tuned.RULE_COST * search.stage_cost, risks, directed)

        directed = np.flatnonzero(evidence.directions[:, : totals.shape[1]].any(axis=0)).tolist()
        steps, rules = list[Priced](), list[Rules]()
        chains = [_ruled(steps, [rules_at(totals, start.unit)])]
        for stage in StageSearch(evidence, self._score, start, search):
            totals, heard = stage.added(totals, results_at(evidence, stage, table, rows))
            steps.append((stage, prices_of(stage, table, rows, group.done), heard))
            group = past(evidence, group, stage)
            rules.append(rules_at(totals, stage.unit))
            chains.append(_ruled(steps, rules))
            for ends in _ways_to_order(evidence.tariff, [stage for stage, _, _ in steps]):
                if rounds := self._in_rounds(steps, ends, start.group, rows):
                    chains.append(_ruled(rounds, [rules[end - 1] for end in ends]))
            if self.clock.expired():
                break
        return min(chains, key=lambda chain: chain.charged(search.stage_cost))

    def _in_rounds(
        self, steps: Sequence[Priced], ends: Sequence[int], group: Group, rows: Indices
    ) -> list[Priced]:
        """Return the steps up to each of the `ends` as one, or nothing if the costs do not allow that."""
        evidence, tariff, rounds = self.evidence, self.evidence.tariff, list[Priced]()
        for first, end in pairwise([0, *ends]):
            stages, _, heard = zip(*steps[first:end], strict=True)
            stage = stages[-1].reading([reading for stage in stages for reading in stage.readings])
            if len(stages) > 1:
                stage = stage._replace(round=tuple(sorted(tariff.moves[own.move].test for own in stages)))
                if not tariff.allows(group.done, stage.round):
                    return []
            rounds.append((stage, prices_of(stage, evidence.model, rows, group.done), np.any(heard, axis=0)))
            group = past(evidence, group, stage)
        return rounds

    def _paid(
        self, stages: Sequence[Stage], table: CaseTable, rows: Indices, totals: Points, done: Bools
    ) -> Floats:
        """Return each row's cost if a stage without a result, or that the costs rule out, is skipped."""
        tariff, costs, going = self.evidence.tariff, np.zeros(len(rows)), np.arange(len(rows))
        for stage in stages[:-1]:
            if tariff.allows(done, tests := stage.tests(tariff)):
                costs[going] += prices_of(stage, table, rows[going], done)
                totals, heard = stage.added(totals, results_at(self.evidence, stage, table, rows[going]))
                rules, done = stage.rules(totals), done | tariff.mask(tests)
                stops = (rules != GO_ON) & heard
                costs[going[stops]] += table.costs[rows[going[stops]], stage.verdicts[rules[stops]]]
                going, totals = going[~stops], totals[~stops]
        costs[going] += table.costs[rows[going], stages[-1].verdicts[stages[-1].rules(totals)]]
        return costs

    def _finished(self, stages: list[Stage], start: Start, chance: float, first: int) -> list[Stage]:
        """Return the stages numbered from `first`, followed by the chains that stand in for their tests.

        The less `chance` that a chain is needed, the more each of its stages must save.
        """
        evidence, done, spares = self.evidence, list[Stage](), list[Stage]()
        for position, stage in enumerate(stages):
            spare, after = None, first + position + 1
            if readings := stage.readings:
                gap = sum(reading.points[MISSING] for reading in readings)
                group = start.group._replace(barred=start.group.barred | spent_columns(evidence, stage))
                without = Start(group, start.totals + gap, start.real + gap, start.unit)
                rare = chance * min(evidence.absence(evidence.tariff.moves[r.move].column) for r in readings)
                if spare := self._spare(stages[position + 1 :], without, rare):
                    after = first + len(stages) + len(spares)
                    spares += self._finished(spare, without, rare, after)
            stage, start = self._passed(stage._replace(unavailable=after), start, skipping=not spare)
            done.append(stage)
        return done + spares

    def _passed(self, stage: Stage, start: Start, skipping: bool) -> tuple[Stage, Start]:
        """Return a stage with its figures, less the rules that stop no real case, and who goes on."""
        evidence, group, ways = self.evidence, start.group, len(stage.verdicts)
        figures, going = list[Floats](), []
        for table, rows, totals in (
            (evidence.real, group.real, start.real),
            (evidence.model, group.rows, start.totals),
        ):
            totals, heard = stage.added(totals, results_at(evidence, stage, table, rows))
            rules = np.where(heard, stage.rules(totals), GO_ON)
            if stage.readings and not figures:
                borne_out = [evidence.supports(rows[rules == rule]) for rule in range(ways - 1)]
                stage = stage._replace(margins=np.where(borne_out, stage.margins, NEVER))
            figures.append(sum_by(rules[heard] % ways, table.counts[rows[heard]], ways))
            goes = (rules == GO_ON) & (heard | skipping)
            going.append((rows[goes], totals[goes]))
        (real, real_totals), (rows, totals) = going
        counts, modelled = figures
        mixes = modelled + 1e-9 * counts  # where none of the model's cases goes, the real ones
        masses = mixes * (evidence.shares(counts) / np.maximum(mixes.sum(axis=1), 1e-300))[:, None]
        group = past(evidence, group, stage)._replace(rows=rows, real=real)
        return stage._replace(counts=counts, masses=masses), Start(group, totals, real_totals, stage.unit)

    def _spare(self, rest: list[Stage], start: Start, chance: float) -> list[Stage] | None:
        """Return a chain for cases that must do without a test, if it beats going on with the `rest`."""
        table, group, rows = self.evidence.model, start.group, start.group.rows[: 3 * tuned.FEW_ROWS]
        if not len(rows) or not self.evidence.supports(group.real):
            return None
        stage_cost = self._stage_cost * self.evidence.mass / (4 * chance * table.weights[group.rows].sum())
        costs = self._paid(rest, table, rows, start.totals[: len(rows)], group.done)
        if (skipping := np.average(costs, weights=table.weights[rows])) <= stage_cost:
            return None
        chain = self._chain(start, ChainSearch(stage_cost, tuned.MOST_SPARE_STAGES, tuned.FEW_ROWS, 0.5))
        return chain.stages if chain.charged(stage_cost) + stage_cost / 2 < skipping else None


def _ways_to_order(tariff: Tariff, stages: Sequence[Stage]) -> Iterator[list[int]]:
    """Yield where the rounds end, if so many slow tests are ordered at a time, or so many first.

    A quick test between two slow ones joins their round. A look at what is known ends one.
    """
    tests = [tariff.moves[stage.move].test for stage in stages]
    slow = [position for position, test in enumerate(tests) if tariff.delays[test]]
    ways = [range(0, len(slow), size) for size in tuned.ROUND_SIZES] + [
        (0, size) for size in (1, *tuned.ROUND_SIZES)
    ]
    for starts in dict.fromkeys(tuple(n for n in way if n < len(slow)) for way in ways if len(slow) > 1):
        inside = {n for a, b in pairwise([*starts, len(slow)]) for n in range(slow[a] + 1, slow[b - 1] + 1)}
        yield [
            n for n in range(1, len(tests) + 1) if n not in inside or tariff.known[tests[n - 1 : n + 1]].any()
        ]


def _ruled(steps: Sequence[Priced], rules: Sequence[Rules]) -> Chain:
    """Set a chain's rules by backward induction. Those after its last step make a stage that only decides."""
    margins, verdicts, ahead = rules[-1].deciding()
    stages = [bare_stage(len(margins))._replace(margins=margins, verdicts=verdicts)]
    for position, (stage, prices, heard) in reversed(list(enumerate(steps))):
        if position < len(steps) - 1:
            margins, verdicts, ahead = rules[position].stopping(ahead, heard)
            stage = stage._replace(margins=margins, verdicts=verdicts)
        stages, ahead = [stage, *stages], ahead + prices
    return Chain(stages, float(rules[-1].shares @ ahead))

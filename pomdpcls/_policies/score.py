"""Policies that are staged scores: results add points, and after each the totals say decide or go on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Codes, Floats, Indices
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.stepper import Ending, State, Stepper, Values
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.bins import MISSING, Column

NEVER = 2**30  # a margin that no total reaches
GO_ON = -1
MOST_CLASSES = 16

Points = NDArray[np.int64]  # whole numbers, with the classes on the last axis


class Stage(NamedTuple):
    """A test with its points, and the rules that follow. Whoever they do not stop goes to the next stage.

    A stage without a test ends a chain of stages: it only decides.
    """

    move: int  # index into the tariff's moves, or LEAF
    column: Column  # the stage's own results
    points: Points  # (results + 1, classes); the last row is for an unavailable test
    unit: float  # what a point is worth after this stage, in log odds
    margins: Points  # (classes,) the lead over all other classes that stops the testing
    verdicts: Indices  # (classes + 1,) the verdict when each class has its lead, and then when none has
    unavailable: int  # the stage that follows if the test is unavailable
    masses: Floats  # (classes + 1, classes) the model's share of all cases, by rule as in `verdicts`
    counts: Floats  # (classes + 1, classes) the real cases
    round: tuple[int, ...] = ()  # the tests that are ordered together here, its own among them

    def added(self, totals: Points, codes: Codes) -> Points:
        """Return the totals (rows, classes) after these results. An unseen one counts as unavailable."""
        return totals + self.points[np.maximum(codes, MISSING)]

    def rules(self, totals: Points, ranked: Indices | None = None) -> Indices:
        """Return the class whose rule stops each row, or GO_ON. Classes win ties as `ranked`, or in turn."""
        leaders, margins = leads(totals if ranked is None else totals[:, ranked])
        leaders = leaders if ranked is None else ranked[leaders]
        return np.where(margins >= self.margins[leaders], leaders, GO_ON)


class Score(NamedTuple):
    """The main chain of stages, and after it the chains that stand in for unavailable tests."""

    start: Points  # (classes,) the totals before any test
    prior: Floats  # (classes,) the probabilities then
    offsets: Floats  # (classes,) log-probabilities at equal totals, where the verdicts cost about the same
    stages: tuple[Stage, ...]

    def probabilities(self, totals: Points, unit: float) -> Floats:
        """Return the class probabilities that totals stand for."""
        logs = unit * totals + self.offsets
        odds = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)


def leads(totals: Points) -> tuple[Indices, Points]:
    """Return each row's highest class, the first on a tie, and its lead over the next."""
    ranked = np.sort(totals, axis=1)
    return totals.argmax(axis=1), ranked[:, -1] - ranked[:, -2]


class Tally(NamedTuple):
    """Where a case stands in a score."""

    stage: int
    totals: Points  # (classes,)
    verdict: int = GO_ON


class ScoreStepper(Stepper):
    """A policy that follows a staged score. A test that the costs rule out counts as unavailable."""

    def __init__(self, tariff: Tariff, fallback: Fallback, score: Score) -> None:
        super().__init__(tariff, fallback)
        self.score = score

    @property
    def ranked(self) -> Indices:
        """The classes in the order in which they win ties."""
        return self.fallback.ranked[: len(self.tariff.classes)]

    @property
    def rarer(self) -> int | None:
        """The class for which a single total speaks, if there are two."""
        return 1 - int(self.score.prior.argmax()) if len(self.tariff.classes) == 2 else None

    def start(self) -> State:
        return State(Tally(0, self.score.start), self.score.prior)

    def column(self, state: State, move: Move) -> Column:
        return self.score.stages[self._open(state.place.stage, state.ordered)].column

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        score = self.score
        totals, probabilities = np.tile(score.start, (rows, 1)), np.tile(score.prior, (rows, 1))
        pending = [(0, self.start(), np.arange(rows))]
        while pending:
            number, state, here = pending.pop()
            stage = score.stages[number := self._open(number, state.ordered)]
            if self._due(state := state._replace(place=Tally(number, score.start))):
                pending += [(number, *part) for part in self._rounds_in(state, here, values)]
                continue
            if stage.move == LEAF:
                verdicts = stage.verdicts[stage.rules(totals[here], self.ranked)]
            else:
                move = self.tariff.moves[stage.move]
                codes = stage.column.codes(values(move.column, here))
                after = self._after(stage, totals[here], probabilities[here], codes)
                totals[here], probabilities[here], verdicts = after
                for kind in np.unique(np.minimum(codes[verdicts == GO_ON], 0)).tolist():
                    going = here[(verdicts == GO_ON) & (np.minimum(codes, 0) == kind)]
                    pending.append(
                        (stage.unavailable if kind else number + 1, self._paid(state, move, kind), going)
                    )
                state = self._paid(state, move, 0)
            for verdict in np.unique(verdicts[verdicts != GO_ON]).tolist():
                ended = here[verdicts == verdict]
                yield Ending(ended, state._replace(probabilities=probabilities[ended]), verdict)

    def telling_gaps(self) -> set[int]:
        return {self.tariff.moves[s.move].column for s in self.score.stages if s.points[MISSING].any()}

    def planned_moves(self) -> set[Move]:
        return {self.tariff.moves[stage.move] for stage in self.score.stages if stage.move != LEAF}

    def _round(self, state: State) -> tuple[int, ...]:
        number, _, verdict = state.place
        return self.score.stages[self._open(number, state.ordered)].round if verdict == GO_ON else ()

    def _planned(self, state: State) -> Move | int:
        number, totals, verdict = state.place
        if verdict != GO_ON:
            return int(verdict)
        stage = self.score.stages[self._open(number, state.ordered)]
        if stage.move == LEAF:
            return int(stage.verdicts[stage.rules(totals[None], self.ranked)[0]])
        return self.tariff.moves[stage.move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[Tally, Floats]:
        stage = self.score.stages[number := self._open(state.place.stage, state.ordered)]
        after = self._after(stage, state.place.totals[None], state.probabilities[None], np.array([code]))
        totals, probabilities, verdict = (part[0] for part in after)
        return Tally(number + 1 if code >= 0 else stage.unavailable, totals, verdict), probabilities

    def _after(
        self, stage: Stage, totals: Points, probabilities: Floats, codes: Codes
    ) -> tuple[Points, Floats, Indices]:
        """Return the totals, probabilities and verdicts after a stage. No result means no verdict yet."""
        totals, told = stage.added(totals, codes), (codes >= 0) | stage.points[MISSING].any()
        probabilities = np.where(told[:, None], self.score.probabilities(totals, stage.unit), probabilities)
        rules = stage.rules(totals, self.ranked)
        return totals, probabilities, np.where((codes < 0) | (rules == GO_ON), GO_ON, stage.verdicts[rules])

    def _open(self, number: int, ordered: tuple[int, ...]) -> int:
        """Return the first stage from this one on whose tests may be ordered."""
        while (stage := self.score.stages[number]).move != LEAF and not self._allowed(
            stage.round or [self.tariff.move_tests[stage.move]], ordered
        ):
            number = stage.unavailable
        return number

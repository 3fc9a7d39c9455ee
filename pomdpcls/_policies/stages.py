"""A staged score: results add points, and after each stage the totals say decide or go on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pomdpcls._base.arrays import Bools, Codes, Floats, Indices
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.tree import LEAF
from pomdpcls._tables.bins import MISSING, Column

NEVER = 2**30  # a margin that no total reaches
GO_ON = -1
MOST_CLASSES = 16

Points = NDArray[np.int64]  # whole numbers, with the classes on the last axis


class Reading(NamedTuple):
    """One column's points."""

    move: int  # index into the tariff's moves
    column: Column  # its own bands
    points: Points  # (results + 1, classes); the last row is for having no result

    def added(self, totals: Points, codes: Codes) -> Points:
        """Return the totals (rows, classes) after these results. An unseen one counts as no result."""
        return totals + self.points[np.maximum(codes, MISSING)]


class Stage(NamedTuple):
    """Results that are paid for together, with their points, and the rules that follow them all.

    Whoever the rules do not stop goes to the next stage. With no result at all, the stage is unavailable.
    A stage without a test ends a chain of stages: it only decides.
    """

    move: int  # these three are its first reading, or LEAF and blanks
    column: Column
    points: Points
    unit: float  # what a point is worth after this stage, in log odds
    margins: Points  # (classes,) the lead over all other classes that stops the testing
    verdicts: Indices  # (classes + 1,) the verdict when each class has its lead, and then when none has
    unavailable: int  # the stage that follows if the test is unavailable
    masses: Floats  # (classes + 1, classes) the model's share of all cases, by rule as in `verdicts`
    counts: Floats  # (classes + 1, classes) the real cases
    round: tuple[int, ...] = ()  # the tests that are ordered together here, its own among them
    more: tuple[Reading, ...] = ()

    @property
    def readings(self) -> tuple[Reading, ...]:
        """All that it reads, in order."""
        return () if self.move == LEAF else (Reading(self.move, self.column, self.points), *self.more)

    @property
    def gaps_tell(self) -> bool:
        """Whether having no result has points."""
        return any(reading.points[MISSING].any() for reading in self.readings)

    def tests(self, tariff: Tariff) -> tuple[int, ...]:
        """Return the tests that it orders."""
        return self.round or tuple(tariff.moves[reading.move].test for reading in self.readings[:1])

    def reading(self, readings: Sequence[Reading]) -> "Stage":
        """Return the stage with other readings, in the order of the price list."""
        readings = sorted(readings, key=lambda reading: reading.move)
        return self._replace(**readings[0]._asdict(), more=tuple(readings[1:])) if readings else self

    def added(self, totals: Points, codes: Sequence[Codes]) -> tuple[Points, Bools]:
        """Return the totals after each reading's results, and the rows to which the rules apply."""
        heard = np.full(len(totals), self.move == LEAF)
        for reading, own in zip(self.readings, codes, strict=True):
            totals, heard = reading.added(totals, own), heard | (own >= 0)
        return totals, heard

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
    read: int = 0  # of the stage's readings
    heard: bool = False  # whether any of those had a result

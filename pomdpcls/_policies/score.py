"""Policies that are staged scores."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np

from pomdpcls._base.arrays import Bools, Floats, Indices
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.score_steps import ScoreSteps
from pomdpcls._policies.stages import GO_ON, NEVER, Points, Reading, Score, Stage, Tally
from pomdpcls._policies.stepper import Ending, Packed, Renumbering, State, Stepper, Values, by_presence
from pomdpcls._policies.tree import LEAF, stored_rounds
from pomdpcls._tables.bins import MISSING, Column
from pomdpcls._tables.stored import pack_columns, unpack_columns

_BY_STAGE = ("unit", "margins", "verdicts", "unavailable", "masses", "counts")


class ScoreStepper(Stepper):
    """A policy that follows a staged score. A test that the costs rule out counts as unavailable."""

    own_bins = True

    def __init__(self, tariff: Tariff, fallback: Fallback, score: Score) -> None:
        super().__init__(tariff, fallback)
        self.score = score

    def steps(self) -> ScoreSteps:
        return ScoreSteps(self, self.score, self.ranked.tolist())

    def pack(self) -> Packed:
        """The readings stand one after another, with a blank for a stage that only decides."""
        score = self.score
        fields = dict(zip(Stage._fields, zip(*score.stages, strict=True), strict=True))
        readings = [reading for stage in score.stages for reading in (stage[:3], *stage.more)]
        (moves, columns, points), rounds = zip(*readings, strict=True), fields["round"]
        arrays: dict[str, Any] = {"start": score.start, "prior": score.prior, "offsets": score.offsets}
        arrays |= {"rounds": np.array([self.tariff.mask(tests) for tests in rounds])} if any(rounds) else {}
        arrays |= {"move": np.array(moves), "points": np.concatenate(points)}
        arrays |= {name: np.array(fields[name]) for name in _BY_STAGE}
        if any(fields["more"]):
            arrays["readings"] = np.array([1 + len(more) for more in fields["more"]])
        version = 5 if "readings" in arrays else 3 if any(rounds) else 2
        return Packed({"results": pack_columns(columns)}, arrays, version)

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        readings, classes = _stored_readings(stored, tariff), len(tariff.classes)
        moves, count = np.array([own[0].move for own in readings]), len(readings)
        unavailable = stored.integers("unavailable", (count,), 0, count + 1)
        onward = (np.arange(count) < unavailable) & (unavailable < count)
        require(((moves == LEAF) | onward).all(), "the score has a loop or no end")
        rounds = stored_rounds(stored, tariff, moves)
        fields = (
            *zip(*(own[0] for own in readings), strict=True),
            stored.floats("unit", (count,), 0.0, 1e100).tolist(),
            stored.integers("margins", (count, classes), 0, NEVER + 1),
            stored.integers("verdicts", (count, classes + 1), 0, len(tariff.verdicts)),
            unavailable.tolist(),
            stored.probabilities("masses", (count, classes + 1, classes), axis=None),
            stored.floats("counts", (count, classes + 1, classes), 0.0),
            [()] * count if rounds is None else [tuple(np.flatnonzero(tests).tolist()) for tests in rounds],
            [tuple(own[1:]) for own in readings],
        )
        start, prior = (
            stored.integers("start", (classes,), -NEVER, NEVER),
            stored.probabilities("prior", (classes,)),
        )
        stages = tuple(map(Stage._make, zip(*fields, strict=True)))
        for stage in stages:
            tests = tariff.bought([tariff.moves[reading.move].test for reading in stage.more])
            require({*tests} <= {*stage.tests(tariff)}, "a stage reads a test that it does not order")
        return cls(tariff, fallback, Score(start, prior, stored.floats("offsets", (classes,)), stages))

    def renumbered(self, back: Renumbering, tariff: Tariff, fallback: Fallback) -> Self:
        classes, rules = back.classes, np.append(back.classes, -1)

        def renumbered(move: int, bands: Column, points: Points) -> Reading:
            column = tariff.moves[move].column
            points = points[np.ix_(back.slots(column, len(points)), classes)]
            return Reading(move, tariff.columns[column] if bands.categories else bands, points)

        stages = (
            stage.reading([renumbered(*reading) for reading in stage.readings])._replace(
                margins=stage.margins[classes],
                verdicts=back.verdicts[stage.verdicts[rules]],
                masses=stage.masses[np.ix_(rules, classes)],
                counts=stage.counts[np.ix_(rules, classes)],
            )
            for stage in self.score.stages
        )
        by_class = (part[classes] for part in self.score[:3])
        return type(self)(tariff, fallback, Score._make([*by_class, tuple(stages)]))

    @property
    def ranked(self) -> Indices:
        """The classes in the order in which they win ties."""
        return self.fallback.ranked[: len(self.tariff.classes)]

    def start(self) -> State:
        return State(Tally(0, self.score.start), self.score.prior)

    def column(self, state: State, move: Move) -> Column:
        return self._stage(state)[1].readings[state.place.read].column

    def endings(self, rows: int, values: Values) -> Iterator[Ending]:
        score = self.score
        totals, probabilities = np.tile(score.start, (rows, 1)), np.tile(score.prior, (rows, 1))
        waiting: list[dict[tuple[Any, ...], list[Indices]]] = [{} for _ in score.stages]  # by their history
        waiting[0][()] = [np.arange(rows)]
        for number, stage in enumerate(score.stages):
            for history, parts in waiting[number].items():
                arrived = State(Tally(number, score.start), score.prior, *history)
                if self._stage(arrived)[0] != number:
                    waiting[stage.unavailable].setdefault(history, []).extend(parts)
                    continue
                for state, here in self._billed(arrived, np.concatenate(parts), values):
                    columns = (self.tariff.moves[reading.move].column for reading in stage.readings)
                    codes = [
                        r.column.codes(values(c, here)) for r, c in zip(stage.readings, columns, strict=True)
                    ]
                    totals[here], heard = stage.added(totals[here], codes)
                    probabilities[here], verdicts = self._after(
                        stage, totals[here], probabilities[here], heard
                    )
                    for onward, going in ((number + 1, heard), (stage.unavailable, ~heard)):
                        if len(on := here[going & (verdicts == GO_ON)]):
                            waiting[onward].setdefault(state[2:], []).append(on)
                    for verdict in np.unique(verdicts[verdicts != GO_ON]).tolist():
                        ended = here[verdicts == verdict]
                        yield Ending(ended, state._replace(probabilities=probabilities[ended]), verdict)

    def telling_gaps(self) -> set[int]:
        return {self.tariff.moves[r.move].column for r in self._readings() if r.points[MISSING].any()}

    def planned_moves(self) -> set[Move]:
        return {self.tariff.moves[reading.move] for reading in self._readings()}

    def _readings(self) -> Iterator[Reading]:
        return (reading for stage in self.score.stages for reading in stage.readings)

    def _billed(self, state: State, rows: Indices, values: Values) -> list[tuple[State, Indices]]:
        """Divide cases by what they are charged for the stage at which they stand."""
        groups = list(self._rounds_in(state, rows, values))
        for reading in self.score.stages[state.place.stage].readings:
            move, alike = self.tariff.moves[reading.move], dict[tuple[Any, ...], list[Indices]]()
            for before, here in groups:
                for code, part in by_presence(values(move.column, here), here):
                    alike.setdefault(self._paid(before, move, code)[2:], []).append(part)
            groups = [
                (State(*state[:2], *history), np.concatenate(parts)) for history, parts in alike.items()
            ]
        return groups

    def _round(self, state: State) -> tuple[int, ...]:
        return self._stage(state)[1].round if state.place.verdict == GO_ON else ()

    def _planned(self, state: State) -> Move | int:
        if state.place.verdict != GO_ON:
            return int(state.place.verdict)
        if (stage := self._stage(state)[1]).move == LEAF:
            return int(stage.verdicts[stage.rules(state.place.totals[None], self.ranked)[0]])
        return self.tariff.moves[stage.readings[state.place.read].move]

    def _advance(self, state: State, move: Move, code: int) -> tuple[Tally, Floats]:
        (number, stage), tally = self._stage(state), state.place
        totals = stage.readings[tally.read].added(tally.totals[None], np.array([code]))
        heard = tally.heard or code >= 0
        if tally.read < len(stage.more):
            return Tally(number, totals[0], GO_ON, tally.read + 1, heard), state.probabilities
        probabilities, verdicts = self._after(stage, totals, state.probabilities[None], np.array([heard]))
        return Tally(number + 1 if heard else stage.unavailable, totals[0], verdicts[0]), probabilities[0]

    def _after(
        self, stage: Stage, totals: Points, probabilities: Floats, heard: Bools
    ) -> tuple[Floats, Indices]:
        """Return the probabilities and verdicts after a stage. No result means no verdict yet."""
        rules = stage.rules(totals, self.ranked)
        if stage.move == LEAF:
            return probabilities, stage.verdicts[rules]
        told = (heard | stage.gaps_tell)[:, None]
        probabilities = np.where(told, self.score.probabilities(totals, stage.unit), probabilities)
        return probabilities, np.where(heard & (rules != GO_ON), stage.verdicts[rules], GO_ON)

    def _stage(self, state: State) -> tuple[int, Stage]:
        """Return the stage that a case has begun, or else the first whose tests may be ordered."""
        number, stages = state.place.stage, self.score.stages
        while (tests := stages[number].tests(self.tariff)) and not (
            state.place.read or self._allowed(tests, state.ordered)
        ):
            number = stages[number].unavailable
        return number, stages[number]


def _stored_readings(stored: Stored, tariff: Tariff) -> list[list[Reading]]:
    """Return each stage's readings, or its blank."""
    columns = unpack_columns(stored.content["results"])
    ends = np.cumsum([column.size + 1 for column in columns])
    moves = stored.integers("move", (len(columns),), LEAF, len(tariff.moves)).tolist()
    for move, column in zip(moves, columns, strict=True):
        own = column if move == LEAF else tariff.columns[tariff.moves[move].column]
        require((own.name, own.categories) == (column.name, column.categories), "a stage has other results")
    points = np.split(stored.integers("points", (ends[-1], len(tariff.classes)), -NEVER, NEVER), ends[:-1])
    readings, sizes = list(map(Reading, moves, columns, points)), np.ones(len(moves), np.int64)
    if "readings" in stored.arrays:
        sizes = stored.integers("readings", (None,), 1, len(moves) + 1)
    require(sizes.sum() == len(moves), "the stages and their readings do not match")
    stages = [readings[first:end] for first, end in pairwise([0, *sizes.cumsum()])]
    require(all(len(own) == 1 or LEAF not in [r.move for r in own] for own in stages), "a reading is blank")
    return stages

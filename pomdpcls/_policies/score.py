"""Policies that are staged scores."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from pomdpcls._base.arrays import Codes, Floats, Indices
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.score_steps import ScoreSteps
from pomdpcls._policies.stages import GO_ON, NEVER, Points, Score, Stage, Tally
from pomdpcls._policies.stepper import Ending, Packed, Renumbering, State, Stepper, Values
from pomdpcls._policies.tree import LEAF, stored_rounds
from pomdpcls._tables.bins import MISSING, Column
from pomdpcls._tables.stored import pack_columns, unpack_columns


class ScoreStepper(Stepper):
    """A policy that follows a staged score. A test that the costs rule out counts as unavailable."""

    own_bins = True

    def __init__(self, tariff: Tariff, fallback: Fallback, score: Score) -> None:
        super().__init__(tariff, fallback)
        self.score = score

    def steps(self) -> ScoreSteps:
        return ScoreSteps(self, self.score, self.ranked.tolist())

    def pack(self) -> Packed:
        """Each stage's rows of points follow those of the one before."""
        score = self.score
        fields = dict(zip(Stage._fields, zip(*score.stages, strict=True), strict=True))
        columns, points, rounds = (fields.pop(name) for name in ("column", "points", "round"))
        arrays: dict[str, Any] = {"start": score.start, "prior": score.prior, "offsets": score.offsets}
        arrays |= {"rounds": np.array([self.tariff.mask(tests) for tests in rounds])} if any(rounds) else {}
        arrays |= {name: np.array(parts) for name, parts in fields.items()} | {
            "points": np.concatenate(points)
        }
        return Packed({"results": pack_columns(columns)}, arrays, 3 if any(rounds) else 2)

    @classmethod
    def unpack(cls, stored: Stored, tariff: Tariff, fallback: Fallback) -> Self:
        columns, classes = unpack_columns(stored.content["results"]), len(tariff.classes)
        count, ends = len(columns), np.cumsum([column.size + 1 for column in columns])
        moves = stored.integers("move", (count,), LEAF, len(tariff.moves))
        unavailable = stored.integers("unavailable", (count,), 0, count + 1)
        onward = (np.arange(count) < unavailable) & (unavailable < count)
        require(((moves == LEAF) | onward).all(), "the score has a loop or no end")
        for move, column in zip(moves, columns, strict=True):
            own = column if move == LEAF else tariff.columns[tariff.moves[move].column]
            require(
                (own.name, own.categories) == (column.name, column.categories), "a stage has other results"
            )
        rounds = stored_rounds(stored, tariff, moves)
        fields = (
            moves.tolist(),
            columns,
            np.split(stored.integers("points", (ends[-1], classes), -NEVER, NEVER), ends[:-1]),
            stored.floats("unit", (count,), 0.0, 1e100).tolist(),
            stored.integers("margins", (count, classes), 0, NEVER + 1),
            stored.integers("verdicts", (count, classes + 1), 0, len(tariff.verdicts)),
            unavailable.tolist(),
            stored.probabilities("masses", (count, classes + 1, classes), axis=None),
            stored.floats("counts", (count, classes + 1, classes), 0.0),
            [()] * count if rounds is None else [tuple(np.flatnonzero(tests).tolist()) for tests in rounds],
        )
        start, prior = (
            stored.integers("start", (classes,), -NEVER, NEVER),
            stored.probabilities("prior", (classes,)),
        )
        stages = tuple(map(Stage._make, zip(*fields, strict=True)))
        return cls(tariff, fallback, Score(start, prior, stored.floats("offsets", (classes,)), stages))

    def renumbered(self, back: Renumbering, tariff: Tariff, fallback: Fallback) -> Self:
        classes, rules, stages = back.classes, np.append(back.classes, -1), []
        for stage in self.score.stages:
            column = -1 if stage.move == LEAF else tariff.moves[stage.move].column
            stages.append(
                stage._replace(
                    column=tariff.columns[column] if stage.column.categories else stage.column,
                    points=stage.points[np.ix_(back.slots(column, len(stage.points)), classes)],
                    margins=stage.margins[classes],
                    verdicts=back.verdicts[stage.verdicts[rules]],
                    masses=stage.masses[np.ix_(rules, classes)],
                    counts=stage.counts[np.ix_(rules, classes)],
                )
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

"""A staged score as steps, one for each stage. With two classes there is one total, for the rarer."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pomdpcls._base import and_list, find, per_cent, printable
from pomdpcls._costs.features import BARS
from pomdpcls._costs.spec import verdicts_of
from pomdpcls._policies.protocol import (
    OTHERWISE,
    TOTAL,
    Figures,
    Protocol,
    Rule,
    WrittenStep,
    conditions,
    namer,
)
from pomdpcls._policies.stages import NEVER, Points, Reading, Score, Stage, Tally
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.steps import Extent, Instruction, Line, Sheet, Steps
from pomdpcls._policies.tree import LEAF
from pomdpcls._policies.wording import (
    UNLISTED,
    WHILE_KNOWN,
    condition_in_words,
    instruction,
    order_in_words,
    whose_figures,
)
from pomdpcls._policies.worth import explain_no_tests
from pomdpcls._tables.bins import MISSING, Column
from pomdpcls._tables.meaning import Meaning

_LEAST_RUN = 5  # results whose points rise evenly, and which are then told as one rule
_LAST = -1  # a stage's rule for when no class has its lead


class ScoreSteps(Steps):
    """The steps of a stepper's score, whose classes win ties as they are `ranked`."""

    def __init__(self, stepper: Stepper, score: Score, ranked: list[int]) -> None:
        self._stepper, self._tariff, self._score, self._ranked = stepper, stepper.tariff, score, ranked
        self._names = list(map(printable, self._tariff.classes))
        self._rarer = 1 - int(score.prior.argmax()) if len(ranked) == 2 else None
        self._total = TOTAL
        while find(self._total, self._tariff.costs.result_columns) is not None:
            self._total = f"running {self._total}"

    def protocol(self) -> Protocol:
        stages, reached, new_name = self._score.stages, {0}, namer(verdicts_of(self._tariff.costs))
        for number, stage in enumerate(stages):
            reached |= {number + 1, stage.unavailable} if number in reached and stage.move != LEAF else set()
        names = {number: new_name(f"stage_{number + 1}") for number in sorted(reached)}
        steps = dict[str, WrittenStep]()
        for n, name in names.items():
            ways_on = names.get(n + 1, ""), names.get(stages[n].unavailable, "")
            steps |= self._written(stages[n], name, *ways_on, new_name)
        return Protocol(steps, self._by_total(self._score.start))

    def sheet(self, extent: Extent) -> Sheet:
        states, cards, stages = {0: self._stepper.start()}, list[Line](), self._score.stages
        main = 1 + [stage.move for stage in stages].index(LEAF)  # stages; the rest are spares
        for number, (stage, absent) in enumerate(
            zip(stages[extent.shown_cards], self._absences(), strict=False)
        ):
            state = states.get(number, states[0])._replace(place=Tally(number, self._score.start))
            card, after = self._card(number, stage, state, absent)
            if stage.move != LEAF:
                states.setdefault(stage.unavailable, state)
                states[number + 1] = after
            card.spare, card.heading = number >= main, "Only when a test is unavailable" * (number == main)
            cards.append(card)
        return Sheet(cards, self._notes(cards), self._opening())

    def totals(self, place: Any) -> str:
        if self._rarer is not None:
            return f"score {self._lead(place.totals)}"
        return "scores " + ", ".join(f"{name} {n}" for name, n in zip(self._names, place.totals, strict=True))

    def _stops(self, stage: Stage) -> Iterator[tuple[int, Rule, str]]:
        """Yield each class whose lead ends the testing, with that rule and its words."""
        for leader in np.flatnonzero(stage.margins < NEVER).tolist():
            margin = int(stage.margins[leader])
            if self._rarer is None:
                rule = Rule(str(self._tariff.classes[leader]), {"by": margin})
            else:
                margin = max(margin, int(leader != self._ranked[0]))  # which wins a tie
                high = leader == self._rarer
                rule = Rule(self._total, {"at_least": margin} if high else {"at_most": -margin})
            name = self._names[leader] if self._rarer is None else "score"
            words = condition_in_words(rule, name, Meaning())
            verdict = str(self._tariff.verdicts[stage.verdicts[leader]])
            yield leader, rule._replace(then=verdict, on_total=True), words

    def _written(
        self, stage: Stage, name: str, onward: str, unavailable: str, new_name: Callable[[str], str]
    ) -> dict[str, WrittenStep]:
        """Return a stage's step. With several readings, a second has the rules, for cases with a result."""
        tariff, passed = self._tariff, self._figures(stage, _LAST)
        stops = [(rule, self._figures(stage, leader)) for leader, rule, _ in self._stops(stage)]
        if stage.move == LEAF:
            return {name: _step(stops, str(tariff.verdicts[stage.verdicts[_LAST]]), passed)}
        silent, steps = passed if stage.gaps_tell else None, {}
        if stage.more:
            if stops:
                second = new_name(f"{name}_verdict")
                steps[second], onward = _step(stops, onward, passed), second
            columns = [reading.column for reading in stage.readings]
            heard = [(_any_result(column)._replace(then=onward), passed) for column in columns]
            gaps = [(Rule(column.name, {"unavailable": True}, unavailable), silent) for column in columns]
            step = _step([*heard, *gaps], unavailable, silent)
        else:
            gaps = [(gap._replace(then=unavailable), silent) for gap in _gaps(stage.column, stage.gaps_tell)]
            step = _step([*gaps, *stops], onward, passed)._replace(
                unavailable=unavailable * (not stage.gaps_tell)
            )
        step = step._replace(
            order=tuple(tariff.tests[test] for test in stage.tests(tariff)),
            points=tuple(rule for own in stage.readings for rule in self._entries(own, alone=not stage.more)),
            ruled_out=unavailable if tariff.features & BARS else "",
        )
        return {name: step} | steps

    def _figures(self, stage: Stage, rule: int) -> Figures:
        """Return the real cases of a rule, and how the totals give the probabilities after a stage."""
        score, units = self._score, stage.unit * np.eye(len(self._names))
        if stage.move == LEAF:  # it leaves them as they were
            return Figures(score.prior, stage.counts[rule])
        names = map(str, self._tariff.classes)
        per_point = (
            dict(zip(names, units, strict=True)) if self._rarer is None else {self._total: units[self._rarer]}
        )
        return Figures(score.probabilities(0 * score.start, stage.unit), stage.counts[rule], per_point)

    def _entries(self, reading: Reading, alone: bool) -> Iterator[Rule]:
        """Yield a reading's points. Beside others, having no result must not end the step."""
        column, gap = reading.column, reading.points[MISSING]
        rows = {code: tuple(reading.points[code].tolist()) for code in range(column.size)}
        yield from (
            rule._replace(add=self._by_total(np.array(row))) for rule, row in conditions(column, rows)
        )
        if gap.any() or not alone:
            yield from (rule._replace(add=self._by_total(gap)) for rule in _gaps(column, True))

    def _absences(self) -> list[float]:
        """Return the share of cases that come to each stage and have none of its results."""
        stages, absences = self._score.stages, []
        arrivals = np.eye(len(stages) + 1)[0]
        for number, stage in enumerate(stages):
            absences.append(absent := arrivals[number] - stage.masses.sum())
            if stage.move != LEAF:
                arrivals[number + 1] += stage.masses[_LAST].sum()
                arrivals[stage.unavailable] += absent if stage.unavailable == number + 1 else arrivals[number]
        return absences

    def _title(self, stage: Stage, state: State) -> Instruction:
        tariff, stepper = self._tariff, self._stepper
        if not stage.more:
            return instruction(stepper, state, tariff.moves[stage.move])
        if tests := tariff.bought(stage.tests(tariff)):
            return Instruction("order", *order_in_words(tariff, state.ordered, tests))
        return Instruction("check", printable(and_list([r.column.name for r in stage.readings])), "known")

    def _card(self, number: int, stage: Stage, state: State, absent: float) -> tuple[Line, State]:
        """Return a stage's card, and the state after it if no stage was skipped."""
        title = Instruction("decide")
        if stage.move != LEAF:
            title, state = self._title(stage, state), self._stepper.assuming(state)
            state = state._replace(ordered=tuple(dict.fromkeys([*state.ordered, *stage.tests(self._tariff)])))

        def exit(rule: int, condition: str, onward: Instruction | None = None) -> Line:
            verdict = int(stage.verdicts[rule])
            decision = Instruction("decide", printable(self._tariff.verdicts[verdict]))
            line = Line(onward, condition) if onward else Line(decision, condition, verdict)
            if share := stage.masses[rule].sum():
                line.share, line.probabilities = share, stage.masses[rule] / share
                line.counts, line.ordered = stage.counts[rule], state.ordered
                line.wait = self._tariff.wait(state.ordered, state.rounds)
            return line

        exits = [exit(leader, words) for leader, _, words in self._stops(stage)]
        card = Line(title._replace(verb=f"{number + 1}. {title.verb.capitalize()}"), ordered=state.ordered)
        if stage.move == LEAF:
            card.branches = [*exits, exit(_LAST, "otherwise" if exits else "always")]
            return card, state
        card.points = [row for reading in stage.readings for row in self._points(reading)]
        remark = f"{per_cent(absent)} of cases" if absent > 1e-9 else ""
        card.branches = [
            *exits,
            exit(_LAST, "otherwise" if exits else "then", Instruction("go to", str(number + 2))),
            Line(
                Instruction("go to", str(stage.unavailable + 1), remark),
                "all unavailable" if stage.more else f"{printable(stage.column.name)} unavailable",
            ),
        ]
        return card, state

    def _points(self, reading: Reading) -> Iterator[tuple[str, str]]:
        meaning = self._tariff.columns[self._tariff.moves[reading.move].column].meaning
        column, points = reading.column.with_meaning(meaning), reading.points[:-1]
        rises, widths = np.diff(points, axis=0), {float(f"{width:.6g}") for width in np.diff(column.edges)}
        even = column.size >= _LEAST_RUN and len(widths) == 1 and (rises == rises[0]).all() and rises.any()
        if even and not meaning.labels:
            each = f"each {meaning.measured(widths.pop())} above {column.edges[0]:.10g}, or part of it"
            yield printable(column.describe([0])), self._added(points[0])
            yield printable(each), f"{self._added(rises[0])} more"
            yield printable(column.describe([column.size - 1])), f"{self._added(points[-1])} in all"
        else:
            alike: dict[tuple[int, str], list[int]] = {}
            runs = np.append(0, np.cumsum(rises.any(axis=1))) * (not column.categories)
            for code, run in enumerate(runs.tolist()):
                alike.setdefault((run, self._added(points[code])), []).append(code)
            yield from ((printable(column.describe(codes)), added) for (_, added), codes in alike.items())
        if reading.points[MISSING].any():
            yield f"{printable(column.name)} unavailable", self._added(reading.points[MISSING])

    def _opening(self) -> str:
        start, adding = self._score.start, "At each stage, add the points of each result."
        if self._rarer is not None:
            return (
                f"Keep a score, which starts at {self._lead(start)}. {adding} "
                f"A higher score speaks for {self._names[self._rarer]}."
            )
        starts = ", ".join(f"{self._names[label]} {start[label]}" for label in self._ranked)
        return (
            f"Keep a score for each class, starting at: {starts}. {adding} A class's lead is over the next "
            "highest; of equal scores, the first in this list counts as the higher."
        )

    def _notes(self, cards: list[Line]) -> list[str]:
        tariff, stages, notes = self._tariff, self._score.stages, []
        buying = [card for card in cards if tariff.bought(card.ordered or ())]
        if len(cards) < len(stages):
            notes.append(f"Shown to stage {len(cards)} of {len(stages)}.")
        elif all(card.spare for card in buying):
            notes.append(
                explain_no_tests(self._stepper, [self._stepper.start()]) + WHILE_KNOWN * bool(buying)
            )
        notes.append(whose_figures(tariff, cards[-1].spare))
        if any(stage.more for stage in stages):
            notes.append("A result that is unavailable adds no points, unless the stage lists some for that.")
        if any(reading.column.categories for stage in stages for reading in stage.readings):
            notes.append(UNLISTED)
        if tariff.features & BARS:
            notes.append("A test that a limit or a missing prerequisite rules out counts as unavailable.")
        return notes

    def _lead(self, points: Points) -> int:
        """Return the one total of two classes."""
        assert self._rarer is not None
        return int(points[self._rarer] - points[1 - self._rarer])

    def _by_total(self, points: Points) -> dict[str, float]:
        if self._rarer is not None:
            return {self._total: self._lead(points)}
        return {str(self._tariff.classes[label]): int(points[label]) for label in self._ranked}

    def _added(self, points: Points) -> str:
        if self._rarer is not None:
            return f"{self._lead(points):+d}" if self._lead(points) else "0"
        return ", ".join(f"{name} {n:+d}" for name, n in zip(self._names, points, strict=True) if n) or "0"


def _step(rules: Sequence[tuple[Rule, Figures | None]], otherwise: str, rest: Figures | None) -> WrittenStep:
    """Return a step with rules, each with its figures if it has any, and with those of the `rest`."""
    figures = dict(enumerate(own for _, own in rules)) | {OTHERWISE: rest}
    known = {exit: own for exit, own in figures.items() if own}
    return WrittenStep(rules=tuple(rule for rule, _ in rules), otherwise=otherwise, figures=known)


def _any_result(column: Column) -> Rule:
    return Rule(
        column.name, {"equals": list(column.categories)} if column.categories else {"unavailable": False}
    )


def _gaps(column: Column, missing_too: bool) -> list[Rule]:
    """Return the conditions for an unlisted result, and perhaps for none."""
    unlisted = [Rule(column.name, {"other_than": list(column.categories)})] * bool(column.categories)
    return unlisted + [Rule(column.name, {"unavailable": True})] * missing_too

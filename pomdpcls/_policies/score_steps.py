"""A staged score as steps, one for each stage. With two classes there is one total, for the rarer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pomdpcls._base import find, printable
from pomdpcls._costs.features import BARS
from pomdpcls._costs.spec import verdicts_of
from pomdpcls._policies.protocol import TOTAL, Protocol, Rule, WrittenStep, conditions, namer
from pomdpcls._policies.stages import NEVER, Points, Score, Stage, Tally
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.steps import Extent, Instruction, Line, Sheet, Steps
from pomdpcls._policies.tree import LEAF
from pomdpcls._policies.wording import UNLISTED, WHILE_KNOWN, instruction, whose_figures
from pomdpcls._policies.worth import explain_no_tests
from pomdpcls._tables.bins import MISSING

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
        steps = {
            name: self._written(stages[n], names.get(n + 1, ""), names.get(stages[n].unavailable, ""))
            for n, name in names.items()
        }
        return Protocol(steps, self._by_total(self._score.start))

    def sheet(self, extent: Extent) -> Sheet:
        states, cards = {0: self._stepper.start()}, list[Line]()
        main = 1 + [stage.move for stage in self._score.stages].index(LEAF)  # stages; the rest are spares
        for number, stage in enumerate(self._score.stages[extent.shown_cards]):
            state = states.get(number, states[0])._replace(place=Tally(number, self._score.start))
            card, after = self._card(number, stage, state)
            if stage.move != LEAF:
                states.setdefault(stage.unavailable, state)
                states[number + 1] = after
            card.spare, card.heading = number >= main, "Only when a test is unavailable" * (number == main)
            cards.append(card)
        return Sheet(cards, self._notes(cards), self._opening())

    def totals(self, place: Any) -> str:
        if self._rarer is not None:
            return f"total {self._lead(place.totals)}"
        return "totals " + ", ".join(f"{name} {n}" for name, n in zip(self._names, place.totals, strict=True))

    def _stops(self, stage: Stage) -> Iterator[tuple[int, Rule, str]]:
        """Yield each class whose lead ends the testing, with that rule and its words."""
        for leader in np.flatnonzero(stage.margins < NEVER).tolist():
            margin, name = int(stage.margins[leader]), self._names[leader]
            if self._rarer is None:
                rule = Rule(str(self._tariff.classes[leader]), {"by": margin})
                words = f"{name} leads by {margin} or more" if margin else f"{name} is the highest"
            else:
                margin = max(margin, int(leader != self._ranked[0]))  # which wins a tie
                high = leader == self._rarer
                rule = Rule(self._total, {"at_least": margin} if high else {"at_most": -margin})
                words = f"total ≥ {margin}" if high else f"total ≤ {-margin}"
            verdict = str(self._tariff.verdicts[stage.verdicts[leader]])
            yield leader, rule._replace(then=verdict, on_total=True), words

    def _written(self, stage: Stage, onward: str, unavailable: str) -> WrittenStep:
        tariff, column, rules = self._tariff, stage.column, tuple(rule for _, rule, _ in self._stops(stage))
        if stage.move == LEAF:
            return WrittenStep(rules=rules, otherwise=str(tariff.verdicts[stage.verdicts[_LAST]]))
        rows = {code: tuple(stage.points[code].tolist()) for code in range(column.size)}
        points = [rule._replace(add=self._by_total(np.array(row))) for rule, row in conditions(column, rows)]
        gaps = [Rule(column.name, {"other_than": list(column.categories)})] if column.categories else []
        if stage.points[MISSING].any():
            gaps.append(Rule(column.name, {"unavailable": True}))
            points += [gap._replace(add=self._by_total(stage.points[MISSING])) for gap in gaps]
        return WrittenStep(
            tuple(tariff.tests[test] for test in stage.round or [tariff.move_tests[stage.move]]),
            tuple(points),
            (*(gap._replace(then=unavailable) for gap in gaps), *rules),
            onward,
            "" if stage.points[MISSING].any() else unavailable,
            unavailable if tariff.features & BARS else "",
        )

    def _card(self, number: int, stage: Stage, state: State) -> tuple[Line, State]:
        """Return a stage's card, and the state after it if no stage was skipped."""
        title, stepper = Instruction("decide"), self._stepper
        if stage.move != LEAF:
            title = instruction(stepper, state, move := self._tariff.moves[stage.move])
            state = state._replace(
                ordered=tuple(dict.fromkeys([*stepper.assuming(state).ordered, move.test]))
            )

        def exit(rule: int, condition: str, onward: Instruction | None = None) -> Line:
            verdict = int(stage.verdicts[rule])
            decision = Instruction("decide", printable(self._tariff.verdicts[verdict]))
            line = Line(onward, condition) if onward else Line(decision, condition, verdict)
            if share := stage.masses[rule].sum():
                line.share, line.probabilities = share, stage.masses[rule] / share
                line.counts, line.ordered = stage.counts[rule], state.ordered
            return line

        exits = [exit(leader, words) for leader, _, words in self._stops(stage)]
        card = Line(title._replace(verb=f"{number + 1}. {title.verb.capitalize()}"), ordered=state.ordered)
        if stage.move == LEAF:
            card.branches = [*exits, exit(_LAST, "otherwise" if exits else "always")]
            return card, state
        verb = f"add {self._added(stage.points[MISSING])}, go to" if stage.points[MISSING].any() else "go to"
        card.points = list(self._points(stage))
        card.branches = [
            *exits,
            exit(_LAST, "otherwise" if exits else "then", Instruction("go to", str(number + 2))),
            Line(
                Instruction(verb, str(stage.unavailable + 1)), f"{printable(stage.column.name)} unavailable"
            ),
        ]
        return card, state

    def _points(self, stage: Stage) -> Iterator[tuple[str, str]]:
        column, points = stage.column, stage.points[:-1]
        rises, widths = np.diff(points, axis=0), {f"{width:.6g}" for width in np.diff(column.edges)}
        if column.size >= _LEAST_RUN and len(widths) == 1 and (rises == rises[0]).all() and rises.any():
            each = f"each {widths.pop()} above {column.edges[0]:.10g}, or part of it"
            yield printable(column.describe([0])), self._added(points[0])
            yield each, f"{self._added(rises[0])} more"
            yield printable(column.describe([column.size - 1])), f"{self._added(points[-1])} in all"
            return
        alike: dict[tuple[int, str], list[int]] = {}
        runs = np.append(0, np.cumsum(rises.any(axis=1))) * (not column.categories)
        for code, run in enumerate(runs.tolist()):
            alike.setdefault((run, self._added(points[code])), []).append(code)
        yield from ((printable(column.describe(codes)), added) for (_, added), codes in alike.items())

    def _opening(self) -> str:
        start = self._score.start
        if self._rarer is not None:
            rarer = self._names[self._rarer]
            return f"Start with a total of {self._lead(start)}. A higher total speaks for {rarer}."
        starts = ", ".join(f"{self._names[label]} {start[label]}" for label in self._ranked)
        return (
            f"Keep a total for each class, starting at: {starts}. A class's lead is over the next highest; "
            "of equal totals, the first in this list counts as the higher."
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
        if any(stage.move != LEAF and stage.column.categories for stage in stages):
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

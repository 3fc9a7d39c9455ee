"""A learned score as the steps of a written protocol."""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import TypeVar

import numpy as np

from pomdpcls._base import find
from pomdpcls._costs.features import BARS
from pomdpcls._policies.score import NEVER, Points, ScoreStepper, Stage
from pomdpcls._policies.tree import LEAF
from pomdpcls._policies.written.steps import TOTAL, Protocol, Rule, WrittenStep
from pomdpcls._tables.bins import MISSING, Column

T = TypeVar("T")


def conditions(column: Column, effects: Mapping[int, T]) -> Iterator[tuple[Rule, T]]:
    """Yield a condition for the results that share each effect; among numbers, for each run of them."""
    if column.categories:
        for effect in dict.fromkeys(effects.values()):
            words = [column.categories[code] for code, own in effects.items() if own == effect]
            yield Rule(column.name, {"equals": words}), effect
        return
    runs = [(effect, list(codes)) for effect, codes in groupby(sorted(effects), effects.__getitem__)]
    for number, (effect, codes) in enumerate(runs):
        terms = {"above": column.edges[codes[0] - 1]} if number else {}
        terms |= {"at_most": column.edges[codes[-1]]} if number < len(runs) - 1 else {}
        yield Rule(column.name, terms or {"unavailable": False}), effect


def score_steps(stepper: ScoreStepper, new_name: Callable[[str], str]) -> Protocol:
    """Return a step for each stage that can be reached."""
    writer, stages, reached = _Writer(stepper), stepper.score.stages, {0}
    for number, stage in enumerate(stages):
        reached |= {number + 1, stage.unavailable} if number in reached and stage.move != LEAF else set()
    names = {number: new_name(f"stage_{number + 1}") for number in sorted(reached)}
    steps = {
        name: writer.step(stages[n], names.get(n + 1, ""), names.get(stages[n].unavailable, ""))
        for n, name in names.items()
    }
    return Protocol(steps, writer.totals(stepper.score.start))


class _Writer:
    """With two classes there is one total, which speaks for the rarer, as on the printed score."""

    def __init__(self, stepper: ScoreStepper) -> None:
        self._tariff, self._ranked, self._rarer = stepper.tariff, stepper.ranked.tolist(), stepper.rarer
        self._total = TOTAL
        while find(self._total, self._tariff.costs.result_columns) is not None:
            self._total = f"running {self._total}"

    def totals(self, points: Points) -> dict[str, float]:
        if self._rarer is not None:
            return {self._total: int(points[self._rarer] - points[1 - self._rarer])}
        return {str(self._tariff.classes[label]): int(points[label]) for label in self._ranked}

    def step(self, stage: Stage, onward: str, unavailable: str) -> WrittenStep:
        tariff, column, rules = self._tariff, stage.column, tuple(self._stops(stage))
        if stage.move == LEAF:
            return WrittenStep(rules=rules, otherwise=str(tariff.verdicts[stage.verdicts[-1]]))
        rows = {code: tuple(stage.points[code].tolist()) for code in range(column.size)}
        points = [rule._replace(add=self.totals(np.array(row))) for rule, row in conditions(column, rows)]
        gaps = [Rule(column.name, {"other_than": list(column.categories)})] * bool(column.categories)
        if stage.points[MISSING].any():
            gaps.append(Rule(column.name, {"unavailable": True}))
            points += [gap._replace(add=self.totals(stage.points[MISSING])) for gap in gaps]
        return WrittenStep(
            tuple(tariff.tests[test] for test in stage.round or [tariff.move_tests[stage.move]]),
            tuple(points),
            (*(gap._replace(then=unavailable) for gap in gaps), *rules),
            onward,
            "" if stage.points[MISSING].any() else unavailable,
            unavailable if tariff.features & BARS else "",
        )

    def _stops(self, stage: Stage) -> Iterator[Rule]:
        for leader in np.flatnonzero(stage.margins < NEVER).tolist():
            margin, then = int(stage.margins[leader]), str(self._tariff.verdicts[stage.verdicts[leader]])
            if self._rarer is None:
                yield Rule(str(self._tariff.classes[leader]), {"by": margin}, then, on_total=True)
            else:
                margin = max(margin, int(leader != self._ranked[0]))  # which wins a tie
                terms = {"at_least": margin} if leader == self._rarer else {"at_most": -margin}
                yield Rule(self._total, terms, then, on_total=True)

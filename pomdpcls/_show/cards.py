"""A staged score as the cards that a person fills in, one for each stage. Text and pictures use them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pomdpcls._base import printable
from pomdpcls._base.arrays import Floats
from pomdpcls._policies.score import NEVER, Points, ScoreStepper, Stage, Tally
from pomdpcls._policies.tree import LEAF
from pomdpcls._show.outline import check_depth, instruction
from pomdpcls._tables.bins import MISSING

_LEAST_RUN = 5  # results whose points rise evenly, and which are then told as one rule


class Exit(NamedTuple):
    """One way out of a stage: to a verdict, or to another stage."""

    condition: str
    verdict: int | None
    then: str
    masses: Floats | None = None  # the model's share of all cases, by class
    counts: Floats | None = None  # the real cases
    ordered: tuple[int, ...] | None = (
        None  # the tests so far, if they are the same for all and are to be shown
    )


class Card(NamedTuple):
    """One stage of a score, or one step of a written protocol."""

    title: str
    points: list[tuple[str, str]]  # results, and what they add
    exits: list[Exit]
    spare: bool  # it is reached only when a test is unavailable


class Scorecard:
    """A score in words. With two classes there is one total, and it speaks for the rarer."""

    def __init__(self, stepper: ScoreStepper) -> None:
        self.stepper, self.score, self.tariff = stepper, stepper.score, stepper.tariff
        self._names = list(map(printable, self.tariff.classes))
        self._rarer = stepper.rarer

    def opening(self) -> str:
        """Say how the totals begin."""
        if self._rarer is not None:
            start = self._total(self.score.start)
            return f"Start with a total of {start}. A higher total speaks for {self._names[self._rarer]}."
        starts = ", ".join(f"{self._names[label]} {self.score.start[label]}" for label in self.stepper.ranked)
        return (
            f"Keep a total for each class, starting at: {starts}. A class's lead is over the next highest; "
            "of equal totals, the first in this list counts as the higher."
        )

    def totals(self, totals: Points) -> str:
        """Say what the totals are."""
        if self._rarer is not None:
            return f"total {self._total(totals)}"
        return "totals " + ", ".join(
            f"{name} {total}" for name, total in zip(self._names, totals, strict=True)
        )

    def cards(self, depth: int | None) -> list[Card]:
        """Return the cards of all the stages, or of the first `depth`."""
        check_depth(depth)
        states, cards, spare = {0: self.stepper.start()}, [], False
        for number, stage in enumerate(self.score.stages[:depth]):
            state, exits, points = states.get(number, states[0]), list(self._rules(stage)), []
            state = state._replace(place=Tally(number, self.score.start))
            if stage.move == LEAF:
                title = "Decide"
                exits.append(self._exit("otherwise" if exits else "always", stage, -1))
            else:
                move = self.tariff.moves[stage.move]
                verb, name, remark = instruction(self.stepper, state, move)
                title, points = f"{verb.capitalize()} {name} ({remark})", list(self._points(stage))
                then = f"go to {stage.unavailable + 1}"
                then = (
                    f"add {self._added(stage.points[MISSING])}, {then}"
                    if stage.points[MISSING].any()
                    else then
                )
                figures = stage.masses[-1], stage.counts[-1]
                exits.append(Exit("otherwise" if exits else "then", None, f"go to {number + 2}", *figures))
                exits.append(Exit(f"{printable(stage.column.name)} unavailable", None, then))
                states.setdefault(stage.unavailable, state)
                ordered = tuple(dict.fromkeys([*self.stepper.assuming(state).ordered, move.test]))
                state = states[number + 1] = state._replace(ordered=ordered)
            exits = [exit._replace(ordered=state.ordered) for exit in exits]  # if no stage was skipped
            cards.append(Card(f"{number + 1}. {title}", points, exits, spare))
            spare = spare or stage.move == LEAF
        return cards

    def _rules(self, stage: Stage) -> Iterator[Exit]:
        for leader in np.flatnonzero(stage.margins < NEVER).tolist():
            margin, name = int(stage.margins[leader]), self._names[leader]
            if self._rarer is None:
                condition = f"{name} leads by {margin} or more" if margin else f"{name} is the highest"
            else:
                margin = max(margin, int(leader != self.stepper.ranked[0]))  # which wins a tie
                condition = f"total ≥ {margin}" if leader == self._rarer else f"total ≤ {-margin}"
            yield self._exit(condition, stage, leader)

    def _exit(self, condition: str, stage: Stage, rule: int) -> Exit:
        verdict = int(stage.verdicts[rule])
        then = f"decide {printable(self.tariff.verdicts[verdict])}"
        return Exit(condition, verdict, then, stage.masses[rule], stage.counts[rule])

    def _points(self, stage: Stage) -> Iterator[tuple[str, str]]:
        column, points = stage.column, stage.points[:-1]
        rises, widths = np.diff(points, axis=0), {f"{width:.6g}" for width in np.diff(column.edges)}
        if column.size >= _LEAST_RUN and len(widths) == 1 and (rises == rises[0]).all() and rises.any():
            yield printable(column.describe([0])), self._added(points[0])
            yield (
                f"each {widths.pop()} above {column.edges[0]:.10g}, or part of it",
                f"{self._added(rises[0])} more",
            )
            yield printable(column.describe([column.size - 1])), f"{self._added(points[-1])} in all"
            return
        alike: dict[tuple[int, str], list[int]] = {}
        runs = np.append(0, np.cumsum(rises.any(axis=1))) * (not column.categories)
        for code, run in enumerate(runs.tolist()):
            alike.setdefault((run, self._added(points[code])), []).append(code)
        yield from ((printable(column.describe(codes)), added) for (_, added), codes in alike.items())

    def _total(self, points: Points) -> int:
        assert self._rarer is not None
        return int(points[self._rarer] - points[1 - self._rarer])

    def _added(self, points: Points) -> str:
        if self._rarer is not None:
            return f"{self._total(points):+d}" if self._total(points) else "0"
        return ", ".join(f"{name} {n:+d}" for name, n in zip(self._names, points, strict=True) if n) or "0"

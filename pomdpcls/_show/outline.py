"""A policy unrolled into the steps that a person follows. Text and pictures are both made from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pomdpcls._base import InputError, fold, money, printable
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.stepper import State, Stepper
from pomdpcls._policies.tree import TreeStepper
from pomdpcls._tables.bins import MISSING

LEGIBLE_PATHS = 60  # how far a policy that is not a tree unrolls unless a depth is given
MOST_DEPTH = 100

Results = tuple[int, ...]


class _Way(NamedTuple):
    """One way on from a step: the results that take it, and where they lead."""

    codes: Results
    state: State
    share: float
    possible: Mapping[int, Results]  # for each column read, the results that it may have had


@dataclass
class Step:
    """A point in the protocol: what leads here, and what to do."""

    way: _Way
    action: Move | int  # the next move, or the verdict
    condition: str = ""
    branches: list["Step"] = field(default_factory=list)

    @property
    def share(self) -> float:
        """The share of all cases that come here, under the model."""
        return self.way.share

    @property
    def state(self) -> State:
        """The policy's state here."""
        return self.way.state

    @property
    def decides(self) -> bool:
        """Whether this step gives a verdict."""
        return not isinstance(self.action, Move)

    def ends(self) -> Iterator["Step"]:
        """Yield the last step shown of every path."""
        if not self.branches:
            yield self
        for branch in self.branches:
            yield from branch.ends()


class Outline(NamedTuple):
    """The steps of a policy, down to `depth` if they go on beyond it."""

    stepper: Stepper
    root: Step
    depth: int | None

    @property
    def tariff(self) -> Tariff:
        """The policy's tests, prices and verdicts."""
        return self.stepper.tariff

    def instruction(self, step: Step) -> tuple[str, str, str]:
        """Return what to do at a step as a verb, a name and a remark: order, glucose, 17.61."""
        tariff, action = self.tariff, step.action
        if not isinstance(action, Move):
            remark = "at the cap on steps" if self.stepper.capped(step.state) else ""
            return "decide", printable(tariff.verdicts[action]), remark
        test, column = printable(tariff.tests[action.test]), printable(tariff.columns[action.column].name)
        if tariff.known[action.test]:
            return "check", column, "known"
        if not self.stepper.charges(step.state, action):
            return "check", column, "already paid"
        price = price_in_words(tariff, step.state.ordered, action.test)
        verb = "repeat" if action.test in step.state.ordered else "order"
        return verb, test, price + ("" if fold(test) == fold(column) else f"; read {column}")

    def bill(self, step: Step) -> tuple[list[float], str]:
        """Return the price of each test on the way to a step, and their total in words."""
        bought = self.tariff.bought(step.state.ordered)
        prices, extras = self.tariff.bill(bought).tolist(), self.tariff.most_extra[bought].sum()
        return prices, money(sum(prices)) + (f" to {money(sum(prices) + extras)}" if extras else "")


def price_in_words(tariff: Tariff, ordered: tuple[int, ...], test: int) -> str:
    """Write the price of ordering `test` after `ordered`, with its group's fee and any extras."""
    price, base = tariff.bill([*ordered, test])[-1], tariff.base[test]
    text = money(base)
    if price > base:
        text += f" + {money(price - base)} for {printable(tariff.costs.tests[tariff.tests[test]]['group'])}"
    if tariff.most_extra[test]:
        text += f" + up to {money(tariff.most_extra[test])} extra"
    return text


def unroll(stepper: Stepper, depth: int | None, most_paths: int) -> Outline:
    """Unroll a policy to `depth` steps or, without one, as far as it stays within `most_paths`."""
    if depth is not None and not 1 <= depth <= MOST_DEPTH:
        raise InputError(f"the depth must be from 1 to {MOST_DEPTH}, not {depth}")
    if depth is None and not isinstance(stepper, TreeStepper):
        most_paths = min(most_paths, LEGIBLE_PATHS)
    root = _step(stepper, _Way((), stepper.start(), 1.0, {}))
    level, paths, reached = [] if root.decides else [root], 1, 0
    while level and reached < (depth or MOST_DEPTH):
        grown = []
        for step in level:
            grown.append(_branches(stepper, step))
            paths += len(grown[-1]) - 1
            if paths > most_paths and reached:
                if depth is None:
                    return Outline(stepper, root, reached)
                raise InputError(f"depth {depth} has more than {most_paths} paths; use at most {reached}")
        for step, branches in zip(level, grown, strict=True):
            step.branches = branches
        level = [branch for branches in grown for branch in branches if _goes_on(branch)]
        reached += 1
    return Outline(stepper, root, reached if level else None)


def _goes_on(step: Step) -> bool:
    return not step.decides and step.state.place is not None


def _step(stepper: Stepper, way: _Way) -> Step:
    """Return the step at the end of a way, past any second looks whose outcome is already settled."""
    while isinstance(action := stepper.next_action(way.state), Move) and _looks_again(
        stepper, way.state, action
    ):
        ways = _ways(stepper, way, action)
        if len(ways) > 1:
            break
        way = way._replace(state=ways[0].state)
    return Step(way, action)


def _looks_again(stepper: Stepper, state: State, move: Move | int) -> bool:
    return isinstance(move, Move) and move.column in state.read and not stepper.charges(state, move)


def _branches(stepper: Stepper, step: Step) -> list[Step]:
    """Return a step's branches. A chain of cuts on one column becomes one step with many ways on."""
    assert isinstance(step.action, Move)
    column, pending = step.action.column, [step]
    branches: list[Step] = []
    while pending:
        here = pending.pop()
        assert isinstance(here.action, Move)
        for way in _ways(stepper, here.way, here.action):
            branch = _step(stepper, way)
            move = branch.action
            same = isinstance(move, Move) and move.column == column
            (pending if same and _looks_again(stepper, branch.state, move) else branches).append(branch)
    branches.sort(key=lambda branch: (branch.way.codes == (MISSING,), branch.way.codes))
    described = stepper.tariff.columns[column]
    branches = _joined(branches, adjacent=not described.categories)
    for branch in branches:
        codes = branch.way.codes
        text = f"{described.name} unavailable" if codes == (MISSING,) else described.describe(codes)
        branch.condition = printable(text)
    return branches


def _ways(stepper: Stepper, way: _Way, move: Move) -> list[_Way]:
    state, every = way.state, tuple(range(stepper.tariff.columns[move.column].size))
    codes = every if stepper.repeats else way.possible.get(move.column, (*every, MISSING))
    return [
        _Way(group, stepper.observe(state, move, group[0]), share, {**way.possible, move.column: group})
        for group, share in stepper.forks(state, move, codes, way.share)
    ]


def _joined(branches: list[Step], adjacent: bool) -> list[Step]:
    """Join the branches that end in one verdict: in a column of numbers, only neighbours."""
    joined: list[Step] = []
    for branch in branches:
        ends_here = branch.decides and branch.way.codes != (MISSING,)
        others = joined[-1:] if adjacent else joined
        twins = (other for other in others if ends_here and other.action == branch.action)
        if (twin := next(twins, None)) is None:
            joined.append(branch)
            continue
        both = [twin.state.probabilities, branch.state.probabilities]
        probabilities = np.average(both, axis=0, weights=np.array([twin.share, branch.share]) + 1e-300)
        twin.way = twin.way._replace(
            codes=tuple(sorted(twin.way.codes + branch.way.codes)),
            state=twin.state._replace(probabilities=probabilities),
            share=twin.share + branch.share,
        )
    return joined

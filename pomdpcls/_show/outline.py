"""A policy unrolled into the steps that a person follows. Text and pictures are both made from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, product
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from pomdpcls._base import InputError, and_list, fold, money, printable
from pomdpcls._base.arrays import Floats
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
    counts: Floats | None = None  # the real cases of each class that come here, if the policy knows
    improvised: bool = False  # no plan foresaw this, so tests are chosen one at a time from here
    spare: "Step | None" = (
        None  # the plan for an unavailable test, which is shown apart unless it is a verdict
    )
    plan: str = ""  # the letter of that plan

    @property
    def share(self) -> float:
        """The share of all cases that come here, under the model."""
        return self.way.share

    @property
    def usual_share(self) -> float | None:
        """The share, or None on a path that the model's cases never take."""
        return None if self.spare or self.improvised else self.share

    @property
    def state(self) -> State:
        """The policy's state here."""
        return self.way.state

    @property
    def decides(self) -> bool:
        """Whether this step gives a verdict."""
        return not isinstance(self.action, Move)

    def below(self) -> Iterator["Step"]:
        """Yield this step and all that are shown after it."""
        yield self
        for branch in self.branches:
            yield from branch.below()

    def ends(self) -> Iterator["Step"]:
        """Yield the last step shown of every path."""
        return (step for step in self.below() if not step.branches)


class Outline(NamedTuple):
    """The steps of a policy, down to `depth` if they go on beyond it."""

    stepper: Stepper
    root: Step
    depth: int | None
    title: str = ""  # of a plan for an unavailable test

    @property
    def tariff(self) -> Tariff:
        """The policy's tests, prices and verdicts."""
        return self.stepper.tariff

    def instruction(self, step: Step) -> tuple[str, str, str]:
        """Return what to do at a step, as `instruction` does."""
        return (
            ("follow", f"plan {step.plan}", "")
            if step.plan
            else instruction(self.stepper, step.state, step.action)
        )


def instruction(stepper: Stepper, state: State, action: Move | int) -> tuple[str, str, str]:
    """Return an action as a verb, a name and a remark: order, glucose, 17.61."""
    tariff = stepper.tariff
    if not isinstance(action, Move):
        return (
            "decide",
            printable(tariff.verdicts[action]),
            "at the cap on steps" if stepper.capped(state) else "",
        )
    if len(tests := stepper.new_round(state)) > 1:
        return "order", *order_in_words(tariff, state.ordered, tests)
    test, column = printable(tariff.tests[action.test]), printable(tariff.columns[action.column].name)
    if tariff.known[action.test]:
        return "check", column, "known"
    if not stepper.charges(state, action):
        return "check", column, "already paid"
    price = order_in_words(tariff, state.ordered, [action.test])[1]
    verb = "repeat" if action.test in state.ordered else "order"
    return verb, test, price + ("" if fold(test) == fold(column) else f"; read {column}")


def bill(tariff: Tariff, ordered: tuple[int, ...]) -> tuple[list[float], str]:
    """Return the price of each of the tests, and their total in words."""
    bought = tariff.bought(ordered)
    prices, extras = tariff.bill(bought).tolist(), tariff.most_extra[bought].sum()
    return prices, money(sum(prices)) + (f" to {money(sum(prices) + extras)}" if extras else "")


def order_in_words(tariff: Tariff, ordered: tuple[int, ...], tests: Sequence[int]) -> tuple[str, str]:
    """Name tests that are ordered together after `ordered`, and write their price, fees, extras and wait."""
    tests, prices = list(tests), tariff.bill([*ordered, *tests])[len(ordered) :]
    text = " + ".join(map(money, tariff.base[tests]))
    for test, fee in zip(tests, prices - tariff.base[tests], strict=True):
        if fee > 0:
            text += f" + {money(fee)} for {tariff.costs.tests[tariff.tests[test]]['group']}"
    if extra := tariff.most_extra[tests].sum():
        text += f" + up to {money(extra)} extra"
    if wait := tariff.waits[tests].max():
        text += f"; wait {wait:g}"
    names = and_list([tariff.tests[test] for test in tests]) + " together" * (len(tests) > 1)
    return printable(names), printable(text)


def check_depth(depth: int | None) -> None:
    """Refuse a depth that is out of range."""
    if depth is not None and not 1 <= depth <= MOST_DEPTH:
        raise InputError(f"the depth must be from 1 to {MOST_DEPTH}, not {depth}")


def unroll(stepper: Stepper, depth: int | None, most_paths: int) -> list[Outline]:
    """Unroll a policy to `depth` steps or, without one, as far as it stays within `most_paths`.

    The plans for unavailable tests follow, each with a letter, while there are paths left for them.
    """
    check_depth(depth)
    if depth is None and not isinstance(stepper, TreeStepper):
        most_paths = min(most_paths, LEGIBLE_PATHS)
    outlines = [_unrolled(stepper, _step(stepper, _Way((), stepper.start(), 1.0, {})), depth, most_paths)]
    letters = map("".join, chain.from_iterable(product(ascii_uppercase, repeat=size) for size in count(1)))
    left = most_paths - len(list(outlines[0].root.ends()))
    for outline in outlines:
        for step in outline.root.ends():
            if step.spare and not step.decides and left > 0:
                step.plan = next(letters)
                spare = _unrolled(stepper, step.spare, depth, most_paths)
                outlines.append(spare._replace(title=f"Plan {step.plan}, with {step.condition}"))
                left -= len(list(spare.root.ends()))
    return outlines


def _unrolled(stepper: Stepper, root: Step, depth: int | None, most_paths: int) -> Outline:
    level, paths, reached = [] if root.decides else [root], 1, 0
    while level and reached < (depth or MOST_DEPTH):
        grown = []
        for step in level:
            grown.append(_branches(stepper, step))
            paths += sum(not branch.improvised for branch in grown[-1]) - 1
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
    return not (step.decides or step.improvised or step.spare)


def _step(stepper: Stepper, way: _Way) -> Step:
    """Return the step at the end of a way, past any second looks whose outcome is already settled."""
    while _looks_again(stepper, way.state, action := stepper.next_action(stepper.assuming(way.state))):
        assert isinstance(action, Move)
        ways = _ways(stepper, way, action)
        if len(ways) > 1:
            break
        way = way._replace(state=ways[0].state)
    place, tree = way.state.place, stepper.tree if isinstance(stepper, TreeStepper) else None
    counts = None if tree is None or tree.counts is None or place is None else tree.counts[place]
    return Step(
        way, action, counts=counts, improvised=place is None or (tree is None and MISSING in way.codes)
    )


def _looks_again(stepper: Stepper, state: State, move: Move | int) -> bool:
    again = isinstance(move, Move) and move.column in state.read and not stepper.charges(state, move)
    return again and not stepper.new_round(state)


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
    if isinstance(stepper, TreeStepper) and stepper.tree.has_spare(step.state.place):
        spare, others = (
            branches[-1],
            sum(branch.counts for branch in branches[:-1] if branch.counts is not None),
        )
        way, counts = spare.way._replace(share=0.0), None if step.counts is None else step.counts - others
        branches[-1] = replace(spare, way=way, counts=counts, spare=replace(spare, condition=""))
    return branches


def _ways(stepper: Stepper, way: _Way, move: Move) -> list[_Way]:
    tariff, state = stepper.tariff, stepper.assuming(way.state)
    every, lacking = tuple(range(tariff.columns[move.column].size)), state
    if any(move.test in tests for tests in state.rounds) and len(tariff.moves_of([move.test])) == 1:
        lacking = state._replace(ordered=tuple(test for test in state.ordered if test != move.test))
    codes = every if stepper.repeats else way.possible.get(move.column, (*every, MISSING))
    return [
        _Way(
            group,
            stepper.observe(lacking if group == (MISSING,) else state, move, group[0]),
            share,
            {**way.possible, move.column: group},
        )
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
        twin.counts = None if twin.counts is None or branch.counts is None else twin.counts + branch.counts
    return joined

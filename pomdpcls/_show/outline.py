"""A policy unrolled into the steps that a person follows. Text and pictures are both made from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import fold
from pomdpcls._base.wording import money, printable, quote
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.alpha import AlphaPolicy
from pomdpcls._policies.policy import Policy, State
from pomdpcls._policies.tree import OFF_PLAN, TreePolicy
from pomdpcls._tables.bins import MISSING

LEGIBLE_PATHS = 60  # how far a policy that is not a tree unrolls unless a depth is given
MOST_DEPTH = 100

Codes = tuple[int, ...]


class _Way(NamedTuple):
    """One way on from a step: the results that take it, and where they lead."""

    codes: Codes
    state: State
    share: float
    possible: Mapping[int, Codes]  # for each column read, the results that it may have had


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

    policy: Policy
    root: Step
    depth: int | None

    @property
    def tariff(self) -> Tariff:
        """The policy's tests, prices and verdicts."""
        return self.policy._tariff

    def instruction(self, step: Step) -> tuple[str, str, str]:
        """Return what to do at a step as a verb, a name and a remark: order, glucose, 17.61."""
        tariff, action = self.tariff, step.action
        if not isinstance(action, Move):
            remark = "at the cap on steps" if self.policy._capped(step.state) else ""
            return "decide", printable(tariff.verdicts[action]), remark
        test, column = printable(tariff.tests[action.test]), printable(tariff.columns[action.column].name)
        repeat = action.test in step.state.ordered
        if tariff.known[action.test]:
            return "check", column, "known"
        if repeat and not self.policy._repeats:
            return "check", column, "already paid"
        price = quote(tariff, step.state.ordered, action.test)
        return (
            "repeat" if repeat else "order",
            test,
            price + ("" if fold(test) == fold(column) else f"; read {column}"),
        )

    def bill(self, step: Step) -> tuple[list[float], str]:
        """Return the price of each test on the way to a step, and their total in words."""
        tariff = self.tariff
        bought = [test for test in step.state.ordered if not tariff.known[test]]
        prices = tariff.bill(bought).tolist()
        extras = (tariff.ceilings - tariff.base)[bought].sum()
        return prices, money(sum(prices)) + (f" to {money(sum(prices) + extras)}" if extras else "")


def unroll(policy: Policy, depth: int | None, most_paths: int) -> Outline:
    """Unroll a policy to `depth` steps or, without one, as far as it stays within `most_paths`."""
    if depth is not None and not 1 <= depth <= MOST_DEPTH:
        raise InputError(f"the depth must be from 1 to {MOST_DEPTH}, not {depth}")
    is_tree = isinstance(policy, TreePolicy)
    if depth is None and not is_tree:
        most_paths = min(most_paths, LEGIBLE_PATHS)
    root = _step(policy, _Way((), policy._start(), 1.0, {}))
    level, paths, reached = [] if root.decides else [root], 1, 0
    while level and reached < (depth or MOST_DEPTH):
        grown = []
        for step in level:
            grown.append(_branches(policy, step))
            paths += len(grown[-1]) - 1
            if paths > most_paths and reached:
                if depth is None:
                    return Outline(policy, root, reached)
                raise InputError(f"depth {depth} has more than {most_paths} paths; use at most {reached}")
        for step, branches in zip(level, grown, strict=True):
            step.branches = branches
        level = [branch for branches in grown for branch in branches if _goes_on(branch)]
        reached += 1
    return Outline(policy, root, reached if level else None)


def _goes_on(step: Step) -> bool:
    return not step.decides and step.state.place is not None


def _step(policy: Policy, way: _Way) -> Step:
    """Return the step at the end of a way, past any second looks whose outcome is already settled."""
    while isinstance(action := policy._next(way.state), Move) and _looks_again(policy, way.state, action):
        ways = _ways(policy, way, action)
        if len(ways) > 1:
            break
        way = way._replace(state=ways[0].state)
    return Step(way, action)


def _looks_again(policy: Policy, state: State, move: Move) -> bool:
    return not policy._repeats and move.column in state.read and move.test in state.ordered


def _branches(policy: Policy, step: Step) -> list[Step]:
    """Return a step's branches. A chain of cuts on one column becomes one step with many ways on."""
    assert isinstance(step.action, Move)
    column, pending = step.action.column, [step]
    branches: list[Step] = []
    while pending:
        here = pending.pop()
        assert isinstance(here.action, Move)
        for way in _ways(policy, here.way, here.action):
            branch = _step(policy, way)
            move = branch.action
            chained = (
                isinstance(move, Move) and move.column == column and _looks_again(policy, branch.state, move)
            )
            (pending if chained else branches).append(branch)
    branches.sort(key=lambda branch: (branch.way.codes == (MISSING,), branch.way.codes))
    described = policy._tariff.columns[column]
    branches = _joined(branches, adjacent=not described.categories)
    for branch in branches:
        codes = branch.way.codes
        text = f"{described.name} unavailable" if codes == (MISSING,) else described.describe(codes)
        branch.condition = printable(text)
    return branches


def _ways(policy: Policy, way: _Way, move: Move) -> list[_Way]:
    state, every = way.state, tuple(range(policy._tariff.columns[move.column].size))
    codes = every if policy._repeats else way.possible.get(move.column, (*every, MISSING))
    if isinstance(policy, TreePolicy):
        groups = _tree_groups(policy, state, codes)
    else:
        assert isinstance(policy, AlphaPolicy)
        likely = policy._arrivals(state.place.belief, move.column).sum(axis=1)
        groups = [((code,), way.share * likely[code]) for code in codes if code != MISSING]
    return [
        _Way(group, policy._observe(state, move, group[0]), share, {**way.possible, move.column: group})
        for group, share in groups
    ]


def _tree_groups(policy: TreePolicy, state: State, codes: Codes) -> list[tuple[Codes, float]]:
    tree, groups = policy._tree, dict[tuple[int, int], list[int]]()
    for code in codes:
        child = int(tree.children[state.place, code])
        if child != OFF_PLAN or code != MISSING or len(codes) == 1:
            # A missing result is not charged, and the fallback weighs each result for itself.
            apart = code if code == MISSING or child == OFF_PLAN else len(tree.children[0])
            groups.setdefault((child, apart), []).append(code)
    counted, shared = {OFF_PLAN}, []
    for (child, _), group in groups.items():
        shared.append((tuple(group), 0.0 if child in counted else float(tree.shares[child])))
        counted.add(child)
    return shared


def _joined(branches: list[Step], adjacent: bool) -> list[Step]:
    """Join the branches that end in one verdict: in a column of numbers, only neighbours."""
    joined: list[Step] = []
    for branch in branches:
        twins = (
            other
            for other in (joined[-1:] if adjacent else joined)
            if branch.decides and other.action == branch.action and branch.way.codes != (MISSING,)
        )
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

"""An unrolled policy as trees to read: the usual paths, and then the plans for unavailable tests."""

from itertools import chain, count, product
from string import ascii_uppercase

import numpy as np

from pomdpcls._base import InputError, per_cent, printable
from pomdpcls._costs.features import LIMITS
from pomdpcls._costs.tariff import Move
from pomdpcls._policies.steps import MOST_DEPTH, Extent, Instruction, Line, Sheet
from pomdpcls._policies.unrolling.unroller import Unroller, Waypoint
from pomdpcls._policies.wording import UNLISTED, WHILE_KNOWN, instruction, whose_figures
from pomdpcls._policies.worth import explain_no_tests
from pomdpcls._tables.bins import MISSING

_LEGIBLE_PATHS = 60  # how far a policy that is not a tree unrolls unless a depth is given
_ANY_TEST = "tests are chosen one at a time, and may be any on the price list"


def outlined(unroller: Unroller, extent: Extent) -> Sheet:
    """Return the main tree, and after it the spare plans, each with a letter, while paths are left."""
    depth = extent.depth
    most_paths = extent.paths if depth or unroller.finite else min(extent.paths, _LEGIBLE_PATHS)
    roots = [_Unrolled(unroller, unroller.root(gaps=not unroller.stepper.repeats, unseen=False))]
    reached, left = roots[0].grow(depth, most_paths), most_paths - len([*roots[0].ends()])
    letters = map("".join, chain.from_iterable(product(ascii_uppercase, repeat=size) for size in count(1)))
    for root in roots:
        for node in root.ends():
            if node.has_plan and node.cut_short and left > 0:
                node.instruction = Instruction("follow", f"plan {(letter := next(letters))}")
                node.cut_short = False
                roots.append(plan := _Unrolled(unroller, node.point))
                plan.heading, plan.spare = f"Plan {letter}, with {node.condition}", True
                plan.grow(depth, most_paths)
                left -= len([*plan.ends()])
    return Sheet([*roots], _notes(unroller, roots, reached))


class _Unrolled(Line):
    """The line for a point."""

    branches: list["_Unrolled"]
    has_plan = False  # it follows an unavailable test, and a spare plan goes on from it

    def __init__(self, unroller: Unroller, point: Waypoint) -> None:
        (codes, state, action, *_), (share, counts) = point, unroller.figures(point)
        verdict = None if isinstance(action, Move) else action
        super().__init__(instruction(unroller.stepper, state, action), verdict=verdict, branches=[])
        self._unroller, self.point, self.cut_short = unroller, point, verdict is None
        # No plan foresaw this, so tests are chosen one at a time from here.
        self.improvised = state.place is None or (not unroller.finite and MISSING in codes and not share)
        self.share, self.counts = None if self.improvised else share, counts
        self.probabilities, self.ordered = state.probabilities, state.ordered
        self.wait = unroller.tariff.wait(state.ordered, state.rounds)

    def grow(self, depth: int | None, most_paths: int) -> int | None:
        """Add the lines below, a level at a time. Return the depth reached, if paths go on beyond it."""
        level, paths, reached = [self] * self.cut_short, 1, 0
        while level and reached < (depth or MOST_DEPTH):
            grown = []
            for node in level:
                grown.append(node.forks())
                paths += sum(not branch.improvised for branch in grown[-1]) - 1
                if paths > most_paths and reached:
                    if depth is None:
                        return reached
                    raise InputError(f"depth {depth} has more than {most_paths} paths; use at most {reached}")
            for node, branches in zip(level, grown, strict=True):
                node.branches, node.cut_short = branches, False
            level = [node for node in chain(*grown) if node.cut_short and node.share is not None]
            reached += 1
        return reached if level else None

    def forks(self) -> list["_Unrolled"]:
        """Return a line for each way on."""
        unroller, move = self._unroller, self.point.action
        assert isinstance(move, Move)
        column = unroller.tariff.columns[move.column]
        nodes = [_Unrolled(unroller, point) for point in unroller.branches(self.point, move)]
        *found, last = nodes = _joined(nodes, adjacent=not column.categories)
        for node in nodes:
            codes = node.point.codes
            text = f"{column.name} unavailable" if codes == (MISSING,) else column.describe(codes)
            node.condition = printable(text)
        if unroller.has_spare(self.point.state):
            last.has_plan, last.share = True, None
            if self.counts is not None:
                last.counts = self.counts - sum(node.counts for node in found if node.counts is not None)
        elif unroller.finite and any(last.point.state.place == node.point.state.place for node in found):
            last.share = last.share and 0.0  # the figures of their common place are on the other's line
        return nodes


def _joined(nodes: list[_Unrolled], adjacent: bool) -> list[_Unrolled]:
    """Join the branches that end in one verdict: in a column of numbers, only neighbours."""
    joined: list[_Unrolled] = []
    for node in nodes:
        ends_here = node.verdict is not None and node.point.codes != (MISSING,)
        others = joined[-1:] if adjacent else joined
        if (twin := next((n for n in others if ends_here and n.verdict == node.verdict), None)) is None:
            joined.append(node)
            continue
        shares = np.array([twin.share or 0.0, node.share or 0.0])
        twin.point = twin.point._replace(codes=tuple(sorted(twin.point.codes + node.point.codes)))
        both = np.array([twin.probabilities, node.probabilities])
        twin.probabilities = np.average(both, axis=0, weights=shares + 1e-300)
        twin.share = None if twin.share is None else shares.sum()
        twin.counts = None if twin.counts is None or node.counts is None else twin.counts + node.counts
    return joined


def _notes(unroller: Unroller, roots: list[_Unrolled], depth: int | None) -> list[str]:
    tariff, nodes, notes = unroller.tariff, [node for root in roots for node in root.below()], []
    usual = [end for end in roots[0].ends() if end.share is not None] or roots[:1]
    if all(end.verdict is not None and not tariff.bought(end.point.state.ordered) for end in usual):
        tests_later = any(node.verdict is None and node.share is None for node in nodes)
        states = [end.point.state._replace(probabilities=np.array(end.probabilities)) for end in usual[:20]]
        notes.append(explain_no_tests(unroller.stepper, states) + WHILE_KNOWN * tests_later)
    if depth is not None:
        beyond = sum(end.share or 0.0 for end in usual if end.verdict is None)
        notes.append(f"Shown to depth {depth}; {per_cent(beyond)} of cases go on beyond it.")
    if any(node.cut_short for node in nodes):
        notes.append("A path marked … goes on; `pomdpcls ask` follows it to the end.")
    if any(node.improvised and node.cut_short for node in nodes):
        notes[-1] += f" Past an unavailable test that has no plan, {_ANY_TEST}."
    if roots[0].counts is not None:
        notes.append(whose_figures(tariff, any(node.has_plan for node in nodes)))
    moves = ((node, node.point.action) for node in nodes if node.branches)
    worded = [
        node for node, move in moves if isinstance(move, Move) and tariff.columns[move.column].categories
    ]
    if worded and all(node.branches[-1].has_plan for node in worded):
        limited = " A test past the limits then gives way to a verdict." if tariff.features & LIMITS else ""
        notes.append(UNLISTED + limited)
    elif worded:
        notes.append(f"A result that is not listed is paid for and tells nothing. After it, {_ANY_TEST}.")
    return notes

"""The opening and the branches' plans as one sheet: the red flags on top, and then a part for each plan."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from pomdpcls._base import and_list, printable
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.ruled.branches import RuledBranch
from pomdpcls._policies.ruled.flags import red_flag_notes
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._policies.steps import Instruction, Line, Sheet
from pomdpcls._policies.wording import order_in_words

_LOCAL_NOTES = ("No test", "Shown to")  # notes that begin so hold for their own part alone


class SheetJoiner:
    """Writes a policy under rules, billed at `tariff`."""

    def __init__(self, tariff: Tariff, opening: Opening) -> None:
        self._tariff, self._opening = tariff, opening

    def joined(self, branches: Sequence[RuledBranch], sheets: Sequence[Sheet | None]) -> Sheet:
        """Return one sheet from each branch's own, whose lines it takes over."""
        top, openings = self._top(branches), list[str]()
        whole, has_cards = Sheet([top], [*self._notes()]), any(sheet and sheet.has_cards for sheet in sheets)
        planned = (each for each in zip(top.branches, branches, sheets, strict=True) if each[2])
        for number, (line, branch, sheet) in enumerate(planned, 2):
            assert sheet is not None
            line.instruction, line.verdict = Instruction("go to", f"part {number}"), None
            for root in sheet.roots:
                self._take_over(root, branch)
                root.heading = root.heading and f"{root.heading} (part {number})"
            sheet.roots[0].heading = f"Part {number}{self._whose(branch)}"
            whole.roots += _cards(sheet.roots, number) if has_cards and not sheet.has_cards else sheet.roots
            local = f"Part {number}, of its own cases: "
            whole.notes += [local * note.startswith(_LOCAL_NOTES) + note for note in sheet.notes]
            openings += [f"In part {number}: {sheet.opening}"] * sheet.has_cards
        return Sheet(whole.roots, list(dict.fromkeys(whole.notes)), " ".join(openings))

    def _top(self, branches: Sequence[RuledBranch]) -> Line:
        """Return the first step, with a line for each branch that gives its verdict."""
        lines = []
        for branch in branches:
            decision = Instruction("decide", self._name(branch.verdict))
            lines.append(line := Line(decision, self._condition(branch), branch.verdict, 1.0, ordered=()))
            line.probabilities, line.counts = branch.probabilities, branch.counts
            self._take_over(line, branch)
        top = Line(self._first_instruction(), share=1.0, branches=lines)
        top.probabilities = np.sum([branch.share * branch.probabilities for branch in branches], axis=0)
        counts = [branch.counts for branch in branches if branch.counts is not None]
        top.counts = np.sum(counts, axis=0) if counts else None
        return top

    def _first_instruction(self) -> Instruction:
        opening, always = self._opening, self._opening.always
        if not always:
            columns = dict.fromkeys(flag.column.name for flag in opening.flags)
            return Instruction("check", printable(and_list([*columns] or ["nothing"])), "known")
        earlier = ((tuple(always[: always.index(tests[0])]), tests) for tests in opening.rounds)
        orders = (order_in_words(self._tariff, *pair) for pair in earlier)
        names, prices = (", then ".join(words) for words in zip(*orders, strict=True))
        return Instruction("order", names, f"{prices}; for everybody")

    def _condition(self, branch: RuledBranch) -> str:
        """Name the flags that lead to a branch, given that no earlier line fits."""
        flags = self._opening.flags
        if not branch.forbidden:
            return "otherwise" if flags else "then"
        each = [" or ".join(str(f) for f in flags if f.verdict == v) for v in sorted(branch.forbidden)]
        return printable(f"red flag{'s' * (len(each) > 1)}, {'; and also '.join(each)}")

    def _whose(self, branch: RuledBranch) -> str:
        if branch.forbidden:
            return f", never {' or '.join(map(self._name, sorted(branch.forbidden)))}"
        return ", with no red flag" if self._opening.flags else ""

    def _notes(self) -> Iterator[str]:
        yield from red_flag_notes(self._opening.tariff)
        if len(self._opening.forbidden) > 2:
            yield "At the first step, take the first line that fits."
        if self._opening.conditional.any():
            yield "A test for everybody is left out if its prerequisite is unavailable."

    def _take_over(self, line: Line, branch: RuledBranch) -> None:
        """Change a line of a branch's plan, and all below it, so that they hold in the whole protocol."""
        always = self._opening.always
        if line.verdict in branch.forbidden:
            line.instruction = line.instruction._replace(name=self._name(branch.verdict))
            line.verdict = branch.verdict
        line.ordered, line.at_most = (
            None if tests is None else (*always, *(test for test in tests if test not in always))
            for tests in (line.ordered, line.at_most)
        )
        line.wait += self._tariff.wait(always, self._opening.rounds)
        line.share = None if line.share is None else line.share * branch.share
        if not branch.share:  # its plan was made on other cases
            line.share = line.probabilities = line.counts = None
        line.points = [(own, n) for results, n in line.points if (own := self._unflagged(results, branch))]
        line.branches = [below for below in line.branches if self._unflagged(below.condition, branch)]
        for below in line.branches:
            below.condition = self._unflagged(below.condition, branch)
            self._take_over(below, branch)

    def _unflagged(self, condition: str, branch: RuledBranch) -> str:
        """Return a condition without the results that lead to another branch, or "" if none is left.

        Such a result never comes here, but beside a verdict that it forbids it would mislead.
        """
        for flag in self._opening.flags:
            start, column = printable(f"{flag.column.name} = "), flag.column
            if flag.verdict not in branch.forbidden and condition.startswith(start):
                values = np.array(column.levels or range(len(column.categories)), dtype=float)
                gone = {
                    printable(column.describe([int(code)])) for code in np.flatnonzero(flag.raised(values))
                }
                left = [word for word in condition[len(start) :].split(" or ") if start + word not in gone]
                condition = start + " or ".join(left) if left else ""
        return condition

    def _name(self, verdict: int) -> str:
        return printable(self._tariff.verdicts[verdict])


def _cards(roots: Sequence[Line], part: int) -> Iterator[Line]:
    """Yield trees as cards, to stand among those of a score."""
    forks = {line: root for root in roots for line in root.below() if line.branches or line is root}
    names = {line: f"step {part}.{number}" for number, line in enumerate(forks, 1)}

    def way(line: Line, condition: str) -> Line:
        exit = copy.copy(line)
        exit.condition, exit.branches = condition, ()
        exit.instruction = Instruction("go to", names[line]) if line.branches else line.instruction
        return exit

    for line, root in forks.items():
        ways = [way(below, below.condition) for below in line.branches] or [way(line, "always")]
        yield Line(line.instruction, names[line], branches=ways, heading=line.heading, spare=root.spare)

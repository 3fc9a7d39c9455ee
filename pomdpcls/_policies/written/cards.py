"""A written protocol as cards, one for each step, in the words of its file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pomdpcls._base import and_list, find, printable
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import (
    OTHERWISE,
    RULED_OUT,
    UNAVAILABLE,
    Figures,
    Protocol,
    Rule,
    WrittenStep,
)
from pomdpcls._policies.steps import Extent, Instruction, Line, Sheet, Steps
from pomdpcls._policies.wording import condition_in_words, order_in_words
from pomdpcls._policies.written.arrivals import Arrival, arrivals
from pomdpcls._policies.written.scoring import how_to_score, score_names
from pomdpcls._tables.meaning import Meaning

_SILENT = Instruction("no rule, so no verdict")


@dataclass
class WrittenSteps(Steps):
    """A protocol, with the `counts` and `probabilities` of its stepper."""

    _tariff: Tariff
    _protocol: Protocol
    _counts: Mapping[str, Floats] | None
    _probabilities: Callable[[str, int], Floats]

    def protocol(self) -> Protocol:
        steps = self._protocol.steps.items()
        return self._protocol._replace(
            steps={name: step._replace(figures=self._figures(name)) for name, step in steps}
        )

    def sheet(self, extent: Extent) -> Sheet:
        steps, pasts = self._protocol.steps, arrivals(self._protocol, self._tariff)
        cards = [self._card(name, steps[name], pasts[name]) for name in list(steps)[extent.shown_cards]]
        notes = [f"Shown to step {len(cards)} of {len(steps)}."] if len(cards) < len(steps) else []
        if self._counts is not None:
            notes.append(
                f"Figures are from the past cases: {' + '.join(map(printable, self._tariff.classes))}. Each "
                "probability counts one more case, shared out as at the start."
            )
        return Sheet(cards, notes, self._opening())

    def totals(self, place: Any) -> str:
        totals = zip(self._scores.values(), place.totals, strict=True)
        text = ", ".join(f"{name} {total:g}" for name, total in totals)
        return printable(text) if self._protocol.keeps_totals else ""

    @cached_property
    def _scores(self) -> dict[str, str]:
        return score_names(self._protocol)

    def _figures(self, name: str) -> dict[int, Figures]:
        """Return the figures of those exits of a step that some past case took."""
        if self._counts is None:
            return {}
        counts = self._counts[name]
        exits = (exit for exit in range(OTHERWISE, len(counts) + OTHERWISE) if counts[exit].any())
        return {exit: Figures(self._probabilities(name, exit), counts[exit]) for exit in exits}

    def _opening(self) -> str:
        text = f"Start at {self._protocol.first}, and take the first line that fits."
        return printable(f"{text} {how_to_score(self._protocol)}" if self._protocol.keeps_totals else text)

    def _card(self, name: str, step: WrittenStep, arrival: Arrival) -> Line:
        tariff = self._tariff
        tests = tariff.bought([*map(tariff.tests.index, step.order)])
        if new := [test for test in tests if test not in arrival.asked]:
            names, price = order_in_words(tariff, tuple(arrival.surely), new)
            shared = tariff.members[[*arrival.maybe - arrival.surely]].any(axis=0) & tariff.members[new]
            price = f"at most {price}" if shared.any() else price
            if earlier := [tariff.tests[test] for test in new if test in arrival.maybe]:
                price += printable(f"; {and_list(earlier)} only if not ordered earlier")
            title = Instruction("order", names, price)
        elif read := step.columns or step.order:
            title = Instruction("check", printable(and_list(read)), "ordered earlier" * bool(tests))
        else:
            title = Instruction("decide")
        points = [(printable(self._condition(rule)), self._added(rule.add)) for rule in step.points]
        return Line(title, printable(name), points=points, branches=list(self._exits(name, step, arrival)))

    def _exits(self, name: str, step: WrittenStep, arrival: Arrival) -> Iterator[Line]:
        exits, leaving = (
            list(_exits_in_order(step, arrival.lacking(step), self._condition)),
            arrival.leaving(step, self._tariff),
        )
        for number, condition in exits:
            target, past, line = step.exits[number], leaving[number], Line(_SILENT, printable(condition))
            if target in self._protocol.steps:
                line.instruction = Instruction("go to", printable(target))
            elif target:
                line.instruction = Instruction("decide", printable(target))
                line.verdict = find(target, self._tariff.verdicts)
                line.at_most, line.wait = tuple(sorted(past.maybe)), past.longest
                if past.surely == past.maybe and past.shortest == past.longest:
                    line.ordered, line.at_most = line.at_most, None
            if self._counts is not None:
                counts = self._counts[name][number]
                if counts.any() and sum(other == number for other, _ in exits) == 1:
                    line.share = counts.sum() / self._counts[self._protocol.first].sum()
                    line.probabilities, line.counts = self._probabilities(name, number), counts
                else:
                    line.ordered = line.at_most = None
            yield line

    def _condition(self, rule: Rule) -> str:
        if rule.on_total:
            return condition_in_words(rule, self._scores[rule.when], Meaning())
        return condition_in_words(
            rule, rule.when, self._tariff.columns[self._tariff.column(rule.when)].meaning
        )

    def _added(self, add: Mapping[str, float]) -> str:
        several = len(self._protocol.start) > 1
        return printable(", ".join(f"{name} " * several + f"{n:+g}" for name, n in add.items() if n)) or "0"


def _exits_in_order(
    step: WrittenStep, lacking: list[str], in_words: Callable[[Rule], str]
) -> Iterator[tuple[int, str]]:
    """Yield a step's exits with their conditions, so that the first that fits is the right one."""
    if step.ruled_out:
        yield RULED_OUT, "if a limit or a prerequisite rules it out"
    scored = {name for name, _, forgiving in step.scored() if not forgiving}
    if first := [name for name in lacking if name in scored or not step.on_results]:
        yield UNAVAILABLE, f"{' or '.join(first)} unavailable"
    left = [name for name in lacking if name not in first]
    for number, rule in enumerate(step.rules):
        yield number, in_words(rule)
        following = step.rules[number + 1 : number + 2]
        if rule.when in left and all(other.when != rule.when for other in following):
            left.remove(rule.when)
            yield UNAVAILABLE, f"{rule.when} unavailable"
    if step.otherwise or not all(rule.bounds for rule in step.rules):
        yield OTHERWISE, "otherwise" if step.rules or first or step.ruled_out else "then"

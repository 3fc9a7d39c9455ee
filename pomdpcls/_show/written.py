"""A written protocol as cards, one for each step, in the words of its file."""

from collections.abc import Iterator, Mapping

from pomdpcls._base import and_list, printable
from pomdpcls._policies.written.arrivals import Arrival, arrivals
from pomdpcls._policies.written.stepper import OTHERWISE, RULED_OUT, UNAVAILABLE, WrittenStepper
from pomdpcls._policies.written.steps import Rule, WrittenStep
from pomdpcls._show.cards import Card, Exit
from pomdpcls._show.outline import check_depth, order_in_words

_SIGNS = {"above": ">", "at_least": "≥", "below": "<", "at_most": "≤"}
SILENT = "no rule, so no verdict"


class WrittenCards:
    """A protocol's steps in words."""

    def __init__(self, stepper: WrittenStepper) -> None:
        self._stepper, self._protocol, self._tariff = stepper, stepper.protocol, stepper.tariff
        self._arrivals = arrivals(stepper.protocol, stepper.tariff)

    def opening(self) -> str:
        """Say how to begin."""
        text, start = (
            f"Start at {self._protocol.first}, and take the first line that fits.",
            self._protocol.start,
        )
        if self._protocol.keeps_totals:
            text += f" Points begin at: {', '.join(f'{name} {points:g}' for name, points in start.items())}."
            text += " Of equal totals, the first in this list counts as the higher." * (len(start) > 1)
        return printable(text)

    def cards(self, depth: int | None) -> list[Card]:
        """Return the cards of all the steps, or of the first `depth`."""
        check_depth(depth)
        return [self._card(name, step) for name, step in list(self._protocol.steps.items())[:depth]]

    def _card(self, name: str, step: WrittenStep) -> Card:
        arrival, tariff = self._arrivals[name], self._tariff
        new = [test for test in tariff.bought(self._stepper.tests(step)) if test not in arrival.surely]
        if new:
            names, price = order_in_words(tariff, tuple(arrival.surely), new)
            shared = tariff.members[[*arrival.maybe - arrival.surely]].any(axis=0) & tariff.members[new]
            title = f"order {names} ({'at most ' * bool(shared.any())}{price})"
        else:
            title = f"check {and_list(read)}" if (read := step.columns or step.order) else "decide"
        points = [(printable(_condition(rule)), self._added(rule.add)) for rule in step.points]
        return Card(printable(f"{name}: {title}"), points, list(self._exits(name, step, arrival)), False)

    def _exits(self, name: str, step: WrittenStep, arrival: Arrival) -> Iterator[Exit]:
        lines = list(_lines(step, arrival.lacking(step)))
        counts, leaving = self._stepper.counts, arrival.leaving(step, self._tariff)
        for number, condition in lines:
            target, past = step.exits[number], leaving[number]
            verdict = self._stepper.verdict(target) if target and target not in self._protocol.steps else None
            then = f"{'go to' if verdict is None else 'decide'} {target}" if target else SILENT
            paid = tuple(sorted(past.surely)) if verdict is not None and past.surely == past.maybe else None
            exit = Exit(printable(condition), verdict, printable(then), ordered=paid)
            if counts is not None and sum(other == number for other, _ in lines) == 1:
                share = counts[name][number].sum() / counts[self._protocol.first].sum()
                exit = exit._replace(
                    masses=share * self._stepper.probabilities(name, number), counts=counts[name][number]
                )
            yield exit

    def _added(self, add: Mapping[str, float]) -> str:
        several = len(self._protocol.start) > 1
        return printable(", ".join(f"{name} " * several + f"{n:+g}" for name, n in add.items() if n)) or "0"


def _lines(step: WrittenStep, lacking: list[str]) -> Iterator[tuple[int, str]]:
    """Yield a step's exits with their conditions, so that the first that fits is the right one."""
    if step.ruled_out:
        yield RULED_OUT, "if a limit or a prerequisite rules it out"
    scored = {name for name, _, forgiving in step.scored() if not forgiving}
    if first := [name for name in lacking if name in scored or not step.on_results]:
        yield UNAVAILABLE, f"{' or '.join(first)} unavailable"
    left = [name for name in lacking if name not in first]
    for number, rule in enumerate(step.rules):
        yield number, _condition(rule)
        following = step.rules[number + 1 : number + 2]
        if rule.when in left and all(other.when != rule.when for other in following):
            left.remove(rule.when)
            yield UNAVAILABLE, f"{rule.when} unavailable"
    if step.otherwise or not all(rule.bounds for rule in step.rules):
        yield OTHERWISE, "otherwise" if step.rules or first or step.ruled_out else "then"


def _condition(rule: Rule) -> str:
    name, terms = rule.when, rule.terms
    if "by" in terms:
        return f"{name} leads by {terms['by']:g} or more" if terms["by"] else f"{name} is the highest"
    if "unavailable" in terms:
        return f"{name} unavailable" if rule.takes_gaps else f"whatever {name} is"
    if rule.listed:
        results = " or ".join(word if isinstance(word, str) else _number(word) for word in rule.listed)
        return f"{name} = {results}" if "equals" in terms else f"{name} is not {results}"
    return " and ".join(
        f"{name} {sign} {_number(terms[key])}" for key, sign in _SIGNS.items() if key in terms
    )


def _number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")

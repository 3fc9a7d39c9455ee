"""What is certain about the cases that come to each step, whichever way they came."""

from typing import NamedTuple

from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import Protocol, WrittenStep
from pomdpcls._policies.written.checks import in_order


class Arrival(NamedTuple):
    """The past of the cases at a step."""

    surely: frozenset[int] = frozenset()  # the tests that they have all paid for
    maybe: frozenset[int] = frozenset()  # and those that some have
    present: frozenset[str] = frozenset()  # the columns in which they all have a result
    asked: frozenset[int] = frozenset()  # the tests that were ordered for them all, with a result or without
    shortest: float = 0.0  # of their waits
    longest: float = 0.0

    def lacking(self, step: WrittenStep) -> list[str]:
        """Return the results for want of which a case may take the step's `unavailable` exit."""
        if not step.on_results:
            return list(step.order) if step.unavailable else []
        needed = [name for name, _, forgiving in step.scored() if not forgiving]
        needed += [rule.when for rule in step.rules if not rule.on_total and step.needs(rule.when)]
        return [name for name in dict.fromkeys(needed) if name not in self.present]

    def leaving(self, step: WrittenStep, tariff: Tariff) -> list["Arrival"]:
        """Return the past of the cases at each of the step's exits."""
        tests, after = frozenset(map(tariff.tests.index, step.order)), []
        present = self.present | {name for name, _, forgiving in step.scored() if not forgiving}
        for rule in step.rules:
            own = set() if rule.on_total or rule.takes_gaps else {rule.when}
            after.append(present | own)
            present |= own if step.needs(rule.when) else set()
        present |= {rule.when for rule in step.rules if rule.takes_gaps}
        exits, asked = [], self.asked | tests
        longest = self.longest + tariff.waits[[*tests - self.asked]].max(initial=0)
        for columns in (*after, present):
            told = {move.test for move in tariff.moves if tariff.columns[move.column].name in columns}
            paid = tests if step.unavailable and not step.on_results else tests & told
            shortest = self.shortest + tariff.waits[[*paid - self.maybe]].max(initial=0)
            exits.append(Arrival(self.surely | paid, self.maybe | tests, columns, asked, shortest, longest))
        lone = len(tariff.moves_of([*tests])) == 1 and len(step.columns) <= 1
        lacking = self if lone else self._replace(maybe=self.maybe | tests, longest=longest)
        return [*exits, lacking._replace(asked=asked), self]

    def joined(self, other: "Arrival") -> "Arrival":
        """Return the past of these cases and those together."""
        return Arrival(
            self.surely & other.surely,
            self.maybe | other.maybe,
            self.present & other.present,
            self.asked & other.asked,
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
        )


def arrivals(protocol: Protocol, tariff: Tariff) -> dict[str, Arrival]:
    """Return the past of the cases at each step."""
    found = {protocol.first: Arrival()}
    for name in in_order(protocol):
        step = protocol.steps[name]
        for target, new in zip(step.exits, found[name].leaving(step, tariff), strict=True):
            if target in protocol.steps:
                found[target] = found.get(target, new).joined(new)
    return found

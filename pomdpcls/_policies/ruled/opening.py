"""The first steps of a policy under rules: order the tests that everybody gets, then read the red flags."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from pomdpcls._base import InputError
from pomdpcls._base.arrays import Bools
from pomdpcls._costs.rules import EARLIER
from pomdpcls._costs.spec import CostSpec, verdicts_of, without_rules
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.protocol import Protocol, WrittenStep, namer
from pomdpcls._policies.ruled.flags import Forbidden, RedFlag, possible_sets, red_flags
from pomdpcls._policies.written.checks import why_barred
from pomdpcls._policies.written.stepper import WrittenStepper


class Opening(WrittenStepper):
    """Written steps that end in no verdict, but in the position of one of the sets of `forbidden` verdicts.

    The largest set comes first, and the empty one last. A test for everybody is *conditional* if it has a
    prerequisite, since that may give no result and so rule it out.
    """

    def __init__(self, tariff: Tariff, fallback: Fallback) -> None:
        self.tariff, self.flags, self.rounds = tariff, red_flags(tariff), list(_rounds(tariff))
        self.always = [test for tests in self.rounds for test in tests]
        self.conditional = tariff.always & tariff.requires.any(axis=1)
        for flag in self.flags:
            known = tariff.columns[flag.position].categories
            if new := flag.column.categories[len(known) :]:
                raise InputError(
                    f"rules: never: {flag.column.name!r} is never {new[0]!r} (known: {', '.join(known)})"
                )
        steps, ends = self._steps()
        self.forbidden = sorted(ends, key=lambda forbidden: (-len(forbidden), sorted(forbidden)))
        self.ends = [ends[forbidden] for forbidden in self.forbidden]
        super().__init__(tariff, fallback, Protocol(steps))

    def verdict(self, name: str) -> int:
        return self.ends.index(name)

    def remaining(self, tariff: Tariff, had: Bools | None = None) -> CostSpec:
        """Return the costs of a `tariff` for what follows these steps.

        Their tests are known, or only free if conditional. Their fees are paid and the limits hold what is
        left: after the tests that a case `had`, or for planning after them all.
        """
        content = without_rules(tariff.costs, ("always", "never")).to_dict()
        done = tariff.mask(self.always) & (True if had is None else had)
        for test in self.always:
            entry, free = tariff.costs.tests[name := tariff.tests[test]], dict[str, Any](known=EARLIER)
            if had is not None and had[test]:
                free = {"known": True}
            elif self.conditional[test]:
                free = {"cost": 0, "requires": entry.get("requires")}
            content["tests"][name] = free | {key: entry[key] for key in entry.keys() & {"reveals"}}
        unpaid = tariff.fees * ~(done @ tariff.members)
        used = {"budget": tariff.bills(done) + done @ tariff.margins, "max_tests": done.sum()}
        content["groups"] = dict(zip(tariff.costs.groups, unpaid, strict=True))
        content["limits"] = {key: max(most - used[key], 0) for key, most in content.get("limits", {}).items()}
        return CostSpec.from_dict(content)

    def condition_of(self, flag: RedFlag) -> tuple[str, ...]:
        """Return the conditional test that a flag's column comes from, if it comes from no surer one."""
        tariff = self.tariff
        sources = tariff.reveals[:, flag.position] & (tariff.known | tariff.always)
        return () if (sources & ~self.conditional).any() else (tariff.tests[sources.argmax()],)

    def _steps(self) -> tuple[dict[str, WrittenStep], dict[Forbidden, str]]:
        """Return the steps, and the name of the end at which each set of verdicts is forbidden."""
        tariff, flags = self.tariff, self.flags
        new_name, possible = namer(verdicts_of(tariff.costs)), possible_sets(flags, tariff)
        rounds = self.rounds or ([] if flags else [[]])  # a protocol has at least one step
        names = [new_name("always") for _ in rounds]
        steps, ends = dict.fromkeys(names, WrittenStep()), dict[Forbidden, str]()

        @cache
        def reading(number: int, forbidden: Forbidden) -> str:
            """Add the steps for the flags from this one on, but for those that can forbid nothing more."""
            if number == len(flags):
                return ends.setdefault(forbidden, new_name("plan"))
            flag, more = flags[number], forbidden | {flags[number].verdict}
            if more == forbidden or not any(more <= whole for whole in possible):
                return reading(number + 1, forbidden)
            steps[name := new_name("red_flag")] = WrittenStep()  # this keeps its place before the later ones
            rule, onward = flag.rule._replace(then=reading(number + 1, more)), reading(number + 1, forbidden)
            order = self.condition_of(flag)
            steps[name] = WrittenStep(order, (), (rule,), onward, onward, onward if order else "")
            return name

        for name, tests, onward in zip(names, rounds, [*names[1:], reading(0, Forbidden())], strict=False):
            order, instead = (
                (tariff.tests[test] for test in tests),
                onward if self.conditional[tests].any() else "",
            )
            steps[name] = WrittenStep(tuple(order), otherwise=onward, ruled_out=instead)
        return steps, ends


def _rounds(tariff: Tariff) -> Iterator[list[int]]:
    """Yield the tests that everybody gets: together, and then one at a time those that are conditional."""
    if not tariff.affords(tariff.always):
        raise InputError(f"rules: always: {why_barred(tariff, tariff.always, [])}")
    done = tariff.mask([])
    while (left := tariff.always & ~done).any():
        ready = np.flatnonzero(left & ~(tariff.requires & ~done).any(axis=1)).tolist()
        yield from [[test] for test in ready] if done.any() else [ready]
        done[ready] = True

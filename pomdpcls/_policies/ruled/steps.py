"""The steps of a policy under rules: the opening, and after it the steps of each branch's plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pomdpcls._base import printable
from pomdpcls._costs.spec import without_rules
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.protocol import Protocol
from pomdpcls._policies.ruled.branches import RuledBranch
from pomdpcls._policies.ruled.joining import joined_protocol
from pomdpcls._policies.ruled.opening import Opening
from pomdpcls._policies.ruled.sheets import SheetJoiner
from pomdpcls._policies.steps import Extent, Sheet, Steps


@dataclass
class RuledSteps(Steps):
    """An opening and its branches, billed at `_tariff`."""

    _tariff: Tariff
    _opening: Opening
    _branches: Sequence[RuledBranch]

    def protocol(self) -> Protocol:
        plans = [branch.plan.steps().protocol() if branch.plan else None for branch in self._branches]
        return joined_protocol(self._opening, self._branches, plans)

    def sheet(self, extent: Extent) -> Sheet:
        plans = [branch.plan for branch in self._branches]
        if self._tariff.costs != self._opening.tariff.costs:
            whole, left = map(without_rules, (self._tariff.costs, self._opening.remaining(self._tariff)))
            plans = [plan and plan.billed_at(whole if plan.repeats else left) for plan in plans]
        sheets = [plan.steps().sheet(extent) if plan else None for plan in plans]
        return SheetJoiner(self._tariff, self._opening).joined(self._branches, sheets)

    def totals(self, place: Any) -> str:
        if place.branch is None:
            return ""
        branch = self._branches[place.branch]
        names = " or ".join(printable(self._tariff.verdicts[verdict]) for verdict in sorted(branch.forbidden))
        own = branch.plan.steps().totals(place.tail.place) if branch.plan else ""
        return "; ".join(filter(None, [names and f"a red flag forbids {names}", own]))

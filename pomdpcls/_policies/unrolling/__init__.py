"""The steps of a policy that has none of its own, found by following it through every result."""

from dataclasses import dataclass

from pomdpcls._policies.protocol import Protocol
from pomdpcls._policies.steps import Extent, Sheet, Steps
from pomdpcls._policies.unrolling.drafts import drafted
from pomdpcls._policies.unrolling.outline import outlined
from pomdpcls._policies.unrolling.unroller import Question, Unroller, Waypoint

__all__ = ["Waypoint", "Question", "UnrolledSteps", "Unroller"]


@dataclass
class UnrolledSteps(Steps):
    """A sheet has every path to one depth, and a protocol the likeliest paths to their ends."""

    unroller: Unroller

    def protocol(self) -> Protocol:
        return drafted(self.unroller)

    def sheet(self, extent: Extent) -> Sheet:
        return outlined(self.unroller, extent)

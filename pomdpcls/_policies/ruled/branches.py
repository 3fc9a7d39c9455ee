"""What follows the red flags."""

from typing import NamedTuple

from pomdpcls._base.arrays import Floats
from pomdpcls._policies.ruled.flags import Forbidden
from pomdpcls._policies.stepper import State, Stepper


class RuledBranch(NamedTuple):
    """The cases that are forbidden the same verdicts, and what is done with them."""

    forbidden: Forbidden
    verdict: int  # given if there is no plan, or in place of a forbidden one that a plan names
    plan: Stepper | None  # None if only one verdict is left
    share: float  # of all cases
    probabilities: Floats  # (classes,)
    counts: Floats | None  # (classes,) the real cases, if the model keeps them

    def allowed(self, verdict: int) -> int:
        """Return the verdict that is given when the plan names this one."""
        return self.verdict if verdict in self.forbidden else verdict

    def start(self) -> State:
        """Return the plan's first state."""
        return self.plan.start() if self.plan else State(None, self.probabilities)


class Handover(NamedTuple):
    """Where a case stands: in the opening, or past it in a branch."""

    head: State  # the opening's
    branch: int | None = None
    tail: State | None = None  # the branch's

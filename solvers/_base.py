"""What every solver is."""

from typing import Protocol, runtime_checkable

from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls.models._base import Model


@runtime_checkable
class Solver(Protocol):
    """Anything that turns a fitted model and its costs into a policy. It holds only its options."""

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Return a policy, and what is known of its cost under the model."""

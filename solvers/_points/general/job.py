"""What one solve is asked for, and what each way of solving gives back."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.policy import AlphaVectors


class Job(NamedTuple):
    """A problem, and how far to go."""

    model: POMDP
    horizon: int | None
    terminal: Floats  # in the model's own units
    precision: float
    clock: Clock
    seed: int
    report: Callable[[float, float, int], None]  # both bounds as rewards, and the number of vectors
    beliefs: Floats | None = None  # the user's own, at which the policy must be good too
    earned: float = -math.inf  # by the solution that this solve goes on from

    def ending(self, lower: float, upper: float) -> str:
        """Say why the solve must end, if it must."""
        if upper - lower <= self.goal(upper):
            return "precision"
        return "interrupt" if self.clock.interrupted else "time limit" if self.clock.spent() else ""

    def goal(self, upper: float) -> float:
        """Return the gap at which to stop: within the precision as it is printed, or at float64's limit."""
        return max(0.999 * self.precision, 1e-12 * abs(upper))


class Bounded(NamedTuple):
    """A policy that earns `lower`, and a bound on all others, as rewards."""

    policy: AlphaVectors
    lower: float
    upper: float
    stopped: str  # empty if another way of solving is to go on from here
    is_blind: bool = False

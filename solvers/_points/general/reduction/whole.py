"""The whole reduction: open actions, the plain problem, its initial plans, and its regions."""

from typing import NamedTuple

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, Indices
from pomdpcls._base.devices import Devices
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.solvers._points.general.policy import AlphaVectors
from pomdpcls.solvers._points.general.reduction.allowed import settled
from pomdpcls.solvers._points.general.reduction.initial import InitialPlans, initial_plans
from pomdpcls.solvers._points.general.reduction.problem import PlainProblem
from pomdpcls.solvers._points.general.reduction.regions import find_regions
from pomdpcls.solvers._points.general.reduction.supports import Copy, for_originals


class Reduction(NamedTuple):
    """A problem in which every belief knows its open actions, with what is known before any backup."""

    problem: PlainProblem
    initial: InitialPlans
    regions: Indices | None  # of each state, if the model has mixed observability
    original: POMDP
    copy: Copy | None  # if the problem's model is not the original

    def restored(self, policy: AlphaVectors) -> AlphaVectors:
        """Return the problem's policy as one for the original."""
        return policy if self.copy is None else for_originals(policy, self.copy, self.original)


def reduced(
    pomdp: POMDP, horizon: int | None, terminal: Floats, precision: float, devices: Devices, clock: Clock
) -> Reduction:
    """Reduce a model. Refuse a belief without an open action, and a start that may never end."""
    model, default_policy, copy = settled(pomdp, horizon)
    problem = PlainProblem.of(model, horizon, terminal if copy is None else terminal[copy.origins])
    problem, initial = initial_plans(problem, default_policy, precision, devices, clock)
    return Reduction(problem, initial, None if horizon else find_regions(model), pomdp, copy)

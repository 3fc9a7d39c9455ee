"""The public face of two solvers by value iteration: one for plain MDPs, and one for a diagnosis."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, overload

from numpy.typing import ArrayLike

from pomdpcls._base import Clock, InputError, is_number, require_whole
from pomdpcls._base.devices import choose_devices
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.policy import Solution
from pomdpcls.models._base import Model
from pomdpcls.models._mdp import MDP
from pomdpcls.models._runs import end_values
from pomdpcls.solvers._mdp.solution import MDPSolution
from pomdpcls.solvers._mdp.solver import solve_mdp


@dataclass(frozen=True, kw_only=True)
class ValueIteration:
    """Value iteration, for an `MDP` or for a diagnosis. `device` is "cpu", "gpu", "gpu:1" and so on.

    An MDP is solved to within `precision`, for ever or for `horizon` steps, on all devices of the kind. A
    horizon may end in `terminal_values`, one for each state. At `time_limit` or on Ctrl-C the values so far
    are returned, with their error.

    For a diagnosis it backs up every combination of results, whether or not a case has it, and the policy is
    optimal. The work is the product over the tests of their results plus one. The start state is solved
    last, so at `time_limit` (compiling aside) or on Ctrl-C a greedy policy is returned instead.
    """

    device: str | None = None
    time_limit: float | None = None
    precision: float = 1e-6
    horizon: int | None = None
    terminal_values: ArrayLike | None = None
    form: ClassVar[str] = "tree"

    @overload
    def solve(self, model: MDP) -> MDPSolution: ...

    @overload
    def solve(self, model: Model, costs: CostSpec) -> Solution: ...

    def solve(self, model: Model | MDP, costs: CostSpec | None = None) -> Solution | MDPSolution:
        """Return the optimal policy. Ties go to the first action; in a diagnosis, to stopping."""
        if isinstance(model, MDP) == (costs is not None):
            raise InputError(
                "ValueIteration solves an MDP alone, or a fitted model with its costs; "
                "for a POMDP use PointBased"
            )
        if isinstance(model, MDP):
            return self._solve_mdp(model)
        assert costs is not None
        return self._solve_diagnosis(model, costs)

    def _solve_mdp(self, mdp: MDP) -> MDPSolution:
        if not (is_number(self.precision) and self.precision >= 0):
            raise InputError(f"the precision must be at least 0, not {self.precision}")
        if self.horizon is not None:
            require_whole("the horizon", self.horizon, 1)
        given = self.terminal_values
        ends = None if given is None else end_values(given, mdp.shape[1], self.horizon)
        with Clock(self.time_limit).listening() as clock:
            return solve_mdp(mdp, self.precision, self.horizon, choose_devices(self.device), clock, ends)

    def _solve_diagnosis(self, model: Model, costs: CostSpec) -> Solution:
        """It is exact, so it meets any precision."""
        from pomdpcls.solvers._impartial import impartially  # a plain MDP does without these
        from pomdpcls.solvers._trees.lattice.planner import plan_diagnosis

        if self.horizon is not None or self.terminal_values is not None:
            raise InputError(
                "a horizon is for an MDP; to limit the tests of a diagnosis, put max_tests in the costs"
            )
        return impartially(
            partial(plan_diagnosis, choose_devices(self.device)[0], self.time_limit), model, costs
        )

"""Point-based value iteration (Pineau, Gordon and Thrun 2003) for diagnosis, on a model's hidden states."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Literal, overload

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from pomdpcls._base import Clock, InputError, and_list, is_number, require_whole
from pomdpcls._base.arrays import Floats
from pomdpcls._base.devices import choose_devices
from pomdpcls._costs.features import BY_TESTS_DONE, CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.tagged import TaggedVectors, usable
from pomdpcls.models._base import Model, form_of, hidden_states_of
from pomdpcls.models._forms import BeliefForm, CaseForm, HiddenStates
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._rdbc.pomdp import PAPER_DISCOUNT, with_terminal_state
from pomdpcls.solvers._impartial import impartially
from pomdpcls.solvers._points.diagnosis.beliefs import BeliefSpace
from pomdpcls.solvers._points.diagnosis.cost import expected_cost
from pomdpcls.solvers._points.diagnosis.exact import exact_plans
from pomdpcls.solvers._points.diagnosis.paper import PaperPlanner
from pomdpcls.solvers._points.diagnosis.plans import dependencies, verdict_plans
from pomdpcls.solvers._points.diagnosis.sweeper import Sweeper
from pomdpcls.solvers._points.diagnosis.tagged import dynamics_of

if TYPE_CHECKING:
    from pomdpcls.solvers._points.general.solution import POMDPSolution

MOST_CELLS = 20_000_000  # of states × tests × results × classes, and of the paper's transitions
MOST_BELIEFS = 16_384
_BATCH_CELLS = 2**22  # a batch of beliefs is cut down to fit arrays of this size
_PATH_CELLS = 2**21  # of results × states, over the paths of one depth that the expected cost follows
_FOR_A_DIAGNOSIS = ("mode", "beliefs", "sweeps", "discount", "max_steps", "expect_gaps")  # options
_PAPER_PATHS = 1024  # with repeats the paths multiply at every step, so the expected cost is sampled anyway


@dataclass(eq=False)
class PBVI:
    """Point-based value iteration (Pineau, Gordon and Thrun 2003).

    Parameters
    ----------
    mode : "diagnosis" or "paper"
        "diagnosis" plans one case: the model's class shares, no discount, never a repeated test. On a small
        problem it backs up every reachable belief, and the policy is then optimal. "paper" plans the POMDP of
        Li, Liao and Carin: equal class shares, repeats allowed, and a restart after each verdict.
    beliefs : beliefs backed up at each depth; the paper's mode has no depths, and takes twice as many
    sweeps : how many times beliefs are sampled along the current policy and backed up
    discount, max_steps : in the paper's mode, the discount, and the tests after which a verdict is forced
    expect_gaps : plan for tests to be unavailable as often as in an RDBC's training cases
        It always does if that model takes a `missing` result as informative.
    time_limit : seconds; then, or on Ctrl-C, the best policy so far is returned. The first sweep always ends.
    device : "cpu", "gpu", "gpu:1" and so on; by default all of JAX's default devices
    """

    mode: Literal["diagnosis", "paper"] = "diagnosis"
    _: KW_ONLY
    beliefs: int = 128
    sweeps: int = 4
    discount: float = PAPER_DISCOUNT
    max_steps: int = 30
    expect_gaps: bool = False
    time_limit: float | None = None
    device: str | None = None
    random_state: int | None = 0

    @overload
    def solve(self, model: POMDP) -> "POMDPSolution": ...

    @overload
    def solve(self, model: Model, costs: CostSpec) -> Solution: ...

    def solve(self, model: Model | POMDP, costs: CostSpec | None = None) -> "Solution | POMDPSolution":
        """Return a policy and its expected cost under the model.

        A `POMDP`, which has its own costs, goes to `PointBased`, for 60 seconds unless there is a time limit.
        It takes only `time_limit`, `device` and `random_state`.
        """
        if isinstance(model, POMDP) == (costs is not None):
            raise InputError(
                "PBVI solves a POMDP alone, or a fitted model with its costs; for an MDP use ValueIteration"
            )
        if isinstance(model, POMDP):
            return self._solve_pomdp(model)
        assert costs is not None
        self._check_options()
        return impartially(self._solve, model, costs, self._repeats)

    @property
    def _repeats(self) -> bool:
        return self.mode == "paper"

    def _solve_pomdp(self, pomdp: POMDP) -> "POMDPSolution":
        from pomdpcls.solvers._points.general.solver import PointBased

        if refused := [name for name in _FOR_A_DIAGNOSIS if getattr(self, name) != getattr(PBVI, name)]:
            raise InputError(
                f"for a POMDP, PBVI cannot honour {and_list(refused)}: use PointBased, which has a "
                "precision and a horizon, and give the model its discount"
            )
        limit = PointBased.time_limit if self.time_limit is None else self.time_limit
        return PointBased(time_limit=limit, device=self.device, seed=self.random_state or 0).solve(pomdp)

    def _solve(self, model: Model, costs: CostSpec) -> Solution:
        # NumPy's products here are small, and its idle threads would spin on the cores that JAX needs.
        with Clock(self.time_limit).listening() as clock, threadpool_limits(1, "blas"), jax.enable_x64(True):
            form, hidden, tariff = self._checked(model, costs)
            gaps = self._gaps(model, hidden)
            space = BeliefSpace(hidden, tariff, np.random.default_rng(self.random_state), gaps)
            paper = self.mode == "paper"
            solution = (
                self._plan_as_paper(form, space, clock)
                if paper
                else self._plan(form, hidden, gaps, space, clock)
            )
        return replace(solution, seconds=clock.seconds)

    def _plan(
        self,
        form: CaseForm | BeliefForm,
        hidden: HiddenStates,
        gaps: Floats,
        space: BeliefSpace,
        clock: Clock,
    ) -> Solution:
        dynamics, batch = dynamics_of(space, choose_devices(self.device)), self._batch(space)
        verdicts = verdict_plans(
            space.tariff, (hidden.labels @ space.moves.outcomes).T, len(space.moves.charged)
        )
        exact = exact_plans(space, dynamics, verdicts, batch, clock)
        plans, optimal = (
            exact or Sweeper(space, dynamics, verdicts, batch).run(self.sweeps, clock),
            exact is not None,
        )
        alpha = TaggedVectors(*hidden, -plans.vectors, plans.actions, plans.mask, plans.want, 0, gaps)
        policy = Policy(stepper := AlphaStepper(space.tariff, form.fallback(space.tariff), alpha))
        if isinstance(form, CaseForm):  # its hidden states are the training rows, which no policy may hold
            from pomdpcls.solvers._problem import CaseProblem
            from pomdpcls.solvers._trees.plan import unrolled

            plan = unrolled(problem := CaseProblem(form, space.tariff, "PBVI"), policy)
            policy, cost = problem.policy(plan.finished()), plan.cost() + problem.shift
        elif optimal:
            (open_,) = usable(alpha.mask, alpha.want, space.root().states)
            cost = float((alpha.vectors[open_] @ hidden.start).min()) + space.shift
        else:
            cost = expected_cost(stepper, space, space, _paths(space))
        planner = "PBVI on every reachable belief" if optimal else "PBVI on sampled beliefs"
        return Solution(policy, cost, cost if optimal else None, optimal, planner=planner)

    def _plan_as_paper(self, form: CaseForm | BeliefForm, space: BeliefSpace, clock: Clock) -> Solution:
        mind = BeliefSpace(with_terminal_state(space.hidden), space.tariff, space.random)
        planner = PaperPlanner(mind, self.discount, 2 * self._batch(mind), choose_devices(self.device))
        planner.run(self.sweeps, clock)
        plans = planner.plans
        free = np.zeros((len(plans.actions), dependencies(space.tariff).shape[1]), dtype=np.uint32)
        alpha = TaggedVectors(*mind.hidden, plans.vectors(), plans.actions, free, free, int(self.max_steps))
        stepper = AlphaStepper(space.tariff, form.fallback(space.tariff), alpha)
        cost = expected_cost(stepper, space, mind, min(_paths(space), _PAPER_PATHS))
        return Solution(
            Policy(stepper), cost, planner=f"PBVI on the paper's POMDP, with discount {self.discount:g}"
        )

    def _checked(self, model: Model, costs: CostSpec) -> tuple[CaseForm | BeliefForm, HiddenStates, Tariff]:
        hidden = hidden_states_of(model)
        form = form_of(model) if hidden is None else BeliefForm(hidden)
        tariff = Tariff(costs, model.columns_, model.classes_)
        tariff.require("PBVI", BY_TESTS_DONE | {CostFeature.PANELS})
        if self.mode == "paper":
            _check_paper(form, tariff)
        hidden = form.rows_as_states() if isinstance(form, CaseForm) else form.hidden
        moves = len(hidden.emissions) * len(hidden.start) ** 2 if self.mode == "paper" else 0
        if max(hidden.emissions.size * len(model.classes_), moves) > MOST_CELLS:
            raise InputError(
                f"{len(hidden.start):,} hidden states are too many for PBVI with {len(tariff.moves)} tests: "
                "fit an RDBC with fewer, or use auto"
            )
        return form, hidden, tariff

    def _gaps(self, model: Model, hidden: HiddenStates) -> Floats:
        """Return the probability (columns, states) of having no result, with which to plan."""
        gaps = model.gaps_
        if gaps is None or not (self.expect_gaps or gaps.informative):
            return np.zeros(hidden.emissions.shape[:2])
        if self.mode == "paper" or hidden.transitions is not None:
            raise InputError("PBVI plans for missing results only in a mixture, and not in the paper's mode")
        return gaps.probabilities

    def _batch(self, space: BeliefSpace) -> int:
        _, states, results = space.hidden.emissions.shape
        cells = len(space.tariff.moves) * results * max(len(space.tariff.verdicts), states // 8)
        fitting = min(
            self.beliefs // _crowding(space), 2 ** int(np.log2(_BATCH_CELLS / max(cells, 4 * states)))
        )
        devices = len(choose_devices(self.device))
        return -(-min(self.beliefs, max(16, fitting)) // devices) * devices

    def _check_options(self) -> None:
        if self.mode not in ("diagnosis", "paper"):
            raise InputError(f'mode must be "diagnosis" or "paper", not {self.mode!r}')
        for name, most in {"beliefs": MOST_BELIEFS, "sweeps": 1_000_000, "max_steps": 1000}.items():
            require_whole(name, getattr(self, name), 1, most)
        if not is_number(self.discount) or not 0 < self.discount < 1:
            raise InputError(f"the discount must lie between 0 and 1, not {self.discount!r}")


def _crowding(space: BeliefSpace) -> int:
    """Return 1 up to 32 tests, and more beyond: paths then grow long and seldom share a cost state."""
    return -(-len(space.tariff.moves) // 32)


def _paths(space: BeliefSpace) -> int:
    """Return how many paths of one depth the expected cost may follow."""
    _, states, results = space.hidden.emissions.shape
    return max(64, min(16384 // _crowding(space), _PATH_CELLS // (results * states)))


def _check_paper(form: CaseForm | BeliefForm, tariff: Tariff) -> None:
    tariff.require("PBVI in the paper's mode", ())
    if isinstance(form, CaseForm):
        raise InputError("the paper's mode needs an RDBC: its policy would hold this model's training rows")
    if tariff.outcome_matrix().diagonal().min() >= 0:
        raise InputError(
            "the paper's mode needs a reward for correct verdicts, or it would put them off for ever: "
            "give them a negative cost, such as healthy = { healthy = -50, ... }, or use the method rdbc"
        )

"""The public face of every policy, and what a solver returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base import PathLike
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import Evaluation, summarised
from pomdpcls._policies.file import load_stepper, save_stepper
from pomdpcls._policies.record import record
from pomdpcls._policies.session import Session
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import walk_case, walk_table
from pomdpcls._policies.written.stepper import WrittenStepper


class Policy:
    """A plan that says which test to order next and when to stop and decide.

    It holds its bins and costs and no training rows. Solvers make policies, and people write them;
    `Policy.load` reads either.
    """

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper  # for the package's own use: its methods are not public

    @property
    def costs(self) -> CostSpec:
        """The costs under which the policy is scored."""
        return self.stepper.tariff.costs

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.stepper.tariff.classes

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the verdict for each case."""
        return walk_table(self.stepper, X).predictions()

    def predict_proba(self, X: Any) -> Floats:
        """Return each case's class probabilities, given only the results that were bought."""
        self.stepper.require_informed()
        return walk_table(self.stepper, X).probabilities_without_ties()

    def diagnose(self, X: Any, *, probabilities: bool = False, gaps: bool = False) -> pd.DataFrame:
        """Return each case's `prediction`, its `tests` in order, their `test_cost`, and any `wait`.

        `X` is a table, or a function for one case that is given a column's name when its test is
        ordered and returns the result, or None if it is unavailable. With `probabilities`, each class also
        has a column, such as `p_sick`, that holds what `predict_proba` gives. With `gaps`, the columns
        `results` and `gaps` count the results that were asked for and came in, and those that did not.
        """
        if probabilities:
            self.stepper.require_informed()
        walk = walk_case(self.stepper, X) if callable(X) else walk_table(self.stepper, X)
        table = walk.diagnoses()
        if probabilities:
            table[[f"p_{label}" for label in self.classes]] = walk.probabilities_without_ties()
        return table.assign(**walk.gaps()) if gaps else table

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, *, prevalence: Mapping[Any, float] | None = None
    ) -> Evaluation:
        """Score the policy on cases whose classes are known, perhaps weighted to other class shares."""
        cases = record(self.stepper, X, y, sample_weight)
        return summarised(cases.at_prevalence(prevalence) if prevalence else cases)

    def with_costs(self, costs: CostSpec) -> "Policy":
        """Return the policy that orders the same tests and gives the same verdicts, at other costs."""
        return Policy(self.stepper.billed_at(costs))

    def with_cases(self, X: Any, y: Any) -> "Policy":
        """Return a written protocol with the figures of past cases, and any other as it is."""
        if not isinstance(self.stepper, WrittenStepper):
            return self
        from pomdpcls._policies.written.figures import informed  # learning bins loads scipy

        return Policy(informed(self.stepper, X, y))

    def session(self) -> Session:
        """Start leading one case through the policy, a result at a time."""
        return Session(self)

    def save(self, path: PathLike) -> None:
        """Write the policy to a file, atomically."""
        save_stepper(self.stepper, path)

    @staticmethod
    def load(path: PathLike, costs: CostSpec | None = None) -> "Policy":
        """Read a policy file, or a protocol in TOML, which needs `costs`. Loading never runs code."""
        return Policy(load_stepper(path, costs))

    def export(self, path: PathLike) -> None:
        """Write the steps as .toml to edit, as .json or .sql for other systems, or as an .html page."""
        from pomdpcls._show.exports import write_export

        write_export(self.stepper, path)

    def describe(self, depth: int | None = None) -> str:
        """Return the protocol as text, as `str` does, or only its first `depth` steps."""
        from pomdpcls._show.text import describe

        return describe(self.stepper, depth)

    def draw(self, path: PathLike, depth: int | None = None) -> None:
        """Draw the protocol, or its first `depth` steps, in an .svg, .png or .pdf file."""
        from pomdpcls._show.drawing import write_drawing

        write_drawing(self.stepper, path, depth)

    def __str__(self) -> str:
        return self.describe()

    def _repr_svg_(self) -> str:
        from pomdpcls._show.drawing import inline_drawing

        return inline_drawing(self.stepper)


class Capacity(NamedTuple):
    """A scarce test: the `most` of the cases that may get it, and the `share` that does.

    The `shadow_price` is what room for one more such test would save.
    """

    most: float
    share: float
    shadow_price: float


class PolicyMix(NamedTuple):
    """Protocols among which cases could be dealt at random, to fill the capacity, for a `gain` a case."""

    policies: tuple[Policy, ...]
    shares: tuple[float, ...]
    uses: tuple[dict[str, float], ...]  # the share of each protocol's cases that get each scarce test
    gain: float


@dataclass(frozen=True)
class Solution:
    """A policy and what is known of its cost under the model that it was planned on."""

    policy: Policy
    expected_cost: float  # per case, undiscounted, and less worth × effect if the costs have effects
    lower_bound: float | None = None  # no policy costs less; None if the method proves no bound
    optimal: bool = False  # proved optimal for the model
    seconds: float = 0.0  # solving time, compilation included
    planner: str = ""  # how the plan was found, in words
    capacities: Mapping[str, Capacity] | None = None  # by test
    mixture: PolicyMix | None = None  # if no one protocol makes the best use of those

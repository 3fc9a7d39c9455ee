"""The public face of every policy, and what a solver returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pomdpcls._base import PathLike
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.evaluation import Evaluation, evaluate
from pomdpcls._policies.file import load_stepper, save_stepper
from pomdpcls._policies.session import Session
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.walk import walk_case, walk_table


class Policy:
    """A plan that says which test to order next and when to stop and decide.

    It holds its bins and costs and no training rows. Solvers make policies; `Policy.load` reads one.
    """

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper  # for the package's own use: its methods are not public

    @property
    def costs(self) -> CostSpec:
        """The costs under which the policy was planned, and is scored."""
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
        return walk_table(self.stepper, X).probabilities()

    def diagnose(self, X: Any) -> pd.DataFrame:
        """Return each case's `prediction`, its `tests` in order, and their `test_cost`.

        `X` is a table, or a function for one case that is given a column's name when its test is
        ordered and returns the result, or None if it is unavailable.
        """
        return (walk_case(self.stepper, X) if callable(X) else walk_table(self.stepper, X)).diagnoses()

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """Score the policy on cases whose classes are known."""
        return evaluate(self.stepper, X, y, sample_weight)

    def session(self) -> Session:
        """Start leading one case through the policy, a result at a time."""
        return Session(self)

    def save(self, path: PathLike) -> None:
        """Write the policy to a file, atomically."""
        save_stepper(self.stepper, path)

    @staticmethod
    def load(path: PathLike) -> "Policy":
        """Read a policy file. Loading never runs code."""
        return Policy(load_stepper(path))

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


@dataclass(frozen=True)
class Solution:
    """A policy and what is known of its cost under the model that it was planned on."""

    policy: Policy
    expected_cost: float  # per case, undiscounted
    lower_bound: float | None = None  # no policy costs less; None if the method proves no bound
    optimal: bool = False  # proved optimal for the model
    seconds: float = 0.0  # solving time, compilation included
    planner: str = ""  # how the plan was found, in words

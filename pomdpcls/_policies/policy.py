"""What every policy is: a stepper that names the next test or the verdict, on NumPy alone."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Move, Tariff
from pomdpcls._policies.fallback import Fallback
from pomdpcls._tables.bins import MISSING, Floats

if TYPE_CHECKING:
    from pomdpcls._policies.evaluation import Evaluation
    from pomdpcls._policies.session import Session


class State(NamedTuple):
    """Where one case stands. States are never changed, so going back is keeping an old one."""

    place: Any  # the policy's own position in its plan; None once the fallback has taken over
    probabilities: Floats  # (classes,)
    ordered: tuple[int, ...] = ()  # the tests charged, in order, those known from the start included
    read: frozenset[int] = frozenset()  # the columns read, or found to have no result


class Ending(NamedTuple):
    """The cases that took one path, and how it ended."""

    rows: NDArray[np.intp]
    state: State
    verdict: int


class Policy(ABC):
    """A plan that says which test to order next and when to stop and decide.

    It holds its bins and costs and no training rows. Solvers make policies; `Policy.load` reads one.
    """

    _repeats = False  # whether reading a column again orders, and pays for, its test again

    def __init__(self, tariff: Tariff, fallback: Fallback) -> None:
        self._tariff, self._fallback = tariff, fallback

    @property
    def costs(self) -> CostSpec:
        """The costs under which the policy was planned, and is scored."""
        return self._tariff.costs

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes, in the order of `predict_proba`'s columns."""
        return self._tariff.classes

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the verdict for each case."""
        from pomdpcls._policies.walk import walk_table

        return walk_table(self, X).predictions()

    def predict_proba(self, X: Any) -> Floats:
        """Return each case's class probabilities, given only the results that were bought."""
        from pomdpcls._policies.walk import walk_table

        return walk_table(self, X).probabilities()

    def diagnose(self, X: Any) -> pd.DataFrame:
        """Return each case's `prediction`, its `tests` in order, and their `test_cost`.

        `X` is a table, or a function for one case that is given a column's name when its test is
        ordered and returns the result, or None if it is unavailable.
        """
        from pomdpcls._policies.walk import walk_case, walk_table

        return (walk_case(self, X) if callable(X) else walk_table(self, X)).diagnoses()

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> "Evaluation":
        """Score the policy on cases whose classes are known."""
        from pomdpcls._policies.evaluation import evaluate

        return evaluate(self, X, y, sample_weight)

    def session(self) -> "Session":
        """Start leading one case through the policy, a result at a time."""
        from pomdpcls._policies.session import Session

        return Session(self)

    def describe(self, depth: int | None = None) -> str:
        """Return the protocol as text, as `str` does, or only its first `depth` steps."""
        from pomdpcls._show.text import describe

        return describe(self, depth)

    def draw(self, path: str | os.PathLike[str], depth: int | None = None) -> None:
        """Draw the protocol, or its first `depth` steps, in an .svg, .png or .pdf file."""
        from pomdpcls._base.files import write_atomically
        from pomdpcls._show.drawing import draw
        from pomdpcls._show.figures import format_of

        write_atomically(path, draw(self, format_of(path), depth))

    def __str__(self) -> str:
        return self.describe()

    def _repr_svg_(self) -> str:
        from pomdpcls._show.drawing import draw
        from pomdpcls._show.figures import inline_svg

        return inline_svg(draw(self, "svg"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to a file, atomically."""
        from pomdpcls._policies.file import save_policy

        save_policy(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Policy":
        """Read a policy file. Loading never runs code."""
        from pomdpcls._policies.file import load_policy

        return load_policy(path)

    @abstractmethod
    def _start(self) -> State:
        """Return the state before any test."""

    @abstractmethod
    def _planned(self, state: State) -> Move | int:
        """Return the plan's next move, or the index of its verdict."""

    @abstractmethod
    def _advance(self, state: State, move: Move, code: int) -> tuple[Any, Floats] | None:
        """Return the place and class probabilities after a result, or None if the plan ends there."""

    def _branches(self, state: State, codes: NDArray[np.int8]) -> NDArray[np.int8]:
        """Map results that lead to one state to one of them, so that their cases stay together."""
        return codes

    def _capped(self, state: State) -> bool:
        """Tell whether the verdict in this state is forced by a cap on steps."""
        return False

    def _next(self, state: State) -> Move | int:
        """Return the next move, or the index of the verdict."""
        if state.place is not None:
            return self._planned(state)
        tariff = self._tariff
        unread = np.ones(len(tariff.columns), dtype=bool)
        unread[list(state.read)] = False
        done = tariff.mask(state.ordered)
        return self._fallback.choose(tariff, state.probabilities, done, unread[tariff.move_columns])

    def _observe(self, state: State, move: Move, code: int) -> State:
        """Return the state after `move` gave the result `code`, which may be MISSING or UNSEEN."""
        charged = code != MISSING and (self._repeats or move.test not in state.ordered)
        ordered = (*state.ordered, move.test) if charged else state.ordered
        reached = None if state.place is None else self._advance(state, move, code)
        if reached is None:
            probabilities = state.probabilities
            if code >= 0 and move.column not in state.read:
                probabilities = self._fallback.update(probabilities, move.column, code)
            reached = None, probabilities
        return State(reached[0], reached[1], ordered, state.read | {move.column})

    def _endings(
        self, rows: int, codes: Callable[[int, NDArray[np.intp]], NDArray[np.int8]]
    ) -> Iterator[Ending]:
        """Run many cases, a step for each distinct path. `codes(column, rows)` buys results."""
        pending = [(self._start(), np.arange(rows))]
        while pending:
            state, here = pending.pop()
            step = self._next(state)
            if not isinstance(step, Move):
                yield Ending(here, state, step)
                continue
            results = self._branches(state, codes(step.column, here))
            for code in np.flatnonzero(np.bincount(results + 2)) - 2:
                pending.append((self._observe(state, step, int(code)), here[results == code]))


@dataclass(frozen=True)
class Solution:
    """A policy and what is known of its cost under the model that it was planned on."""

    policy: Policy
    expected_cost: float  # per case, undiscounted
    lower_bound: float | None = None  # no policy costs less; None if the method proves no bound
    optimal: bool = False  # proved optimal for the model
    seconds: float = 0.0  # solving time, compilation included
    planner: str = ""  # how the plan was found, in words

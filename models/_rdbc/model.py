"""The reward-directed Bayesian classifier of Li, Liao and Carin: a few hidden states for each class."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from pomdpcls._base.errors import InputError
from pomdpcls._base.names import is_number, locate
from pomdpcls._costs.spec import CostSpec
from pomdpcls._tables.bins import Column, Floats
from pomdpcls._tables.cases import Cases, read_prevalence
from pomdpcls.models._base import HiddenStates, History, Model, require_fitted

if TYPE_CHECKING:
    from pomdpcls.models._pomdp.model import POMDP

MOST_STATES = 256  # of one class


class RDBC(Model):
    """Hidden states within each class, fitted by EM. With one state per class it is naive Bayes.

    Parameters
    ----------
    states : a number, one number per class (a sequence in the order of the classes, or a mapping), or "auto"
        "auto" chooses each class's number by cross-validated likelihood.
    form : "chain" or "mixture"
        In the paper's chain each test moves the state, so the order of tests matters a little. In a mixture
        the state stays put, and the order does not matter.
    orders : the random orders of each case's tests on which a chain is trained
    restarts : runs of EM from random starts, of which each class keeps its best
    average : keep the mean of the runs instead, which has `restarts` times the states and overfits less
    smoothing : the cases added to every result's count in every state
    blur : a numeric result also counts for the bins around it, to this share of the column's bins
    tolerance, max_iterations : EM ends when its objective gains less than `tolerance` per case, or at the cap
    fine_tune : steps of gradient descent after EM, on the class likelihood given random subsets of tests
    device : "cpu", "gpu", "gpu:1" and so on; by default all of JAX's default devices

    Attributes
    ----------
    states_ : the number of states of each class; the arrays below list the classes' states in turn
    start_ : (states,)
    transitions_ : (columns, states, states), or None for a mixture
    emissions_ : (columns, states, results)
    history_ : (iterations,) EM's objective per case: the log-likelihood plus the log prior of the smoothing
    """

    def __init__(
        self,
        states: int | Sequence[int] | Mapping[Any, int] | Literal["auto"] = 10,
        *,
        form: Literal["chain", "mixture"] = "chain",
        orders: int = 20,
        restarts: int = 2,
        average: bool = False,
        smoothing: float = 0.1,
        blur: float = 0.0,
        tolerance: float = 1e-3,
        max_iterations: int = 200,
        fine_tune: int = 0,
        device: str | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.states, self.form, self.orders, self.restarts = states, form, orders, restarts
        self.smoothing, self.tolerance, self.max_iterations = smoothing, tolerance, max_iterations
        self.average, self.blur = average, blur
        self.fine_tune, self.device, self.random_state = fine_tune, device, random_state

    @property
    def order_invariant(self) -> bool:
        """Whether the order of tests makes no difference: in a mixture, or with one state per class."""
        return self._hidden_states().transitions is None

    def fit(self, cases: Cases) -> Self:
        """Fit to a table of cases. A missing result is left out of its case's sequences."""
        from pomdpcls.models._rdbc.training import TableRows

        return self._train(cases.columns, cases.classes, TableRows(cases))

    def fit_sequences(
        self, sequences: Iterable[History], y: Any, *, bins: str = "quantile:5", sample_weight: Any = None
    ) -> Self:
        """Fit to logs of (test, result) pairs as they happened, repeats included; `y` holds their classes."""
        from pomdpcls.models._rdbc.training import read_logs

        return self._train(*read_logs(sequences, y, bins, sample_weight))

    def log_likelihood(self, histories: Iterable[History], y: Iterable[Any]) -> Floats:
        """Return log P(results | class, order of tests) for each history and its class in `y`."""
        hidden, logs = self._hidden_states(), []
        for history, label in zip(histories, y, strict=True):
            members = hidden.labels[:, locate(label, self.classes_, f"the model has no class {label!r}")]
            belief, total = hidden.start * members, 0.0
            for column, code in self._coded(history):
                belief = hidden.moved(belief / belief.sum(), column) * hidden.emissions[column, :, code]
                total += np.log(belief.sum())
            logs.append(total)
        return np.array(logs)

    def sample(self, size: int, random_state: int | None = 0) -> tuple[pd.DataFrame, pd.Series]:
        """Draw a table of cases and their classes, reading the columns from left to right.

        A numeric result is given as a value inside its bin.
        """
        from pomdpcls.models._pomdp.model import draw

        hidden, random = self._hidden_states(), np.random.default_rng(random_state)
        states, table = random.choice(len(hidden.start), size, p=hidden.start), {}
        for position, column in enumerate(self.columns_):
            if hidden.transitions is not None:
                states = draw(hidden.transitions[position, states], random)
            table[column.name] = _examples(column)[draw(hidden.emissions[position, states], random)]
        classes = pd.Series(self.classes_, name="class").take(hidden.labels.argmax(axis=1)[states])
        return pd.DataFrame(table), classes.reset_index(drop=True)

    def with_prevalence(self, prevalence: Mapping[Any, float]) -> Self:
        """Return the model for a population with other class shares, without refitting."""
        labels, model = self._hidden_states().labels, copy.copy(self)
        current = self.start_ @ labels
        model.start_ = self.start_ * (
            labels @ (read_prevalence(prevalence, self.classes_, current) / current)
        )
        return model

    def to_pomdp(self, costs: CostSpec, *, repeats: bool = True, discount: float | None = None) -> "POMDP":
        """Return the model with its costs as a general POMDP, whose first actions are the verdicts.

        With `repeats` it is the paper's, which restarts after each verdict (discount 0.95 by default).
        Without, the state also holds the tests done, and one case is diagnosed (discount 1 by default).
        """
        from pomdpcls.models._rdbc.pomdp import to_pomdp

        return to_pomdp(self, costs, repeats, discount)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, atomically. It holds no training rows."""
        from pomdpcls.models._rdbc.file import save_rdbc

        save_rdbc(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "RDBC":
        """Read a model file. Loading never runs code."""
        from pomdpcls.models._rdbc.file import load_rdbc

        return load_rdbc(path)

    def _hidden_states(self) -> HiddenStates:
        require_fitted(self)
        labels = np.repeat(np.eye(len(self.classes_)), self.states_, axis=0)
        return HiddenStates(self.start_, self.transitions_, self.emissions_, labels)

    def _train(self, columns: tuple[Column, ...], classes: tuple[Any, ...], rows: Any) -> Self:
        from pomdpcls.models._rdbc.training import train

        self._check_options()
        states = None if isinstance(self.states, str) and self.states == "auto" else self._counts(classes)
        hidden, self.history_ = train(self, columns, states, rows)
        self.start_, self.transitions_, self.emissions_ = hidden[:3]
        self.states_ = tuple(int(count) for count in hidden.labels.sum(axis=0))
        self.columns_, self.classes_ = columns, classes
        return self

    def _counts(self, classes: Sequence[Any]) -> list[int]:
        given: Any = self.states
        if isinstance(given, Mapping):
            counts = [
                given[list(given)[locate(c, given, f"states gives no number for {c!r}")]] for c in classes
            ]
        else:
            counts = list(given) if np.ndim(given) else [given] * len(classes)
        if len(counts) != len(classes):
            names = ", ".join(map(str, classes))
            raise InputError(f"states gives {len(counts)} numbers for the {len(classes)} classes {names}")
        if not all(isinstance(count, Integral) and 1 <= int(count) <= MOST_STATES for count in counts):
            raise InputError(f'states must be "auto" or whole numbers from 1 to {MOST_STATES}, not {given!r}')
        return counts

    def _check_options(self) -> None:
        if self.form not in ("chain", "mixture"):
            raise InputError(f'form must be "chain" or "mixture", not {self.form!r}')
        for name, least in {"orders": 1, "restarts": 1, "max_iterations": 1, "fine_tune": 0}.items():
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
        for name, most in {"smoothing": 1e6, "blur": 1, "tolerance": 1e6}.items():
            if not is_number(value := getattr(self, name)) or not 0 <= value <= most:
                raise InputError(f"{name} must be a number from 0 to {most:g}, not {value!r}")


def _examples(column: Column) -> np.ndarray:
    """Return a value that gives each of a column's results."""
    if column.categories or column.levels:
        return np.array(column.categories or column.levels)
    edges = column.edges or (0.0,)
    return np.array([*edges, edges[-1] + ((edges[-1] - edges[0]) / len(edges) or abs(edges[-1]) or 1)])

"""The reward-directed Bayesian classifier of Li, Liao and Carin: a few hidden states for each class."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from pomdpcls._base import PathLike, locate
from pomdpcls._base.arrays import Floats, draw
from pomdpcls._base.beliefs import BayesFilter
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._tables.bins import Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.labels import reweighed
from pomdpcls.models._base import History, Model, require_fitted
from pomdpcls.models._forms import HiddenStates
from pomdpcls.models._ordering import Ordering
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._rdbc.blocks import distinct_rows
from pomdpcls.models._rdbc.file import load_rdbc, save_rdbc
from pomdpcls.models._rdbc.options import TrainingOptions, state_counts
from pomdpcls.models._rdbc.parameters import Fitted
from pomdpcls.models._rdbc.pomdp import to_pomdp
from pomdpcls.models._rdbc.summary import summary


class RDBC(TrainingOptions, Model):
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
        A column in which the classes change sharply gets less, or none.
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

    missing = "uninformative"

    def fit(self, cases: Cases) -> Self:
        """Fit to a table of cases. A missing result is left out of its case's sequences."""
        from pomdpcls.models._rdbc.training import train

        ordering, options = Ordering.of(cases), copy.copy(self)
        if (counts := state_counts(self.states, cases.classes)) is not None:
            options.states = ordering.labels(counts)
        ordered = ordering.cases(cases)
        _, _, hidden, history = train(options, ordered.columns, ordered.classes, *distinct_rows(ordered))
        return self._adopt(Fitted(cases.columns, cases.classes, ordering.undone().hidden(hidden), history))

    def fit_sequences(
        self, sequences: Iterable[History], y: Any, *, bins: str = "quantile:5", sample_weight: Any = None
    ) -> Self:
        """Fit to logs of (test, result) pairs as they happened, repeats included; `y` holds their classes."""
        from pomdpcls.models._rdbc.training import read_logs, train

        return self._adopt(train(self, *read_logs(sequences, y, bins, sample_weight)))

    def as_hidden_states(self) -> HiddenStates:
        """Return the states of all the classes."""
        require_fitted(self)
        labels = np.repeat(np.eye(len(self.classes_)), self.states_, axis=0)
        return HiddenStates(self.start_, self.transitions_, self.emissions_, labels)

    def log_likelihood(self, histories: Iterable[History], y: Iterable[Any]) -> Floats:
        """Return log P(results | class, order of tests) for each history and its class in `y`."""
        hidden, logs = self.as_hidden_states(), []
        bayes = BayesFilter(hidden.transitions, hidden.emissions)
        for history, label in zip(histories, y, strict=True):
            members = hidden.labels[:, locate(label, self.classes_, f"the model has no class {label!r}")]
            belief, total = hidden.start * members, 0.0
            for column, code in self._coded(history):
                belief = bayes.joint(belief / belief.sum(), column, code)
                total += np.log(belief.sum())
            logs.append(total)
        return np.array(logs)

    def sample(self, size: int, random_state: int | None = 0) -> tuple[pd.DataFrame, pd.Series]:
        """Draw a table of cases and their classes, reading the columns from left to right.

        A numeric result is given as a value inside its bin.
        """
        hidden, random = self.as_hidden_states(), np.random.default_rng(random_state)
        states, table = random.choice(len(hidden.start), size, p=hidden.start), {}
        for position, column in enumerate(self.columns_):
            if hidden.transitions is not None:
                states = draw(hidden.transitions[position, states], random)
            table[column.name] = _examples(column)[draw(hidden.emissions[position, states], random)]
        classes = pd.Series(self.classes_, name="class").take(hidden.labels.argmax(axis=1)[states])
        return pd.DataFrame(table), classes.reset_index(drop=True)

    def with_prevalence(self, prevalence: Mapping[Any, float]) -> Self:
        """Return the model for a population with other class shares, without refitting."""
        labels, model = self.as_hidden_states().labels, copy.copy(self)
        model.start_ = reweighed(labels, self.start_, prevalence, self.classes_)[1]
        return model

    def to_pomdp(self, costs: CostSpec, *, repeats: bool = True, discount: float | None = None) -> POMDP:
        """Return the model with its costs as a general POMDP, whose first actions are the verdicts.

        With `repeats` it is the paper's, which restarts after each verdict (discount 0.95 by default).
        Without, the state also holds the tests done, and one case is diagnosed (discount 1 by default).
        """
        hidden, tariff = self.as_hidden_states(), Tariff(costs, self.columns_, self.classes_)
        return to_pomdp(hidden, tariff, repeats, discount)

    def describe(self) -> str:
        """Return a summary: EM's progress, and each class's commonest states with their likeliest results."""
        return summary(self._fitted)

    def draw(self, path: PathLike) -> None:
        """Draw each class's commonest states with their results, and EM's progress, as .svg, .png or .pdf."""
        from pomdpcls.models._rdbc.drawing import write_drawing

        write_drawing(self._fitted, path)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file, atomically. It holds no training rows."""
        save_rdbc(self, self._fitted, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file. Loading never runs code."""
        options, fitted = load_rdbc(path)
        return cls._adopt(cls(**vars(options)), fitted)

    @property
    def _fitted(self) -> Fitted:
        hidden = self.as_hidden_states()
        return Fitted(self.columns_, self.classes_, hidden, self.history_)

    def _adopt(self, fitted: Fitted) -> Self:
        self.columns_, self.classes_, hidden, self.history_ = fitted
        self.start_, self.transitions_, self.emissions_ = hidden[:3]
        self.states_ = tuple(int(count) for count in hidden.labels.sum(axis=0))
        return self


def _examples(column: Column) -> np.ndarray:
    """Return a value that gives each of a column's results."""
    if column.categories or column.levels:
        return np.array(column.categories or column.levels)
    edges = column.edges or (0.0,)
    return np.array([*edges, edges[-1] + ((edges[-1] - edges[0]) / len(edges) or abs(edges[-1]) or 1)])

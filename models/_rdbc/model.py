"""The reward-directed Bayesian classifier of Li, Liao and Carin: a few hidden states for each class."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, PathLike, locate, require_whole
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.net import capacities_of, net_costs
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.policy import Policy
from pomdpcls._tables.cases import Cases, partly_labelled
from pomdpcls._tables.columns import as_table, position_of
from pomdpcls._tables.labels import read_partly_labelled, reweighed
from pomdpcls.models._base import History, Model, is_table, reading_of_gaps, require_fitted
from pomdpcls.models._em.normals import Normal
from pomdpcls.models._forms import BeliefForm, HiddenStates
from pomdpcls.models._ordering import Ordering
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._rdbc.file import load_rdbc, save_rdbc
from pomdpcls.models._rdbc.fitted import Fitted
from pomdpcls.models._rdbc.options import TrainingOptions, check_options, state_counts
from pomdpcls.models._rdbc.pomdp import to_pomdp
from pomdpcls.models._rdbc.ranges import Ranges
from pomdpcls.models._rdbc.sequences import Table, read_logs
from pomdpcls.models._rdbc.solved import stepper_from
from pomdpcls.models._rdbc.summary import summary

_USUAL_BINS = {"categorical": "quantile:5", "gaussian": "quantile:12"}  # a Gaussian fits no number to a bin


class RDBC(TrainingOptions, Model):
    """Hidden states within each class, fitted by EM. With one state per class it is naive Bayes.

    The defaults are the paper's chain of 10 states a class, which overfits a few hundred cases and can then
    predict worse than naive Bayes. To predict, start from `RDBC(2, form="mixture", emissions="gaussian")`, or
    take the `model_` of the method "rdbc".

    Parameters
    ----------
    states : a number, one number per class (a sequence in the order of the classes, or a mapping), or "auto"
        "auto" chooses each class's number by cross-validated likelihood. None shares out 64.
    form : "chain" or "mixture"
        In the paper's chain each test moves the state, so the order of tests matters a little. In a mixture
        the state stays put, and the order does not matter.
    emissions : "categorical", or "gaussian" for numbers with more than five values
        A skewed column is made normal first. Planners read a Gaussian column through its bins.
    missing : "informative" takes having no result as evidence, in a mixture; by default a gap is left out
    orders : the random orders of each case's tests on which a chain is trained
    restarts : runs of EM from random starts, of which each class keeps its best
    average : keep the mean of the runs instead, which has `restarts` times the states and overfits less
    smoothing : the cases added to every result's count in every state
    blur : a numeric result also counts for the bins around it, to this share of the column's bins
        A column in which the classes change sharply gets less, or none.
    tolerance, max_iterations : EM ends when its objective gains less than `tolerance` per case, or at the cap
    fine_tune : steps of gradient descent after EM, on the class likelihood given the tests that a policy
        would buy
    distil : learn from the imagined cases of a `SmoothedModel`, which many states cannot overfit
        It needs `fine_tune`. If a small Gaussian mixture of the real cases clearly beats the teacher on
        held-out ones, the model is that mixture instead.
    device : "cpu", "gpu", "gpu:1" and so on; by default all of JAX's default devices

    Attributes
    ----------
    states_ : the number of states of each class; the arrays below list the classes' states in turn
    start_ : (states,)
    transitions_ : (columns, states, states), or None for a mixture
    emissions_ : (columns, states, results) of each bin or category
    history_ : (iterations,) EM's objective per case: the log-likelihood plus the log prior of the smoothing
    """

    # A model that was pickled by an earlier release has neither.
    _ranges: Ranges | None = None
    _normals: Mapping[int, Normal] | None = None

    def fit(self, cases: Any, y: Any = None, *, bins: str | None = None, sample_weight: Any = None) -> Self:
        """Fit to `Cases`, or to a table and its classes `y`. Either may have gaps, and `y` may be left out.

        A table's `bins` are "quantile:5" by default, or "quantile:12" for Gaussian emissions.
        """
        from pomdpcls.models._rdbc.training import Trainer

        options = self._checked_options()
        if not isinstance(cases, Cases):
            cases = partly_labelled(cases, y, bins or _USUAL_BINS[self.emissions], sample_weight)
        elif not (y is None and bins is None and sample_weight is None):
            raise InputError("Cases have their own classes, bins and weights; pass those only with a table")
        if (self.fine_tune or self.distil) and len(cases.classes) < 2:
            raise InputError("fine_tune and distil learn to tell classes apart, so they need two or more")
        if self.distil and not cases.labels.any(axis=1).all():
            raise InputError("distil needs every case's class")
        ordering = Ordering.of(cases)
        if (counts := state_counts(self.states, cases.classes)) is not None:
            options.states = ordering.labels(counts)
        ordered = ordering.cases(cases)
        if self.distil:
            from pomdpcls.models._rdbc.distilling import distilled

            fitted = distilled(options, ordered)
        else:
            fitted = Trainer(options, ordered.columns, ordered.classes, Table.of(ordered)).fitted()
        return self._adopt(fitted.reordered(ordering.undone()))

    def fit_sequences(
        self,
        sequences: Iterable[History],
        y: Any = None,
        *,
        bins: str = "quantile:5",
        sample_weight: Any = None,
    ) -> Self:
        """Fit to logs of (test, result) pairs as they happened, repeats included; `y` holds their classes."""
        from pomdpcls.models._rdbc.training import Trainer

        return self._adopt(
            Trainer(self._checked_options(), *read_logs(sequences, y, bins, sample_weight)).fitted()
        )

    def as_hidden_states(self) -> HiddenStates:
        """Return the states of all the classes."""
        require_fitted(self)
        labels = np.repeat(np.eye(len(self.classes_)), self.states_, axis=0)
        return HiddenStates(self.start_, self.transitions_, self.emissions_, labels)

    @property
    def means_(self) -> Floats:
        """Each numeric column's mean in each state, in its own units: (columns, states)."""
        fitted, nothing = self._fitted, np.full(len(self.start_), np.nan)
        return np.array(
            [fitted.means(n) if c.kind == "number" else nothing for n, c in enumerate(self.columns_)]
        )

    def predict_proba(self, histories: Iterable[History]) -> Floats:
        """Return the class probabilities of each row of a table, or after each history: (rows, classes)."""
        return self.state_proba(histories) @ self.as_hidden_states().labels

    def state_proba(self, X: Any, y: Any = None) -> Floats:
        """Return the probabilities of the states for each row or history, and any class: (rows, states).

        A chain reads a row from left to right, and these are its states at the end.
        """
        return self._filtered(X, y)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of a row, or with `y` of a row and its class.

        A Gaussian column counts with its density, in its own units, and any other with its bin's probability.
        """
        return float(self._filtered(X, y)[1].mean())

    def bic(self, X: Any, y: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        logs = self._filtered(X, y)[1]
        return float(self._fitted.free_parameters() * np.log(len(logs)) - 2 * logs.sum())

    def log_likelihood(self, histories: Iterable[History], y: Iterable[Any]) -> Floats:
        """Return log P(results | class, order of tests) for each history and its class in `y`."""
        y = list(y)
        prevalence = self.start_ @ self.as_hidden_states().labels
        return self._filtered(histories, y)[1] - np.log(self._possible(y, len(y)) @ prevalence)

    def impute(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Return a copy of the table in which each gap has its expected number, or its likeliest category.

        The filled values vary less than real ones do.
        """
        fitted = self._fitted
        table = as_table(X, [column.name for column in self.columns_]).copy()
        beliefs = self.state_proba(table, y)
        for position, (column, values) in enumerate(
            zip(self.columns_, self._table_values(table), strict=True)
        ):
            if (gaps := np.isnan(values)).any():
                place = position_of(table, column.name)
                cells = (
                    table.iloc[:, place].to_numpy(object, copy=True) if column.categories else values.copy()
                )
                cells[gaps] = fitted.expected(position, beliefs[gaps])
                kept = isinstance(table.dtypes.iloc[place], pd.CategoricalDtype) and column.categories
                table.isetitem(place, pd.Categorical(cells) if kept else cells)
        return table

    def sample(self, size: int, random_state: int | None = 0) -> tuple[pd.DataFrame, pd.Series]:
        """Draw a table of complete cases and their classes, reading the columns from left to right."""
        results, classes = self._fitted.drawn(size, np.random.default_rng(random_state))
        table = pd.DataFrame(dict(zip((column.name for column in self.columns_), results, strict=True)))
        return table, pd.Series(self.classes_, name="class").take(classes).reset_index(drop=True)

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
        hidden, tariff = self.as_hidden_states(), Tariff(net_costs(costs), self.columns_, self.classes_)
        if self.gaps_ and self.gaps_.informative:
            raise InputError("a general POMDP cannot honour informative gaps; PBVI can")
        if capacities_of(costs):
            raise InputError("a general POMDP cannot honour a capacity; PBVI can")
        return to_pomdp(hidden, tariff, repeats, discount)

    def policy_from(self, solution: Any, costs: CostSpec, *, max_steps: int = 30) -> Policy:
        """Return a general solver's solution of `to_pomdp(costs)` as a policy that runs on tables.

        It takes the solution or its alpha vectors. One that repeats tests decides after `max_steps`.
        """
        require_whole("max_steps", max_steps, 1, 1000)
        tariff = Tariff(net_costs(costs), self.columns_, self.classes_)
        form, vectors = BeliefForm(self.as_hidden_states()), getattr(solution, "policy", solution)
        return Policy(stepper_from(vectors, form, tariff, max_steps)).with_costs(costs)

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

    def _checked_options(self) -> TrainingOptions:
        check_options(self)
        options = {field.name: getattr(self, field.name) for field in fields(TrainingOptions)}
        return replace(TrainingOptions(**options), missing=reading_of_gaps(self.missing))

    def _filtered(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        fitted = self._fitted
        if is_table(X):
            values = self._table_values(X)
            return fitted.filtered(enumerate(values), self._possible(y, len(values[0])))
        histories = list(X)
        each = zip(histories, self._possible(y, len(histories)), strict=True)
        found = [fitted.filtered(self._values(history), labels[None]) for history, labels in each]
        return np.reshape([f[0] for f in found], (-1, len(self.start_))), np.ravel([f[1] for f in found])

    def _possible(self, y: Any, rows: int) -> Floats:
        """Return 1 for each class that each row may have: (rows, classes)."""
        if y is None or pd.isna(np.asarray(y, object)).all():
            return np.ones((rows, len(self.classes_)))
        classes, labels = read_partly_labelled(y, pd.RangeIndex(rows))
        own = [locate(label, self.classes_, f"the model has no class {label!r}") for label in classes]
        return labels[:, :-1] @ np.eye(len(self.classes_))[own] + labels[:, -1:]

    @property
    def _fitted(self) -> Fitted:
        hidden, ranges = self.as_hidden_states(), self._ranges or Ranges.guessed(self.columns_)
        return Fitted(
            self.columns_, self.classes_, hidden, self.history_, ranges, self._normals or {}, self.gaps_
        )

    def _adopt(self, fitted: Fitted) -> Self:
        self.columns_, self.classes_, hidden, self.history_, self._ranges, self._normals, self.gaps_ = fitted
        self.start_, self.transitions_, self.emissions_ = hidden[:3]
        self.states_ = tuple(int(count) for count in hidden.labels.sum(axis=0))
        return self

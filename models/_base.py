"""What every model is: it says what tests will show, and knows nothing of costs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pomdpcls._base import InputError, locate
from pomdpcls._base.arrays import ROUNDING, Floats
from pomdpcls._tables.bins import UNSEEN, Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.columns import as_table, column_of
from pomdpcls._tables.labels import reweighed
from pomdpcls.models._forms import BeliefForm, CaseForm, Coded, Gaps, HiddenStates, Origin

# Results so far, in the user's own names and units: {"glucose": 130} or [("glucose", 130), ...].
History = Mapping[str, Any] | Iterable[tuple[str, Any]]


class Model:
    """The base class of models. A subclass extends `fit`, and offers one form of itself or both.

    Solvers see nothing but those forms. The tree solvers prefer cases, and PBVI hidden states.
    """

    columns_: tuple[Column, ...]
    classes_: tuple[Any, ...]
    laplace = False  # whether solvers add one case to every count among `as_cases`
    origin_: Origin | None = None  # for the package's own use: the real cases behind imagined ones
    gaps_: Gaps | None = None  # likewise, by its hidden states

    def fit(self, cases: Cases) -> Self:
        """Take the cases' columns and classes, and return the model."""
        self.columns_, self.classes_ = cases.columns, cases.classes
        return self

    def as_cases(self) -> Cases | None:
        """Return the model as weighted cases, whose weights sum to the real sample size."""
        return None

    def as_hidden_states(self) -> HiddenStates | None:
        """Return the model as hidden states."""
        return None

    @property
    def order_invariant(self) -> bool:
        """Whether the order in which results arrived makes no difference."""
        form = form_of(self)
        return isinstance(form, CaseForm) or form.hidden.transitions is None

    def with_prevalence(self, prevalence: Mapping[Any, float]) -> "Model":
        """Return a model for a population with other class shares, without refitting."""
        require_fitted(self)
        return _Reweighed(self, prevalence)

    def predict_proba(self, histories: Iterable[History]) -> Floats:
        """Return the class probabilities after each history, or each row of a table: (histories, classes)."""
        form = form_of(self)
        return np.array([form.class_probabilities(history) for history in self._all_coded(histories)])

    def result_proba(self, histories: Iterable[History], column: str) -> Floats:
        """Return the probabilities of `column`'s results after each history: (histories, results)."""
        form, position = form_of(self), self._position(column)
        rows = (form.result_probabilities(history, position) for history in self._all_coded(histories))
        return np.array([row[: self.columns_[position].size] for row in rows])

    def _position(self, name: str) -> int:
        return locate(name, (column.name for column in self.columns_), f"the model has no column {name!r}")

    def _values(self, history: History) -> list[tuple[int, Floats]]:
        pairs = history.items() if hasattr(history, "items") else history
        located = ((self._position(name), result) for name, result in pairs)
        return [(position, self.columns_[position].value(result)) for position, result in located]

    def _table_values(self, X: Any) -> list[Floats]:
        """Return each of the model's columns from a table, which may have others too."""
        table = as_table(X, [column.name for column in self.columns_])
        return [column.values(column_of(table, column.name)) for column in self.columns_]

    def _all_coded(self, histories: Iterable[History]) -> list[Coded]:
        columns = self.columns_
        if is_table(histories):
            codes = np.transpose([*map(Column.codes, columns, self._table_values(histories))]).tolist()
            rows: Any = map(enumerate, codes)
        else:
            rows = ([(n, int(columns[n].codes(v)[0])) for n, v in self._values(one)] for one in histories)
        return [[(position, code) for position, code in row if code >= 0] for row in rows]


def is_table(given: Any) -> bool:
    """Tell a table of cases from a list of histories."""
    return getattr(given, "ndim", 1) == 2


class _Reweighed(Model):
    """Another model's forms, at other class shares."""

    def __init__(self, model: Model, prevalence: Mapping[Any, float]) -> None:
        self.columns_, self.classes_, self.laplace = model.columns_, model.classes_, model.laplace
        self._cases, self._hidden, self.gaps_ = model.as_cases(), hidden_states_of(model), model.gaps_
        if (cases := self._cases) is not None:
            labels, weights = reweighed(cases.labels, cases.weights, prevalence, self.classes_)
            self._cases = replace(cases, labels=labels, weights=weights)
        if (hidden := self._hidden) is not None:
            labels, start = reweighed(hidden.labels, hidden.start, prevalence, self.classes_)
            self._hidden = hidden._replace(labels=labels, start=start)

    def as_cases(self) -> Cases | None:
        return self._cases

    def as_hidden_states(self) -> HiddenStates | None:
        return self._hidden


def reading_of_gaps(missing: str) -> str:
    """Return a model's option `missing` in its one spelling."""
    readings = ("uninformative", "informative")
    return readings[locate(missing, readings, f"a missing result cannot be {missing!r}")]


def require_fitted(model: Model) -> None:
    """Raise unless the model has been fitted."""
    if not hasattr(model, "columns_"):
        raise InputError(f"this {type(model).__name__} is not fitted yet; call fit first")


def form_of(model: Model) -> CaseForm | BeliefForm:
    """Return a fitted model's cases if it offers them, and otherwise its hidden states."""
    require_fitted(model)
    if (cases := model.as_cases()) is not None:
        known = isinstance(cases, Cases) and (cases.codes != UNSEEN).all()
        if not known or (cases.columns, cases.classes) != (model.columns_, model.classes_):
            raise InputError(
                f"{type(model).__name__}.as_cases must give Cases with the fitted bins and classes"
            )
        return CaseForm(cases, bool(model.laplace))
    if (hidden := hidden_states_of(model)) is None:
        raise InputError(
            f"{type(model).__name__} offers solvers nothing: define as_cases or as_hidden_states"
        )
    return BeliefForm(hidden)


def hidden_states_of(model: Model) -> HiddenStates | None:
    """Return a fitted model's own hidden states, checked, since compiled code takes them on trust."""
    require_fitted(model)
    if (given := model.as_hidden_states()) is None:
        return None
    hidden = HiddenStates._make(None if table is None else np.asarray(table, np.float64) for table in given)
    sizes, states = np.array([column.size for column in model.columns_]), hidden.start.size
    axes = (len(sizes), states, states), (len(sizes), states, int(sizes.max())), (states, len(model.classes_))
    for name, table, shape in zip(hidden._fields, hidden, ((states,), *axes), strict=True):
        if table is None:
            continue
        if table.shape != shape:
            raise InputError(f"the hidden states' {name} must have shape {shape}, not {table.shape}")
        counted = np.arange(shape[-1]) < sizes[:, None, None] if name == "emissions" else True
        sums = table.sum(axis=-1), table.sum(axis=-1, where=counted)
        if not (table >= 0).all() or not np.allclose(sums, 1, rtol=0, atol=ROUNDING):
            raise InputError(
                f"the hidden states' {name} must be probabilities that sum to 1 on the last axis"
            )
    return hidden

"""The scikit-learn estimator."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pomdpcls._base import InputError, all_or_nothing, warn
from pomdpcls._base.arrays import Floats
from pomdpcls._costs.spec import CostSpec, default_costs, without_rules
from pomdpcls._fitting.learning import Learner, fitted
from pomdpcls._fitting.methods import Method
from pomdpcls._fitting.options import ROUTES
from pomdpcls._fitting.sample import Sample, bias_warning
from pomdpcls._fitting.sensitivity import FOLDS, pooled_cost, read_target, search_factor
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._show.notes import absence_warning
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.columns import assuming, has_names
from pomdpcls.models._ordering import Ordering
from pomdpcls.solvers._terms import cost_under_model


@dataclass(eq=False, repr=False)  # a default is then also the value in a pickle from before its option
class DiagnosisClassifier(ClassifierMixin, BaseEstimator):
    """Learn which tests to order, and when to stop and decide, at the least expected total cost.

    Parameters
    ----------
    costs: the prices of tests and the costs of verdicts. By default errors cost 1 and tests 0.001.
    method: a model and its solver, as a `Method` or by a name such as "auto", "rdbc" or "ao-star".
    bins: "adaptive:N", "infogain:N", "uniform:N" or "quantile:N"; by default the method's own choice.
    states: the RDBC's hidden states: a number, one for each class, or "auto". Other methods have none.
    form: the form of the policy of "auto": a "tree" or a staged "score". By default the method chooses.
    max_leaves: the most leaves that the tree of "auto" may have, besides its plans for unavailable tests.
    missing: "informative" lets "auto" and "rdbc" take having no result as evidence, as the exact methods do.
    min_sensitivity: one class and its least cross-validated sensitivity, as {"sick": 0.9}.
    cv: the folds behind `cv_cost_` and `min_sensitivity`, as a number or a scikit-learn splitter.
        "auto" estimates `cv_cost_` only for the method "auto" without a time limit, and None never does.
    time_limit: the seconds that the solver may take.

    Attributes
    ----------
    solution_: the policy, with its `expected_cost` under the model, `lower_bound` and `optimal`.
    model_: the fitted model.
    sensitivity_price_: what `min_sensitivity` adds to the cross-validated cost per case, or None.
    """

    costs: CostSpec | None = None
    method: str | Method = "auto"
    _: KW_ONLY
    bins: str | None = None
    states: int | Sequence[int] | str | None = None
    form: str = "auto"
    max_leaves: int | None = None
    missing: str | None = None
    min_sensitivity: Mapping[Any, float] | None = None
    cv: Any = "auto"
    time_limit: float | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn bins, a model and a policy. Whole-number weights count as repeated rows."""
        learner = self._new_learner()
        method = learner.method()
        sample = Sample.of(self._checked(X), _checked_classes(y), self.costs, sample_weight)
        cases = sample.cases(self.costs, method.bins)
        costs = self.costs or default_costs(sample.table.columns, Ordering.of(cases).labels(cases.classes))
        if warning := bias_warning(cases):
            warn(warning)
        given = X if isinstance(X, pd.DataFrame) else sample.table.to_numpy()
        validate_data(self, given, skip_check_array=True)
        self.model_, self.classes_ = fitted(method.model, cases, costs), np.array(cases.classes)
        self._learner, self._names, self._estimates = learner, sample.table.columns, dict[str, float]()
        self._cv = FOLDS if self.cv in ("auto", None) else self.cv
        by_default = learner.name == "auto" and not self.time_limit
        estimates = by_default if self.cv == "auto" else self.cv is not None
        self._sample = sample._replace(table=sample.table.copy()) if estimates else None
        self.sensitivity_price_: float | None = None
        if self.min_sensitivity is None:
            self.solution_ = learner.solve(self.model_, costs)
        else:
            self.solution_ = self._sensitive(sample, cases, costs, self.min_sensitivity)
        self.solution_.policy.stepper.layout = tuple(map(str, self._names))
        if self.missing is None and (warning := absence_warning(self.solution_.policy.stepper)):
            warn(warning)
        return self

    def _sensitive(
        self, sample: Sample, cases: Cases, costs: CostSpec, target: Mapping[Any, float]
    ) -> Solution:
        """Plan with one class's errors weighted until its cross-validated sensitivity is high enough."""
        learner = self._learner
        label, level = read_target(target, cases.classes)
        folds = [
            (learner.fit(part, costs), rest) for part, rest in sample.folds(self._cv, learner.seed, costs)
        ]
        plain, chosen = search_factor(learner, folds, costs, label, level)
        solution = learner.solve_scaled(self.model_, costs, chosen.factor, label)
        planner = f"{solution.planner}; errors on {label} weighted {chosen.factor:.3g} times, "
        planner += f"for a cross-validated sensitivity of {chosen.sensitivity:.3f}"
        cost = cost_under_model(self.model_, solution.policy.stepper, costs, learner.name)
        if costs.rules:
            self._estimates["free"] = search_factor(learner, folds, without_rules(costs), label, level)[
                1
            ].cost
        self._estimates["cost"], self.sensitivity_price_ = chosen.cost, chosen.cost - plain.cost
        return Solution(solution.policy, cost, None, False, solution.seconds, planner, solution.capacities)

    @property
    def policy_(self) -> Policy:
        """The policy, which can be saved, shown and run without this estimator."""
        check_is_fitted(self)
        return self.solution_.policy

    @property
    def cv_cost_(self) -> float | None:
        """The cross-validated total cost per case, or None (see `cv`). It is worked out on first use."""
        self._cross_validate(cost=self.policy_.costs)
        return self._estimates.get("cost")

    @property
    def rules_price_(self) -> float | None:
        """What the costs' rules add to the cost per case, or None if there are none. Worked out on first use.

        It is the difference from the same method without them: cross-validated if `cv_cost_` is, and
        otherwise under the model.
        """
        costs, estimates = self.policy_.costs, self._estimates
        if not costs.rules:
            return None
        self._cross_validate(cost=costs, free=without_rules(costs))
        if "free" not in estimates:
            with all_or_nothing():
                estimates["free"] = self._learner.solve(self.model_, without_rules(costs)).expected_cost
        return estimates.get("cost", self.solution_.expected_cost) - estimates["free"]

    def _cross_validate(self, **wanted: CostSpec) -> None:
        """Estimate the cost on new cases under each of some costs, with one model a fold."""
        costs, learner = self.policy_.costs, self._learner
        scores = {name: list[Evaluation]() for name in wanted if name not in self._estimates}
        if not scores or self._sample is None:
            return
        for part, rest in self._sample.folds(self._cv, learner.seed, costs):
            with all_or_nothing():
                model = learner.fit(part, costs)
                for name, own in scores.items():
                    own.append(rest.score(learner.solve(model, wanted[name]).policy))
        self._estimates |= {name: pooled_cost(own) for name, own in scores.items()}

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the verdict for each case."""
        return self.policy_.predict(self._table(X))

    def predict_proba(self, X: Any) -> Floats:
        """Return each case's class probabilities, given only the results that were bought."""
        return self.policy_.predict_proba(self._table(X))

    def diagnose(self, X: Any, *, probabilities: bool = False, gaps: bool = False) -> pd.DataFrame:
        """Return each case's `prediction`, `tests` and `test_cost`; see `Policy.diagnose`."""
        cases = X if callable(X) else self._table(X)
        return self.policy_.diagnose(cases, probabilities=probabilities, gaps=gaps)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """Score the policy on cases whose classes are known."""
        return self.policy_.evaluate(self._table(X), y, sample_weight)

    def replan(self, costs: CostSpec | None = None, *, prevalence: Mapping[Any, float] | None = None) -> Self:
        """Return a copy that is planned for other costs or class shares, without refitting the model."""
        check_is_fitted(self)
        costs = costs or self.policy_.costs
        if self.min_sensitivity is not None:
            raise InputError("replan cannot honour min_sensitivity, which needs the cases; fit again")
        planned, model = (
            copy.copy(self),
            self.model_.with_prevalence(prevalence) if prevalence else self.model_,
        )
        solution = self._learner.solve(model, costs)
        solution.policy.stepper.layout = tuple(map(str, self._names))
        planned.__dict__.update(costs=costs, model_=model, solution_=solution, _sample=None, _estimates={})
        return planned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _new_learner(self) -> Learner:
        seed, folds = self.random_state, isinstance(self.cv, Integral) and int(self.cv) >= 2
        if isinstance(self.cv, str | Real) and self.cv != "auto" and not folds:
            raise InputError(f"cv must be 'auto', None, a splitter or at least 2 folds, not {self.cv!r}")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        elif int(seed) < 0:
            raise InputError(f"the seed must not be negative: {seed}")
        options = {name: getattr(self, name) for name in ROUTES} | {"random_state": int(seed)}
        return Learner(self.method, self.bins, **options)

    def _checked(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame) or hasattr(X, "columns"):
            return X
        return check_array(X, dtype=None, ensure_all_finite=False, estimator=self)

    def _table(self, X: Any) -> Any:
        """Columns are matched by name; those of an array stand as they did in `fit`."""
        X = self._checked(X)
        if has_names(X):
            return X
        if X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        table, names = pd.DataFrame(X, copy=False).infer_objects(), list(map(str, self._names))
        if hasattr(self, "feature_names_in_"):
            return assuming(table, names, "they did in fit")
        return table.set_axis(names, axis=1)  # fit was given no names either, and has said so


def _checked_classes(y: Any) -> Any:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if not isinstance(y, pd.Series):
        y = column_or_1d(y, warn=True)
    if y.dtype.kind == "f" and not np.isnan(np.asarray(y, dtype=np.float64)).any():
        check_classification_targets(y)
    return y
